"""The one thread that decodes and analyses every source."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Protocol

GATHER_S = 0.02  # waking the thread for each source would cost as much as the work
BATCH_SOURCES = 24  # so that the first one's answers do not wait for hundreds of others

Delivery = Callable[[], None]
Job = Callable[[], Delivery]  # runs in the thread, and returns what the event loop is to do


class Client(Protocol):
    def prepare(self) -> Job:
        """Gather what is waiting. This runs on the event loop."""


class Worker:
    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "analysis")
        self._wanted: dict[Client, None] = {}  # in the order of asking
        self._wake = asyncio.Event()
        self._at_once = False
        self.busy_since: float | None = None  # monotonic, while a job runs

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
            deliveries = []
            for job in jobs:
                self.busy_since = time.monotonic()
                deliveries.append(job())
            self.busy_since = None
            loop.call_soon_threadsafe(_deliver, deliveries)

        await asyncio.shield(loop.run_in_executor(self._thread, work))


def _deliver(deliveries: list[Delivery]) -> None:
    for deliver in deliveries:
        deliver()
