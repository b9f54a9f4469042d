"""Joins steps into segments, with each boundary where the change happened, not where noticed."""

import math
from collections import Counter, deque
from dataclasses import dataclass, field
from datetime import datetime
from itertools import accumulate, islice

from ..common.timing import new_id
from ..descriptors import STEP_S
from ..events import Segment, State
from ..manifold.gate import RECENT_STEPS, STATES
from .clock import Moment
from .follower import Estimate, Reading, Tags
from .summary import MusicSummary

OPEN_STEPS = 100  # how far back a boundary can be placed
# A new state ends a segment once it has held this many steps.
STATE_STEPS: dict[State, int] = {"music": 8, "speech": 5, "noise": 6, "silence": 1}
TRACK_STEPS = 60  # so does a new track, which until then may prove to be a breakdown
LEAST_TRACK_STEPS = 24  # less music is only the unsettled start of the next track
LEAST_STEPS = 4  # of any segment but silence
FAINTEST_SUPPORT = 0.03  # one step never counts for more than 30 to 1
LEAST_TITLE_STEPS = 6  # a title that is shown for less names only a segment that is as short
MOST_TITLES = 64  # that are counted in one segment


@dataclass(slots=True)
class Entry:
    """One step."""

    start: Moment
    tags: Tags
    title: str | None
    quiet: bool
    reading: Reading | None
    chances: list[float] | None = None  # of STATES, in the 3 s around it

    def support(self, state: State) -> float:
        if self.quiet or state == "silence":
            return float(self.quiet == (state == "silence"))
        return self.chances[STATES.index(state)] if self.chances else 1.0


