"""Gives a worker's sources their turns at decoding and analysis, and paces their connections.

Runs a costly encoder for a worker's sources, off the event loop.
"""

import asyncio
import os
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Protocol

from ..descriptors.families.encoded import Patch

REST_S = 1.0  # for which the encoder stops whenever audio has had to wait


class EncoderClient(Protocol):
    @property
    def encoder_need(self) -> float:
        """Zero unless a patch is due. The client with the greatest need is served first."""

    def take_patch(self) -> Patch: ...


class BackgroundEncoder:
    """Patches are not queued. When its thread is free, it takes a source's latest audio."""

    def __init__(self, *, spare_time_only: bool) -> None:
        self._start_thread = _lower_priority if spare_time_only else None
        self._clients: set[EncoderClient] = set()
        self._wanted = asyncio.Event()
        self._resting_until = 0.0

    def want(self, client: EncoderClient) -> None:
        self._clients.add(client)
        self._wanted.set()

    def leave(self, client: EncoderClient) -> None:
        self._clients.discard(client)

    def rest(self) -> None:
        """A low priority is not enough under a container's quota, or on a shared core."""
        self._resting_until = asyncio.get_running_loop().time() + REST_S

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        thread = ThreadPoolExecutor(1, "encoder", self._start_thread)
        try:
            while True:
                await self._wanted.wait()
                while (rest_s := self._resting_until - loop.time()) > 0:
                    await asyncio.sleep(rest_s)
                needs = {client: need for client in self._clients if (need := client.encoder_need)}
                self._clients = set(needs)
                if needs:
                    patch = max(needs, key=needs.__getitem__).take_patch()
                    patch.deliver(await loop.run_in_executor(thread, patch.encode))
                else:
                    self._wanted.clear()
        finally:
            thread.shutdown(wait=False)


def _lower_priority() -> None:
    """On Linux, this applies to the calling thread alone."""
    with suppress(AttributeError, OSError):
        os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))


GATHER_S = 0.02  # sources that are analysed together find the kernels in the CPU's cache
# So that the first one's answers do not wait for hundreds of others, nor any socket for them all.
BATCH_SOURCES, BATCH_AUDIO_S = 24, 15.0
ADMISSION_S, LONGEST_ADMISSION_S = 0.025, 3.0  # between one connection and the next
MOST_BACKLOG_S = 100.0  # of audio in all, beyond which connections wait
USUAL_BACKLOG_S = 0.6  # of each source
# Connections also wait while a turn is this late, since a source costs most in its first 30 s.
LATE_S = 0.2
ENCODER_RESTS_AT_S = 0.1  # when a turn is this late


class Schedulable(Protocol):
    @property
    def backlog_s(self) -> float:
        """The audio that it has received and not yet analysed."""

    def decode(self) -> None: ...

    def analyse(self) -> None: ...


class Scheduler:
    def __init__(self, flush: Callable[[], Awaitable[None]]) -> None:
        """`flush` sends a batch's results. While it waits, so does the analysis."""
        self.clients: set[Schedulable] = set()
        # Live audio can do without its patches. A file waits for each, so it must not starve.
        self.live_encoder = BackgroundEncoder(spare_time_only=True)
        self.file_encoder = BackgroundEncoder(spare_time_only=False)
        self.admitted = 0
        self._flush = flush
        self._wanted: dict[Schedulable, float] = {}  # since when, in the order of asking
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

    def want(self, client: Schedulable, *, at_once: bool = False) -> None:
        if at_once:
            self._wake.set()
        elif not self._wanted:
            asyncio.get_running_loop().call_later(GATHER_S, self._wake.set)
        self._wanted.setdefault(client, _now())

    def leave(self, client: Schedulable) -> None:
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

    def _take_batch(self) -> list[Schedulable]:
        batch: list[Schedulable] = []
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
