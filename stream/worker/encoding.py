"""Runs a costly encoder for a worker's sources, off the event loop."""

import asyncio
import os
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
