"""Builds the analysis windows and filter banks that descriptors and encoders apply to spectra."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from . import SAMPLE_RATE_HZ, Doubles, Floats, Integers

TOP_HZ = 7_000  # resamplers and codecs change higher frequencies in different ways
_LOG_STEP = np.log(6.4) / 27  # the logarithm of the frequency ratio of one Slaney mel above 1 kHz


def hann(size: int) -> Floats:
    """Return a periodic Hann window of `size` samples."""
    return np.hanning(size + 1)[:-1].astype(np.float32)


def bin_of(hz: float, size: int) -> int:
    """Return the bin nearest to `hz` in an FFT of `size` samples at 16 kHz."""
    return round(hz * size / SAMPLE_RATE_HZ)


def mel_filters(bands: int, size: int, lowest_hz: float) -> Floats:
    """Return triangular filters on the HTK mel scale, for an FFT of `size` samples.

    The filters cover `lowest_hz` to 7 kHz. The result is shaped (bands, bins).
    """
    mels = np.linspace(np.log1p(lowest_hz / 700), np.log1p(TOP_HZ / 700), bands + 2)
    return _triangular_filters(700 * np.expm1(mels), size, bin_of(TOP_HZ, size))


def _triangular_filters(corners_hz: Doubles, size: int, bins: int) -> Floats:
    """Return one triangular filter for every three neighbouring corner frequencies."""
    hz = np.arange(bins) * SAMPLE_RATE_HZ / size
    corners = sliding_window_view(corners_hz, 3)
    return np.array([np.interp(hz, three, [0, 1, 0]) for three in corners], np.float32)


def filter_spans(filters: Floats) -> Integers:
    """Return each filter's range of nonzero bins as (start, stop), shaped (filters, 2)."""
    return np.array([np.flatnonzero(weights)[[0, -1]] + [0, 1] for weights in filters])


def dct_matrix(orders: int, bands: int) -> Floats:
    """Return rows 1 to `orders` of the orthonormal DCT-II matrix, shaped (orders, bands).

    Row 0 is left out because it would only measure the volume.
    """
    angles = np.outer(np.arange(1, orders + 1), np.arange(bands) + 0.5) * np.pi / bands
    return np.asarray(np.sqrt(2 / bands) * np.cos(angles), np.float32)


class MelSpectrogram:
    """A mel spectrogram as librosa defines it, which is what the encoders were trained on.

    It uses Slaney's mel scale: steps of 200/3 Hz up to 1 kHz, then equal ratios up to 8 kHz.
    """

    def __init__(self, bands: int, window_samples: int, hop_samples: int) -> None:
        mels = np.linspace(0, 15 + np.log(8) / _LOG_STEP, bands + 2)
        self.corners_hz = np.where(
            mels < 15, mels * 200 / 3, 1000 * np.exp((mels - 15) * _LOG_STEP)
        )
        areas = (self.corners_hz[2:] - self.corners_hz[:-2]) / 2
        filters = _triangular_filters(self.corners_hz, window_samples, window_samples // 2 + 1)
        self._filters = (filters.T / areas).astype(np.float32)
        self._window, self._hop = hann(window_samples), hop_samples

    def powers(self, samples: Floats) -> Floats:
        """Return the power in each band of each complete window, shaped (windows, bands)."""
        frames = sliding_window_view(samples, len(self._window))[:: self._hop]
        return np.asarray(np.abs(np.fft.rfft(frames * self._window)) ** 2 @ self._filters)
