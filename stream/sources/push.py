"""Raw samples that a browser or a program sends to the service, which passes them on."""

import asyncio
from typing import NamedTuple

from ..errors import GenrestreamError
from .files import Pcm
from .inlet import Inlet
from .source import Source, SourceSettings

MOST_WAITING = 5_000  # pieces; the service holds a sender to real time


class Piece(NamedTuple):
    pcm: str  # FORMAT:RATE:CHANNELS
    data: bytes
    ending: str | None = None  # why no more will come


class Push(Source):
    name = "push"
    endless = True
    awaited = "waiting for a sender"

    def __init__(self, settings: SourceSettings) -> None:
        super().__init__(settings)
        self._pieces = asyncio.Queue[Piece]()

    @staticmethod
    def accepts(input: str) -> bool:
        return input == "push"

    def receive(self, piece: Piece) -> None:
        if self._pieces.qsize() < MOST_WAITING:
            self._pieces.put_nowait(piece)

    async def wait(self, seconds: float) -> None:
        self._first = await self._pieces.get()

    async def run(self, inlet: Inlet, start_s: float = 0.0) -> None:
        waiting = [self._first]

        async def read() -> bytes:
            piece = waiting.pop() if waiting else await self._pieces.get()
            if piece.ending:
                raise GenrestreamError(piece.ending)
            return piece.data

        async for samples in Pcm(self._first.pcm).decode(read):
            inlet.put(samples)
