"""Events that must reach a destination, however long it is away."""

import asyncio
import hashlib
import logging
from collections import OrderedDict
from itertools import islice

from ..events import Segment
from ..store.records import Message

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
        self.unsaved: dict[str, Message | None] = {}  # by id; None has left the queue
        self._waiting = OrderedDict[str, Message]()
        self._changed = asyncio.Event()

    def __len__(self) -> int:
        return len(self._waiting)

    def put(self, message: Message) -> None:
        self.restore([message])
        if len(self._waiting) > MOST_WAITING:
            if not self.lost:
                log.error("%s: too many events wait, so the oldest are dropped", self.kind)
            self.remove(next(iter(self._waiting)), lost=True)

    def restore(self, messages: list[Message]) -> None:
        for message in messages:
            self._waiting[message.id] = self.unsaved[message.id] = message
            self._changed.set()

    def oldest(self, count: int = MOST_WAITING) -> list[Message]:
        """They stay until they are removed."""
        return list(islice(self._waiting.values(), count))

    def get(self, id: str) -> Message | None:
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


def message_of(segment: Segment) -> Message:
    return Message(segment.id, segment.source, segment.to_json())
