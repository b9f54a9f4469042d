"""Carries a source's audio to the analysis: the `Inlet` queue, and helpers that fill it."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import aclosing
from typing import NamedTuple, Protocol

from ..audio import SAMPLE_RATE_HZ, STEP_S, Floats
from ..common.background import iterate_in_thread
from ..errors import GenrestreamError

STALE_S = 3.0  # live audio that waits longer than this is dropped, so that answers stay live
FULL_BYTES = 262_144  # when this much is queued, the source has to wait
MARGIN_S = 0.03  # the error in the estimate of queued audio: about one frame of a codec

PIECE_S = 0.05
LONGEST_PIECE_S = 10.0
CATCH_UP_S = 3.0  # after a delay, at most this much audio is played at once
# A live sender's clock may run a little faster than ours, so allow it a little extra speed.
LIVE_SPEED = 1.02
PIPE_LOST = "its worker was lost, and a pipe cannot be resumed in the middle"

Read = Callable[[], Coroutine[None, None, bytes]]  # returns the next bytes, or b"" at the end


class Title(NamedTuple):
    """A change of title, at this point in the audio. A `text` of None clears the title.

    If `advert_s` is not 0, an advert starts here. It lasts that long, or until the next title.
    """

    text: str | None
    advert_s: float = 0.0


class Decoder(Protocol):
    """A stateful decoder for one stream of compressed audio."""

    seconds: float  # of audio decoded so far
    skipped_s: float  # of audio left undecoded, because too much came at once
    size: int  # bytes received so far

    def decode(self, data: bytes) -> Iterator[Floats | Title]:
        """Decode the stream's next bytes, and yield 16 kHz mono samples and titles in order.

        Raises GenrestreamError once it is clear that the stream is not audio.
        """


class EncodedAudio(NamedTuple):
    """Compressed audio that the worker decodes just before analysing it.

    This costs far less than a decoding thread for each station.
    """

    decoder: Decoder
    data: bytes


Item = Floats | Title | EncodedAudio


class Inlet:
    """A bounded queue of audio and titles, from one source to the analysis.

    The source calls `put`, and the worker calls `take`, both on the event loop. Analysing small
    pieces is costly, so the queue is only *due* when it holds enough audio for the next prediction.

    A live source that loses audio may call `on_gap(seconds, reason)`. The worker then records an
    outage, and does not count the next `seconds` without audio as a stall.
    """

    def __init__(self, on_due: Callable[[], None], *, may_drop: bool) -> None:
        """Create an empty queue, which calls `on_due` whenever its contents should be taken.

        With `may_drop`, audio that the worker leaves waiting for more than 3 s is dropped.
        """
        self.due_since: float | None = None  # when it became due, by the monotonic clock
        self.on_gap: Callable[[float, str], None] = lambda seconds, reason: None
        self._on_due, self._may_drop = on_due, may_drop
        self._needed_s = self._taken_at = 0.0
        self._queue: deque[tuple[float, float, Item]] = deque()  # arrival, seconds, item
        self._emptied = asyncio.Event()
        self._size = 0
        self.seconds = 0.0  # of queued audio; an estimate for encoded audio
        self.dropped_s = 0.0
        self.arrival = time.time()  # the Unix time at which the newest item arrived

    def put(self, item: Item) -> None:
        """Queue audio or a title without waiting. A source that can wait first awaits `room`."""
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
        """Set how much audio must be queued before `on_due` is called. With 0, anything will do."""
        self._needed_s = seconds

    @property
    def rest_s(self) -> float:
        """Return how long a live source may pause its reading without delaying a prediction."""
        surplus = self.seconds - self._needed_s
        # The queued length is an estimate, so leave a margin around the needed length.
        rest_s = STEP_S - surplus if surplus >= MARGIN_S else -surplus - MARGIN_S
        return rest_s if self._needed_s else 0.0

    def take(self) -> list[Item]:
        """Remove and return the queued audio and titles, joining adjacent compressed pieces."""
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
        """Wait until the queue is not full."""
        while self.full:
            self._emptied.clear()
            await self._emptied.wait()

    def lose(self, seconds: float) -> None:
        """Count `seconds` of audio as dropped, such as after a sound card's buffer overflowed."""
        self.dropped_s += seconds

    def _drop_before(self, moment: float) -> None:
        """Drop everything that arrived before a monotonic time, except for the last title."""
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
        # The constants assume 64 kbit/s until the decoder has measured the real rate.
        return len(item.data) * (item.decoder.seconds + 0.125) / (item.decoder.size + 1000)
    return len(item) / SAMPLE_RATE_HZ


def _size(item: Item) -> int:
    return len(item.data) if isinstance(item, EncodedAudio) else getattr(item, "nbytes", 0)


async def play(
    items: AsyncGenerator[Floats | Title, None], inlet: Inlet, speed: float, lead_s: float = 0.0
) -> None:
    """Put audio and titles into the queue `inlet`, paced at `speed` times real time.

    The first `lead_s` seconds are put in without waiting.
    """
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


def skip_seconds(seconds: float, items: Iterable[Floats | Title]) -> Iterator[Floats | Title]:
    """Yield the audio and titles without the first `seconds` of audio. All titles are kept."""
    left = max(round(seconds * SAMPLE_RATE_HZ), 0)
    for item in items:
        if isinstance(item, Title):
            yield item
        else:
            yield item[left:]
            left = max(left - len(item), 0)


async def decode_stream(read: Read, not_audio: str) -> AsyncGenerator[Floats, None]:
    """Decode bytes in any container format that FFmpeg knows, and yield 16 kHz mono samples.

    Raises GenrestreamError with the message `not_audio` if the bytes hold no audio.
    """
    from ..audio.decoding import decode_chunks

    chunks = _BlockingChunks(read)
    try:
        async with aclosing(iterate_in_thread(decode_chunks(chunks, not_audio, PIECE_S))) as blocks:
            async for block in blocks:
                yield block
    except GenrestreamError as error:
        raise chunks.error or error from None
    finally:
        chunks.abandon()
    if chunks.error:
        raise chunks.error


class _BlockingChunks(Iterator[bytes]):
    """A blocking iterator for FFmpeg's thread, over bytes that the event loop reads."""

    def __init__(self, read: Read) -> None:
        self._read, self._loop = read, asyncio.get_running_loop()
        self._waiting: Future[bytes] = Future()
        self._abandoned = False
        self.error: GenrestreamError | None = None  # saved, as it cannot be raised through FFmpeg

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
