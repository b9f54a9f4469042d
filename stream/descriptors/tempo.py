"""Estimates the tempo of a play from its pulse.

A *pulse* is the first two autocorrelation curves in the rhythm family's sums: one for all onsets,
and one for the bass onsets. A lag is a time in frames.
"""

import math
from typing import NamedTuple

import numpy as np

from ..audio import Doubles
from ..common.jit import kernel
from ..defaults import BPM_RANGE
from .dsp import argmax
from .families.rhythm import QUIET
from .simd.periodicity import LAGS, interpolate, interpolate_peak
from .steps import FRAME_RATE_HZ, TEXTURE_STEPS

# A beat shows as peaks at these multiples of its period.
MULTIPLES = np.array([0.5, 1, 2, 3, 4])
WEIGHTS = np.array([0.25, 1, 0.5, 0.5, 1]) / 3.25
LIKELIEST_BPM, PRIOR_OCTAVES = 120, 1.4
# Random peaks shrink as the window grows, so a beat must score at least this / √steps.
LEAST_SALIENCE = 0.32
FASTEST_DOUBLED_BPM = 185
DRUMS_SHARE = 0.4  # double the tempo if the bass on half beats has this share of that on beats
BPMS = np.geomspace(*BPM_RANGE, 240)  # the candidates, whatever range the user asks for
SAME_PEAK_CANDIDATES = 7  # this many on each side of the best (4%) are not its rivals
PRIOR = np.exp(-0.5 * (np.log2(BPMS / LIKELIEST_BPM) / PRIOR_OCTAVES) ** 2)
PULSE_WIDTH = 2 * LAGS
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
    """An estimated tempo, with a measure of how certain it is."""

    bpm: float
    lead: float  # how far its score exceeds any other tempo's, times √steps


def find_tempo(pulse: Doubles, steps: float) -> Tempo | None:
    """Return the tempo, or None if there is no beat.

    `pulse` is the autocorrelation of the onsets, summed over `steps` half-second steps.
    """
    bpm, salience, lead = _best_tempo(pulse)
    has_pulse = salience * min(steps, TEXTURE_STEPS) ** 0.5 >= LEAST_SALIENCE
    return Tempo(bpm, lead * steps**0.5) if has_pulse else None


def follow_tempo(pulse: Doubles, steps: float, bpm: float) -> float:
    """Return the exact tempo near `bpm`, or `bpm` itself if no beat is clear there.

    `pulse` is the autocorrelation of the onsets, summed over `steps` half-second steps.
    """
    lag = _refine_period(pulse[:LAGS], 60 * FRAME_RATE_HZ / bpm)
    is_clear = _comb_score(pulse[:LAGS], lag) / (pulse[0] + QUIET) * steps**0.5 >= LEAST_SALIENCE
    return 60 * FRAME_RATE_HZ / lag if is_clear else bpm


def fold_tempo(bpm: float, style: str | None, bpm_range: tuple[float, float]) -> float:
    """Return the tempo doubled or halved towards the style's usual tempo, then into the range.

    If no doubling or halving lies in the range, return the one that is nearest to it.
    """
    if style in USUAL_BPM:
        bpm *= 2 ** round(math.log2(USUAL_BPM[style] / bpm))
    low, high = bpm_range
    octaves = (round(bpm * factor, 1) for factor in (1, 2, 1 / 2, 4, 1 / 4, 8, 1 / 8))
    return min(octaves, key=lambda octave: max(low / octave, octave / high, 1))


@kernel
def _comb_score(curve: Doubles, lag: float) -> float:
    """Return the weighted sum of an autocorrelation at ½, 1, 2, 3 and 4 beat periods of `lag`."""
    score = 0.0
    for k in range(len(MULTIPLES)):
        score += WEIGHTS[k] * interpolate(curve, MULTIPLES[k] * lag)
    return score


@kernel
def _best_tempo(pulse: Doubles) -> tuple[float, float, float]:
    """Return the best tempo in BPM, its score, and its lead over any clearly different tempo.

    `pulse` is the autocorrelation of the onsets. The tempo and the lead include a prior that
    favours 120 BPM, and the score does not.
    """
    curve, scores = pulse[:LAGS], np.empty(len(BPMS))
    for i in range(len(BPMS)):
        scores[i] = PRIOR[i] * _comb_score(curve, 60 * FRAME_RATE_HZ / BPMS[i]) / (curve[0] + QUIET)
    best, rival = argmax(scores), 0.0
    for i in range(len(BPMS)):
        if abs(i - best) > SAME_PEAK_CANDIDATES:
            rival = max(rival, scores[i])
    lag = _refine_period(curve, 60 * FRAME_RATE_HZ / BPMS[best])
    bpm = 60 * FRAME_RATE_HZ / lag
    if 2 * bpm <= FASTEST_DOUBLED_BPM and _drums_on_half_beats(pulse, lag):
        bpm *= 2
    return bpm, scores[best] / PRIOR[best], scores[best] - rival


@kernel
def _drums_on_half_beats(pulse: Doubles, lag: float) -> bool:
    """Return whether kicks and snares, not just cymbals, strike twice in each period `lag`."""
    bass = pulse[LAGS : 2 * LAGS]
    half = interpolate(bass, lag / 2) + interpolate(bass, 3 * lag / 2)
    whole = interpolate(bass, lag) + interpolate(bass, 2 * lag)
    return bool(whole > 0.6 * bass[0] and half > DRUMS_SHARE * whole)


@kernel
def _refine_period(curve: Doubles, lag: float) -> float:
    """Return a more exact beat period, fitted to the curve's peaks at all multiples of `lag`."""
    moment, weight = 1e-9 * lag, 1e-9
    for beats in range(1, int((LAGS - 4) / lag) + 1):
        near = round(beats * moment / weight)
        if not 2 <= near < LAGS - 2:
            break
        peak = near - 1 + argmax(curve[near - 1 : near + 2])
        if curve[peak] > max(curve[peak - 1], curve[peak + 1], 0.0):
            moment += curve[peak] * beats * interpolate_peak(curve, peak)
            weight += curve[peak] * beats * beats
    return moment / weight
