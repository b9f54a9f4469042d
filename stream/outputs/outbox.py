"""Queues messages until their destination accepts them, and decides the order of retries."""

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

ATTEMPTS_IN_ORDER = 3  # failures of the oldest message, before a later one is tried
# Pauses between retries of messages that were set aside. A broker may disconnect at each retry.
PAUSES_S = (0, 60, 600, 3600)


def destination(kind: str, *address: object) -> str:
    """Return the stored name of an output's message queue: its kind and a hash of its address.

    The hash keeps any token in the address out of the database.
    """
    return f"{kind} {hashlib.sha256(repr(address).encode()).hexdigest()[:16]}"


class Outbox:
    """A bounded queue of the messages that wait for one destination.

    A message stays until `remove` is called. The recorder copies the queue to the history database,
    so that it survives a restart. `unsaved` holds the changes that are not copied yet.
    `takes_segments` tells the recorder whether this destination wants segments, and `lost` counts
    the messages that were given up.
    """

    def __init__(self, name: str) -> None:
        self.kind = name.split()[0]
        self.takes_segments = True
        self.lost = 0
        self.unsaved: dict[str, QueuedMessage | None] = {}  # by id; None means removed
        self._waiting = OrderedDict[str, QueuedMessage]()
        self._changed = asyncio.Event()

    def __len__(self) -> int:
        return len(self._waiting)

    def put(self, message: QueuedMessage) -> None:
        """Add a message. If the queue is full, drop the oldest message and count it as lost."""
        self.restore([message])
        if len(self._waiting) > MOST_WAITING:
            if not self.lost:
                log.error("%s: too many events wait, so the oldest are dropped", self.kind)
            self.remove(next(iter(self._waiting)), lost=True)

    def restore(self, messages: list[QueuedMessage]) -> None:
        """Add messages that an earlier run left, without checking the size limit."""
        for message in messages:
            self._waiting[message.id] = self.unsaved[message.id] = message
            self._changed.set()

    def oldest(self, count: int = MOST_WAITING) -> list[QueuedMessage]:
        """Return up to `count` messages, oldest first, without removing them."""
        return list(islice(self._waiting.values(), count))

    def get(self, id: str) -> QueuedMessage | None:
        return self._waiting.get(id)

    async def filled(self) -> None:
        """Wait until the queue holds a message."""
        while not self._waiting:
            await self.changed()

    async def drain(self, timeout_s: float) -> None:
        """Wait until the queue is empty, but no longer than `timeout_s`."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                while self._waiting:
                    await self.changed()

    def remove(self, id: str, *, lost: bool = False) -> None:
        """Remove a message if it is queued. With `lost`, count it as never delivered."""
        if self._waiting.pop(id, None):
            self.unsaved[id] = None
            self.lost += lost
            self._changed.set()

    async def changed(self) -> None:
        """Wait until a message is added or removed."""
        self._changed.clear()
        await self._changed.wait()


def segment_message(segment: Segment) -> QueuedMessage:
    """Return a segment as a JSON message for an output's queue."""
    return QueuedMessage(segment.id, segment.source, segment.to_json())


class DeliveryOrder:
    """A policy that picks which of an outbox's messages to send next.

    Messages go oldest first, but one bad message must not block the others. A destination that
    fails on one message looks the same as a destination that is down. So after a few failures,
    attempts alternate between the oldest message and each later one (a *probe*). If a probe
    succeeds, the failed messages are set aside: they stay in the outbox, and are retried at long
    intervals.
    """

    def __init__(self, outbox: Outbox) -> None:
        self._outbox = outbox
        self._failures = Counter[str]()  # by id, since the last success
        self._last_failed = ""
        self._aside: dict[str, None] = {}  # ids, in the order of their next attempts
        self._aside_failures, self._aside_due = 0, 0.0

    @property
    def is_probing(self) -> bool:
        """Return whether the next attempt skips a failing message, and so needs no pause first."""
        return self._probe() is not None

    def due(self, most: int = 1) -> list[QueuedMessage]:
        """Return up to `most` messages to try now. The list may be empty."""
        if probe := self._probe():
            return [probe]
        if self._aside and time.monotonic() >= self._aside_due:
            self._aside = {id: None for id in self._aside if self._outbox.get(id)}
            if message := self._outbox.get(next(iter(self._aside), "")):
                return [message]
        return self._in_order(most)

    async def wait(self, most: int = 1) -> list[QueuedMessage]:
        """Wait until there are messages to try, and return up to `most` of them."""
        while not (messages := self.due(most)):
            pause_s = self._aside_due - time.monotonic() if self._aside else None
            with suppress(TimeoutError):
                async with asyncio.timeout(pause_s):
                    await self._outbox.changed()
        return messages

    def finished(self, id: str, *, lost: bool = False) -> None:
        """Remove a message that was delivered or, with `lost`, was refused permanently."""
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
        """Record a failed attempt. Set `away` if the destination accepts no messages at present."""
        if id in self._aside:
            self._aside[id] = self._aside.pop(id)
            self._aside_failures = min(self._aside_failures + 1, len(PAUSES_S) - 1)
            self._aside_due = time.monotonic() + PAUSES_S[self._aside_failures]
        elif away:
            self._failures.clear()
        else:
            if not self._outbox.get(self._blocker):  # it was removed by other code
                self._failures.clear()
            self._failures[id] += 1
            self._last_failed = id

    @property
    def _blocker(self) -> str:
        """Return the id of the first message that failed since the last success, or ""."""
        return next(iter(self._failures), "")

    def _probe(self) -> QueuedMessage | None:
        """If the oldest message just failed again, return the later one with fewest failures."""
        if self._failures.total() < ATTEMPTS_IN_ORDER or self._last_failed != self._blocker:
            return None
        candidates = self._in_order(len(self._failures) + 1)
        later = (message for message in candidates if message.id != self._blocker)
        return min(later, key=lambda message: self._failures[message.id], default=None)

    def _in_order(self, most: int) -> list[QueuedMessage]:
        oldest = self._outbox.oldest(most + len(self._aside))
        return [message for message in oldest if message.id not in self._aside][:most]
