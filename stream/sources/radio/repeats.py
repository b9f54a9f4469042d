"""Remembers what a station has played, so that a reconnection or restart does not play it again.

Audio is identified by a digest. URLs and sequence numbers are not enough: tokens change while the
audio stays the same, and a station that restarts reuses old names and numbers for new audio.

`PlayedAudio` is the record. `skip_played` applies it to files, `StreamBody` to streams, and
`RepeatedParts` to HLS and DASH.
"""

import asyncio
import hashlib
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from io import BytesIO
from pathlib import Path
from typing import Literal, Self

import msgspec
import numpy as np

from ...audio import SAMPLE_RATE_HZ, Floats
from ...common.files import atomic_write
from ...common.http_client import READ_BYTES, Response
from ...errors import GenrestreamError
from ..inlet import Inlet
from .playlists import Part

DIGEST_BYTES = 8
MOST_MARKS = 100  # parts; more than a cache lags behind, but still a small file to write
MOST_BODIES = 200  # enough for every entry of a playlist of files

REPEATED = "the station sends only what it has sent before"
TO_THE_END_S = 1e9  # as the seconds played, means the whole body
# A file is identified by its size and these seconds of its audio, as bulletins share an opening.
HASHED_SECONDS = (1, 2, 4, 8, 16, 32, 64)
BURST_WAIT_S = 0.5  # for what a stream sends at once on connecting
OPENING_BYTES = 1_000_000  # a live stream never starts with this many identical bytes twice
ENDING_BYTES = 256  # few enough that a block of ICY metadata seldom falls among them

NEAR_ORDERS = 60  # a playlist that is further behind than this has restarted its numbering


class Mark(msgspec.Struct, frozen=True, array_like=True):
    """The record of one HLS or DASH media segment that has begun to play."""

    order: int | float
    digest: str
    route: str  # the way to its manifest: `/N` for each playlist entry, and `#N` for a variant
    live: bool


class _PlayedRecord(msgspec.Struct):
    """The contents of the JSON file in which `PlayedAudio` is saved."""

    version: Literal[1] = 1
    marks: list[Mark] = []  # oldest first
    bodies: dict[str, float] = {}  # of files and streams: the seconds played, by digest


class PlayedAudio:
    """The record of what one source has played. It is saved to `path`, if one is given.

    A file that cannot be read or written is ignored, so that it never stops the station.
    """

    def __init__(self, path: Path | None = None) -> None:
        self._path, self._record = path, _PlayedRecord()
        self._saving: asyncio.Task[None] | None = None
        self._unsaved = False

    async def load(self) -> None:
        with suppress(OSError, ValueError):
            if self._path:
                data = await asyncio.to_thread(self._path.read_bytes)
                self._record = msgspec.json.decode(data, type=_PlayedRecord)

    @property
    def marks(self) -> list[Mark]:
        return self._record.marks

    def add_mark(self, mark: Mark) -> None:
        self._record.marks = [*self.marks, mark][-MOST_MARKS:]
        self._save_soon()

    @property
    def has_bodies(self) -> bool:
        return bool(self._record.bodies)

    def seconds_of(self, digest: str) -> float:
        """Return how many seconds of the file or stream with this digest have been played."""
        return self._record.bodies.get(digest, 0.0)

    def add_body(self, digest: str, seconds: float) -> None:
        """Record that `seconds` of the file or stream with this digest have been played."""
        others = [item for item in self._record.bodies.items() if item[0] != digest]
        self._record.bodies = dict([*others, (digest, seconds)][-MOST_BODIES:])
        self._save_soon()

    def _save_soon(self) -> None:
        self._unsaved = True
        if self._path and (not self._saving or self._saving.done()):
            self._saving = asyncio.create_task(self._save(self._path))

    async def _save(self, path: Path) -> None:
        """Write the record until nothing is unsaved, in a thread, since the disk may be slow."""
        while self._unsaved:
            self._unsaved = False
            await asyncio.to_thread(_write, path, msgspec.json.encode(self._record))


def _write(path: Path, data: bytes) -> None:
    with (
        suppress(GenrestreamError),
        atomic_write(path, mode=0o600, make_folder=True, durable=False) as file,
    ):
        file.write(data)


async def skip_played(
    blocks: AsyncGenerator[Floats, None], size: int, played: PlayedAudio, inlet: Inlet
) -> AsyncGenerator[Floats, None]:
    """Yield the audio of a file that has not been played before, and note it in `played`.

    `size` is the file's length in bytes. Raises GenrestreamError if all of it has been played.
    """
    digest, second, is_new = str(size), 0, False
    async with aclosing(blocks):
        async for samples in _by_the_second(blocks):
            second += 1
            if second in HASHED_SECONDS:
                digest = _digest(digest.encode() + samples.tobytes())
            if is_new or played.seconds_of(digest) < second:
                is_new = True
                played.add_body(digest, second)
                yield samples
            elif second >= HASHED_SECONDS[-1] and played.seconds_of(digest) == TO_THE_END_S:
                break
            else:  # skipping may take a while, and must not count as a stall
                inlet.on_gap(0.0, REPEATED)
    if not is_new:
        raise GenrestreamError(REPEATED)
    played.add_body(digest, TO_THE_END_S)


