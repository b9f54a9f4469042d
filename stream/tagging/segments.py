"""Divides a stream into segments, at the boundaries between tracks, talk, noise and silence."""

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

MOST_TITLES = 64  # different titles that one segment keeps count of


class _SegmentTotals:
    """The start, the play and the title counts of one segment, accumulated step by step."""

    def __init__(self, start: Moment, first_step: int, reading: Reading | None) -> None:
        self.start, self.id = start, new_id(start.time.timestamp())
        self.play, self.end_step = Play(first_step), first_step
        self.titles = Counter[ShownTitle | None]()  # the number of steps that showed each title
        self.reading = reading  # the latest reading, which may be from before the segment

    def add(self, entries: Iterable[StepEntry]) -> Self:
        """Add the next steps to the totals, and return `self`."""
        for entry in entries:
            self.end_step += 1
            self.play.add(entry)
            self.titles[entry.title] += 1
            self.reading = entry.reading or self.reading
        if len(self.titles) > MOST_TITLES:
            self.titles = Counter(dict(self.titles.most_common(MOST_TITLES // 2)))
        return self

    def copy(self) -> Self:
        totals = copy(self)
        totals.play, totals.titles = self.play.copy(), self.titles.copy()
        return totals


class Segmenter:
    """The builder of one stream's Segment events.

    A boundary can still move for up to a minute. So the latest 0.5 s steps are kept one by one, and
    are added to a segment only when they are older than that, or their boundary is final.
    """

    def __init__(self, source: str, bpm_range: tuple[float, float]) -> None:
        self._source, self._bpm_range = source, bpm_range
        self.advert = False  # whether the open segment is an advert
        self._count = 0  # the number of steps so far
        self._entries = deque[StepEntry]()  # the latest steps, among which a boundary may yet fall
        self._open: _SegmentTotals | None = None  # the open segment's steps before `_entries`
        self._peeked: _SegmentTotals | None = None  # a copy of `_open` that `peek` has extended
        self._filter: TrackFilter | None = None  # the filter that holds the open items
        self.reset()

    def reset(self) -> None:
        """Forget the last state and genre model output. Call this after `finish`, at a break."""
        self._state: State = "warming"  # the open segment's state while there is no filter
        self._reading: Reading | None = None

    def begin(self, start: Moment) -> None:
        """Open a segment at `start`. Call this before the first step, and again after `finish`."""
        self._open = _SegmentTotals(start, self._count, self._reading)

    def add(
        self, entry: StepEntry, state: State, track_filter: TrackFilter | None
    ) -> list[Segment]:
        """Add a step with its live state, and return any segments whose end has become final.

        `track_filter` must already have processed the step.
        """
        assert self._open
        self._count += 1
        self._entries.append(entry)
        self._reading = entry.reading or self._reading
        segments = []
        if state == "silence":
            segments = self._cut_items(self._count - SILENCE_STEPS) if self._filter else []
            self._state, self._filter = state, None
        elif track_filter and state != "warming":  # a very short sound does not end a silence
            if not self._filter and track_filter.start - self._open.play.start >= SILENCE_STEPS:
                segments.append(self._cut(self._state, track_filter.start))
            self._state, self._filter = state, track_filter
            while track_filter.first_is_settled:
                segments.append(self._cut(track_filter.items[0].state, track_filter.items[1].start))
                track_filter.close_first()
        if len(self._entries) > OPEN_STEPS:
            self._open.add([self._entries.popleft()])
        return segments

    def finish(self, now: Moment) -> list[Segment]:
        """End all open segments at `now`, however short they are, and return them."""
        segments = []
        if self._open and now.position > self._open.start.position:
            segments = self._cut_items(self._count, now)
        self._open = self._peeked = self._filter = None
        self._entries.clear()
        return segments

    def peek(self, now: Moment) -> Segment | None:
        """Return the oldest open segment as if it ended at `now`, or None if there is none.

        The audio after a tentative boundary does not affect the segment's genre, tempo or key.
        """
        state, end = self._open_items(self._count)[0]
        if not self._open or state == "warming" or now.position <= self._open.start.position:
            return None
        if not self._peeked or not self._open.end_step <= self._peeked.end_step <= end:
            self._peeked = self._open.copy()
        self._peeked.add(self._entries_between(self._peeked.end_step, end))
        return self._segment(self._peeked, state, now)

    @property
    def tentative_boundary(self) -> datetime | None:
        """Return the time of the first boundary that is not final yet, or None."""
        (_, end), *later = self._open_items(self._count)
        return self._entries[end - self._count].start.time if later else None

    def play_since(self, start: int) -> Play:
        """Return a new Play with the totals from step number `start` until now."""
        assert self._open
        is_open = start < self._open.end_step
        play = self._open.play.copy() if is_open else Play(start)
        for entry in self._entries_between(self._open.end_step if is_open else start, self._count):
            play.add(entry)
        return play

    def _open_items(self, end: int) -> list[tuple[State, int]]:
        """Return each unfinished segment's state and end step, if the last ends at step `end`."""
        if not self._filter:
            return [(self._state, end)]
        first, *later = self._filter.items
        later = [item for item in later if item.start <= end - LEAST_ITEM_STEPS]
        ends = [*(item.start for item in later), end]
        return [(item.state, at) for item, at in zip([first, *later], ends, strict=True)]

    def _entries_between(self, start: int, end: int) -> Iterable[StepEntry]:
        first = self._count - len(self._entries)
        return islice(self._entries, start - first, end - first)

    def _cut_items(self, end: int, now: Moment | None = None) -> list[Segment]:
        """End all unfinished segments by step `end`, and return them.

        With `now`, the last segment ends at that moment, and no new segment is opened.
        """
        assert self._open
        *earlier, (state, _) = self._open_items(end)
        segments = [self._cut(*item) for item in earlier]
        if now:
            return [*segments, self._segment(self._open.add(self._entries), state, now)]
        return [*segments, self._cut(state, end)] if end > self._open.play.start else segments

    def _cut(self, state: State, end: int) -> Segment:
        """End the open segment at step `end`, open the next segment, and return the ended one."""
        assert self._open
        ended = self._open.add([self._entries.popleft() for _ in range(end - self._open.end_step)])
        self._open, self._peeked = _SegmentTotals(self._entries[0].start, end, ended.reading), None
        return self._segment(ended, state, self._open.start)

    def _segment(self, totals: _SegmentTotals, state: State, end: Moment) -> Segment:
        tags = self._tags(totals, state)
        return Segment(
            source=self._source,
            start=totals.start.position,
            end=end.position,
            started=totals.start.time,
            ended=end.time,
            title=best_title(totals.titles),
            id=totals.id,
            advert=self.advert,
            signature=totals.play.signature() if tags.genre else None,
            **tags._asdict(),
        )

    def _tags(self, totals: _SegmentTotals, state: State) -> Tags:
        state, chances = totals.play.checked_state(state), totals.play.chances
        if state == "music" and (reading := totals.reading or self._reading):
            return totals.play.tags(self._bpm_range, reading)
        chance = float(state != "warming")
        if state in STATES and chances.any():
            chance = float(chances[STATES.index(state)] / chances.sum())
        return Tags(state, round(chance, 3), chance >= 0.5)
