"""Spreads the sources over worker processes, and replaces any worker that is lost.

Finds the source that keeps killing workers, by halving the suspects.

A crash inside a codec does not say whose data it was decoding.

The service's hold on one worker process.
"""

import asyncio
import logging
import signal
import socket
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable, Coroutine, Iterable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from ..errors import GenrestreamError
from ..outputs.live_state import LiveState, SourceState
from ..sources.kinds import make_source
from ..sources.push import Piece
from ..worker import messages
from ..worker.messages import (
    HEARTBEAT_S,
    ORDERS,
    REPORTS,
    Check,
    Load,
    MessageLink,
    Question,
    Reply,
    Report,
)

FORGIVEN_AFTER_S = 3600.0  # without a loss
SUSPECT_LOSSES = 2
GUILTY_LOSSES, GUILTY_LOSSES_ALONE = 3, 2


class CrashRecord(NamedTuple):
    losses: int = 0
    alone: int = 0  # of those, how many workers had no other source
    latest: float = 0.0


class Verdict(NamedTuple):
    guilty: str | None = None
    trials: tuple[list[str], ...] = ()  # each of these groups should get a worker to itself


class CrashBisector:
    def __init__(self) -> None:
        self._records: dict[str, CrashRecord] = {}

    def judge(self, sources: set[str], *, alone: bool, now: float) -> Verdict:
        """A worker was lost, perhaps through these sources; `alone` if it had only one."""
        for source in sources:
            old = self._records.get(source, CrashRecord())
            old = old if now - old.latest < FORGIVEN_AFTER_S else CrashRecord()
            self._records[source] = CrashRecord(old.losses + 1, old.alone + alone, now)
        most = max((self._records[source].losses for source in sources), default=0)
        if most < SUSPECT_LOSSES:
            return Verdict()
        suspects = sorted(source for source in sources if self._records[source].losses == most)
        if (
            alone
            and most >= GUILTY_LOSSES
            and self._records[suspects[0]].alone >= GUILTY_LOSSES_ALONE
        ):
            return Verdict(guilty=suspects[0])
        return Verdict(trials=tuple(filter(None, (suspects[::2], suspects[1::2]))))

    def forgive(self, source: str) -> None:
        self._records.pop(source, None)


COMMAND = (sys.executable, "-P", "-m", "genrestream.worker")
STUCK_BEATS = 10  # missed in a row
STARTING_BEATS = 120  # a small live_state takes long over its imports

log = logging.getLogger("genrestream")


class Loss(NamedTuple):
    words: str  # what became of it, such as "hung"
    from_outside: bool = False


class WorkerHandle:
    def __init__(self) -> None:
        self.sources: set[str] = set()
        (self._end, end), (self._lifeline, lifeline) = socket.socketpair(), socket.socketpair()
        with end, lifeline:
            for theirs in (end, lifeline):
                theirs.set_inheritable(True)
            command = [*COMMAND, str(end.fileno()), str(lifeline.fileno())]
            # It also inherits the pipes that we were given, since a source may name one.
            self._process = subprocess.Popen(command, stdout=subprocess.DEVNULL, close_fds=False)
        self._link = MessageLink(ORDERS, REPORTS)
        self._digests: set[str] = set()  # of the models that it has
        self._questions: deque[asyncio.Future[Reply]] = deque()
        self._patience = STARTING_BEATS

    async def ask(self, order: Question) -> Reply:
        """Raises GenrestreamError if it refuses."""
        answer = await self._put(order)
        if answer.refusal:
            if isinstance(order, Load):
                self._digests.discard(order.digest)
            raise GenrestreamError(answer.refusal)
        return answer

    def start(self, station: SourceState) -> None:
        digest = self._loaded(station)
        self.sources.add(station.name)
        self._link.send(
            messages.Start(
                station.name,
                station.settings,
                digest,
                station.heard_until,
                station.position,
                station.clips,
                station.title,
                station.recorded,
            )
        )

    def switch(self, station: SourceState) -> None:
        self._link.send(messages.Switch(station.name, self._loaded(station)))

    def tell(self, order: messages.Retitle | messages.Pushed) -> None:
        self._link.send(order)

    def stop(self, source: str) -> None:
        self._patience = min(self._patience, STUCK_BEATS)  # someone is waiting now
        self._link.send(messages.Stop(source))

    def keep_models(self, digests: frozenset[str]) -> None:
        if self._digests - digests:
            self._digests &= digests
            self._link.send(messages.Keep(digests))

    async def run(self, on_report: Callable[[Report], None]) -> Loss:
        """Until the process is lost. Cancelling ends it too."""
        watching = asyncio.create_task(self._watch())
        try:
            async for report in await self._link.open(self._end):
                self._patience = STUCK_BEATS
                if not isinstance(report, Reply):
                    on_report(report)
                elif not (question := self._questions.popleft()).done():
                    question.set_result(report)
            with suppress(subprocess.TimeoutExpired):  # its socket closes a moment before it ends
                await asyncio.to_thread(self._process.wait, HEARTBEAT_S)
            loss = Loss("hung") if watching.done() else _loss(self._process.returncode)
            for question in self._questions:
                if not question.done():
                    question.set_result(Reply(f"the worker process {loss.words}"))
            return loss
        finally:
            watching.cancel()
            self._link.close()
            self.kill()

    def kill(self) -> None:
        for means in (self._lifeline.close, self._process.kill):
            means()
            with suppress(subprocess.TimeoutExpired):  # a dead disk can hold even a killed one
                self._process.wait(HEARTBEAT_S)

    def _loaded(self, station: SourceState) -> str:
        """Its model's digest."""
        if (model := station.model.order).digest not in self._digests:
            self._put(model)
        return model.digest

    def _put(self, order: Question) -> asyncio.Future[Reply]:
        if isinstance(order, Load):
            self._digests.add(order.digest)
        self._link.send(order)
        self._questions.append(asyncio.get_running_loop().create_future())
        return self._questions[-1]

    async def _watch(self) -> None:
        """Beats are counted, not timed: if we stood still ourselves, the worker is not to blame."""
        while self._patience > 0:
            await asyncio.sleep(HEARTBEAT_S)
            self._patience -= 1
        self._process.kill()
        self._link.close()


