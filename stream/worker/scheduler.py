"""Gives a worker's sources their turns at decoding and analysis, and paces their connections."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Protocol

from .encoding import BackgroundEncoder

GATHER_S = 0.02  # sources that are analysed together find the kernels in the CPU's cache
# So that the first one's answers do not wait for hundreds of others, nor any socket for them all.
BATCH_SOURCES, BATCH_AUDIO_S = 24, 15.0
ADMISSION_S, LONGEST_ADMISSION_S = 0.025, 3.0  # between one connection and the next
MOST_BACKLOG_S = 100.0  # of audio in all, beyond which connections wait
USUAL_BACKLOG_S = 0.6  # of each source
# Connections also wait while a turn is this late, since a source costs most in its first 30 s.
LATE_S = 0.2
ENCODER_RESTS_AT_S = 0.1  # when a turn is this late


class Client(Protocol):
    @property
    def backlog_s(self) -> float:
        """The audio that it has received and not yet analysed."""

    def decode(self) -> None: ...

    def analyse(self) -> None: ...


class Scheduler:
    def __init__(self, flush: Callable[[], Awaitable[None]]) -> None:
        """`flush` sends a batch's results. While it waits, so does the analysis."""
        self.clients: set[Client] = set()
        # Live audio can do without its patches. A file waits for each, so it must not starve.
        self.live_encoder = BackgroundEncoder(spare_time_only=True)
        self.file_encoder = BackgroundEncoder(spare_time_only=False)
        self.admitted = 0
        self._flush = flush
        self._wanted: dict[Client, float] = {}  # since when, in the order of asking
        self._wake = asyncio.Event()
        self._door = asyncio.Lock()
        self._earliest_admission = self._latest_admission = 0.0

    async def admit(self) -> None:
        """Wait to connect. A station opens with a burst, and hundreds at once would overload us."""
        async with self._door:
            await asyncio.sleep(self._earliest_admission - _now())
            while self._is_behind() and _now() < self._latest_admission:
                await asyncio.sleep(ADMISSION_S)
            self._earliest_admission = _now() + ADMISSION_S
            self._latest_admission = _now() + LONGEST_ADMISSION_S
            self.admitted += 1

    def refund(self) -> None:
        """A connection has brought no audio, and so no work: the next need not wait for it."""
        self._latest_admission = _now()

    def want(self, client: Client, *, at_once: bool = False) -> None:
        if at_once:
            self._wake.set()
        elif not self._wanted:
            asyncio.get_running_loop().call_later(GATHER_S, self._wake.set)
        self._wanted.setdefault(client, _now())

    def leave(self, client: Client) -> None:
        self.clients.discard(client)
        self._wanted.pop(client, None)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for encoder in (self.live_encoder, self.file_encoder):
                tasks.create_task(encoder.run())
            await self._give_turns()

    async def _give_turns(self) -> None:
        while True:
            await self._wake.wait()
            await asyncio.sleep(0)  # sockets are read between batches
            if self._late_s() > ENCODER_RESTS_AT_S:
                self.live_encoder.rest()
            batch = self._take_batch()
            if not self._wanted:
                self._wake.clear()
            # All the decoding first, or each would keep pushing the other out of the CPU cache.
            for client in batch:
                client.decode()
            for client in batch:
                client.analyse()
            await self._flush()

    def _take_batch(self) -> list[Client]:
        batch: list[Client] = []
        seconds = 0.0
        while self._wanted and len(batch) < BATCH_SOURCES and seconds < BATCH_AUDIO_S:
            batch.append(client := next(iter(self._wanted)))
            seconds += client.backlog_s
            del self._wanted[client]
        return batch

    def _is_behind(self) -> bool:
        backlog_s = sum(max(client.backlog_s - USUAL_BACKLOG_S, 0) for client in self.clients)
        return self._late_s() > LATE_S or backlog_s > MOST_BACKLOG_S

    def _late_s(self) -> float:
        """Return how long the first source in line has waited for its turn."""
        return _now() - next(iter(self._wanted.values()), _now())


def _now() -> float:
    return asyncio.get_running_loop().time()