async def _by_the_second(blocks: AsyncGenerator[Floats, None]) -> AsyncGenerator[Floats, None]:
    rest = np.zeros(0, np.float32)
    async for block in blocks:
        rest = np.concatenate([rest, block])
        while len(rest) >= SAMPLE_RATE_HZ:
            yield rest[:SAMPLE_RATE_HZ]
            rest = rest[SAMPLE_RATE_HZ:]
    if len(rest):
        yield rest


class Body:
    """A reader for a response's whole body, including the `head` that was already read from it."""

    def __init__(self, response: Response, head: bytes) -> None:
        self.response, self._held = response, BytesIO(head)

    async def read(self, most: int | None = None) -> bytes:
        """Return the next bytes of the body, at most `most`, or no bytes at its end."""
        return self._held.read(most or READ_BYTES) or await self.response.read(most)


class StreamBody(Body):
    """A reader for a body of unknown length, which detects audio that was sent before.

    A server whose encoder hangs sends each new listener the same last seconds. A file without a
    length is sent whole each time. So, used with `async with`, this records how a body starts and
    ends.
    """

    def __init__(self, response: Response, head: bytes, played: PlayedAudio) -> None:
        super().__init__(response, head)
        self._played, self._opening = played, hashlib.blake2b(digest_size=DIGEST_BYTES)
        self._size, self._ending = 0, b""

    async def __aenter__(self) -> Self:
        """Read the opening burst. If it ends as an earlier connection did, wait for more data.

        Raises GenrestreamError if no more comes, or if the body starts like one that was played.
        """
        if not self._played.has_bodies:
            return self
        burst = bytearray(self._held.read())
        with suppress(TimeoutError, GenrestreamError):  # the next read fails in the same way
            async with asyncio.timeout(BURST_WAIT_S):
                while len(burst) < OPENING_BYTES and (data := await self.response.read()):
                    burst += data
        if self._played.seconds_of(_digest(burst[:OPENING_BYTES])):
            raise GenrestreamError(REPEATED)
        if self._played.seconds_of(_digest(burst[-ENDING_BYTES:])):
            if not (more := await self.response.read()):
                raise GenrestreamError(REPEATED)
            burst += more
        self._held = BytesIO(burst)
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._ending:
            self._played.add_body(_digest(self._ending), TO_THE_END_S)

    async def read(self, most: int | None = None) -> bytes:
        data = await super().read(most)
        if self._size < OPENING_BYTES:
            self._opening.update(data[: OPENING_BYTES - self._size])
        self._size += len(data)
        self._ending = (self._ending + data[-ENDING_BYTES:])[-ENDING_BYTES:]
        if not data and self._size >= OPENING_BYTES:
            self._played.add_body(self._opening.hexdigest(), TO_THE_END_S)
        return data


def _digest(data: bytes | bytearray) -> str:
    return hashlib.blake2b(data, digest_size=DIGEST_BYTES).hexdigest()


class RepeatedParts:
    """A judge of which HLS or DASH parts (media segments) were played before.

    Each instance serves one manifest and connection. A part that a playlist gains in the normal way
    is on the air now, even if its audio is known: adverts and silence do repeat. A part without
    that evidence is *doubtful*, such as on connecting, or after the playlist's numbers jump. Only
    doubtful parts are skipped for having known audio.
    """

    def __init__(self, played: PlayedAudio, route: str = "") -> None:
        self._played, self._route = played, route

    @property
    def latest(self) -> Mark | None:
        """Return the last played media segment of this manifest's programme, or None.

        All variants carry the same programme, and so do all live entries of a playlist. Entries
        that are recordings are separate programmes.
        """
        programme = self._route.partition("#")[0]
        marks = reversed(self._played.marks)
        return next((m for m in marks if m.live or m.route.partition("#")[0] == programme), None)

    @property
    def was_live(self) -> bool:
        return bool(self.latest and self.latest.live)

    def may_be_stale(self, newest: Part) -> bool:
        """Return whether a manifest ending with `newest` may be old in a way that digests miss.

        Another HLS variant has the same audio in different bytes, and the digests of very old media
        segments are no longer kept.
        """
        if not (latest := self.latest) or not latest.live:
            return False
        is_remembered = any(mark.order == newest.order for mark in self._played.marks)
        return latest.route != self._route or (newest.order < latest.order and not is_remembered)

    def last_overlapping(self, parts: list[Part]) -> Part | None:
        """Return the newest media segment numbered no higher than the last played one, or None."""
        if not (latest := self.latest):
            return None
        return next((part for part in reversed(parts) if part.order <= latest.order), None)

    def was_played(self, part: Part, digest: str | None, *, doubtful: bool) -> bool:
        """Return whether playback has already passed this media segment from `last_overlapping`.

        `digest` identifies its audio, and is None if it could not be fetched. `doubtful` means that
        the manifest does not continue from its last load, as on connecting, so it may list repeats.
        """
        marks = [mark for mark in self._played.marks if mark.order == part.order]
        if any(mark.digest == digest for mark in marks):
            return True
        restarted = digest and any(mark.route == self._route for mark in marks)
        near = self.latest and self.latest.order - part.order < NEAR_ORDERS
        return bool(doubtful and near and not restarted)

    def digests(self) -> frozenset[str]:
        """Return the digests of all the media segments that are remembered as played."""
        return frozenset(mark.digest for mark in self._played.marks)

    def add(self, part: Part, digest: str, *, live: bool) -> None:
        """Record that a media segment has begun to play."""
        self._played.add_mark(Mark(part.order, digest, self._route, live))
