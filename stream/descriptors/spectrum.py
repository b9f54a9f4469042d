"""Power spectra of a step's windows, by an FFT that transforms 16 windows side by side.

That takes a fraction of the time of one library FFT after another, which would otherwise be the
largest cost of the analysis.
"""

from typing import Any

import numpy as np

from ..audio import Floats
from ..jit import kernel
from .lanes import LANES, load, store
from .steps import FRAME_SAMPLES, HISTORY_SAMPLES, Step

POINT = 2 * LANES  # one complex value for each lane: the real parts, then the imaginary ones
SIN_THIRD = np.sin(2 * np.pi / 3)
COS_FIFTH, COS_TWO_FIFTHS = np.cos([2 * np.pi / 5, 4 * np.pi / 5])
SIN_FIFTH, SIN_TWO_FIFTHS = np.sin([2 * np.pi / 5, 4 * np.pi / 5])


class Spectrum:
    def __init__(self, window: Floats, bins: int, *, every: int = 1) -> None:
        """The first `bins` of windows that end with every so-manyth frame.

        The window's length is even, and has no prime factor above 5.
        """
        turns = np.exp(-2j * np.pi * np.arange(len(window)) / len(window))
        self._turns = np.column_stack([turns.real, turns.imag]).astype(np.float32)
        self._window, self._bins, self._every = window, bins, every

    def powers(self, step: Step) -> Floats:
        """Shaped (bins, windows), so that loops over the windows vectorise."""
        first = -(step.first_frame + 1) % self._every
        start = HISTORY_SAMPLES + (first + 1) * FRAME_SAMPLES - len(self._window)
        hop = self._every * FRAME_SAMPLES
        return _powers(step.samples, start, hop, step.offset, self._window, self._turns, self._bins)


