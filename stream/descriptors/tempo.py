"""The tempo of a play, from the rhythm family's autocorrelation of onsets."""

import math
from typing import NamedTuple

import numpy as np

from ..audio import Doubles
from ..common.jit import kernel
from ..defaults import BPM_RANGE
from .dsp import place_of_highest
from .families.rhythm import QUIET
from .simd.periodicity import LAGS, read_at, vertex
from .steps import FRAME_RATE_HZ
from .texture import TEXTURE_STEPS

# A beat shows as peaks at these multiples of its period.
MULTIPLES = np.array([0.5, 1, 2, 3, 4])
WEIGHTS = np.array([0.25, 1, 0.5, 0.5, 1]) / 3.25
LIKELIEST_BPM, PRIOR_OCTAVES = 120, 1.4
# Chance peaks shrink as the window grows: a pulse is a salience of this over the root of its steps.
LEAST_SALIENCE = 0.32
FASTEST_DOUBLED_BPM = 185
DRUMS_SHARE = 0.4
BPMS = np.geomspace(*BPM_RANGE, 240)  # the candidates, whatever range the user asks for
SAME_PEAK_CANDIDATES = 7  # on each side of the best: 4%
PRIOR = np.exp(-0.5 * (np.log2(BPMS / LIKELIEST_BPM) / PRIOR_OCTAVES) ** 2)
PULSE_WIDTH = 2 * LAGS  # a pulse is the rhythm family's first two curves: all onsets, and the bass
# A dance style is counted at about this tempo, even where its drums play at half of that.
USUAL_BPM = {
    "breakbeat": 130,
    "drum and bass": 170,
    "dubstep": 140,
    "electro": 125,
    "eurodance": 135,
    "hard dance": 155,
    "house": 125,
    "techno": 132,
    "trance": 138,
}


class Tempo(NamedTuple):
    bpm: float
    lead: float  # of its score over that of any other tempo, which is surer with more steps


def find_tempo(pulse: Doubles, steps: float) -> Tempo | None:
    """Return the tempo of a pulse that is summed over so many steps, or None if it has none."""
    bpm, salience, lead = _tempo(pulse)
    has_pulse = salience * min(steps, TEXTURE_STEPS) ** 0.5 >= LEAST_SALIENCE
    return Tempo(bpm, lead * steps**0.5) if has_pulse else None


def nearby_tempo(pulse: Doubles, steps: float, bpm: float) -> float:
    """Return where a known tempo has drifted to, or that tempo if the pulse does not show it."""
    lag = _refined(pulse[:LAGS], 60 * FRAME_RATE_HZ / bpm)
    is_clear = _comb(pulse[:LAGS], lag) / (pulse[0] + QUIET) * steps**0.5 >= LEAST_SALIENCE
    return 60 * FRAME_RATE_HZ / lag if is_clear else bpm


def in_octave(bpm: float, style: str | None, bpm_range: tuple[float, float]) -> float:
    """Double or halve a tempo to suit its style, and then to lie in the range or nearest to it."""
    if style in USUAL_BPM:
        bpm *= 2 ** round(math.log2(USUAL_BPM[style] / bpm))
    low, high = bpm_range
    octaves = (round(bpm * factor, 1) for factor in (1, 2, 1 / 2, 4, 1 / 4, 8, 1 / 8))
    return min(octaves, key=lambda octave: max(low / octave, octave / high, 1))


@kernel
def _comb(curve: Doubles, lag: float) -> float:
    score = 0.0
    for k in range(len(MULTIPLES)):
        score += WEIGHTS[k] * read_at(curve, MULTIPLES[k] * lag)
    return score


@kernel
def _tempo(pulse: Doubles) -> tuple[float, float, float]:
    curve, scores = pulse[:LAGS], np.empty(len(BPMS))
    for i in range(len(BPMS)):
        scores[i] = PRIOR[i] * _comb(curve, 60 * FRAME_RATE_HZ / BPMS[i]) / (curve[0] + QUIET)
    best, rival = place_of_highest(scores), 0.0
    for i in range(len(BPMS)):
        if abs(i - best) > SAME_PEAK_CANDIDATES:
            rival = max(rival, scores[i])
    lag = _refined(curve, 60 * FRAME_RATE_HZ / BPMS[best])
    bpm = 60 * FRAME_RATE_HZ / lag
    if 2 * bpm <= FASTEST_DOUBLED_BPM and _drums_on_half_beats(pulse, lag):
        bpm *= 2
    return bpm, scores[best] / PRIOR[best], scores[best] - rival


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
