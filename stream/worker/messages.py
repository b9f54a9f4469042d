"""The protocol between the service and a worker: the messages, and their transport over a socket.

The service sends requests (`Order`), and the worker sends reports. No message depends on both
processes being on the same machine.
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
from ..sources.push import PushedAudio
from ..sources.source import SourceSettings
from ..store.records import Clip, Outage

HEARTBEAT_S = 1.0
LENGTH_BYTES = 4  # of the length that precedes each batch of messages

Sent = TypeVar("Sent")
Received = TypeVar("Received")


class Message(msgspec.Struct, tag=True, frozen=True, array_like=True):
    """The base class of the service's requests to a worker, and of the worker's reports."""


class LoadModel(Message, frozen=True):
    """A request to load a model from a file's content. The Reply has ModelFacts or an error."""

    digest: str
    origin: str  # the model's name or path, for error messages
    content: bytes


class KeepModels(Message, frozen=True):
    """A request to unload every model whose digest is not listed."""

    digests: frozenset[str]


class CheckSource(Message, frozen=True):
    """A request to check that a source's file, device or helper program is there and usable.

    The source is not played, and a station is not contacted. The Reply holds any error.
    """

    settings: SourceSettings


class TryStation(Message, frozen=True):
    """A request to play a station for 2 s. The Reply holds an error unless audio arrives.

    The worker carries out no other request in the meantime.
    """

    settings: SourceSettings


class StartSource(Message, frozen=True):
    """A request to start playing and analysing a source."""

    source: str
    settings: SourceSettings
    digest: str  # identifies a loaded model
    heard_until: float = 0.0  # audio from before this Unix time is a repeat, and is skipped
    position: float = 0.0  # where an earlier worker left off
    clips: bool = False
    title: str | None = None
    recorded: bool = False  # without a history, nothing about the source is written to disk


class SwitchModel(Message, frozen=True):
    """A request to switch a playing source to another loaded model, without a gap.

    The two models must use the same descriptors, apart from their neural encoders.
    """

    source: str
    digest: str


class OverrideTitle(Message, frozen=True):
    """A request to show this title in place of a source's titles. None restores the source's."""

    source: str
    title: str | None


class PushAudio(Message, frozen=True):
    """A request that hands a `push` source the next piece of what its client has sent."""

    source: str
    piece: PushedAudio


class StopSource(Message, frozen=True):
    """A request to stop a source. The worker ends the open segments, and then reports the end."""

    source: str


class ModelFacts(msgspec.Struct, frozen=True):
    """The description of a loaded model for the service, which loads no model itself."""

    genres: tuple[str, ...]
    points: dict[str, list[list[float]]]  # some of each genre's examples, for the monitor's map
    styles: dict[str, list[str]] = {}  # by genre
    build: str = ""  # a playing source can switch between models with the same build
    teachable: bool = False
    recipe: str = ""
    has_costly_encoder: bool = False


class Reply(Message, frozen=True):
    """The answer to LoadModel, CheckSource or TryStation. `refusal` is the error message, if any.

    Replies come in the same order as the requests.
    """

    refusal: str | None = None
    facts: ModelFacts | None = None
    title: str | None = None


class Predicted(Message, frozen=True):
    """A report that carries a source's new prediction."""

    event: Prediction


class SegmentEnded(Message, frozen=True):
    """A report that carries a segment that has ended."""

    event: Segment


class StatusChanged(Message, frozen=True):
    """A report that carries a source's new status."""

    event: Status


class OpenSegment(Message, frozen=True):
    """A report of a source's open segment so far, which becomes final if the worker is lost."""

    source: str
    segment: Segment | None
    turn: datetime | None = None  # where another track may have begun


class Clipped(Message, frozen=True):
    """A report that carries a segment's audio clip."""

    clip: Clip


class OutageChanged(Message, frozen=True):
    """A report that a source's outage has begun, grown longer or ended."""

    outage: Outage


class AudioDropped(Message, frozen=True):
    """A report that `seconds` more of a source's audio were dropped without analysis."""

    source: str
    seconds: float


class AudioEncoded(Message, frozen=True):
    """A report that the slow neural encoder has processed `seconds` more of a source's audio."""

    source: str
    seconds: float


class SourceEnded(Message, frozen=True):
    """The last report on a source, which says that it has ended, failed or been stopped."""

    source: str
    reason: str
    failed: bool = False


class Logged(Message, frozen=True):
    """A report that carries one line for the service's log."""

    level: int
    text: str


class Heartbeat(Message, frozen=True):
    """A report that the worker's event loop is still running, sent every second."""

    cpu_s: float  # the CPU time used since the previous heartbeat


Question = LoadModel | CheckSource | TryStation
Order = Question | KeepModels | StartSource | SwitchModel | OverrideTitle | PushAudio | StopSource
SourceReport = (
    Predicted
    | SegmentEnded
    | StatusChanged
    | OpenSegment
    | Clipped
    | OutageChanged
    | AudioDropped
    | AudioEncoded
)
Report = SourceReport | SourceEnded | Reply | Logged | Heartbeat


class MessageCodec(NamedTuple, Generic[Sent]):
    """The functions that convert a batch of messages to bytes and back."""

    encode: Callable[[list[Sent]], bytes]
    decode: Callable[[bytes], list[Sent]]


# An order may name a file in bytes that are not UTF-8, which only Python's own JSON can carry.
ORDERS = MessageCodec[Order](
    lambda orders: json.dumps(msgspec.to_builtins(orders)).encode(),
    lambda data: msgspec.convert(json.loads(data), list[Order]),
)
REPORTS = MessageCodec[Report](msgspec.msgpack.encode, msgspec.msgpack.Decoder(list[Report]).decode)


class MessageLink(Generic[Sent, Received]):
    """One end of the connection between the service and a worker.

    The messages that are sent in one iteration of the event loop form a batch, which arrives whole
    or not at all.
    """

    def __init__(self, sent: MessageCodec[Sent], received: MessageCodec[Received]) -> None:
        self._encode, self._decode = sent.encode, received.decode
        self._waiting: list[Sent] = []
        self._writer: asyncio.StreamWriter | None = None

    async def open(self, end: socket.socket) -> Self:
        """Start to use a connected socket, and write any messages that were sent before."""
        self._reader, self._writer = await asyncio.open_connection(sock=end)
        self._write()
        return self

    def send(self, message: Sent) -> None:
        """Queue a message, to be written at the end of this iteration of the event loop."""
        if not self._waiting:
            asyncio.get_running_loop().call_soon(self._write)
        self._waiting.append(message)

    async def flush(self) -> None:
        """Write the queued messages, and wait while the other end is slow to read them."""
        assert self._writer
        self._write()
        with suppress(OSError):
            await self._writer.drain()

    async def __aiter__(self) -> AsyncIterator[Received]:
        """Yield the received messages until the connection closes."""
        with suppress(OSError, EOFError):
            while True:
                size = int.from_bytes(await self._reader.readexactly(LENGTH_BYTES))
                for message in self._decode(await self._reader.readexactly(size)):
                    yield message

    def close(self) -> None:
        """Close the connection at once, and discard what has not been written."""
        if self._writer:
            self._writer.transport.abort()

    def _write(self) -> None:
        if self._waiting and self._writer:
            data, self._waiting = self._encode(self._waiting), []
            if not self._writer.is_closing():
                self._writer.write(len(data).to_bytes(LENGTH_BYTES) + data)