@dataclass
class Stretch:
    """The segment that is still open. It has taken the steps that no boundary can part from it."""

    start: Moment
    music: MusicSummary
    state: State = "warming"
    title: str | None = None  # one that has proved to name this track
    steps: int = 0
    titles: Counter[str | None] = field(default_factory=Counter)  # steps
    chances: list[float] = field(default_factory=lambda: [0.0] * len(STATES))  # summed

    def __post_init__(self) -> None:
        self.id = new_id(self.start.time.timestamp())

    def take(self, entry: Entry) -> None:
        self.steps += 1
        self.music.add(_readings([entry]))
        self.chances = _with_chances(self.chances, [entry])
        self.titles[entry.title] += 1
        if len(self.titles) > MOST_TITLES:
            self.titles = Counter(dict(self.titles.most_common(MOST_TITLES // 2)))

    def support(self, entries: list[Entry]) -> dict[State, float]:
        """The chance of each state, over all of its sound."""
        chances = _with_chances(self.chances, entries)
        if self.state not in STATES or not (total := sum(chances)):
            return {self.state: float(self.state != "warming")}
        return {state: chance / total for state, chance in zip(STATES, chances, strict=True)}

    def best_title(self, entries: list[Entry]) -> str | None:
        """The one shown longest. The track's own counts double, against a slogan shown in turn."""
        shown = self.titles + Counter(entry.title for entry in entries)
        shown[self.title] *= 2
        least = min(LEAST_TITLE_STEPS, (self.steps + len(entries)) / 2)
        return next((t for t, steps in shown.most_common() if t and steps >= least), None)


def _readings(entries: list[Entry]) -> list[Reading]:
    return [entry.reading for entry in entries if entry.reading]


def _with_chances(sums: list[float], entries: list[Entry]) -> list[float]:
    heard = (entry.chances for entry in entries if entry.chances and not entry.quiet)
    return [sum(column) for column in zip(sums, *heard, strict=True)]


class Segmenter:
    def __init__(self, source: str, threshold: float) -> None:
        self._source, self._threshold = source, threshold
        self._entries: deque[Entry] = deque()  # the latest steps, which a boundary may yet part
        self._count = 0  # of all steps
        self._open: Stretch | None = None
        self._last: Entry | None = None  # speaks for a stretch too short to have a step
        self._rival: State | None = None
        self._rival_steps = self._disputed_steps = 0
        self.advert = False  # of the open segment
        self._track_start = 0  # as a count of steps

    def begin(self, start: Moment) -> None:
        """Audio starts, or starts again after `finish`."""
        self._open = Stretch(start, MusicSummary(self._count))

    def add(
        self,
        start: Moment,
        estimate: Estimate,
        chances: list[float] | None,
        title: str | None,
        *,
        quiet: bool,
    ) -> list[Segment]:
        """Add the step that began at `start`."""
        assert self._open
        self._count += 1
        is_new = estimate.reading and estimate.reading.end == self._count
        self._last = Entry(start, estimate.tags, title, quiet, estimate.reading if is_new else None)
        self._entries.append(self._last)
        if len(self._entries) > OPEN_STEPS:
            self._open.take(self._entries.popleft())
        if chances:  # they tell most about the step at their middle
            for entry in islice(reversed(self._entries), RECENT_STEPS // 2 + 1):
                entry.chances = chances
        return self._follow_track(estimate.track_start) + self._follow_state(estimate.tags.state)

    def retitle(self, title: str | None, position: float) -> list[Segment]:
        """A new track started there. If the sound has told so nearby, that boundary stands."""
        segments = self._settle()
        before = sum(entry.start.position < position - STEP_S / 2 for entry in self._entries)
        if before < len(self._entries) and self._can_stand(before, "music"):
            segments.append(self._cut(before))
        if self._open:
            self._open.title = self._open.title or title
        return segments

    def finish(self, now: Moment) -> list[Segment]:
        """End the open segment, however short: all audio belongs to one."""
        segments = self._settle()
        if self._open and now.position > self._open.start.position:
            if self._last and self._open.state == "warming":
                self._open.state = self._last.tags.state
            segments.append(self._segment(len(self._entries), now))
        self._open, self._rival, self._disputed_steps = None, None, 0
        self._entries.clear()
        return segments

    def reset(self) -> None:
        """What follows `finish` has nothing to do with what came before."""
        self._last = None

    def peek(self, now: Moment) -> Segment | None:
        """The open segment until now. A track that is not yet settled does not rename it."""
        if not self._open or self._open.state == "warming":
            return None
        return self._segment(self._entries_of_old_track() or len(self._entries), now)

    @property
    def turn(self) -> datetime | None:
        at = self._entries_of_old_track()
        return self._entries[at].start.time if at else None

    def _entries_of_old_track(self) -> int:
        """0 unless a new track has begun, for which the open segment could end."""
        at = self._entries_before(self._track_start)
        playing = 0 < at < len(self._entries) and self._open and self._open.state == "music"
        return at if playing and self._can_stand(at, "music") else 0

    def _follow_track(self, start: int | None) -> list[Segment]:
        if start is None or start == self._track_start:
            return self._part_tracks(len(self._entries), TRACK_STEPS) if start else []
        # A start that moves back shows that the track before has returned.
        segments = self._part_tracks(self._entries_before(start), LEAST_TRACK_STEPS)
        self._track_start = start
        return segments

    def _follow_state(self, state: State) -> list[Segment]:
        assert self._open
        if state == "warming":
            return []
        if self._open.state == "warming":
            self._open.state = state
        self._disputed_steps = 0 if state == self._open.state else self._disputed_steps + 1
        self._rival, self._rival_steps = state, self._rival_steps + 1 if state == self._rival else 1
        # Rivals that take turns must not prolong a segment that is plainly over.
        settled = self._rival_steps >= STATE_STEPS[state] or self._disputed_steps >= OPEN_STEPS // 2
        return self._yield_to(state) if self._disputed_steps and settled else []

    def _settle(self) -> list[Segment]:
        """Decide now on what there is no time to wait for."""
        if self._rival and self._disputed_steps and self._rival_steps >= LEAST_STEPS:
            return self._yield_to(self._rival)
        return self._part_tracks(len(self._entries), LEAST_STEPS)

    def _part_tracks(self, until: int, least_steps: int) -> list[Segment]:
        """End the old track, if the new one has lasted so long by that many of the entries."""
        at = self._entries_of_old_track()
        return [self._cut(at)] if at and until - at >= least_steps else []

    def _entries_before(self, count: int) -> int:
        return len(self._entries) - (self._count - count)

    def _yield_to(self, state: State) -> list[Segment]:
        assert self._open
        later = len(self._entries) - self._boundary(self._open.state, state)
        segments = self._part_tracks(len(self._entries) - later, LEAST_TRACK_STEPS)
        if self._can_stand(len(self._entries) - later, state):
            segments.append(self._cut(len(self._entries) - later))
        self._open.state, self._disputed_steps = state, 0
        return segments

    def _boundary(self, old: State, new: State) -> int:
        """How many of the entries belong to the old state: the likeliest point of change."""
        leads = (
            math.log(
                (entry.support(old) + FAINTEST_SUPPORT) / (entry.support(new) + FAINTEST_SUPPORT)
            )
            for entry in self._entries
        )
        totals = list(accumulate(leads, initial=0.0))[: -min(self._rival_steps, len(self._entries))]
        return totals.index(max(totals))

    def _can_stand(self, entries: int, before: State) -> bool:
        """Whether the open segment, with that many of the entries, is long and clear enough."""
        if not self._open or (state := self._open.state) == "warming":
            return False
        least = min(STATE_STEPS[state], LEAST_STEPS)
        if self._open.steps + entries < (
            LEAST_TRACK_STEPS if state == before == "music" else least
        ):
            return False
        own = islice(self._entries, entries)
        return state == "music" or self._open.support(list(own))[state] >= 0.5

    def _cut(self, entries: int) -> Segment:
        assert self._open
        segment = self._segment(entries, self._entries[entries].start)
        for _ in range(entries):
            self._entries.popleft()
        music = MusicSummary(self._count - len(self._entries))
        self._open = Stretch(self._entries[0].start, music, self._open.state)
        return segment

    def _live_answer(self, entries: list[Entry]) -> Tags | None:
        """Return the first live answer with a genre, for a segment with no window of its own."""
        tags = next((entry.tags for entry in entries if entry.tags.genre), None)
        return tags and tags._replace(sure=tags.sure or tags.confidence >= self._threshold)

    def _segment(self, count: int, end: Moment) -> Segment:
        assert self._open
        stretch, everything = self._open, [*self._entries] or [*filter(None, [self._last])]
        entries = everything[: count or 1]
        summary = stretch.music.with_readings(_readings(entries))
        music = summary.tags() or self._live_answer([*reversed(entries), *everything[count:]])
        support = stretch.support(entries)
        state = max(
            (s for s in support if music or s != "music"),
            key=support.__getitem__,
            default=stretch.state,
        )
        if music and "music" in (state, stretch.state):
            tags = music
        else:
            tags = Tags(state, support[state], support[state] >= 0.5)
        return Segment(
            source=self._source,
            start=stretch.start.position,
            end=end.position,
            started=stretch.start.time,
            ended=end.time,
            title=stretch.best_title(entries),
            id=stretch.id,
            advert=self.advert,
            signature=summary.signature() if tags.genre else None,
            **tags._replace(confidence=round(tags.confidence, 3))._asdict(),
        )
