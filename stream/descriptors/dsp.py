"""Statistics that several families use."""

import math

import numpy as np

from ..audio import Doubles, Floats
from ..common.jit import kernel
from .simd.sheets import take_logs

TINY = np.float32(1e-20)  # keeps digital silence from dividing by zero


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
def place_of_highest(values: Floats | Doubles) -> int:
    """Its index. Loading a kernel with `.argmax()`, `.max()` or `.sum()` imports SciPy's BLAS."""
    best = 0
    for i in range(len(values)):
        if values[i] > values[best]:
            best = i
    return best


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
