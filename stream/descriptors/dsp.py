"""Provides the arithmetic and statistics that several descriptor families share.

Numba functions call these plain loops in place of NumPy's `.argmax()`, `.max()` and `.sum()`,
because loading a function that uses those imports SciPy's BLAS, which is slow.
"""

import math

import numpy as np

from ..audio import Doubles, Floats
from ..audio.ring import RingBuffer
from ..common.jit import kernel
from .steps import FRAME_SAMPLES, HISTORY_SAMPLES, MOST_FRAMES, TEXTURE_STEPS, Step

TINY = np.float32(1e-20)  # added to a divisor, which would be zero in digital silence
_ROOT_HALF_BITS = np.float32(math.sqrt(0.5)).view(np.int32)


@kernel
def dot(a: Floats, b: Floats) -> np.float32:
    total = np.float32(0)
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@kernel
def add_up(values: Floats) -> np.float32:
    """Return the sum of the values."""
    total = np.float32(0)
    for i in range(len(values)):
        total += values[i]
    return total


@kernel
def argmax(values: Floats | Doubles) -> int:
    """Return the index of the largest value."""
    best = 0
    for i in range(len(values)):
        if values[i] > values[best]:
            best = i
    return best


@kernel
def variance(total: float, squares: float, count: float) -> float:
    """Return the variance of `count` values, from their sum and the sum of their squares."""
    return max(squares / count - (total / count) ** 2, 0.0)


@kernel
def log_spread(total: float, squares: float, count: float) -> float:
    """Return the log of the standard deviation of values, from their sum and sum of squares.

    The logarithm shortens the long tail of a standard deviation's distribution.
    """
    return 0.5 * math.log(variance(total, squares, count) + 1e-4)


@kernel
def take_roots(sheet: Floats) -> None:
    """Replace each value with its square root, in place."""
    values = sheet.reshape(-1)
    for i in range(len(values)):
        values[i] = np.sqrt(values[i])


@kernel
def take_logs(sheet: Floats) -> None:
    """Replace each value, which must be positive, with its natural logarithm, in place.

    The series used here has float32's precision and, unlike `log`, can be vectorised.
    """
    values = sheet.reshape(-1)
    for i in range(len(values)):
        bits = np.float32(values[i]).view(np.int32)
        exponent = np.int32(bits - _ROOT_HALF_BITS) >> 23
        near_one = np.int32(bits - (exponent << 23)).view(np.float32)
        s = (near_one - np.float32(1)) / (near_one + np.float32(1))
        series = np.float32(0)
        for k in (7, 5, 3, 1):  # log x = 2 artanh s
            series = series * s * s + np.float32(2 / k)
        values[i] = series * s + np.float32(np.int32(exponent)) * np.float32(math.log(2))


@kernel
def log_means(sums: Doubles, out: Floats) -> None:
    """Set `out[i]` to ln(mean + 0.003), where `sums` holds a count and then one sum per mean."""
    for i in range(len(out)):
        out[i] = sums[1 + i] / sums[0] + 3e-3
    take_logs(out)


class FrameLoudness:
    """The RMS level of each frame in the latest 30 s, for the descriptor `low_energy`.

    That descriptor compares each frame with the mean of all the frames, so it cannot be computed
    from running sums. A frame's RMS is taken over the `size` samples that end with the frame.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self._rms = RingBuffer(TEXTURE_STEPS * MOST_FRAMES)

    def update(self, step: Step) -> None:
        """Record the RMS of each frame of the step."""
        self._rms.write(_frame_rms(step.samples, step.offset, self._size))

    def low_energy(self, frames: int) -> float:
        """Return the share of the latest `frames` frames whose RMS is below their mean RMS."""
        return _share_below_mean(self._rms.latest(frames))


@kernel
def _frame_rms(samples: Floats, offset: float, size: int) -> Floats:
    rms = np.empty((len(samples) - HISTORY_SAMPLES) // FRAME_SAMPLES, np.float32)
    for t in range(len(rms)):
        frame = samples[HISTORY_SAMPLES + (t + 1) * FRAME_SAMPLES - size :]
        squares = np.float32(0)
        for i in range(size):
            squares += (frame[i] - np.float32(offset)) * (frame[i] - np.float32(offset))
        rms[t] = np.sqrt(squares / size)
    return rms


@kernel
def _share_below_mean(rms: Floats) -> float:
    mean = add_up(rms) / np.float32(len(rms))
    below = np.float32(0)
    for i in range(len(rms)):
        below += np.float32(rms[i] < mean)
    return float(below) / len(rms)
