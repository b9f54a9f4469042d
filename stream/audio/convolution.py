"""Filters long signals, with a one-pole low-pass or with an impulse response."""

import numpy as np

from ..common.jit import kernel
from . import Doubles, Floats


def lowpass(values: np.ndarray, keep: float, *, start: float = 0.0) -> Doubles:
    """Return the values after a one-pole low-pass filter.

    The filter is y[n] = keep · y[n−1] + (1 − keep) · x[n], where y[−1] is `start`.
    """
    out = np.array(values, np.float64)
    _smooth(out, float(keep), start)
    return out


@kernel
def _smooth(values: Doubles, keep: float, last: float) -> None:
    for i in range(len(values)):
        last = values[i] = keep * last + (1 - keep) * values[i]


def fft_convolve(samples: Floats, response: Floats) -> Floats:
    """Return the same result as `np.convolve`, computed faster by FFT overlap-add."""
    size = 8 << (len(response) - 1).bit_length()
    hop = size - len(response)
    blocks = np.pad(samples, (0, -len(samples) % hop + hop)).reshape(-1, hop)
    wet = np.fft.irfft(np.fft.rfft(blocks, size) * np.fft.rfft(response, size), size)
    wet[1:, : size - hop] += wet[:-1, hop:]
    return np.asarray(wet[:, :hop].ravel()[: len(samples) + len(response) - 1], np.float32)
