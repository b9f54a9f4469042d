"""Where a source's audio waits for the analysis.

Plays audio that could come faster than it is heard: files, pipes, downloaded segments.
"""

import asyncio
import threading
import time
from collections import deque
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import aclosing
from queue import SimpleQueue
from typing import NamedTuple, Protocol, TypeVar

from ..audio import SAMPLE_RATE_HZ, STEP_S, Floats
from ..errors import GenrestreamError

STALE_S = 3.0  # live audio that a busy worker leaves this long is dropped, so answers stay live
FULL_BYTES = 262_144  # of encoded audio; beyond this, the sender has to wait
DOUBT_S = 0.03  # about one frame of a codec


class Title(NamedTuple):
    text: str | None
    advert_s: float = 0.0  # an advert starts, and lasts until the next title or for so long


class Decoder(Protocol):
    seconds: float  # decoded so far
    skipped_s: float
    size: int  # bytes taken so far

    def decode(self, data: bytes) -> Iterator[Floats | Title]:
        """Raises GenrestreamError once the stream is plainly not audio."""


class EncodedAudio(NamedTuple):
    """Bytes that are decoded with the analysis: a thread for each station costs far more."""

    decoder: Decoder
    data: bytes


Item = Floats | Title | EncodedAudio


class Inlet:
    """A bounded queue, on the event loop. Small pieces are costly, so it gathers what is needed."""

    def __init__(self, on_due: Callable[[], None], *, may_drop: bool) -> None:
        """`on_due` is called whenever enough waits to be worth taking."""
        self.due_since: float | None = None  # monotonic
        # For a source that has lost so many seconds, and will be silent for as long.
        self.on_gap: Callable[[float, str], None] = lambda seconds, reason: None
        self._on_due, self._may_drop = on_due, may_drop
        self._needed_s = self._taken_at = 0.0
        self._queue: deque[tuple[float, float, Item]] = deque()  # arrival, seconds, item
        self._emptied = asyncio.Event()
        self._size = 0
        self.seconds = 0.0  # of the audio that waits; an estimate where it is encoded
        self.dropped_s = 0.0
        self.arrival = time.time()  # of the newest item

    def put(self, item: Item) -> None:
        now, self.arrival = time.monotonic(), time.time()
        if self._may_drop and self.due_since is not None and now - self.due_since > STALE_S:
            self._drop_before(now - STALE_S)
        seconds = _seconds(item)
        self._queue.append((now, seconds, item))
        self.seconds += seconds
        self._size += _size(item)
        if self.seconds >= self._needed_s or self.full or now - self._taken_at > 2 * STEP_S:
            self.due_since = now if self.due_since is None else self.due_since
            self._on_due()

    def expect(self, seconds: float) -> None:
        """Nothing is due until this much waits. With 0, any piece is, and no sender may rest."""
        self._needed_s = seconds

    @property
    def rest_s(self) -> float:
        """How long a live sender can be left unread, without holding up a prediction."""
        surplus = self.seconds - self._needed_s
        # Near the mark, the estimate of what waits may be wrong.
        rest_s = STEP_S - surplus if surplus >= DOUBT_S else -surplus - DOUBT_S
        return rest_s if self._needed_s else 0.0

    def take(self) -> list[Item]:
        """Everything that waits, with each run of encoded bytes joined."""
        items: list[Item] = []
        for _, _, item in self._queue:
            last = items[-1] if items else None
            if (
                type(item) is EncodedAudio
                and type(last) is EncodedAudio
                and item.decoder is last.decoder
            ):
                items[-1] = EncodedAudio(item.decoder, last.data + item.data)
            else:
                items.append(item)
        self._queue.clear()
        self.seconds, self._size, self.due_since = 0.0, 0, None
        self._taken_at = time.monotonic()
        self._emptied.set()
        return items

    @property
    def full(self) -> bool:
        return self._size >= FULL_BYTES or len(self._queue) >= 1000

    async def room(self) -> None:
        while self.full:
            self._emptied.clear()
            await self._emptied.wait()

    def lose(self, seconds: float) -> None:
        """Count audio that was lost before it came here."""
        self.dropped_s += seconds

    def _drop_before(self, moment: float) -> None:
        title = None
        while self._queue and self._queue[0][0] < moment:
            _, seconds, item = self._queue.popleft()
            title = item if isinstance(item, Title) else title
            self.seconds -= seconds
            self._size -= _size(item)
            self.lose(seconds)
        if title:
            self._queue.appendleft((moment, 0.0, title))