async def ask_once(order: Question) -> Reply:
    """In a process of its own, which neither holds up other sources nor can take them with it."""
    worker = WorkerHandle()
    running = asyncio.create_task(worker.run(lambda report: None))
    try:
        return await worker.ask(order)
    finally:
        running.cancel()


def _loss(code: int | None) -> Loss:
    if code is None or code >= 0:
        return Loss(f"crashed (exit status {code})")
    if sys.platform != "win32" and -code == signal.SIGKILL:
        return Loss("was killed", from_outside=True)
    return Loss(f"crashed ({signal.strsignal(-code)})")


SOURCES_PER_WORKER = 16  # fewer are not worth another process's memory
SET_ASIDE_S = 3600.0

Task = asyncio.Task[None]


class Pool:
    def __init__(
        self,
        live_state: LiveState,
        size: int | None,
        start: Callable[[Coroutine[None, None, None]], Task],
    ) -> None:
        """`size` is the most workers; by default it follows the cores and the sources."""
        self._live_state, self._size, self._start_task = live_state, size, start
        self._workers: dict[WorkerHandle, Task] = {}
        self._on_trial: set[WorkerHandle] = set()  # two at most, beyond the size
        self._suspicion = CrashBisector()
        self._stopping: dict[str, asyncio.Future[None]] = {}
        self._set_aside: dict[str, asyncio.TimerHandle] = {}

    async def ask(self, order: Load | Check) -> Reply:
        """Raises GenrestreamError if a worker refuses it."""
        return await (min(self._regular, key=_load, default=None) or self._spawn()).ask(order)

    def start(self, source: str) -> None:
        """Play one of the live state's stations."""
        self._suspicion.forgive(source)
        self._resume(source, None)

    def switch(self, source: str) -> None:
        """To the model that the live state now has for it."""
        if worker := self._playing(source):
            worker.switch(self._live_state.stations[source])

    def retitle(self, source: str, giver: str, title: str | None) -> None:
        if station := self._live_state.stations.get(source):
            station.titles.pop(giver, None)
            station.titles |= {giver: title} if title else {}
            if worker := self._playing(source):
                worker.tell(messages.Retitle(source, station.title))

    def push(self, source: str, piece: Piece) -> None:
        if worker := self._playing(source):
            worker.tell(messages.Pushed(source, piece))

    async def stop(self, sources: Iterable[str]) -> None:
        """Return once their last events have been published."""
        for source in sources:
            if worker := self._playing(source):
                worker.stop(source)
                self._stopping.setdefault(source, asyncio.get_running_loop().create_future())
            elif retry := self._set_aside.pop(source, None):
                retry.cancel()
                self._live_state.interrupt(source, "ended", "stopped")
        if self._stopping:
            await asyncio.wait(self._stopping.values())

    def is_set_aside(self, source: str) -> bool:
        return source in self._set_aside

    def tidy(self) -> None:
        """Let go of the models and the workers that no source needs, but for one worker."""
        digests = frozenset(s.model.order.digest for s in self._live_state.stations.values())
        for worker in list(self._workers):
            worker.keep_models(digests)
            if not worker.sources and len(self._workers) > 1:
                self._retire(worker)

    def close(self) -> None:
        for worker in list(self._workers):
            self._retire(worker)

    @property
    def _regular(self) -> list[WorkerHandle]:
        return [worker for worker in self._workers if worker not in self._on_trial]

    def _playing(self, source: str) -> WorkerHandle | None:
        return next((worker for worker in self._workers if source in worker.sources), None)

    def _resume(self, source: str, reason: str | None, worker: WorkerHandle | None = None) -> None:
        self._set_aside.pop(source, None)
        self._live_state.interrupt(source, "connecting", reason)
        if not worker:
            worker = min(self._regular, key=_load, default=None)
            if not worker or (worker.sources and len(self._regular) < self._wanted()):
                worker = self._spawn()
        worker.start(self._live_state.stations[source])

    def _wanted(self) -> int:
        needed = -(-len(self._live_state.stations) // SOURCES_PER_WORKER)
        if self._size or needed < 2:
            return self._size or 1
        from joblib import cpu_count  # it heeds a container's quota

        return min(needed, int(cpu_count()))

    def _spawn(self) -> WorkerHandle:
        worker = WorkerHandle()
        self._workers[worker] = self._start_task(self._run(worker))
        self._live_state.workers = len(self._workers)
        return worker

    def _retire(self, worker: WorkerHandle) -> None:
        self._workers.pop(worker).cancel()
        self._on_trial.discard(worker)
        self._live_state.workers = len(self._workers)
        worker.kill()

    async def _run(self, worker: WorkerHandle) -> None:
        loss = await worker.run(partial(self._take, worker))
        self._retire(worker)
        self._live_state.workers_lost += 1
        log.warning("a worker with %d sources %s", len(worker.sources), loss.words)
        for source in worker.sources & self._stopping.keys():
            self._take(worker, messages.Ended(source, "stopped"))
        self._replace(worker.sources, loss)

    def _take(self, worker: WorkerHandle, report: Report) -> None:
        match report:
            case messages.Alive(cpu_s):
                self._live_state.worker_cpu_s += cpu_s
            case messages.Logged(level, text):
                log.log(level, "%s", text)
            case messages.Ended(source, reason, failed):
                worker.sources.remove(source)
                if reason == "stopped" and source not in self._stopping:  # to end its trial
                    self._resume(source, "it moves to another worker")
                else:
                    self._live_state.interrupt(source, "ended", reason, failed=failed)
                if stopping := self._stopping.pop(source, None):
                    stopping.set_result(None)
                if worker in self._on_trial and not worker.sources:
                    self._retire(worker)
            case _:
                assert not isinstance(report, Reply)
                self._live_state.take(report)

    def _replace(self, sources: set[str], loss: Loss) -> None:
        stations, reason = self._live_state.stations, f"its worker {loss.words}"
        # What someone else kills was not killed by a source that had settled in it.
        fresh = {s for s in sources if stations[s].status.status == "connecting"}
        suspects = fresh if loss.from_outside else sources
        for source in sources - suspects:
            self._suspicion.forgive(source)
        ruling = self._suspicion.judge(suspects, alone=len(sources) == 1, now=time.monotonic())
        if ruling.guilty or ruling.trials:
            self._end_trials(set(self._on_trial))
        places: dict[str, WorkerHandle] = {}
        for group in ruling.trials:
            self._on_trial.add(worker := self._spawn())
            places |= dict.fromkeys(group, worker)
        if places:
            later = asyncio.get_running_loop().call_later
            later(FORGIVEN_AFTER_S, self._end_trials, set(places.values()))
        for source in (name for name in stations if name in sources):
            if source == ruling.guilty:
                self._put_aside(source, loss)
            else:
                self._resume(source, reason, places.get(source))

    def _end_trials(self, workers: set[WorkerHandle]) -> None:
        """Their sources go back among the rest."""
        for worker in workers & self._on_trial:
            for source in worker.sources:
                worker.stop(source)

    def _put_aside(self, source: str, loss: Loss) -> None:
        why = f"it keeps killing workers, and the last one {loss.words}"
        if make_source(self._live_state.stations[source].settings).endless:
            self._live_state.interrupt(source, "stalled", f"set aside for an hour: {why}")
            again = partial(self._resume, source, "it was set aside")
            self._set_aside[source] = asyncio.get_running_loop().call_later(SET_ASIDE_S, again)
        else:
            self._live_state.interrupt(source, "ended", f"set aside: {why}", failed=True)


def _load(worker: WorkerHandle) -> int:
    return len(worker.sources)
