"""The daemon's way to read the history, and to correct it, off the event loop.

Bounded queues for reading the history, so that long reads never hold up short ones.
"""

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
from ..store.records import Outage, Row
from ..store.rows import outages_between, rows_between

Result = TypeVar("Result")


class BusyError(GenrestreamError):
    pass


class ReadQueue(Enum):
    """A kind of read. Each has its own queue and its own thread."""

    URGENT = auto()  # for the daemon's alerts and the owner's changes, and never refused
    LOOKUP = auto()  # takes milliseconds, and every open page asks for some
    LOG = auto()  # up to a week of one station
    REPORT = auto()  # longer periods, and many stations


# Running and waiting. These keep the wait to some seconds on a history of 200 stations.
MOST_READS = {ReadQueue.LOOKUP: 128, ReadQueue.LOG: 16, ReadQueue.REPORT: 8}


class ReadQueues:
    def __init__(self) -> None:
        self._threads = {lane: ThreadPoolExecutor(1, lane.name.lower()) for lane in ReadQueue}
        self._reads = Counter[ReadQueue]()

    async def run(self, lane: ReadQueue, work: Callable[[], Result]) -> Result:
        """Raises BusyError if the lane is full. Cancelled work leaves the queue."""
        if self._reads[lane] == MOST_READS.get(lane):
            raise BusyError("genrestream is busy with other requests: try again in a few seconds")
        self._reads[lane] += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads[lane], work)
        finally:
            self._reads[lane] -= 1


class NoHistoryError(GenrestreamError):
    pass


class HistoryReader:
    def __init__(self) -> None:
        self.path: Path | None = None  # None while the history is turned off
        self.made_up = False
        self._lanes = ReadQueues()

    @property
    def exists(self) -> bool:
        return bool(self.path and os.path.isfile(self.path))

    @property
    def clips(self) -> Clips:
        return History(self.existing()).clips

    async def read(
        self, work: Callable[[History], Result], lane: ReadQueue = ReadQueue.LOOKUP
    ) -> Result:
        """Raises GenrestreamError. Cancelling the call also interrupts the work's queries."""
        path, unwanted = self.existing(), threading.Event()

        def run() -> Result:
            with History.reading(path, unwanted.is_set) as history:
                return work(history)

        try:
            return await self._lanes.run(lane, run)
        finally:
            unwanted.set()

    async def change(self, work: Callable[[History], Result]) -> Result:
        """All of it or nothing. Raises GenrestreamError."""
        path = self.existing()

        def run() -> Result:
            with History.changing(path) as history:
                return work(history)

        return await asyncio.to_thread(run)

    async def latest(
        self, station: SourceState, seconds: float, lane: ReadQueue = ReadQueue.URGENT
    ) -> tuple[list[Row], list[Outage]]:
        """So much of a running source's past: as it is stored, and what is still newer."""
        fresh = [*station.segments, *filter(None, [station.open_segment])]
        now = station.present
        rows: dict[str | None, Row] = {}
        outages: list[Outage] = []
        if station.on_air and self.exists:
            span = (station.name, now - seconds, now)
            stored, outages = await self.read(
                lambda history: ([*rows_between(history, *span)], outages_between(history, *span)),
                lane,
            )
            stored = [row for row in stored if not row.superseded]
            rows = {row.id: row for row in stored}
            newest = stored[-1].started if stored else 0.0
            fresh = [segment for segment in fresh if segment.started.timestamp() >= newest]
        for row in (_row(s).within(*span) for s in fresh for span in station.remembered(s)):
            known = rows.get(row.id)
            rows[row.id] = known._replace(ended=row.ended) if known and known.corrected else row
        return [row for row in rows.values() if row.ended > now - seconds], outages

    def existing(self) -> Path:
        if not self.path:
            raise NoHistoryError("this daemon keeps no history: start it without --no-history")
        if not self.exists:
            raise NoHistoryError("the history is empty: it fills once a station is listened to")
        return self.path


def _row(segment: Segment) -> Row:
    cells = {name: value for name, value in vars(segment).items() if name in Row._fields}
    cells.update(started=segment.started.timestamp(), ended=segment.ended.timestamp())
    return Row(**cells).as_marked()
