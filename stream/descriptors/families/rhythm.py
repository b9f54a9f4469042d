"""Pulse and groove: how onsets and timbre repeat at fractions and multiples of the beat.

For a track x of `Bands` without its trend, r(l) = Σ x[t] x[t − l] and q(l) = r(l) / (r(0) + QUIET).
The beat B maximises r(B) + r(2B) + r(4B) + ½ r(B/2) of all onsets, times a prior.

    beat_k = q(kB),  highest = max q,  lowest = min q,  strength = ½ ln(E q² + 0.0001)

Finding the beat by autocorrelating onsets follows Ellis (2007); the rest is our own.
"""

import math

import numpy as np

from ...audio import Doubles, Floats
from ...common.jit import kernel
from ..simd.bands import CEPSTRUM_0, ONSET_0, ONSETS, Bands
from ..simd.periodicity import LAGS, add_autocorrelation, empty_past, read_at
from ..simd.sheets import ROW, put, sum_rows
from ..steps import FRAME_RATE_HZ, Step
from . import Family, combine

CURVE_NAMES = ("all", "kick", "body", "presence", "cymbals", "timbre")
CURVES = len(CURVE_NAMES)
CEPSTRA = 10  # whose autocorrelations add up to the timbre's
SHORTEST_LAG = 4  # frames: below this, a curve shows only the width of an onset
BEAT_SHARES = np.array([1 / 4, 1 / 3, 1 / 2, 2 / 3, 3 / 4, 1, 3 / 2, 2, 3, 4])
PER_CURVE = len(BEAT_SHARES) + 3
QUIET = 0.05  # added to a curve's energy, so that a steady tone shows no rhythm

# The beat that the groove is measured against. It is part of these descriptors' meaning, and so
# stays as it is whatever becomes of the tempo that users see.
_BPMS = np.geomspace(50, 220, 192)
BEAT_LAGS = 60 * FRAME_RATE_HZ / _BPMS
BEAT_PRIOR = np.exp(-0.5 * (np.log2(_BPMS / 115) / 0.9) ** 2)


class Rhythm(Family):
    name = "rhythm"
    version = 1
    names = combine(
        CURVE_NAMES,
        [*(f"beat_{share:.2f}" for share in BEAT_SHARES), "highest", "lowest", "strength"],
    )
    width = CURVES * LAGS

    def __init__(self) -> None:
        self._past = empty_past(1 + ONSETS + CEPSTRA)

    def measure(self, step: Step, sums: Floats) -> None:
        _measure(step.shared(Bands).tracks, step.frames, self._past, sums)

    def describe(self, sums: Doubles, out: Floats) -> None:
        _describe(sums, out)


@kernel
def _measure(tracks: Floats, frames: int, past: Floats, sums: Floats) -> None:
    curves = sums.reshape(CURVES, LAGS)
    onsets = np.empty(ROW, np.float32)
    put(onsets, 0, sum_rows(tracks, ONSET_0, ONSET_0 + ONSETS))
    add_autocorrelation(onsets[:frames], past[0], curves[0])
    for band in range(ONSETS):
        add_autocorrelation(tracks[ONSET_0 + band, :frames], past[1 + band], curves[1 + band])
    for order in range(CEPSTRA):
        values = tracks[CEPSTRUM_0 + order, :frames]
        add_autocorrelation(values, past[1 + ONSETS + order], curves[-1])


@kernel
def _beat_lag(curve: Doubles) -> float:
    beat, best = 0.0, -np.inf
    for i in range(len(BEAT_LAGS)):
        lag = BEAT_LAGS[i]
        comb = read_at(curve, lag) + read_at(curve, 2 * lag) + read_at(curve, 4 * lag)
        score = (comb + 0.5 * read_at(curve, lag / 2)) * BEAT_PRIOR[i]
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
            values[i] = read_at(curve, BEAT_SHARES[i] * beat) * scale
        highest, lowest, squares = -np.inf, np.inf, 0.0
        for value in curve[SHORTEST_LAG:]:
            highest, lowest = max(highest, value), min(lowest, value)
            squares += value * value
        values[-3], values[-2] = highest * scale, lowest * scale
        values[-1] = 0.5 * math.log(squares * scale * scale / LAGS + 1e-4)
