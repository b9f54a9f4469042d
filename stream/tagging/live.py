"""Gives the live answer: the state of each step, and the genre, tempo and key of its track.

Keeps the live genre, tempo and key from flickering while their evidence grows.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

from ..descriptors import LEAST_STEPS, TEXTURE_STEPS
from ..descriptors.families.rhythm import Rhythm
from ..descriptors.tempo import PULSE_WIDTH, find_tempo, in_octave, nearby_tempo
from ..events import KEYS
from ..model.cues import TitleCues
from ..model.evidence import bundled_certainty
from ..model.gate import RECENT_STEPS, STATES
from ..model.track_model import Item, TrackFilter, TrackModel
from .analysis import SILENCE_STEPS, Analysis, rounded
from .play import Play, StepEntry, Tags, sums_of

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


ADOPTED_CHANCE = 0.8  # the live answer moves to another item only when that is so likely
SAME_START_STEPS = 40  # a boundary in a crossfade can move this far as more is heard
KEPT = 0.85  # of what a track had before each 30 s, so that a change that was missed is outgrown
TALK_READING_STEPS = 8  # talk is read this often, since hindsight may find that it was music


class Estimate(NamedTuple):
    """The live answer after one step."""

    tags: Tags
    steps: int = 0  # of the window
    track_start: int | None = None  # the count of steps before the track, in music
    scores: dict[str, float] | None = None
    embedding: list[float] | None = None


class LiveEstimator:
    def __init__(
        self, analysis: Analysis, tracks: TrackModel, play_since: Callable[[int], Play]
    ) -> None:
        """`play_since` returns the totals of the earlier steps, from a given one on."""
        self._analysis, self._tracks, self._play_since = analysis, tracks, play_since
        self.reset()

    def reset(self) -> None:
        """Start again from nothing."""
        self.estimate = Estimate(Tags("warming"))
        self._genre, self._style = SteadyChoice(), SteadyChoice()
        self._tempo, self._key = SteadyTempo(), SteadyKey()
        self.restart()

    def restart(self) -> None:
        """Begin a new item with the next step, though the sound runs on."""
        self.filter: TrackFilter | None = None
        self._item: Item | None = None
        self._play, self._reading_due = Play(0), 0

    def follow(self, entry: StepEntry, sounding: bool, title: TitleCues) -> Estimate:
        """Take in the newest step, and fill in its entry."""
        self.estimate = self._estimate(entry, sounding, title) or self.estimate
        return self.estimate

    def _estimate(self, entry: StepEntry, sounding: bool, title: TitleCues) -> Estimate | None:
        """Return None where the last estimate stands: in a rest, or until a track has a window."""
        analysis, texture = self._analysis, self._analysis.texture
        if not (sound := analysis.sound(sounding)):
            self.reset()
            if not sounding:
                steps = min(analysis.quiet_steps, SILENCE_STEPS)
                return Estimate(Tags("silence", 1.0, True), steps)
            return None
        self.filter = self.filter or TrackFilter(self._tracks, analysis.step.count - 1)
        self.filter.add(sound, title)
        if not sounding:
            return None
        entry.chances, entry.sums = sound.chances, sums_of(sound)
        if texture.heard < LEAST_STEPS:
            return Estimate(Tags("warming"), texture.heard)
        item = self._follow_items(self.filter)
        is_due = item.state == "music" or analysis.step.count >= self._reading_due
        if texture.steps >= LEAST_STEPS and is_due:
            entry.reading = analysis.read()
            self._reading_due = analysis.step.count + TALK_READING_STEPS
        self._play.add(entry)
        if (state := self._play.supported(item.state)) != "music":
            chance = sound.chances[STATES.index(state)].item()
            return Estimate(Tags(state, chance, chance >= 0.5), RECENT_STEPS)
        return entry.reading and self._judge(item)

    def _follow_items(self, found: TrackFilter) -> Item:
        """Return the live item. It keeps its start while the filter only refines that."""
        old, new = self._item, found.items[-1]
        if old:
            nearest = min(found.items, key=lambda item: abs(item.start - old.start))
            is_same = nearest is new and abs(new.start - old.start) <= SAME_START_STEPS
            if found.chance < ADOPTED_CHANCE or (is_same and new.state == old.state):
                return old
        texture = self._analysis.texture
        texture.resize(min(self._analysis.step.count - new.start, TEXTURE_STEPS))
        if old and new.start > old.start:
            texture.attend()
        self._item, self._play = new, self._play_since(new.start)
        self._tempo = SteadyTempo(self._tempo if old and old.state == "music" else None)
        self._key = SteadyKey()
        return new

    def _judge(self, item: Item) -> Estimate:
        analysis, model, play = self._analysis, self._analysis.model, self._play
        if analysis.step.count % TEXTURE_STEPS == 0:
            play.fade(KEPT)
        posterior = play.evidence(model).posterior()
        confidences = (posterior.scores * posterior.familiarity).tolist()
        to_become, *to_hold = _limits(model.threshold)
        number, sure = self._genre.follow(model.genres, confidences, to_become, *to_hold)
        styles, shares = model.styles(posterior, number)
        style, style_sure = None, False
        if styles:
            index, style_sure = self._style.follow(styles, shares, model.threshold, *to_hold)
            style, style_sure = styles[index], style_sure and sure
        tags = Tags(
            state="music",
            confidence=confidences[number],
            sure=sure,
            genre=model.genres[number],
            style=style,
            style_sure=style_sure,
            bpm=self._tempo.follow(play, analysis, style if style_sure else None),
            key=self._key.follow(play, analysis.step.count),
        )
        scores = dict(zip(model.genres, rounded(posterior.tempered, 3), strict=True))
        embedding = rounded(model.shown_part(posterior.embedding), 5)
        return Estimate(tags, analysis.texture.steps, item.start, scores, embedding)


@cache
def _limits(threshold: float) -> tuple[float, ...]:
    certainty = bundled_certainty()
    return (*certainty.thresholds(threshold), certainty.lead.item())
