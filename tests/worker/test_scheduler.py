"""Tests the scheduler on a simulated clock."""

import asyncio
from dataclasses import dataclass

import numpy as np
import pytest
from genrestream.worker import scheduler as pacing
from genrestream.worker.scheduler import Scheduler


class SimulatedLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        super().__init__()
        self.now, self._selector.select = 0.0, self.wait

    def wait(self, seconds):
        self.now += seconds
        return []

    def time(self):
        return self.now


@dataclass(eq=False)
class Client:
    backlog_s: float
    turns: list

    def decode(self):
        self.turns.append(self)

    def analyse(self):
        self.backlog_s = 0.0


def simulate(main):
    with asyncio.Runner(loop_factory=SimulatedLoop) as runner:
        return runner.run(main())


def admissions(count, burst_s, held_s):
    """Return when each of `count` sources connects, if each burst is analysed after `held_s`."""

    async def connect(scheduler):
        await scheduler.admit()
        scheduler.clients.add(client := Client(burst_s, []))
        asyncio.get_running_loop().call_later(held_s, client.analyse)
        return asyncio.get_running_loop().time()

    async def main():
        scheduler = Scheduler(None)
        return np.array(await asyncio.gather(*(connect(scheduler) for _ in range(count))))

    return simulate(main)


def test_connections_are_spaced_but_the_first_does_not_wait():
    assert admissions(50, 1, 0.75) == pytest.approx(pacing.ADMISSION_S * np.arange(50))


def test_long_bursts_let_fewer_in_at_once():
    times = admissions(50, 16, 0.75)
    at_once = max(((times <= time) & (times > time - 0.74)).sum() for time in times)
    assert 16 * (at_once - 1) <= pacing.MOST_BACKLOG_S < 16 * (at_once + 1)


def test_an_overloaded_worker_still_lets_every_source_in():
    waits = np.diff(admissions(5, 500, 9999))
    assert waits == pytest.approx(3, abs=2 * pacing.ADMISSION_S)


@pytest.mark.parametrize("late_s, waited_s", [(0.1, 0), (0.5, 1)])
def test_a_connection_waits_until_those_that_play_have_caught_up(late_s, waited_s):
    async def main():
        scheduler, client = Scheduler(None), Client(0.5, [])
        await scheduler.admit()
        scheduler.request_turn(client)
        await asyncio.sleep(late_s)
        scheduler.request_turn(client)  # asking again makes it no less late
        scheduler.request_turn(other := Client(0.5, []))
        for leaving in (client, other):
            asyncio.get_running_loop().call_later(1, scheduler.leave, leaving)
        await scheduler.admit()
        return asyncio.get_running_loop().time() - late_s

    assert simulate(main) == pytest.approx(waited_s, abs=2 * pacing.ADMISSION_S)


@pytest.mark.parametrize("full, turn_s", [(False, pacing.GATHER_S), (True, 0.001)])
def test_a_source_that_fills_up_does_not_wait_for_others_to_gather(full, turn_s):
    async def main():
        turn = asyncio.get_running_loop().create_future()

        async def flush():
            turn.set_result(asyncio.get_running_loop().time())

        scheduler, client = Scheduler(flush), Client(0.5, [])
        running = asyncio.create_task(scheduler.run())
        scheduler.request_turn(client)
        await asyncio.sleep(0.001)
        scheduler.request_turn(client, at_once=full)
        await asyncio.wait([running, turn], return_when="FIRST_COMPLETED")
        return turn.result()

    assert simulate(main) == pytest.approx(turn_s)


def test_turns_come_in_the_order_of_asking_and_a_burst_ends_its_batch():
    turns, batches = [], []
    clients = [Client(seconds, turns) for seconds in (0.5, 30, *[0.5] * 30)]

    async def flush():
        batches.append(len(turns) - sum(batches))

    async def main():
        scheduler = Scheduler(flush)
        for client in 2 * clients:
            scheduler.request_turn(client)
        await asyncio.wait([asyncio.create_task(scheduler.run())], timeout=1)

    simulate(main)
    assert (turns, batches) == (clients, [2, pacing.BATCH_SOURCES, 6])
