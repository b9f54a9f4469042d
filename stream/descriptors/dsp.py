"""Spectra and statistics that several families use."""

import math

import numpy as np

from ..audio import SAMPLE_RATE_HZ, Doubles, Floats
from ..audio.filters import TOP_HZ
from ..jit import kernel
from .lanes import ROW, load_row, store
from .sheets import new_sheet, take_logs, zeros
from .steps import FRAME_SAMPLES, HISTORY_SAMPLES

TINY = np.float32(1e-20)  # keeps digital silence from dividing by zero
_TAPS = np.sinc(2 * (TOP_HZ - 300) / SAMPLE_RATE_HZ * np.arange(-8, 9)) * np.hamming(17)
LOWPASS = (_TAPS / _TAPS.sum()).astype(np.float32)


@kernel
def zero_crossings(samples: Floats, offset: float) -> Floats:
    """Each frame's count, once what lies above TOP_HZ is filtered out."""
    counts = np.empty((len(samples) - HISTORY_SAMPLES) // FRAME_SAMPLES, np.float32)
    filtered = new_sheet(1, FRAME_SAMPLES)[0]
    for t in range(len(counts)):
        start = HISTORY_SAMPLES + t * FRAME_SAMPLES - len(LOWPASS) + 1
        for i in range(0, FRAME_SAMPLES, ROW):
            values = zeros() - np.float32(offset)
            for tap in range(len(LOWPASS)):
                values = values + load_row(samples, start + i + tap) * LOWPASS[tap]
            store(filtered, i, values)
        count = np.float32(0)
        for i in range(len(filtered) - 1):
            count += np.float32((filtered[i] > 0) != (filtered[i + 1] > 0))
        counts[t] = count
    return counts


@kernel
def dot(a: Floats, b: Floats) -> np.float32:
    total = np.float32(0)
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@kernel
def add_up(values: Floats) -> np.float32:
    total = np.float32(0)
    for i in range(len(values)):
        total += values[i]
    return total


@kernel
def variance(total: float, squares: float, count: float) -> float:
    return max(squares / count - (total / count) ** 2, 0.0)


@kernel
def log_spread(total: float, squares: float, count: float) -> float:
    """The logarithm of a standard deviation, which evens out its long tail."""
    return 0.5 * math.log(variance(total, squares, count) + 1e-4)


@kernel
def log_means(sums: Doubles, out: Floats) -> None:
    """The logarithms of positive means, from a count followed by sums."""
    for i in range(len(out)):
        out[i] = sums[1 + i] / sums[0] + 3e-3
    take_logs(out)
