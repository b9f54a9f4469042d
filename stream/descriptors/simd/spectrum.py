"""Computes the power spectra of a step's analysis windows, and the peaks in such spectra.

The FFT here transforms 16 windows at once, one in each lane (element) of a SIMD vector. That is
several times faster than calling a library's FFT for each window, which would be the largest cost
of the analysis. A *point* is one complex value for each lane, passed around as (real lanes,
imaginary lanes).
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

# For the peaks of the high-resolution spectrum, whose sheet is LANES wide.
PEAK_BINS = 512  # up to 4 kHz
MARGIN = 8  # a bin's height is measured against this many bins on each side
FLOOR = np.float32(1e-8)  # as a share of a window's total power


class Spectrum:
    """A plan for the FFT of the analysis windows in a half-second step.

    One window ends at every `every`-th frame, and only its first `bins` bins are computed. The
    window's length must be a multiple of 16 with no prime factor above 5.
    """

    def __init__(self, window: Floats, bins: int, *, every: int = 1) -> None:
        half = len(window) // 2
        twiddles = np.exp(-2j * np.pi * np.arange(len(window)) / len(window))
        self._twiddles = np.column_stack([twiddles.real, twiddles.imag]).astype(np.float32)
        self._passes = np.array([*_passes(half, 0, 2)])
        self._positions = np.array(
            [(_bin_position(k, half), _bin_position(-k % half, half)) for k in range(bins)]
        )
        self._window, self._every = window, every
        self._width = -(-MOST_FRAMES // (every * LANES)) * LANES

    def windows(self, step: Step) -> int:
        """Return the number of analysis windows that end in this step."""
        return (step.first_frame % self._every + step.frames) // self._every

    def powers(self, step: Step) -> Floats:
        """Return the power spectra as an array, with a row per bin and a column per window."""
        first_end = (self._every - step.first_frame % self._every) * FRAME_SAMPLES
        samples = step.samples[HISTORY_SAMPLES + first_end - len(self._window) :]
        hop = self._every * FRAME_SAMPLES
        plan = self._window, self._passes, self._twiddles, self._positions
        return _powers(samples, self.windows(step), hop, step.offset, self._width, *plan)


def _radix(size: int) -> int:
    return next(radix for radix in (4, 2, 3, 5) if size % radix == 0)


def _passes(size: int, start: int, twiddle: int) -> Iterator[tuple[int, int, int, int]]:
    """Yield the passes of a decimation-in-frequency FFT as (start, stride, radix, twiddle step).

    The order is depth first, so that most passes stay in the fastest CPU cache.
    """
    if size > 1:
        radix = _radix(size)
        yield start, size // radix, radix, twiddle
        for part in range(start, start + size, size // radix):
            yield from _passes(size // radix, part, twiddle * radix)


def _bin_position(k: int, size: int) -> int:
    """Return the index at which an FFT of `size` points leaves bin k."""
    if size == 1:
        return 0
    radix = _radix(size)
    return k % radix * size // radix + _bin_position(k // radix, size // radix)


@kernel
def _powers(
    samples: Floats,
    count: int,
    hop: int,
    offset: float,
    width: int,
    window: Floats,
    passes: Integers,
    twiddles: Floats,
    positions: Integers,
) -> Floats:
    powers, points = new_sheet(len(positions), width), new_sheet(len(window), LANES)
    for first in range(0, count, LANES):
        # Treat even samples as real parts and odd ones as imaginary, which halves the FFT.
        for at in range(0, len(window), LANES):
            columns = load_columns(samples, first * hop + at, hop, count - first)
            for i in range(LANES):
                values = (columns[i] - np.float32(offset)) * window[np.uint64(at + i)]
                store(points, (at + i) * LANES, values)
        _fft(points, passes, twiddles)
        for k in range(len(positions)):
            power = _power(points, positions[k, 0], positions[k, 1], twiddles, k)
            store(powers, k * width + first, power)
    return powers


@kernel
def _power(points: Floats, place: int, mirror: int, twiddles: Floats, k: int) -> Any:
    """Return the power of the real signal's bin k, from bins k and -k of the half-size FFT."""
    (a, b), (c, d) = _load_point(points, place), _load_point(points, mirror)
    odd = _rotate(b + d, c - a, twiddles, k)
    real, imaginary = a + c + odd[0], b - d + odd[1]
    return (real * real + imaginary * imaginary) * np.float32(0.25)


@kernel
def _fft(points: Floats, passes: Integers, twiddles: Floats) -> None:
    for i in range(len(passes)):
        start, stride, radix, twiddle = passes[i, 0], passes[i, 1], passes[i, 2], passes[i, 3]
        for at in range(start, start + stride):
            place = (at, stride, (at - start) * twiddle)
            if radix == 4:
                _store_dft(points, _dft4(points, at, stride), place, twiddles)
            elif radix == 2:
                _store_dft(points, _dft2(points, at, stride), place, twiddles)
            elif radix == 3:
                _store_dft(points, _dft3(points, at, stride), place, twiddles)
            else:
                _store_dft(points, _dft5(points, at, stride), place, twiddles)


