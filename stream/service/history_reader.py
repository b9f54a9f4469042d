"""Lets the daemon read and correct the history without blocking the event loop."""

import asyncio
import os
import threading
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from enum import Enum, auto
from pathlib import Path
from typing import TypeVar

from ..errors import GenrestreamError
from ..events import Segment
from ..outputs.live_state import SourceState
from ..store.clips import Clips
from ..store.history import History
from ..store.records import Outage, SegmentRow
from ..store.rows import outages_between, rows_between

Result = TypeVar("Result")


class BusyError(GenrestreamError):
    """Too many reads of the history are waiting. The caller may try again shortly."""


class NoHistoryError(GenrestreamError):
    """The history is turned off, or its file does not exist yet."""


class ReadQueue(Enum):
    """A kind of read. Each kind has its own queue and thread, so long reads delay no short ones."""

    URGENT = auto()  # for the daemon's alerts and the owner's changes; never refused
    LOOKUP = auto()  # takes milliseconds, and every open page asks for some
    LOG = auto()  # up to a week of one station
    REPORT = auto()  # longer periods, and many stations


# The most reads, running or waiting. These keep the wait to some seconds with 200 stations.
MOST_READS = {ReadQueue.LOOKUP: 128, ReadQueue.LOG: 16, ReadQueue.REPORT: 8}


class HistoryReader:
    """The event loop's access to the history. Each call opens the history in another thread."""

    def __init__(self) -> None:
        self.path: Path | None = None  # None while the history is turned off
        self.made_up = False  # True for the demo's generated history
        self._threads = {queue: ThreadPoolExecutor(1, queue.name.lower()) for queue in ReadQueue}
        self._reads = Counter[ReadQueue]()

    @property
    def exists(self) -> bool:
        """Return whether the history is turned on and its file exists."""
        return bool(self.path and os.path.isfile(self.path))

    @property
    def clips(self) -> Clips:
        """Return the store of audio clips. Raises NoHistoryError if there is no history."""
        return History(self.existing()).clips

    async def read(
        self, work: Callable[[History], Result], queue: ReadQueue = ReadQueue.LOOKUP
    ) -> Result:
        """Call `work` with a snapshot of the history in the queue's thread, and return its result.

        Cancelling the call removes `work` from the queue, or interrupts its queries. Raises
        BusyError if the queue is full, and GenrestreamError if the history cannot be read.
        """
        path, cancelled = self.existing(), threading.Event()

        def run() -> Result:
            with History.reading(path, cancelled.is_set) as history:
                return work(history)

        if self._reads[queue] == MOST_READS.get(queue):
            raise BusyError("genrestream is busy with other requests: try again in a few seconds")
        self._reads[queue] += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads[queue], run)
        finally:
            self._reads[queue] -= 1
            cancelled.set()

    async def change(self, work: Callable[[History], Result]) -> Result:
        """Call `work` within one transaction in another thread, and return its result.

        If `work` raises, nothing is changed. Raises GenrestreamError if the history cannot be
        written.
        """
        path = self.existing()

        def run() -> Result:
            with History.changing(path) as history:
                return work(history)

        return await asyncio.to_thread(run)

    async def latest(
        self, station: SourceState, seconds: float, queue: ReadQueue = ReadQueue.URGENT
    ) -> tuple[list[SegmentRow], list[Outage]]:
        """Return a running source's segments and outages of the last `seconds`.

        The stored segments are joined with the newer segments that are still only in memory.
        """
        in_memory = [*station.segments, *filter(None, [station.open_segment])]
        now = station.present
        rows: dict[str | None, SegmentRow] = {}
        outages: list[Outage] = []
        if station.on_air and self.exists:
            span = (station.name, now - seconds, now)
            stored, outages = await self.read(
                lambda history: ([*rows_between(history, *span)], outages_between(history, *span)),
                queue,
            )
            stored = [row for row in stored if not row.superseded]
            rows = {row.id: row for row in stored}
            newest = stored[-1].started if stored else 0.0
            in_memory = [segment for segment in in_memory if segment.started.timestamp() >= newest]
        for row in (
            _row_of(s).within(*span) for s in in_memory for span in station.unforgotten_spans(s)
        ):
            known = rows.get(row.id)
            rows[row.id] = known._replace(ended=row.ended) if known and known.corrected else row
        return [row for row in rows.values() if row.ended > now - seconds], outages

    def existing(self) -> Path:
        """Return the history's path. Raises NoHistoryError if there is no history."""
        if not self.path:
            raise NoHistoryError("this daemon keeps no history: start it without --no-history")
        if not self.exists:
            raise NoHistoryError("the history is empty: it fills once a station is listened to")
        return self.path


def _row_of(segment: Segment) -> SegmentRow:
    cells = {name: value for name, value in vars(segment).items() if name in SegmentRow._fields}
    cells.update(started=segment.started.timestamp(), ended=segment.ended.timestamp())
    return SegmentRow(**cells).with_advert_state()
