"""Windows and filter banks."""

import numpy as np

from . import SAMPLE_RATE_HZ, Doubles, Floats, Integers

TOP_HZ = 7_000  # above this, resamplers and codecs disagree


def hann(size: int) -> Floats:
    return np.hanning(size + 1)[:-1].astype(np.float32)


def bin_of(hz: float, size: int) -> int:
    return round(hz * size / SAMPLE_RATE_HZ)


def mel_filters(bands: int, size: int, lowest_hz: float) -> Floats:
    """Triangles up to TOP_HZ on the HTK mel scale, shaped (bands, bins)."""
    mels = np.linspace(np.log1p(lowest_hz / 700), np.log1p(TOP_HZ / 700), bands + 2)
    return triangles(700 * np.expm1(mels), size, bin_of(TOP_HZ, size))


def triangles(corners_hz: Doubles, size: int, bins: int) -> Floats:
    hz = np.arange(bins) * SAMPLE_RATE_HZ / size
    corners = np.lib.stride_tricks.sliding_window_view(corners_hz, 3)
    return np.array([np.interp(hz, three, [0, 1, 0]) for three in corners], np.float32)


def spans(filters: Floats) -> Integers:
    """Each filter's first bin, and the one after its last."""
    return np.array([np.flatnonzero(weights)[[0, -1]] + [0, 1] for weights in filters])


def cosines(orders: int, bands: int) -> Floats:
    """Rows 1 to `orders` of the orthonormal DCT-II. Row 0 would only measure the volume."""
    angles = np.outer(np.arange(1, orders + 1), np.arange(bands) + 0.5) * np.pi / bands
    return np.asarray(np.sqrt(2 / bands) * np.cos(angles), np.float32)
