"""Keeps the live genre, tempo and key from flickering while their evidence grows."""

import math
from collections.abc import Sequence

from ..descriptors.families.rhythm import Rhythm
from ..descriptors.tempo import PULSE_WIDTH, find_tempo, in_octave, nearby_tempo
from ..keys import KEYS
from .analysis import Analysis
from .play import Play

REVIEW_STEPS = 4  # the tempo and the key are read from the play this often
# An intro often misleads. So a tempo is first shown after 7 s if it leads clearly, and otherwise
# after 50 s. These trade the wait against later leaps, as `tools/measure_log.py` shows them.
SOONEST_TEMPO_STEPS, CLEAR_LEAD, LATEST_TEMPO_STEPS = 14, 0.4, 90
SAME_OCTAVES, FADER_OCTAVES = 0.03, 0.15  # two readings of one tempo; the reach of a DJ's fader
LEAP_LEAD = 16.0  # summed over the readings in a row that give the play another tempo
MOST_DRIFT = 1.02  # between two readings
KEY_LEAD = 2.0  # a rival key takes over when it is this many times as likely


class SteadyChoice:
    """The best of some genres or styles. It is harder to become sure of one than to stay so."""

    def __init__(self) -> None:
        self._sure_of: str | None = None

    def follow(
        self,
        names: Sequence[str],
        confidences: Sequence[float],
        to_become: float,
        to_stay: float,
        lead: float,
    ) -> tuple[int, bool]:
        """Return the index of the choice, and whether it is sure.

        It stays sure until it falls below `to_stay`, or a rival leads it by the ratio `lead`.
        """
        highest = max(confidences)
        if self._sure_of in names:
            held = names.index(self._sure_of)
            if confidences[held] >= max(to_stay, highest / lead):
                return held, True
        best, is_sure = confidences.index(highest), highest >= to_become
        self._sure_of = names[best] if is_sure else None
        return best, is_sure


class SteadyTempo:
    """Follows a pitch fader at once, but leaps only when the whole play has long disagreed."""

    def __init__(self, before: "SteadyTempo | None" = None) -> None:
        """The tempo of a track just `before` stands, unless this one proves to have another."""
        self._bpm: float | None = before._bpm if before else None
        self._shown: float | None = None  # in the octave of its style and of the user's range
        self._style: str | None = None
        self._is_own, self._against, self._due = False, 0.0, 0

    def follow(self, play: Play, analysis: Analysis, sure_style: str | None) -> float | None:
        self._style = sure_style or self._style
        if analysis.step.count >= self._due:
            self._due = analysis.step.count + REVIEW_STEPS
            if play.steps >= SOONEST_TEMPO_STEPS:
                self._review(play)
            if self._bpm and self._is_own:
                pulse = analysis.texture.sums(Rhythm)[:PULSE_WIDTH]
                drifted = nearby_tempo(pulse, analysis.texture.steps, self._bpm)
                self._bpm = min(max(drifted, self._bpm / MOST_DRIFT), self._bpm * MOST_DRIFT)
            self._shown = self._bpm and in_octave(self._bpm, self._style, analysis.bpm_range)
        return self._shown

    def _review(self, play: Play) -> None:
        tempo = find_tempo(play.pulse, play.steps)
        octaves = math.log2(tempo.bpm / self._bpm) if tempo and self._bpm else math.nan
        is_same = abs(math.remainder(octaves, 1)) <= SAME_OCTAVES
        if self._is_own:
            self._against = (
                self._against + tempo.lead if tempo and abs(octaves) > FADER_OCTAVES else 0
            )
            if tempo and self._against >= LEAP_LEAD:
                self._bpm, self._against = tempo.bpm, 0
        elif tempo and (tempo.lead >= CLEAR_LEAD or play.steps >= LATEST_TEMPO_STEPS):
            self._bpm, self._is_own = self._bpm if is_same else tempo.bpm, True
        elif not is_same:
            self._bpm = None


class SteadyKey:
    def __init__(self) -> None:
        self._key: int | None = None
        self._due = 0

    def follow(self, play: Play, count: int) -> str | None:
        if count >= self._due:
            self._due, chances = count + REVIEW_STEPS, play.key_chances()
            if chances is not None:
                held = 0 if self._key is None else chances[self._key]
                self._key = int(chances.argmax()) if chances.max() >= KEY_LEAD * held else self._key
        return None if self._key is None else KEYS[self._key]