def _seconds(item: Item) -> float:
    if isinstance(item, Title):
        return 0.0
    if isinstance(item, EncodedAudio):
        # Until there is a rate to go by, 64 kbit/s.
        return len(item.data) * (item.decoder.seconds + 0.125) / (item.decoder.size + 1000)
    return len(item) / SAMPLE_RATE_HZ


def _size(item: Item) -> int:
    return len(item.data) if isinstance(item, EncodedAudio) else getattr(item, "nbytes", 0)


PIECE_S = 0.05
LONGEST_PIECE_S = 10.0
CATCH_UP_S = 3.0  # after a hold-up, no more than this is played at once
# A live sender's clock may run a little faster than ours, and must never be held back for that.
LIVE_SPEED = 1.02
PIPE_LOST = "its worker was lost, and a pipe cannot be taken up in the middle"

T = TypeVar("T")
Read = Callable[[], Coroutine[None, None, bytes]]  # gives the next bytes, and none at the end


async def play(
    items: AsyncGenerator[Floats | Title, None], inlet: Inlet, speed: float, lead_s: float = 0.0
) -> None:
    """Hand audio over at `speed` times real time, but for the first `lead_s` of it."""
    piece = max(1, int(min(PIECE_S * speed, LONGEST_PIECE_S) * SAMPLE_RATE_HZ))
    due = time.monotonic() - lead_s
    async with aclosing(items):
        async for item in items:
            if isinstance(item, Title):
                inlet.put(item)
                continue
            for start in range(0, len(item), piece):
                samples, now = item[start : start + piece], time.monotonic()
                due = max(due, now - CATCH_UP_S) + len(samples) / SAMPLE_RATE_HZ / speed
                await asyncio.sleep(due - now)
                await inlet.room()
                inlet.put(samples)


def after(seconds: float, items: Iterable[Floats | Title]) -> Iterator[Floats | Title]:
    """Without the audio of the first so many seconds."""
    left = max(round(seconds * SAMPLE_RATE_HZ), 0)
    for item in items:
        if isinstance(item, Title):
            yield item
        else:
            yield item[left:]
            left = max(left - len(item), 0)


async def in_thread(items: Iterator[T]) -> AsyncGenerator[T, None]:
    """Run a blocking iterator in a thread of its own, which can never hold up an exit."""
    requests = SimpleQueue[Future[T | None] | None]()

    def serve() -> None:
        while request := requests.get():
            if request.set_running_or_notify_cancel():
                try:
                    request.set_result(next(items, None))
                except Exception as error:
                    request.set_exception(error)

    threading.Thread(target=serve, name="source", daemon=True).start()
    try:
        while True:
            requests.put(request := Future[T | None]())
            if (item := await asyncio.wrap_future(request)) is None:
                return
            yield item
    finally:
        requests.put(None)


async def decode_stream(read: Read, not_audio: str) -> AsyncGenerator[Floats, None]:
    """Decode any container. `not_audio` is the message for bytes that hold no sound."""
    from ..audio.decoding import decode_chunks

    chunks = _BlockingChunks(read)
    try:
        async with aclosing(in_thread(decode_chunks(chunks, not_audio, PIECE_S))) as blocks:
            async for block in blocks:
                yield block
    except GenrestreamError as error:
        raise chunks.error or error from None
    finally:
        chunks.abandon()
    if chunks.error:
        raise chunks.error


class _BlockingChunks(Iterator[bytes]):
    """The bytes that the decoder's thread waits for, read by the event loop."""

    def __init__(self, read: Read) -> None:
        self._read, self._loop = read, asyncio.get_running_loop()
        self._waiting: Future[bytes] = Future()
        self._abandoned = False
        self.error: GenrestreamError | None = None  # kept, since it cannot pass through FFmpeg

    def __next__(self) -> bytes:
        if not (self._abandoned or self.error):
            self._waiting = asyncio.run_coroutine_threadsafe(self._fetch(), self._loop)
            try:
                if data := self._waiting.result():
                    return data
            except CancelledError:
                pass
            except GenrestreamError as error:
                self.error = error
        raise StopIteration

    def abandon(self) -> None:
        self._abandoned = True
        self._waiting.cancel()

    async def _fetch(self) -> bytes:
        return b"" if self._abandoned else await self._read()
