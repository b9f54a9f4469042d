"""Leaves out a file or a burst of audio that a URL serves again at each connection."""

import asyncio
import hashlib
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from io import BytesIO
from typing import Self

import numpy as np

from ...audio import SAMPLE_RATE_HZ, Floats
from ...common.http_client import READ_BYTES, Response
from ...errors import GenrestreamError
from ..inlet import Inlet
from .played import DIGEST_BYTES, Played

REPEATED = "the station sends only what it has sent before"
TO_THE_END_S = 1e9  # stands for all of a body, however long
# A file is known by its size and these seconds of its audio, since bulletins share an opening.
TELLING_SECONDS = (1, 2, 4, 8, 16, 32, 64)
BURST_WAIT_S = 0.5  # for what a stream sends at once on connecting
OPENING_BYTES = 1_000_000  # no live stream starts with so many of the same bytes again
ENDING_BYTES = 256  # few enough that a block of ICY metadata seldom falls among them


async def unplayed(
    blocks: AsyncGenerator[Floats, None], size: int, played: Played, inlet: Inlet
) -> AsyncGenerator[Floats, None]:
    """Yield a file's audio from where it was left. Raises GenrestreamError if none remains."""
    digest, second, is_new = str(size), 0, False
    async with aclosing(blocks):
        async for samples in _by_the_second(blocks):
            second += 1
            if second in TELLING_SECONDS:
                digest = _digest(digest.encode() + samples.tobytes())
            if is_new or played.seconds_of(digest) < second:
                is_new = True
                played.add_body(digest, second)
                yield samples
            elif second >= TELLING_SECONDS[-1] and played.seconds_of(digest) == TO_THE_END_S:
                break
            else:  # skipping may take a while, and is no reason to connect again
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
    """The bytes of a response, from its start, although its `head` has been read already."""

    def __init__(self, response: Response, head: bytes) -> None:
        self.response, self._held = response, BytesIO(head)

    async def read(self, most: int | None = None) -> bytes:
        """Whatever has arrived; empty at the end."""
        return self._held.read(most or READ_BYTES) or await self.response.read(most)


class StreamBody(Body):
    """A body without a length: a live stream, or a file that looks like one.

    A server whose encoder hangs greets each new listener with the same last seconds.
    """

    def __init__(self, response: Response, head: bytes, played: Played) -> None:
        super().__init__(response, head)
        self._played, self._opening = played, hashlib.blake2b(digest_size=DIGEST_BYTES)
        self._size, self._ending = 0, b""

    async def __aenter__(self) -> Self:
        """Hold back a burst that ends where an earlier connection did, until more follows it.

        Raises GenrestreamError if the response ends instead.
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
