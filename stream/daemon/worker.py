"""The one thread that decodes and analyses every source."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import NamedTuple, Protocol, TypeVar

from .analyst import Decoded, Outcome

GATHER_S = 0.02  # waking the thread for each source would cost as much as the work
BATCH_SOURCES = 24  # so that the first one's answers do not wait for hundreds of others
ADMISSION_S, LONGEST_ADMISSION_S = 0.025, 0.25  # between one new source and the next

Result = TypeVar("Result")


class Job(NamedTuple):
    decode: Callable[[], Decoded]
    analyse: Callable[[Decoded], Outcome]
    deliver: Callable[[Outcome], None]  # this alone runs on the event loop


class Client(Protocol):
    def prepare(self) -> Job:
        """Gather what is waiting. This runs on the event loop."""


class Worker:
    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "analysis")
        self._wanted: dict[Client, None] = {}  # in the order of asking
        self._wake = asyncio.Event()
        self._door = asyncio.Lock()
        self._at_once = False
        self.busy_since: float | None = None  # monotonic, while a job runs

    async def admit(self) -> None:
        """Pace new sources. Each opens with a burst, and hundreds at once would overload us."""
        async with self._door:
            for _ in range(round(LONGEST_ADMISSION_S / ADMISSION_S)):
                await asyncio.sleep(ADMISSION_S)
                if len(self._wanted) < BATCH_SOURCES:
                    return

    def want(self, client: Client, *, at_once: bool) -> None:
        self._wanted[client] = None
        self._at_once |= at_once
        self._wake.set()

    async def run(self) -> None:
        try:
            while True:
                await self._wake.wait()
                await asyncio.sleep(0 if self._at_once else GATHER_S)
                self._at_once = False
                self._wake.clear()
                while clients := list(islice(self._wanted, BATCH_SOURCES)):
                    for client in clients:
                        del self._wanted[client]
                    await self.do([client.prepare() for client in clients])
                    if len(self._wanted) < BATCH_SOURCES:
                        break
                if self._wanted:
                    self._wake.set()
        finally:
            self._thread.shutdown(wait=False)

    async def do(self, jobs: list[Job]) -> None:
        """Run jobs after all earlier ones. They are delivered even if the caller is cancelled."""
        loop = asyncio.get_running_loop()

        def work() -> None:
            # All the decoding first, or each would keep pushing the other out of the CPU cache.
            decoded = [self._watched(job.decode) for job in jobs]
            outcomes = [self._watched(j.analyse, d) for j, d in zip(jobs, decoded, strict=True)]
            self.busy_since = None
            loop.call_soon_threadsafe(_deliver, jobs, outcomes)

        await asyncio.shield(loop.run_in_executor(self._thread, work))

    def _watched(self, call: Callable[..., Result], *arguments: object) -> Result:
        self.busy_since = time.monotonic()
        return call(*arguments)


def _deliver(jobs: list[Job], outcomes: list[Outcome]) -> None:
    for job, outcome in zip(jobs, outcomes, strict=True):
        job.deliver(outcome)
