"""Bounded queues for reading the history, so that long reads never hold up short ones."""

import asyncio
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from enum import Enum, auto
from typing import TypeVar

from ..errors import GenrestreamError

Result = TypeVar("Result")


class BusyError(GenrestreamError):
    pass


class Lane(Enum):
    """A kind of read. Each has its own queue and its own thread."""

    URGENT = auto()  # for the daemon's alerts and the owner's changes, and never refused
    LOOKUP = auto()  # takes milliseconds, and every open page asks for some
    LOG = auto()  # up to a week of one station
    REPORT = auto()  # longer periods, and many stations


# Running and waiting. These keep the wait to some seconds on a history of 200 stations.
MOST_READS = {Lane.LOOKUP: 128, Lane.LOG: 16, Lane.REPORT: 8}


class Lanes:
    def __init__(self) -> None:
        self._threads = {lane: ThreadPoolExecutor(1, lane.name.lower()) for lane in Lane}
        self._reads = Counter[Lane]()

    async def run(self, lane: Lane, work: Callable[[], Result]) -> Result:
        """Raises BusyError if the lane is full. Cancelled work leaves the queue."""
        if self._reads[lane] == MOST_READS.get(lane):
            raise BusyError("genrestream is busy with other requests: try again in a few seconds")
        self._reads[lane] += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads[lane], work)
        finally:
            self._reads[lane] -= 1
