"""Turns what was heard in each step into the views and measures that `Cues` compares.

The genre descriptors are blind to tempo and key. But the parts of one song share them, and two
songs seldom do, so pulse and notes have views of their own.
"""

import math
from typing import NamedTuple

import numpy as np

from ..audio import Doubles, Floats
from ..common.jit import kernel
from ..descriptors.chroma import NOTES, REGISTERS
from ..descriptors.families.rhythm import SHORTEST_LAG
from ..descriptors.simd.peaks import BINS
from ..descriptors.simd.periodicity import LAGS
from .cues import Cues
from .metric import Metric

PULSE_WIDTH = LAGS - SHORTEST_LAG
# A name, such as a title, is a view too: a unit vector that is its own among the latest 16.
NAME_WIDTH = 16
# The views after the timbre: the onsets' pulse, the timbre's pulse, notes, spectral peaks, title.
WIDTHS = (PULSE_WIDTH, PULSE_WIDTH, REGISTERS * NOTES, BINS, NAME_WIDTH)
MEASURES = 10
VIEW_MEMORY = np.float32(0.7)  # each step, so that a view rests on about the latest 3 s
LEVEL_MEMORY = 0.98  # each step, for the usual level of the latest half minute
PEAK_REACH = 8  # bins on each side, against which a peak stands out


class Sound(NamedTuple):
    """What the analysis knows of one step."""

    level_db: float
    descriptors: Floats  # of the latest 3 s
    chances: Doubles  # of the gate's states in those 3 s
    rhythm: Floats  # the rhythm family's sums
    chroma: Floats
    salience: Floats  # of the spectrum's peaks


class TitleCues(NamedTuple):
    number: int = 0  # of the title that is shown, counting different ones; 0 for none
    is_new: bool = False  # it has just come, and had not been shown of late
    has_changed: bool = False
    known_s: float = 0.0  # since it was first shown
    since_new_s: float = 0.0  # since any new title came; 0 if none has
    recent_count: float = 0.0  # of new titles. A station that sends many is likely to send all


class Views:
    def __init__(self, timbre: Metric) -> None:
        """`timbre` projects descriptors on the directions that best tell songs apart."""
        self._timbre = timbre
        self._views = np.zeros(len(timbre.projection) + sum(WIDTHS), np.float32)
        self._measures = np.zeros(MEASURES, np.float32)
        self._levels = np.zeros(3)  # the last one, and the sum and the weight of the usual one
        self.cues = Cues([len(timbre.projection), *WIDTHS], MEASURES)

    def add(self, sound: Sound, title: TitleCues) -> None:
        timbre = self._timbre.project(sound.descriptors[: len(self._timbre.mean)])
        _update(timbre, sound.rhythm, sound.chroma, sound.salience, title.number, self._views)
        _measure(sound.level_db, sound.chances, *title[1:], self._levels, self._measures)
        self.cues.add(self._views, self._measures)


@kernel
def _update(
    timbre: Floats, rhythm: Floats, chroma: Floats, salience: Floats, title: int, views: Floats
) -> None:
    for i in range(len(timbre)):
        views[i] = timbre[i]
    rest = _smooth(views[len(timbre) :], rhythm[SHORTEST_LAG:LAGS])
    rest = _smooth(rest, rhythm[len(rhythm) - PULSE_WIDTH :])
    rest = _smooth(rest, chroma.ravel())
    rest = _smooth(rest, _peaks(salience))
    rest[:] = 0
    rest[title % NAME_WIDTH] = title > 0


@kernel
def _smooth(views: Floats, values: Floats) -> Floats:
    """Add the values to the first of the views, and return the others."""
    for i in range(len(values)):
        views[i] = VIEW_MEMORY * views[i] + values[i]
    return views[len(values) :]


@kernel
def _peaks(salience: Floats) -> Floats:
    width = 2 * PEAK_REACH + 1
    padded, peaks = np.zeros(BINS + width, np.float32), np.empty(BINS, np.float32)
    for i in range(BINS):
        peaks[i] = padded[PEAK_REACH + i] = math.sqrt(salience[i])
    for offset in range(width):
        around = padded[offset:]
        for i in range(BINS):
            peaks[i] -= around[i] * np.float32(1 / width)
    return peaks


@kernel
def _measure(
    level_db: float,
    chances: Doubles,
    is_new: bool,
    has_changed: bool,
    known_s: float,
    since_new_s: float,
    recent_count: float,
    levels: Doubles,
    measures: Floats,
) -> None:
    rise_db = level_db - levels[0] if levels[2] else 0.0
    levels[0] = level_db
    levels[1] = LEVEL_MEMORY * levels[1] + level_db
    levels[2] = LEVEL_MEMORY * levels[2] + 1
    measures[0] = math.asinh((level_db - levels[1] / levels[2]) / 6)
    measures[1] = math.asinh(max(rise_db, 0) / 6)
    for state in range(3):
        measures[2 + state] = math.log(chances[state] + 1e-4)
    measures[5], measures[6] = is_new, has_changed
    measures[7], measures[8] = math.log1p(known_s / 10), math.log1p(since_new_s / 10)
    measures[9] = math.log1p(recent_count)
