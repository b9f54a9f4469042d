"""All that the service and a worker say to each other. Nothing in it is tied to one machine.

Carries messages over a socket, each batch after its length.
"""

import asyncio
import json
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from datetime import datetime
from typing import Generic, NamedTuple, Self, TypeVar

import msgspec

from ..events import Prediction, Segment, Status
from ..sources.push import Piece
from ..sources.source import SourceSettings
from ..store.records import Clip, Outage

HEARTBEAT_S = 1.0


class Message(msgspec.Struct, tag=True, frozen=True, array_like=True):
    pass


class Load(Message, frozen=True):
    """Make a model ready. The Answer describes it."""

    digest: str
    origin: str  # for error messages
    content: bytes


class Keep(Message, frozen=True):
    """Let go of all other models."""

    digests: frozenset[str]


class Check(Message, frozen=True):
    """The Answer is a refusal if the source is plainly not there."""

    settings: SourceSettings


class Try(Message, frozen=True):
    """The Answer is a refusal unless the station plays. Until then, no other order is heard."""

    settings: SourceSettings


class Start(Message, frozen=True):
    source: str
    settings: SourceSettings
    digest: str  # of a loaded model
    heard_until: float = 0.0  # Unix time: what a station repeats of the time before is skipped
    position: float = 0.0  # where an earlier worker left off
    clips: bool = False
    title: str | None = None
    recorded: bool = False  # without a history, nothing about the source is written to disk


class Switch(Message, frozen=True):
    """Go on, without a gap, with a loaded model of the same `build`."""

    source: str
    digest: str


class Retitle(Message, frozen=True):
    """In place of the source's own titles; with None, no longer."""

    source: str
    title: str | None


class Pushed(Message, frozen=True):
    source: str
    piece: Piece


class Stop(Message, frozen=True):
    source: str


class ModelFacts(msgspec.Struct, frozen=True):
    genres: tuple[str, ...]
    points: dict[str, list[list[float]]]  # some of each genre's examples, for the monitor's map
    styles: dict[str, list[str]] = {}  # by genre
    build: str = ""  # a playing source can switch between models that have the same
    teachable: bool = False
    recipe: str = ""
    has_costly_encoder: bool = False


class Reply(Message, frozen=True):
    """One for each Load, Check and Try, in their order."""

    refusal: str | None = None
    facts: ModelFacts | None = None
    title: str | None = None


class Predicted(Message, frozen=True):
    event: Prediction


class Finished(Message, frozen=True):
    event: Segment


class Changed(Message, frozen=True):
    event: Status


class Unfinished(Message, frozen=True):
    """The open segment, which stands as it is if the worker is lost."""

    source: str
    segment: Segment | None
    turn: datetime | None = None  # where another track may have begun


class Clipped(Message, frozen=True):
    clip: Clip


class Down(Message, frozen=True):
    """An outage has begun, grown or ended."""

    outage: Outage


class Dropped(Message, frozen=True):
    source: str
    seconds: float


class Heard(Message, frozen=True):
    """The costly encoder has heard this much more of a source."""

    source: str
    seconds: float


class Ended(Message, frozen=True):
    """The last word on a source."""

    source: str
    reason: str
    failed: bool = False


class Logged(Message, frozen=True):
    level: int
    text: str


class Alive(Message, frozen=True):
    cpu_s: float  # since the last one


Question = Load | Check | Try
Order = Question | Keep | Start | Switch | Retitle | Pushed | Stop
News = Predicted | Finished | Changed | Unfinished | Clipped | Down | Dropped | Heard
Report = News | Ended | Reply | Logged | Alive


LENGTH_BYTES = 4

Sent = TypeVar("Sent")
Received = TypeVar("Received")


class MessageCodec(NamedTuple, Generic[Sent]):
    encode: Callable[[list[Sent]], bytes]
    decode: Callable[[bytes], list[Sent]]


# An order may name a file in bytes that are no UTF-8, which only Python's own JSON can carry.
ORDERS = MessageCodec[Order](
    lambda orders: json.dumps(msgspec.to_builtins(orders)).encode(),
    lambda data: msgspec.convert(json.loads(data), list[Order]),
)
REPORTS = MessageCodec[Report](msgspec.msgpack.encode, msgspec.msgpack.Decoder(list[Report]).decode)


class MessageLink(Generic[Sent, Received]):
    """One end. What is sent in one turn of the event loop arrives whole, or not at all."""

    def __init__(self, sent: MessageCodec[Sent], received: MessageCodec[Received]) -> None:
        self._encode, self._decode = sent.encode, received.decode
        self._waiting: list[Sent] = []
        self._writer: asyncio.StreamWriter | None = None

    async def open(self, end: socket.socket) -> Self:
        """Messages may be sent before this, and then wait."""
        self._reader, self._writer = await asyncio.open_connection(sock=end)
        self._write()
        return self

    def send(self, message: Sent) -> None:
        if not self._waiting:
            asyncio.get_running_loop().call_soon(self._write)
        self._waiting.append(message)

    async def flush(self) -> None:
        """Wait while the other end is behind."""
        assert self._writer
        self._write()
        with suppress(OSError):
            await self._writer.drain()

    async def __aiter__(self) -> AsyncIterator[Received]:
        """Until the other end is gone."""
        with suppress(OSError, EOFError):
            while True:
                size = int.from_bytes(await self._reader.readexactly(LENGTH_BYTES))
                for message in self._decode(await self._reader.readexactly(size)):
                    yield message

    def close(self) -> None:
        if self._writer:
            self._writer.transport.abort()

    def _write(self) -> None:
        if self._waiting and self._writer:
            data, self._waiting = self._encode(self._waiting), []
            if not self._writer.is_closing():
                self._writer.write(len(data).to_bytes(LENGTH_BYTES) + data)
