"""Shares a worker's CPU time among its sources, for connecting, analysis and slow encoders."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Protocol

from ..descriptors.families.encoded import Patch

GATHER_S = 0.02  # sources that are analysed together find the kernels in the CPU's cache
# A batch is limited, so that no source's results and no socket wait for hundreds of sources.
BATCH_SOURCES, BATCH_AUDIO_S = 24, 15.0
ADMISSION_S, LONGEST_ADMISSION_S = 0.025, 3.0  # between one connection and the next
MOST_BACKLOG_S = 100.0  # new connections wait while more audio than this is waiting in total
USUAL_BACKLOG_S = 0.6  # this much of each source's waiting audio is normal, and does not count
# Connections also wait while a turn is this late, since a source costs most in its first 30 s.
LATE_S = 0.2
ENCODER_RESTS_AT_S, REST_S = 0.1, 1.0  # when a turn is this late, the encoder stops for this long


class EncoderClient(Protocol):
    """A source that has pieces of audio for a BackgroundEncoder to encode."""

    @property
    def encoder_need(self) -> float:
        """Return how urgently the source needs the encoder, or zero if no audio is due."""

    def take_patch(self) -> Patch: ...


class BackgroundEncoder:
    """A thread that runs a slow neural encoder for many sources, off the event loop.

    Audio is not queued. Whenever the thread is free, it takes the latest audio of the client with
    the greatest need. With `spare_time_only`, the thread has the lowest CPU priority.
    """

    def __init__(self, *, spare_time_only: bool) -> None:
        self._start_thread = _lower_priority if spare_time_only else None
        self._clients: set[EncoderClient] = set()
        self._wanted = asyncio.Event()
        self._resting_until = 0.0

    def request_patch(self, client: EncoderClient) -> None:
        """Note that a client has audio to encode, which the encoder will take when it has time."""
        self._clients.add(client)
        self._wanted.set()

    def leave(self, client: EncoderClient) -> None:
        """Withdraw a client's request."""
        self._clients.discard(client)

    def rest(self) -> None:
        """Start no encoding for a second, so that the analysis of late audio can catch up.

        A low priority alone is not enough under a container's CPU quota, or on a shared core.
        """
        self._resting_until = _now() + REST_S

    async def run(self) -> None:
        """Encode the clients' audio, one piece at a time, until cancelled."""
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
    """Let the calling thread run only when the CPU is idle. This works only on Linux."""
    with suppress(AttributeError, OSError):
        os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))


class Schedulable(Protocol):
    """A source whose decoding and analysis a Scheduler runs."""

    @property
    def backlog_s(self) -> float:
        """Return the seconds of audio that have arrived and are not yet analysed."""

    def decode(self) -> None: ...

    def analyse(self) -> None: ...


class Scheduler:
    """The queue in which one event loop's sources take turns to connect and to be analysed."""

    def __init__(self, flush: Callable[[], Awaitable[None]]) -> None:
        """Take `flush`, which sends each batch's results. The next batch waits until it returns."""
        self.clients: set[Schedulable] = set()
        # Live audio can do without its patches. A file waits for each, so it must not starve.
        self.live_encoder = BackgroundEncoder(spare_time_only=True)
        self.file_encoder = BackgroundEncoder(spare_time_only=False)
        self.admitted = 0
        self._flush = flush
        self._wanted: dict[Schedulable, float] = {}  # the time of each request, oldest first
        self._wake = asyncio.Event()
        self._admission_lock = asyncio.Lock()
        self._earliest_admission = self._latest_admission = 0.0

    async def admit(self) -> None:
        """Wait until the caller may open a connection.

        A station opens with a burst of audio, and hundreds of bursts at once would overload the
        worker. So connections are spaced out, and wait longer while the analysis is behind.
        """
        async with self._admission_lock:
            await asyncio.sleep(self._earliest_admission - _now())
            while self._is_behind() and _now() < self._latest_admission:
                await asyncio.sleep(ADMISSION_S)
            self._earliest_admission = _now() + ADMISSION_S
            self._latest_admission = _now() + LONGEST_ADMISSION_S
            self.admitted += 1

    def refund_admission(self) -> None:
        """Let the next connection in despite any backlog, because the last one brought no audio."""
        self._latest_admission = _now()

    def request_turn(self, client: Schedulable, *, at_once: bool = False) -> None:
        """Queue a client for analysis. Unless `at_once`, wait briefly for a batch to form."""
        if at_once:
            self._wake.set()
        elif not self._wanted:
            asyncio.get_running_loop().call_later(GATHER_S, self._wake.set)
        self._wanted.setdefault(client, _now())

    def leave(self, client: Schedulable) -> None:
        """Forget a client, and remove it from the queue for analysis."""
        self.clients.discard(client)
        self._wanted.pop(client, None)

    async def run(self) -> None:
        """Analyse the queued clients' audio and run the background encoders, until cancelled."""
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
            # All the decoding first, or decoder and kernels evict each other from the CPU cache.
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
        """Return whether the analysis is too far behind for another source to connect."""
        backlog_s = sum(max(client.backlog_s - USUAL_BACKLOG_S, 0) for client in self.clients)
        return self._late_s() > LATE_S or backlog_s > MOST_BACKLOG_S

    def _late_s(self) -> float:
        """Return how long the first source in the queue has waited to be analysed."""
        return _now() - next(iter(self._wanted.values()), _now())


def _now() -> float:
    return asyncio.get_running_loop().time()