@kernel
def _powers(
    samples: Floats, start: int, hop: int, offset: float, window: Floats, turns: Floats, bins: int
) -> Floats:
    samples, half = samples[start:], len(window) // 2
    count = (len(samples) - len(window)) // hop + 1
    # With the samples in columns of one hop, a row holds the same place in successive windows.
    pitch = count + (len(window) - 1) // hop
    columns = np.empty(hop * pitch + 2 * LANES, np.float32)
    columns[hop * pitch :] = 0
    for column in range(pitch):
        own = samples[column * hop : (column + 1) * hop]
        for row in range(len(own)):
            columns[np.uint64(row * pitch + column)] = own[row]
        for row in range(len(own), hop):
            columns[row * pitch + column] = 0

    powers = np.empty(bins * count + LANES, np.float32)
    scratch = np.empty(2 * half * POINT + LANES, np.float32)
    scratch = scratch[-(scratch.ctypes.data // 4) % LANES :]  # aligned, so no load straddles lines
    points, spare = scratch[: half * POINT], scratch[half * POINT :]
    # The last batch goes first: its spare lanes spill into the next row, which is written later.
    batches = range((count - 1) // LANES * LANES, -1, -LANES)
    for first in batches:
        # Even samples as the real parts and odd ones as the imaginary: an FFT of half the size.
        row = column = 0
        for i in range(len(window)):
            values = load(columns, row * pitch + column + first)
            store(points, i * LANES, (values - np.float32(offset)) * window[i])
            row, column = (0, column + 1) if row + 1 == hop else (row + 1, column)
        transformed = _fft(points, spare, half, turns)
        for k in range(bins):
            store(powers, k * count + first, _power(transformed, k, half, turns))
    return powers[: bins * count].reshape(bins, count)


@kernel
def _power(points: Floats, k: int, half: int, turns: Floats) -> Any:
    """Bin k of the real signal, from bins k and -k of the half-size transform."""
    (a, b), (c, d) = _get(points, k), _get(points, half - k if k else 0)
    odd = _turned(b + d, c - a, turns, k)
    real, imaginary = a + c + odd[0], b - d + odd[1]
    return (real * real + imaginary * imaginary) * np.float32(0.25)


@kernel
def _fft(points: Floats, spare: Floats, size: int, turns: Floats) -> Floats:
    """Stockham's algorithm, which needs no reordering. The result is in one of the two arrays."""
    stride = 1
    while stride < size:
        left = size // stride
        radix = 4 if left % 4 == 0 else 2 if left % 2 == 0 else 3 if left % 3 == 0 else 5
        apart = size // radix
        for group in range(0, apart, stride):
            for q in range(stride):
                at, place = group + q, (radix * group + q, stride, 2 * group)
                if radix == 4:
                    _write(spare, _four(points, at, apart), place, turns)
                elif radix == 2:
                    _write(spare, _two(points, at, apart), place, turns)
                elif radix == 3:
                    _write(spare, _three(points, at, apart), place, turns)
                else:
                    _write(spare, _five(points, at, apart), place, turns)
        points, spare, stride = spare, points, stride * radix
    return points


# Transforms of a few points that lie `apart` from each other.


@kernel
def _two(points: Floats, at: int, apart: int) -> Any:
    return _sum_and_difference(_get(points, at), _get(points, at + apart))


@kernel
def _three(points: Floats, at: int, apart: int) -> Any:
    first, (total, rest) = _get(points, at), _two(points, at + apart, apart)
    one, two = _quarter_apart(_plus(first, total, -0.5), _times(rest, SIN_THIRD))
    return _plus(first, total, 1), one, two


@kernel
def _four(points: Floats, at: int, apart: int) -> Any:
    (a, b), (c, d) = _two(points, at, 2 * apart), _two(points, at + apart, 2 * apart)
    (zero, two), (one, three) = _sum_and_difference(a, c), _quarter_apart(b, d)
    return zero, one, two, three


@kernel
def _five(points: Floats, at: int, apart: int) -> Any:
    first = _get(points, at)
    (a, b), (c, d) = _two(points, at + apart, 3 * apart), _two(points, at + 2 * apart, apart)
    one, four = _quarter_apart(
        _plus(_plus(first, a, COS_FIFTH), c, COS_TWO_FIFTHS),
        _plus(_times(b, SIN_FIFTH), d, SIN_TWO_FIFTHS),
    )
    two, three = _quarter_apart(
        _plus(_plus(first, a, COS_TWO_FIFTHS), c, COS_FIFTH),
        _plus(_times(b, SIN_TWO_FIFTHS), d, -SIN_FIFTH),
    )
    return _plus(_plus(first, a, 1), c, 1), one, two, three, four


@kernel
def _write(points: Floats, values: Any, place: tuple[int, int, int], turns: Floats) -> None:
    at, stride, turn = place
    for k in range(len(values)):
        real, imaginary = _turned(values[k][0], values[k][1], turns, k * turn) if k else values[0]
        store(points, (at + k * stride) * POINT, real)
        store(points, (at + k * stride) * POINT + LANES, imaginary)


@kernel
def _sum_and_difference(a: Any, b: Any) -> Any:
    return _plus(a, b, 1), _plus(a, b, -1)


@kernel
def _quarter_apart(a: Any, b: Any) -> Any:
    """a - ib and a + ib."""
    return (a[0] + b[1], a[1] - b[0]), (a[0] - b[1], a[1] + b[0])


@kernel
def _plus(a: Any, b: Any, factor: float) -> Any:
    return a[0] + b[0] * np.float32(factor), a[1] + b[1] * np.float32(factor)


@kernel
def _times(a: Any, factor: float) -> Any:
    return a[0] * np.float32(factor), a[1] * np.float32(factor)


@kernel
def _get(points: Floats, index: int) -> Any:
    return load(points, index * POINT), load(points, index * POINT + LANES)


@kernel
def _turned(real: Any, imaginary: Any, turns: Floats, index: int) -> Any:
    cosine, sine = turns[np.uint64(index), 0], turns[np.uint64(index), 1]
    return real * cosine - imaginary * sine, real * sine + imaginary * cosine
