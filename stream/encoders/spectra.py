"""Mel spectrograms as librosa defines them, which is what the encoders were trained on."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..audio import Floats
from ..audio.filters import hann, triangles

_LOG_STEP = np.log(6.4) / 27


class MelSpectrogram:
    """Uses Slaney's mel scale: steps of 200/3 Hz up to 1 kHz, then equal ratios up to 8 kHz."""

    def __init__(self, bands: int, window_samples: int, hop_samples: int) -> None:
        mels = np.linspace(0, 15 + np.log(8) / _LOG_STEP, bands + 2)
        self.corners_hz = np.where(
            mels < 15, mels * 200 / 3, 1000 * np.exp((mels - 15) * _LOG_STEP)
        )
        areas = (self.corners_hz[2:] - self.corners_hz[:-2]) / 2
        filters = triangles(self.corners_hz, window_samples, window_samples // 2 + 1)
        self._filters = (filters.T / areas).astype(np.float32)
        self._window, self._hop = hann(window_samples), hop_samples

    def powers(self, samples: Floats) -> Floats:
        """Return an array shaped (frames, bands), of the frames that lie wholly in the samples."""
        frames = sliding_window_view(samples, len(self._window))[:: self._hop]
        return np.asarray(np.abs(np.fft.rfft(frames * self._window)) ** 2 @ self._filters)


def with_rms(samples: Floats, rms: float) -> Floats:
    return np.asarray((samples - samples.mean()) * (rms / (samples.std() + 1e-9)))
