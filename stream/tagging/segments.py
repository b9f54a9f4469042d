"""Makes the segments of a stream from the items that the track model finds in it."""

from collections import Counter, deque
from collections.abc import Iterable
from copy import copy
from datetime import datetime
from itertools import islice
from typing import Self

from ..common.timing import new_id
from ..events import Segment, State
from ..model.gate import STATES
from ..model.track_model import LEAST_ITEM_STEPS, OPEN_STEPS, TrackFilter
from .analysis import SILENCE_STEPS
from .clock import Moment
from .play import Play, Reading, StepEntry, Tags
from .titles import ShownTitle, best_title

MOST_TITLES = 64  # that are counted in one segment


class Stretch:
    """The totals of a segment's steps."""

    def __init__(self, start: Moment, first_step: int, reading: Reading | None) -> None:
        self.start, self.id = start, new_id(start.time.timestamp())
        self.play, self.end_step = Play(first_step), first_step
        self.titles = Counter[ShownTitle | None]()  # the steps for which each was shown
        self.reading = reading  # the latest, which may be from before the segment

    def add(self, entries: Iterable[StepEntry]) -> Self:
        for entry in entries:
            self.end_step += 1
            self.play.add(entry)
            self.titles[entry.title] += 1
            self.reading = entry.reading or self.reading
        if len(self.titles) > MOST_TITLES:
            self.titles = Counter(dict(self.titles.most_common(MOST_TITLES // 2)))
        return self

    def copy(self) -> Self:
        stretch = copy(self)
        stretch.play, stretch.titles = self.play.copy(), self.titles.copy()
        return stretch


class Segmenter:
    def __init__(self, source: str, bpm_range: tuple[float, float]) -> None:
        self._source, self._bpm_range = source, bpm_range
        self.advert = False  # of the open segment
        self._count = 0  # of all steps
        self._entries = deque[StepEntry]()  # the latest steps, among which a boundary may yet fall
        self._open: Stretch | None = None  # the open segment's steps before those
        self._peeked: Stretch | None = None  # a copy of it that has gone further
        self._filter: TrackFilter | None = None  # that found the open items
        self.reset()

    def reset(self) -> None:
        """What follows `finish` has nothing to do with what came before."""
        self._state: State = "warming"  # of the open segment, while no filter has an item for it
        self._reading: Reading | None = None

    def begin(self, start: Moment) -> None:
        """Audio starts, or starts again after `finish`."""
        self._open = Stretch(start, self._count, self._reading)

    def add(self, entry: StepEntry, state: State, found: TrackFilter | None) -> list[Segment]:
        """Add a step, with its live state and the filter that has heard it."""
        assert self._open
        self._count += 1
        self._entries.append(entry)
        self._reading = entry.reading or self._reading
        segments = []
        if state == "silence":
            segments = self._cut_items(self._count - SILENCE_STEPS) if self._filter else []
            self._state, self._filter = state, None
        elif found and state != "warming":  # a sound that is shorter does not end a silence
            if not self._filter and found.start - self._open.play.start >= SILENCE_STEPS:
                segments.append(self._cut(self._state, found.start))
            self._state, self._filter = state, found
            while found.first_is_settled:
                segments.append(self._cut(found.items[0].state, found.items[1].start))
                found.close_first()
        if len(self._entries) > OPEN_STEPS:
            self._open.add([self._entries.popleft()])
        return segments

    def finish(self, now: Moment) -> list[Segment]:
        """End the open segments, however short: all audio belongs to one."""
        segments = []
        if self._open and now.position > self._open.start.position:
            segments = self._cut_items(self._count, now)
        self._open = self._peeked = self._filter = None
        self._entries.clear()
        return segments

    def peek(self, now: Moment) -> Segment | None:
        """Return the open segment until now. An item that is not settled does not rename it."""
        state, end = self._items(self._count)[0]
        if not self._open or state == "warming" or now.position <= self._open.start.position:
            return None
        if not self._peeked or not self._open.end_step <= self._peeked.end_step <= end:
            self._peeked = self._open.copy()
        self._peeked.add(self._between(self._peeked.end_step, end))
        return self._segment(self._peeked, state, now)

    @property
    def turn(self) -> datetime | None:
        (_, end), *later = self._items(self._count)
        return self._entries[end - self._count].start.time if later else None

    def play_since(self, start: int) -> Play:
        """Return the totals of the steps from that one on."""
        assert self._open
        is_open = start < self._open.end_step
        play = self._open.play.copy() if is_open else Play(start)
        for entry in self._between(self._open.end_step if is_open else start, self._count):
            play.add(entry)
        return play

    def _items(self, end: int) -> list[tuple[State, int]]:
        """Return the state and the end of each open item, if the last one ends at that step."""
        if not self._filter:
            return [(self._state, end)]
        first, *later = self._filter.items
        later = [item for item in later if item.start <= end - LEAST_ITEM_STEPS]
        ends = [*(item.start for item in later), end]
        return [(item.state, at) for item, at in zip([first, *later], ends, strict=True)]

    def _between(self, start: int, end: int) -> Iterable[StepEntry]:
        first = self._count - len(self._entries)
        return islice(self._entries, start - first, end - first)

    def _cut_items(self, end: int, now: Moment | None = None) -> list[Segment]:
        assert self._open
        *earlier, (state, _) = self._items(end)
        segments = [self._cut(*item) for item in earlier]
        if now:
            return [*segments, self._segment(self._open.add(self._entries), state, now)]
        return [*segments, self._cut(state, end)] if end > self._open.play.start else segments

    def _cut(self, state: State, end: int) -> Segment:
        assert self._open
        ended = self._open.add([self._entries.popleft() for _ in range(end - self._open.end_step)])
        self._open, self._peeked = Stretch(self._entries[0].start, end, ended.reading), None
        return self._segment(ended, state, self._open.start)

    def _segment(self, stretch: Stretch, state: State, end: Moment) -> Segment:
        tags = self._tags(stretch, state)
        return Segment(
            source=self._source,
            start=stretch.start.position,
            end=end.position,
            started=stretch.start.time,
            ended=end.time,
            title=best_title(stretch.titles),
            id=stretch.id,
            advert=self.advert,
            signature=stretch.play.signature() if tags.genre else None,
            **tags._asdict(),
        )

    def _tags(self, stretch: Stretch, state: State) -> Tags:
        state, chances = stretch.play.supported(state), stretch.play.chances
        if state == "music" and (reading := stretch.reading or self._reading):
            return stretch.play.tags(self._bpm_range, reading)
        chance = float(state != "warming")
        if state in STATES and chances.any():
            chance = float(chances[STATES.index(state)] / chances.sum())
        return Tags(state, round(chance, 3), chance >= 0.5)
