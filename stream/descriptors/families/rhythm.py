"""Computes the `rhythm` family: how onsets and timbre repeat at multiples of the beat.

Let x be a time series (an onset strength or a cepstrum) with its trend removed. Its autocorrelation
*curve* is r(l) = Σ x[t] x[t − l], and q(l) = r(l) / (r(0) + 0.05). The beat period B maximises r(B)
+ r(2B) + r(4B) + ½ r(B/2) for the sum of all onsets, multiplied by a prior.

    beat_k = q(kB),  highest = max q,  lowest = min q,  strength = ½ ln(E q² + 0.0001)

Finding the beat by autocorrelating onsets follows Ellis (2007). The rest was designed for this
project.

Shapes: the sums are (6 curves, LAGS). The result is (6 curves, 13), flattened to 78.
"""

import math

import numpy as np

from ...audio import Doubles, Floats
from ...common.jit import kernel
from ..simd.bands import CEPSTRUM_0, ONSET_0, ONSETS, Bands
from ..simd.periodicity import LAGS, add_autocorrelation, interpolate, new_autocorrelation_state
from ..simd.sheets import ROW, put_row, sum_rows
from ..steps import FRAME_RATE_HZ, Step
from . import Family, combine

CURVE_NAMES = ("all", "kick", "body", "presence", "cymbals", "timbre")
CURVES = len(CURVE_NAMES)
CEPSTRA = 10  # the `timbre` curve is the sum of the autocorrelations of this many cepstra
SHORTEST_LAG = 4  # frames: below this, a curve shows only the width of an onset
BEAT_SHARES = np.array([1 / 4, 1 / 3, 1 / 2, 2 / 3, 3 / 4, 1, 3 / 2, 2, 3, 4])
MEASURES = [*(f"beat_{share:.2f}" for share in BEAT_SHARES), "highest", "lowest", "strength"]
PER_CURVE = len(MEASURES)
QUIET = 0.05  # added to a curve's energy, so that a steady tone shows no rhythm

# The candidates for the beat B. Stored models depend on them, so they must stay as they are even
# if tempo.py, which finds the tempo that users see, is changed.
_BPMS = np.geomspace(50, 220, 192)
BEAT_LAGS = 60 * FRAME_RATE_HZ / _BPMS
BEAT_PRIOR = np.exp(-0.5 * (np.log2(_BPMS / 115) / 0.9) ** 2)


class Rhythm(Family):
    """The family that measures pulse and groove, from the autocorrelation of onsets and timbre."""

    name = "rhythm"
    version = 1
    names = combine(CURVE_NAMES, MEASURES)
    width = CURVES * LAGS

    def __init__(self) -> None:
        self._past = new_autocorrelation_state(1 + ONSETS + CEPSTRA)

    def measure(self, step: Step, sums: Floats) -> None:
        _measure(step.shared(Bands).series, step.frames, self._past, sums)

    def describe(self, sums: Doubles, out: Floats) -> None:
        _describe(sums, out)


@kernel
def _measure(series: Floats, frames: int, past: Floats, sums: Floats) -> None:
    curves = sums.reshape(CURVES, LAGS)
    onsets = np.empty(ROW, np.float32)
    put_row(onsets, 0, sum_rows(series, ONSET_0, ONSET_0 + ONSETS))
    add_autocorrelation(onsets[:frames], past[0], curves[0])
    for band in range(ONSETS):
        add_autocorrelation(series[ONSET_0 + band, :frames], past[1 + band], curves[1 + band])
    for order in range(CEPSTRA):
        values = series[CEPSTRUM_0 + order, :frames]
        add_autocorrelation(values, past[1 + ONSETS + order], curves[-1])


@kernel
def _beat_lag(curve: Doubles) -> float:
    """Return the beat period in frames, from the autocorrelation of all onsets."""
    beat, best = 0.0, -np.inf
    for i in range(len(BEAT_LAGS)):
        lag = BEAT_LAGS[i]
        comb = interpolate(curve, lag) + interpolate(curve, 2 * lag) + interpolate(curve, 4 * lag)
        score = (comb + 0.5 * interpolate(curve, lag / 2)) * BEAT_PRIOR[i]
        if score > best:
            beat, best = lag, score
    return beat


@kernel
def _describe(sums: Doubles, out: Floats) -> None:
    curves = sums.reshape(CURVES, LAGS)
    beat = _beat_lag(curves[0])
    for index in range(CURVES):
        curve, values = curves[index], out[index * PER_CURVE : (index + 1) * PER_CURVE]
        scale = 1 / (curve[0] + QUIET)
        for i in range(len(BEAT_SHARES)):
            values[i] = interpolate(curve, BEAT_SHARES[i] * beat) * scale
        highest, lowest, squares = -np.inf, np.inf, 0.0
        for value in curve[SHORTEST_LAG:]:
            highest, lowest = max(highest, value), min(lowest, value)
            squares += value * value
        values[-3], values[-2] = highest * scale, lowest * scale
        values[-1] = 0.5 * math.log(squares * scale * scale / LAGS + 1e-4)
