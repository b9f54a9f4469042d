"""Remembers what a station has played, so that no reconnection or restart plays it again.

Audio is known by its digest. URLs and sequence numbers cannot tell: tokens change while the audio
stays the same, and a station that restarts gives old names and numbers to new audio.
"""

import asyncio
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec

from ...common.files import replacing
from ...errors import GenrestreamError

DIGEST_BYTES = 8
MOST_MARKS = 100  # of parts: further back than a cache lags, and yet a small file to write
MOST_BODIES = 200  # enough for every entry of a playlist of files


class Mark(msgspec.Struct, frozen=True, array_like=True):
    """A part of an HLS or DASH station that has begun to play."""

    order: int | float
    digest: str
    route: str  # to its manifest: `/N` for each entry of a playlist, and `#N` for a variant
    live: bool


class Record(msgspec.Struct):
    version: Literal[1] = 1
    marks: list[Mark] = []  # oldest first
    bodies: dict[str, float] = {}  # of files and streams: the seconds played, by digest


class Played:
    """One source's record. A file that cannot be read or written never stops the station."""

    def __init__(self, path: Path | None = None) -> None:
        self._path, self._record = path, Record()
        self._saving: asyncio.Task[None] | None = None
        self._unsaved = False

    async def load(self) -> None:
        with suppress(OSError, ValueError):
            if self._path:
                data = await asyncio.to_thread(self._path.read_bytes)
                self._record = msgspec.json.decode(data, type=Record)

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
        """How much has been played of the file or stream with this digest."""
        return self._record.bodies.get(digest, 0.0)

    def add_body(self, digest: str, seconds: float) -> None:
        others = [item for item in self._record.bodies.items() if item[0] != digest]
        self._record.bodies = dict([*others, (digest, seconds)][-MOST_BODIES:])
        self._save_soon()

    def _save_soon(self) -> None:
        self._unsaved = True
        if self._path and (not self._saving or self._saving.done()):
            self._saving = asyncio.create_task(self._save(self._path))

    async def _save(self, path: Path) -> None:
        """The file is written in a thread, so that a slow disk holds up no audio."""
        while self._unsaved:
            self._unsaved = False
            await asyncio.to_thread(_write, path, msgspec.json.encode(self._record))


def _write(path: Path, data: bytes) -> None:
    with (
        suppress(GenrestreamError),
        replacing(path, mode=0o600, make_folder=True, durable=False) as file,
    ):
        file.write(data)
