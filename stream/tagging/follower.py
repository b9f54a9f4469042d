"""Gives the live answer: the state of each step, and the genre, tempo and key of its track."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from ..descriptors import LEAST_STEPS, TEXTURE_STEPS
from ..manifold.evidence import bundled_certainty
from ..manifold.gate import RECENT_STEPS, STATES
from ..manifold.tracks import Item, TrackFilter, TrackModel
from ..manifold.views import TitleCues
from .analysis import SILENCE_STEPS, Analysis, rounded
from .play import Entry, Play, Tags, sums_of
from .steadiness import SteadyChoice, SteadyKey, SteadyTempo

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


class Follower:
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

    def follow(self, entry: Entry, sounding: bool, title: TitleCues) -> Estimate:
        """Take in the newest step, and fill in its entry."""
        self.estimate = self._estimate(entry, sounding, title) or self.estimate
        return self.estimate

    def _estimate(self, entry: Entry, sounding: bool, title: TitleCues) -> Estimate | None:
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
