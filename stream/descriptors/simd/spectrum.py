"""Power spectra of a step's windows, by an FFT that transforms 16 windows side by side.

That takes a fraction of the time of one library FFT after another, which would otherwise be the
largest cost of the analysis.

The peaks of a fine spectrum, in a sheet that is one vector wide.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...audio import Floats, Integers
from ...common.jit import kernel
from ..dsp import TINY
from ..steps import FRAME_SAMPLES, HISTORY_SAMPLES, MOST_FRAMES, Step
from .lanes import LANES, load, load_columns, store
from .sheets import new_sheet

POINT = 2 * LANES  # one complex value for each lane: the real parts, then the imaginary ones
SIN_THIRD = np.sin(2 * np.pi / 3)
COS_FIFTH, COS_TWO_FIFTHS = np.cos([2 * np.pi / 5, 4 * np.pi / 5])
SIN_FIFTH, SIN_TWO_FIFTHS = np.sin([2 * np.pi / 5, 4 * np.pi / 5])


class Spectrum:
    def __init__(self, window: Floats, bins: int, *, every: int = 1) -> None:
        """The first `bins` of windows that end with every so-manyth frame.

        The window's length is a multiple of 16, and has no prime factor above 5.
        """
        half = len(window) // 2
        turns = np.exp(-2j * np.pi * np.arange(len(window)) / len(window))
        self._turns = np.column_stack([turns.real, turns.imag]).astype(np.float32)
        self._passes = np.array([*_passes(half, 0, 2)])
        self._places = np.array([(_place(k, half), _place(-k % half, half)) for k in range(bins)])
        self._window, self._every = window, every
        self._width = -(-MOST_FRAMES // (every * LANES)) * LANES

    def windows(self, step: Step) -> int:
        """How many end in this step."""
        return (step.first_frame % self._every + step.frames) // self._every

    def powers(self, step: Step) -> Floats:
        """A sheet with a row for each bin, and a lane for each of the `windows`."""
        first_end = (self._every - step.first_frame % self._every) * FRAME_SAMPLES
        samples = step.samples[HISTORY_SAMPLES + first_end - len(self._window) :]
        hop = self._every * FRAME_SAMPLES
        plan = self._window, self._passes, self._turns, self._places
        return _powers(samples, self.windows(step), hop, step.offset, self._width, *plan)


def _radix(size: int) -> int:
    return next(radix for radix in (4, 2, 3, 5) if size % radix == 0)


def _passes(size: int, start: int, turn: int) -> Iterator[tuple[int, int, int, int]]:
    """Decimation in frequency, depth first, so that most passes stay in the nearest cache."""
    if size > 1:
        radix = _radix(size)
        yield start, size // radix, radix, turn
        for part in range(start, start + size, size // radix):
            yield from _passes(size // radix, part, turn * radix)


def _place(k: int, size: int) -> int:
    """Where those passes leave bin k."""
    if size == 1:
        return 0
    radix = _radix(size)
    return k % radix * size // radix + _place(k // radix, size // radix)


@kernel
def _powers(
    samples: Floats,
    count: int,
    hop: int,
    offset: float,
    width: int,
    window: Floats,
    passes: Integers,
    turns: Floats,
    places: Integers,
) -> Floats:
    powers, points = new_sheet(len(places), width), new_sheet(len(window), LANES)
    for first in range(0, count, LANES):
        # Even samples as the real parts and odd ones as the imaginary: an FFT of half the size.
        for at in range(0, len(window), LANES):
            columns = load_columns(samples, first * hop + at, hop, count - first)
            for i in range(LANES):
                values = (columns[i] - np.float32(offset)) * window[np.uint64(at + i)]
                store(points, (at + i) * LANES, values)
        _fft(points, passes, turns)
        for k in range(len(places)):
            store(powers, k * width + first, _power(points, places[k, 0], places[k, 1], turns, k))
    return powers


@kernel
def _power(points: Floats, place: int, mirror: int, turns: Floats, k: int) -> Any:
    """Bin k of the real signal, from bins k and -k of the half-size transform."""
    (a, b), (c, d) = _get(points, place), _get(points, mirror)
    odd = _turned(b + d, c - a, turns, k)
    real, imaginary = a + c + odd[0], b - d + odd[1]
    return (real * real + imaginary * imaginary) * np.float32(0.25)


@kernel
def _fft(points: Floats, passes: Integers, turns: Floats) -> None:
    for i in range(len(passes)):
        start, apart, radix, turn = passes[i, 0], passes[i, 1], passes[i, 2], passes[i, 3]
        for at in range(start, start + apart):
            place = (at, apart, (at - start) * turn)
            if radix == 4:
                _write(points, _four(points, at, apart), place, turns)
            elif radix == 2:
                _write(points, _two(points, at, apart), place, turns)
            elif radix == 3:
                _write(points, _three(points, at, apart), place, turns)
            else:
                _write(points, _five(points, at, apart), place, turns)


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
        real, imaginary = values[k]
        if k and turn:
            real, imaginary = _turned(real, imaginary, turns, k * turn)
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


BINS = 512  # up to 4 kHz
MARGIN = 8  # bins on each side of one, against which it is a peak or not
FLOOR = np.float32(1e-8)  # of a window's power


@kernel
def add_floor(spectrum: Floats) -> None:
    total = load(spectrum, 0)
    for at in range(LANES, spectrum.size, LANES):
        total = total + load(spectrum, at)
    for at in range(0, spectrum.size, LANES):
        store(spectrum, at, load(spectrum, at) + (total * FLOOR + TINY))


@kernel
def peak_heights(levels: Floats) -> Floats:
    """How far each bin stands above the mean of those around it."""
    heights = new_sheet(BINS, LANES)
    heights[:MARGIN] = 0
    around = load(levels, 0)
    for n in range(1, 2 * MARGIN):
        around = around + load(levels, n * LANES)
    for n in range(MARGIN, BINS):
        entering, leaving = load(levels, (n + MARGIN) * LANES), load(levels, (n - MARGIN) * LANES)
        mean = (around + entering) * np.float32(1 / (2 * MARGIN + 1))
        store(heights, n * LANES, max(load(levels, n * LANES) - mean, np.float32(0)))
        around = around + (entering - leaving)
    return heights


@kernel
def turned(sheet: Floats) -> Floats:
    """A row for each window, from a multiple of LANES bins."""
    rows = new_sheet(LANES, len(sheet))
    for n in range(0, len(sheet), LANES):
        columns = load_columns(sheet, n * LANES, LANES, LANES)
        for t in range(LANES):
            store(rows, t * len(sheet) + n, columns[t])
    return rows
