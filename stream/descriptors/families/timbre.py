"""The sound's colour: how each track of the spectrum is distributed, and which move together.

For a track x of `Bands` over the window's frames, and its changes d[t] = x[t+1] − x[t]:

    mean = E x,  spread = ½ ln(Var x + 0.0001),  kurtosis = ln max(E z⁴, 1)
    skew = s / √(1 + |s|),  where s = E z³ and z = (x − E x) / √(Var x + 0.01)

The `delta_` ones are those of d, and `x_with_y` is Pearson's correlation. Statistics over a texture
window are Tzanetakis and Cook's (2002); the choice of tracks and of moments is our own.
"""

import math
from itertools import combinations
from typing import Any

import numpy as np

from ...audio import Doubles, Floats
from ...common.jit import kernel
from ..dsp import log_spread, variance
from ..simd.bands import BAND_0, CEPSTRUM_0, ONSET_0, TRACK_NAMES, TRACKS, Bands
from ..simd.sheets import row, row_from, sum_first
from ..steps import Step
from . import Family, combine

MEANS = np.array([i for i in range(TRACKS) if not BAND_0 <= i < ONSET_0])  # bands tell the volume
SHAPED = CEPSTRUM_0  # the tracks before these have telling skews
GROUPS = (range(BAND_0), range(BAND_0, ONSET_0), range(ONSET_0, CEPSTRUM_0))
PAIRS = np.array([pair for group in GROUPS for pair in combinations(group, 2)])
MOMENTS = 8  # four powers of each track, and of its change from frame to frame
PAIR_SUMS = 1 + TRACKS * MOMENTS


class Timbre(Family):
    name = "timbre"
    version = 1
    names = (
        *combine((TRACK_NAMES[i] for i in MEANS), "mean"),
        *combine(TRACK_NAMES, "spread delta_spread"),
        *combine(TRACK_NAMES[:SHAPED], "skew delta_skew kurtosis"),
        *(f"{TRACK_NAMES[a]}_with_{TRACK_NAMES[b]}" for a, b in PAIRS),
    )
    width = PAIR_SUMS + len(PAIRS)

    def measure(self, step: Step, sums: Floats) -> None:
        _measure(step.shared(Bands).tracks, step.frames, sums)

    def describe(self, sums: Doubles, out: Floats) -> None:
        _describe(sums, out)


@kernel
def _sum_powers(values: Any, count: int, sums: Floats, at: int) -> None:
    square = values * values
    sums[at], sums[at + 1] = sum_first(values, count), sum_first(square, count)
    sums[at + 2], sums[at + 3] = (
        sum_first(square * values, count),
        sum_first(square * square, count),
    )


@kernel
def _measure(tracks: Floats, frames: int, sums: Floats) -> None:
    sums[0] = frames
    for track in range(TRACKS):
        deltas = row_from(tracks, track, 1) - row(tracks, track)
        _sum_powers(row(tracks, track), frames, sums, 1 + track * MOMENTS)
        _sum_powers(deltas, frames - 1, sums, 5 + track * MOMENTS)
    for i in range(len(PAIRS)):
        sums[PAIR_SUMS + i] = sum_first(row(tracks, PAIRS[i, 0]) * row(tracks, PAIRS[i, 1]), frames)


@kernel
def _skew(powers: Doubles, count: float) -> float:
    """Skewness, with its long tails tamed."""
    mean, spread = powers[0] / count, variance(powers[0], powers[1], count) + 0.01
    skew = ((powers[2] - 3 * mean * powers[1]) / count + 2 * mean**3) / spread / math.sqrt(spread)
    return float(skew / math.sqrt(1 + abs(skew)))


@kernel
def _log_kurtosis(powers: Doubles, count: float) -> float:
    mean, spread = powers[0] / count, variance(powers[0], powers[1], count) + 0.01
    fourth = (powers[3] - 4 * mean * powers[2] + 6 * mean**2 * powers[1]) / count - 3 * mean**4
    return math.log(max(fourth / spread**2, 1.0))


@kernel
def _describe(sums: Doubles, out: Floats) -> None:
    count, powers = sums[0], sums[1:PAIR_SUMS].reshape(TRACKS, MOMENTS)
    for i in range(len(MEANS)):
        out[i] = powers[MEANS[i], 0] / count
    out = out[len(MEANS) :]
    for track in range(TRACKS):
        out[2 * track] = log_spread(powers[track, 0], powers[track, 1], count)
        out[2 * track + 1] = log_spread(powers[track, 4], powers[track, 5], count)
    out = out[2 * TRACKS :]
    for track in range(SHAPED):
        out[3 * track] = _skew(powers[track], count)
        out[3 * track + 1] = _skew(powers[track, 4:], count)
        out[3 * track + 2] = _log_kurtosis(powers[track], count)
    out = out[3 * SHAPED :]
    for i in range(len(PAIRS)):
        a, b = powers[PAIRS[i, 0]], powers[PAIRS[i, 1]]
        covariance = sums[PAIR_SUMS + i] / count - a[0] * b[0] / count**2
        spreads = variance(a[0], a[1], count) * variance(b[0], b[1], count)
        out[i] = covariance / math.sqrt(spreads + 1e-6)
