"""The tempo that predictions carry, from the rhythm family's autocorrelation of onsets."""

import numpy as np

from ..audio import Doubles
from ..common.jit import kernel
from ..defaults import checked_bpm_range
from .dsp import place_of_highest
from .families.rhythm import QUIET, Rhythm
from .simd.periodicity import LAGS, read_at, vertex
from .steps import FRAME_RATE_HZ
from .texture import Texture

CANDIDATES_PER_OCTAVE = 112
# A beat shows as peaks at these multiples of its period.
MULTIPLES = np.array([0.5, 1, 2, 3, 4])
WEIGHTS = np.array([0.25, 1, 0.5, 0.5, 1]) / 3.25
LIKELIEST_BPM, PRIOR_OCTAVES = 120, 1.4
# Chance peaks shrink as the window grows: a pulse is a salience of this over the root of its steps.
LEAST_SALIENCE = 0.32
FASTEST_DOUBLED_BPM = 185
DRUMS_SHARE = 0.4


class TempoReader:
    def __init__(self, bpm_range: tuple[float, float]) -> None:
        low, high = checked_bpm_range(bpm_range)
        self._bpms = np.geomspace(low, high, 2 + int(CANDIDATES_PER_OCTAVE * np.log2(high / low)))
        self._prior = np.exp(-0.5 * (np.log2(self._bpms / LIKELIEST_BPM) / PRIOR_OCTAVES) ** 2)

    def read(self, texture: Texture) -> float | None:
        """Beats per minute over the texture window, or None where there is no pulse."""
        bpm, salience = _tempo(texture.sums(Rhythm), self._bpms, self._prior)
        return round(bpm, 1) if salience * texture.steps**0.5 >= LEAST_SALIENCE else None


@kernel
def _tempo(sums: Doubles, bpms: Doubles, prior: Doubles) -> tuple[float, float]:
    curve = sums[:LAGS]
    best, highest = 0, -np.inf
    for i in range(len(bpms)):
        score = 0.0
        for k in range(len(MULTIPLES)):
            score += WEIGHTS[k] * read_at(curve, MULTIPLES[k] * 60 * FRAME_RATE_HZ / bpms[i])
        if score * prior[i] > highest:
            best, highest = i, score * prior[i]
    lag = _refined(curve, 60 * FRAME_RATE_HZ / bpms[best])
    bpm = 60 * FRAME_RATE_HZ / lag
    if 2 * bpm <= min(FASTEST_DOUBLED_BPM, bpms[-1]) and _drums_on_half_beats(sums, lag):
        bpm *= 2
    return min(max(bpm, bpms[0]), bpms[-1]), highest / prior[best] / (curve[0] + QUIET)


@kernel
def _drums_on_half_beats(sums: Doubles, lag: float) -> bool:
    """Whether kicks and snares, not just cymbals, strike twice in each `lag`."""
    bass = sums[LAGS : 2 * LAGS]
    half = read_at(bass, lag / 2) + read_at(bass, 3 * lag / 2)
    whole = read_at(bass, lag) + read_at(bass, 2 * lag)
    return bool(whole > 0.6 * bass[0] and half > DRUMS_SHARE * whole)


@kernel
def _refined(curve: Doubles, lag: float) -> float:
    """Fit the period to the peaks at all its multiples: the far ones pin it down finely."""
    moment, weight = 1e-9 * lag, 1e-9
    for beats in range(1, int((LAGS - 4) / lag) + 1):
        near = round(beats * moment / weight)
        if not 2 <= near < LAGS - 2:
            break
        peak = near - 1 + place_of_highest(curve[near - 1 : near + 2])
        if curve[peak] > max(curve[peak - 1], curve[peak + 1], 0.0):
            moment += curve[peak] * beats * vertex(curve, peak)
            weight += curve[peak] * beats * beats
    return moment / weight
