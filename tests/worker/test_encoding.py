"""The background encoder, with a real thread and stand-ins for the sources."""

import asyncio
import os
import sys
import threading
from dataclasses import dataclass, field

from genrestream.descriptors.families.encoded import Patch
from genrestream.worker.scheduler import BackgroundEncoder


@dataclass(eq=False)
class Client:
    encoder_need: float
    served: list
    release: threading.Event = field(default_factory=threading.Event)

    def take_patch(self):
        self.encoder_need = 0.0
        return Patch(5.0, self.encode, lambda policy: self.served.append((self, policy)))

    def encode(self):
        assert self.release.wait(60)
        return os.sched_getscheduler(0) if sys.platform == "linux" else None


async def serve(encoder, clients, count):
    """Run the encoder until it has served `count` patches.

    A patch ends only after the event loop has run again, which shows that no patch blocks the loop.
    """
    running = asyncio.create_task(encoder.run())
    for client in clients:
        encoder.request_patch(client)
    await asyncio.sleep(0.05)
    for client in clients:
        client.release.set()
    async with asyncio.timeout(60):
        while len(clients[0].served) < count:
            await asyncio.sleep(0.01)
    running.cancel()


def test_the_neediest_go_first_in_a_thread_of_the_lowest_priority():
    served = []
    clients = [Client(need, served) for need in (2, 9, 0, 5)]
    asyncio.run(serve(BackgroundEncoder(spare_time_only=True), clients, 3))
    assert [clients.index(client) for client, _ in served] == [1, 3, 0]
    if sys.platform == "linux":
        assert {policy for _, policy in served} == {os.SCHED_IDLE} != {os.sched_getscheduler(0)}


def test_files_are_served_at_the_usual_priority():
    served = []
    asyncio.run(serve(BackgroundEncoder(spare_time_only=False), [Client(1, served)], 1))
    assert served[0][1] == (os.sched_getscheduler(0) if sys.platform == "linux" else None)


def test_no_patch_is_taken_while_audio_is_late():
    async def main():
        client, encoder = Client(1, []), BackgroundEncoder(spare_time_only=True)
        client.release.set()
        encoder.request_patch(client)
        running = asyncio.create_task(encoder.run())
        for _ in range(20):
            encoder.rest()
            await asyncio.sleep(0)
        assert client.encoder_need == 1
        running.cancel()
        await serve(encoder, [client], 1)

    asyncio.run(main())
