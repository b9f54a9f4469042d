"""The source for raw samples that a browser or a program sends to the service."""

import asyncio
from typing import NamedTuple

from ..errors import GenrestreamError
from .files import Pcm
from .inlet import Inlet
from .source import Source, SourceSettings

MOST_WAITING = 5_000  # pieces; the service already limits a sender to real time


class PushedAudio(NamedTuple):
    """One message of raw samples from a sender, which the service forwards to the worker."""

    pcm: str  # FORMAT:RATE:CHANNELS
    data: bytes
    ending: str | None = None  # if the sender has stopped, the reason


class Push(Source):
    """A source that plays the samples given to `receive`, and waits while there is no sender."""

    name = "push"
    endless = True
    waiting_reason = "waiting for a sender"

    def __init__(self, settings: SourceSettings) -> None:
        super().__init__(settings)
        self._pieces = asyncio.Queue[PushedAudio]()

    @staticmethod
    def accepts(input: str) -> bool:
        return input == "push"

    def receive(self, piece: PushedAudio) -> None:
        """Queue a piece of audio for playing, or drop it if the queue is full."""
        if self._pieces.qsize() < MOST_WAITING:
            self._pieces.put_nowait(piece)

    async def wait(self, seconds: float) -> None:
        """Wait for a sender's first piece, however long that takes."""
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
