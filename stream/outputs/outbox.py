"""Events that must reach a destination, however long it is away.

The order in which an outbox's events are tried, so that none can hold up the others.
"""

import asyncio
import hashlib
import logging
import time
from collections import Counter, OrderedDict
from contextlib import suppress
from itertools import islice

from ..events import Segment
from ..store.records import QueuedMessage

MOST_WAITING = 250_000  # two days of 200 stations; beyond this, the oldest is dropped

log = logging.getLogger("genrestream")


def destination(kind: str, *address: object) -> str:
    """The name under which the store keeps an outbox. It gives away no token."""
    return f"{kind} {hashlib.sha256(repr(address).encode()).hexdigest()[:16]}"


class Outbox:
    """A queue that the Recorder mirrors in the store, from which the next run takes it up."""

    def __init__(self, name: str) -> None:
        self.kind = name.split()[0]
        self.takes_segments = True
        self.lost = 0
        self.unsaved: dict[str, QueuedMessage | None] = {}  # by id; None has left the queue
        self._waiting = OrderedDict[str, QueuedMessage]()
        self._changed = asyncio.Event()

    def __len__(self) -> int:
        return len(self._waiting)

    def put(self, message: QueuedMessage) -> None:
        self.restore([message])
        if len(self._waiting) > MOST_WAITING:
            if not self.lost:
                log.error("%s: too many events wait, so the oldest are dropped", self.kind)
            self.remove(next(iter(self._waiting)), lost=True)

    def restore(self, messages: list[QueuedMessage]) -> None:
        for message in messages:
            self._waiting[message.id] = self.unsaved[message.id] = message
            self._changed.set()

    def oldest(self, count: int = MOST_WAITING) -> list[QueuedMessage]:
        """They stay until they are removed."""
        return list(islice(self._waiting.values(), count))

    def get(self, id: str) -> QueuedMessage | None:
        return self._waiting.get(id)

    async def filled(self) -> None:
        while not self._waiting:
            await self.changed()

    async def emptied(self) -> None:
        while self._waiting:
            await self.changed()

    def remove(self, id: str, *, lost: bool = False) -> None:
        if self._waiting.pop(id, None):
            self.unsaved[id] = None
            self.lost += lost
            self._changed.set()

    async def changed(self) -> None:
        self._changed.clear()
        await self._changed.wait()


def message_of(segment: Segment) -> QueuedMessage:
    return QueuedMessage(segment.id, segment.source, segment.to_json())


ATTEMPTS_IN_ORDER = 3  # of the oldest event, before a later one is tried
# Between attempts at the events that were set aside. A broker may hang up at each attempt.
PAUSES_S = (0, 60, 600, 3600)


class DeliveryOrder:
    """Events go oldest first, unless the destination keeps failing on one of them.

    A destination that fails on one event looks like one that is away. So after a few failures,
    attempts alternate between the oldest event and each of the later ones. If a later one is
    taken, those that failed are set aside: they stay in the outbox, and are tried now and then.
    """

    def __init__(self, outbox: Outbox) -> None:
        self._outbox = outbox
        self._failures = Counter[str]()  # by id, since the last success
        self._last_failed = ""
        self._aside: dict[str, None] = {}  # ids, in the order of their next attempts
        self._aside_failures, self._aside_due = 0, 0.0

    @property
    def is_probing(self) -> bool:
        """Whether the next attempt is at a later event, and so should follow without a pause."""
        return self._probe() is not None

    def due(self, most: int = 1) -> list[QueuedMessage]:
        """Return the events to try now."""
        if probe := self._probe():
            return [probe]
        if self._aside and time.monotonic() >= self._aside_due:
            self._aside = {id: None for id in self._aside if self._outbox.get(id)}
            if message := self._outbox.get(next(iter(self._aside), "")):
                return [message]
        return self._in_order(most)

    async def wait(self, most: int = 1) -> list[QueuedMessage]:
        """Wait until there are events to try, and return them."""
        while not (messages := self.due(most)):
            pause_s = self._aside_due - time.monotonic() if self._aside else None
            with suppress(TimeoutError):
                async with asyncio.timeout(pause_s):
                    await self._outbox.changed()
        return messages

    def finished(self, id: str, *, lost: bool = False) -> None:
        """The destination took the event or, with `lost`, refused it for good."""
        self._outbox.remove(id, lost=lost)
        if id in self._aside:
            del self._aside[id]
            self._aside_failures = 0
            return
        if self._outbox.get(self._blocker):
            log.warning("%s: an event keeps failing, so later ones go first", self._outbox.kind)
            if not self._aside:
                self._aside_failures, self._aside_due = 0, 0.0
            self._aside |= dict.fromkeys(failed for failed in self._failures if failed != id)
        self._failures.clear()

    def failed(self, id: str, *, away: bool = False) -> None:
        """The attempt failed. With `away`, the destination said that it takes no event now."""
        if id in self._aside:
            self._aside[id] = self._aside.pop(id)
            self._aside_failures = min(self._aside_failures + 1, len(PAUSES_S) - 1)
            self._aside_due = time.monotonic() + PAUSES_S[self._aside_failures]
        elif away:
            self._failures.clear()
        else:
            if not self._outbox.get(self._blocker):  # it has left the outbox in another way
                self._failures.clear()
            self._failures[id] += 1
            self._last_failed = id

    @property
    def _blocker(self) -> str:
        """The id of the first event that has failed since the last success."""
        return next(iter(self._failures), "")

    def _probe(self) -> QueuedMessage | None:
        """If the oldest event has just failed again, return the later one that has failed least."""
        if self._failures.total() < ATTEMPTS_IN_ORDER or self._last_failed != self._blocker:
            return None
        candidates = self._in_order(len(self._failures) + 1)
        later = (message for message in candidates if message.id != self._blocker)
        return min(later, key=lambda message: self._failures[message.id], default=None)

    def _in_order(self, most: int) -> list[QueuedMessage]:
        oldest = self._outbox.oldest(most + len(self._aside))
        return [message for message in oldest if message.id not in self._aside][:most]
