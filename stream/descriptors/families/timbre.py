"""Computes the `timbre` family: the distribution and correlations of spectral time series.

For a spectral time series x over the latest 30 s, and its changes d[t] = x[t+1] − x[t]:

    mean = E x,  spread = ½ ln(Var x + 0.0001),  kurtosis = ln max(E z⁴, 1)
    skew = s / √(1 + |s|),  where s = E z³ and z = (x − E x) / √(Var x + 0.01)

The `delta_` descriptors are the same statistics of d, and `x_with_y` is Pearson's correlation.
Statistics over a texture window follow Tzanetakis and Cook (2002). The time series and the moments
were chosen for this project.

Shapes: the input is (40 series, frames). The result has 270 values: 30 means, 40 × 2 spreads, 24 ×
3 skews and kurtoses, and 88 correlations.
"""

import math
from itertools import combinations
from typing import Any

import numpy as np

from ...audio import Doubles, Floats
from ...common.jit import kernel
from ..dsp import log_spread, variance
from ..simd.bands import BAND_0, CEPSTRUM_0, ONSET_0, SERIES, SERIES_NAMES, Bands
from ..simd.sheets import row, row_from, sum_first
from ..steps import Step
from . import Family, combine

# The band levels get no mean, because it would depend on the volume.
MEANS = np.array([i for i in range(SERIES) if not BAND_0 <= i < ONSET_0])
SHAPED = CEPSTRUM_0  # skew and kurtosis are useful only for the series before the cepstrum
GROUPS = (range(BAND_0), range(BAND_0, ONSET_0), range(ONSET_0, CEPSTRUM_0))
PAIRS = np.array([pair for group in GROUPS for pair in combinations(group, 2)])
MOMENTS = 8  # the sums of x to x⁴ for each series, then the same for its changes d
PAIR_SUMS = 1 + SERIES * MOMENTS


class Timbre(Family):
    """The family of the means, spreads, skews, kurtoses and correlations of 40 time series."""

    name = "timbre"
    version = 1
    names = (
        *combine((SERIES_NAMES[i] for i in MEANS), "mean"),
        *combine(SERIES_NAMES, "spread delta_spread"),
        *combine(SERIES_NAMES[:SHAPED], "skew delta_skew kurtosis"),
        *(f"{SERIES_NAMES[a]}_with_{SERIES_NAMES[b]}" for a, b in PAIRS),
    )
    width = PAIR_SUMS + len(PAIRS)

    def measure(self, step: Step, sums: Floats) -> None:
        _measure(step.shared(Bands).series, step.frames, sums)

    def describe(self, sums: Doubles, out: Floats) -> None:
        _describe(sums, out)


@kernel
def _sum_powers(values: Any, count: int, sums: Floats, at: int) -> None:
    """Write the sums of x, x², x³ and x⁴ over the first `count` values to `sums[at : at + 4]`."""
    square = values * values
    sums[at], sums[at + 1] = sum_first(values, count), sum_first(square, count)
    sums[at + 2] = sum_first(square * values, count)
    sums[at + 3] = sum_first(square * square, count)


@kernel
def _measure(series: Floats, frames: int, sums: Floats) -> None:
    sums[0] = frames
    for index in range(SERIES):
        deltas = row_from(series, index, 1) - row(series, index)
        _sum_powers(row(series, index), frames, sums, 1 + index * MOMENTS)
        _sum_powers(deltas, frames - 1, sums, 5 + index * MOMENTS)
    for i in range(len(PAIRS)):
        sums[PAIR_SUMS + i] = sum_first(row(series, PAIRS[i, 0]) * row(series, PAIRS[i, 1]), frames)


@kernel
def _skew(powers: Doubles, count: float) -> float:
    """Return the skewness s, compressed to s / √(1 + |s|), from the sums of x, x² and x³."""
    mean, spread = powers[0] / count, variance(powers[0], powers[1], count) + 0.01
    skew = ((powers[2] - 3 * mean * powers[1]) / count + 2 * mean**3) / spread / math.sqrt(spread)
    return float(skew / math.sqrt(1 + abs(skew)))


@kernel
def _log_kurtosis(powers: Doubles, count: float) -> float:
    """Return the logarithm of the kurtosis, from the sums of x, x², x³ and x⁴."""
    mean, spread = powers[0] / count, variance(powers[0], powers[1], count) + 0.01
    fourth = (powers[3] - 4 * mean * powers[2] + 6 * mean**2 * powers[1]) / count - 3 * mean**4
    return math.log(max(fourth / spread**2, 1.0))


@kernel
def _describe(sums: Doubles, out: Floats) -> None:
    count, powers = sums[0], sums[1:PAIR_SUMS].reshape(SERIES, MOMENTS)
    for i in range(len(MEANS)):
        out[i] = powers[MEANS[i], 0] / count
    out = out[len(MEANS) :]
    for index in range(SERIES):
        out[2 * index] = log_spread(powers[index, 0], powers[index, 1], count)
        out[2 * index + 1] = log_spread(powers[index, 4], powers[index, 5], count)
    out = out[2 * SERIES :]
    for index in range(SHAPED):
        out[3 * index] = _skew(powers[index], count)
        out[3 * index + 1] = _skew(powers[index, 4:], count)
        out[3 * index + 2] = _log_kurtosis(powers[index], count)
    out = out[3 * SHAPED :]
    for i in range(len(PAIRS)):
        a, b = powers[PAIRS[i, 0]], powers[PAIRS[i, 1]]
        covariance = sums[PAIR_SUMS + i] / count - a[0] * b[0] / count**2
        spreads = variance(a[0], a[1], count) * variance(b[0], b[1], count)
        out[i] = covariance / math.sqrt(spreads + 1e-6)