@kernel
def _dft2(points: Floats, at: int, stride: int) -> Any:
    """Return the DFT of the 2 points at `at` and `at + stride`."""
    return _sum_and_difference(_load_point(points, at), _load_point(points, at + stride))


@kernel
def _dft3(points: Floats, at: int, stride: int) -> Any:
    """Return the DFT of 3 points that start at `at` and are `stride` apart."""
    first, (total, rest) = _load_point(points, at), _dft2(points, at + stride, stride)
    one, two = _minus_plus_i(_plus(first, total, -0.5), _times(rest, SIN_THIRD))
    return _plus(first, total, 1), one, two


@kernel
def _dft4(points: Floats, at: int, stride: int) -> Any:
    """Return the DFT of 4 points that start at `at` and are `stride` apart."""
    (a, b), (c, d) = _dft2(points, at, 2 * stride), _dft2(points, at + stride, 2 * stride)
    (zero, two), (one, three) = _sum_and_difference(a, c), _minus_plus_i(b, d)
    return zero, one, two, three


@kernel
def _dft5(points: Floats, at: int, stride: int) -> Any:
    """Return the DFT of 5 points that start at `at` and are `stride` apart."""
    first = _load_point(points, at)
    (a, b), (c, d) = _dft2(points, at + stride, 3 * stride), _dft2(points, at + 2 * stride, stride)
    one, four = _minus_plus_i(
        _plus(_plus(first, a, COS_FIFTH), c, COS_TWO_FIFTHS),
        _plus(_times(b, SIN_FIFTH), d, SIN_TWO_FIFTHS),
    )
    two, three = _minus_plus_i(
        _plus(_plus(first, a, COS_TWO_FIFTHS), c, COS_FIFTH),
        _plus(_times(b, SIN_TWO_FIFTHS), d, -SIN_FIFTH),
    )
    return _plus(_plus(first, a, 1), c, 1), one, two, three, four


@kernel
def _store_dft(points: Floats, values: Any, place: tuple[int, int, int], twiddles: Floats) -> None:
    """Multiply a small DFT's outputs by their twiddle factors, and store them in place."""
    at, stride, twiddle = place
    for k in range(len(values)):
        real, imaginary = values[k]
        if k and twiddle:
            real, imaginary = _rotate(real, imaginary, twiddles, k * twiddle)
        store(points, (at + k * stride) * POINT, real)
        store(points, (at + k * stride) * POINT + LANES, imaginary)


@kernel
def _sum_and_difference(a: Any, b: Any) -> Any:
    return _plus(a, b, 1), _plus(a, b, -1)


@kernel
def _minus_plus_i(a: Any, b: Any) -> Any:
    """Return a - ib and a + ib, for two complex points."""
    return (a[0] + b[1], a[1] - b[0]), (a[0] - b[1], a[1] + b[0])


@kernel
def _plus(a: Any, b: Any, factor: float) -> Any:
    """Return a + factor · b, for two complex points."""
    return a[0] + b[0] * np.float32(factor), a[1] + b[1] * np.float32(factor)


@kernel
def _times(a: Any, factor: float) -> Any:
    return a[0] * np.float32(factor), a[1] * np.float32(factor)


@kernel
def _load_point(points: Floats, index: int) -> Any:
    return load(points, index * POINT), load(points, index * POINT + LANES)


@kernel
def _rotate(real: Any, imaginary: Any, twiddles: Floats, index: int) -> Any:
    """Return a complex point multiplied by the twiddle factor with this index."""
    cosine, sine = twiddles[np.uint64(index), 0], twiddles[np.uint64(index), 1]
    return real * cosine - imaginary * sine, real * sine + imaginary * cosine


@kernel
def add_floor(spectrum: Floats) -> None:
    """Add 10⁻⁸ times each window's total power to all its bins, so that none is zero."""
    total = load(spectrum, 0)
    for at in range(LANES, spectrum.size, LANES):
        total = total + load(spectrum, at)
    for at in range(0, spectrum.size, LANES):
        store(spectrum, at, load(spectrum, at) + (total * FLOOR + TINY))


@kernel
def peak_heights(levels: Floats) -> Floats:
    """Return how far each bin's level is above the mean of the bins around it, or 0 if below."""
    heights = new_sheet(PEAK_BINS, LANES)
    heights[:MARGIN] = 0
    around = load(levels, 0)
    for n in range(1, 2 * MARGIN):
        around = around + load(levels, n * LANES)
    for n in range(MARGIN, PEAK_BINS):
        entering, leaving = load(levels, (n + MARGIN) * LANES), load(levels, (n - MARGIN) * LANES)
        mean = (around + entering) * np.float32(1 / (2 * MARGIN + 1))
        store(heights, n * LANES, max(load(levels, n * LANES) - mean, np.float32(0)))
        around = around + (entering - leaving)
    return heights


@kernel
def transpose_sheet(sheet: Floats) -> Floats:
    """Return the transpose of an array that has 16 columns and a multiple of 16 rows."""
    rows = new_sheet(LANES, len(sheet))
    for n in range(0, len(sheet), LANES):
        columns = load_columns(sheet, n * LANES, LANES, LANES)
        for t in range(LANES):
            store(rows, t * len(sheet) + n, columns[t])
    return rows
