"""Runs the sources in worker processes, and replaces any worker that crashes or hangs.

`WorkerHandle` controls one process, and `Pool` assigns sources to workers. A crash inside a codec
does not show which source caused it, so `CrashBisector` finds that source by halving the suspects.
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
from ..sources.push import PushedAudio
from ..worker import messages
from ..worker.messages import (
    HEARTBEAT_S,
    ORDERS,
    REPORTS,
    CheckSource,
    LoadModel,
    MessageLink,
    Question,
    Reply,
    Report,
)

COMMAND = (sys.executable, "-P", "-m", "genrestream.worker")
SOURCES_PER_WORKER = 16  # fewer are not worth another process's memory
STUCK_BEATS = 10  # a worker that misses this many heartbeats in a row has hung
STARTING_BEATS = 120  # the limit for a new worker, since imports are slow on a small computer
SUSPECT_LOSSES = 2  # a source that was in this many lost workers is a suspect
GUILTY_LOSSES, GUILTY_LOSSES_ALONE = 3, 2  # to be set aside: in all, and as a worker's only source
FORGIVEN_AFTER_S = 3600.0  # a source's count of lost workers is reset after this long without one
SET_ASIDE_S = 3600.0

log = logging.getLogger("genrestream")
Task = asyncio.Task[None]


class WorkerLoss(NamedTuple):
    """How a worker process ended unexpectedly."""

    description: str  # completes "the worker ...", such as "hung"
    from_outside: bool = False  # killed by a user or by the system


class WorkerHandle:
    """One worker process, which starts when the handle is created, and the connection to it.

    A second socket, the lifeline, carries no data. The worker exits when the lifeline closes, so it
    never outlives the service.
    """

    def __init__(self) -> None:
        self.sources: set[str] = set()
        self._socket, worker_socket = socket.socketpair()
        self._lifeline, lifeline = socket.socketpair()
        with worker_socket, lifeline:
            for inherited in (worker_socket, lifeline):
                inherited.set_inheritable(True)
            command = [*COMMAND, str(worker_socket.fileno()), str(lifeline.fileno())]
            # The worker also inherits our open pipes, since a source may name one.
            self._process = subprocess.Popen(command, stdout=subprocess.DEVNULL, close_fds=False)
        self._link = MessageLink(ORDERS, REPORTS)
        self._digests: set[str] = set()  # of the models that the worker has loaded
        self._questions: deque[asyncio.Future[Reply]] = deque()
        self._beats_left = STARTING_BEATS

    async def ask(self, order: Question) -> Reply:
        """Send a request and return the worker's reply. Raises GenrestreamError if it failed."""
        answer = await self._send_question(order)
        if answer.refusal:
            if isinstance(order, LoadModel):
                self._digests.discard(order.digest)
            raise GenrestreamError(answer.refusal)
        return answer

    def start(self, station: SourceState) -> None:
        """Tell the worker to play a source, from where any earlier worker stopped."""
        digest = self._ensure_loaded(station)
        self.sources.add(station.name)
        self._link.send(
            messages.StartSource(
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
        """Tell the worker to go on playing a source with the model `station.model`."""
        self._link.send(messages.SwitchModel(station.name, self._ensure_loaded(station)))

    def send(self, order: messages.OverrideTitle | messages.PushAudio) -> None:
        """Send the worker a message that needs no reply."""
        self._link.send(order)

    def stop(self, source: str) -> None:
        """Tell the worker to stop playing a source. The worker reports when it has stopped."""
        self._beats_left = min(self._beats_left, STUCK_BEATS)  # do not wait long for a new worker
        self._link.send(messages.StopSource(source))

    def keep_models(self, digests: frozenset[str]) -> None:
        """Tell the worker to unload every model whose file hash is not in `digests`."""
        if self._digests - digests:
            self._digests &= digests
            self._link.send(messages.KeepModels(digests))

    async def run(self, on_report: Callable[[Report], None]) -> WorkerLoss:
        """Pass the worker's reports to `on_report` until it crashes or hangs, and return which.

        Cancelling this call kills the process.
        """
        watching = asyncio.create_task(self._watch_heartbeat())
        try:
            async for report in await self._link.open(self._socket):
                self._beats_left = STUCK_BEATS
                if not isinstance(report, Reply):
                    on_report(report)
                elif not (question := self._questions.popleft()).done():
                    question.set_result(report)
            with suppress(subprocess.TimeoutExpired):  # the socket closes just before the exit
                await asyncio.to_thread(self._process.wait, HEARTBEAT_S)
            code = self._process.returncode
            loss = WorkerLoss("hung") if watching.done() else _describe_exit(code)
            for question in self._questions:
                if not question.done():
                    question.set_result(Reply(f"the worker process {loss.description}"))
            return loss
        finally:
            watching.cancel()
            self._link.close()
            self.kill()

    def kill(self) -> None:
        """End the process: first by closing its lifeline, and then by force."""
        for end_process in (self._lifeline.close, self._process.kill):
            end_process()
            with suppress(subprocess.TimeoutExpired):  # a failed disk can block even a kill
                self._process.wait(HEARTBEAT_S)

    def _ensure_loaded(self, station: SourceState) -> str:
        """Send the source's model to the worker unless it is loaded, and return its file hash."""
        if (model := station.model.order).digest not in self._digests:
            self._send_question(model)
        return model.digest

    def _send_question(self, order: Question) -> asyncio.Future[Reply]:
        """Send a request, and return a future for its reply. The worker replies in sequence."""
        if isinstance(order, LoadModel):
            self._digests.add(order.digest)
        self._link.send(order)
        self._questions.append(asyncio.get_running_loop().create_future())
        return self._questions[-1]

    async def _watch_heartbeat(self) -> None:
        """Kill the worker once it has missed too many heartbeats.

        Missed beats are counted rather than timed, so that a pause of the service itself is not
        blamed on the worker.
        """
        while self._beats_left > 0:
            await asyncio.sleep(HEARTBEAT_S)
            self._beats_left -= 1
        self._process.kill()
        self._link.close()


async def ask_new_worker(order: Question) -> Reply:
    """Send a request to a temporary worker and return the reply. Raises GenrestreamError.

    A separate process cannot delay or crash the running sources.
    """
    worker = WorkerHandle()
    running = asyncio.create_task(worker.run(lambda report: None))
    try:
        return await worker.ask(order)
    finally:
        running.cancel()


def _describe_exit(code: int | None) -> WorkerLoss:
    if code is None or code >= 0:
        return WorkerLoss(f"crashed (exit status {code})")
    if sys.platform != "win32" and -code == signal.SIGKILL:
        return WorkerLoss("was killed", from_outside=True)
    return WorkerLoss(f"crashed ({signal.strsignal(-code)})")


class _CrashRecord(NamedTuple):
    """How many workers crashed or hung while they played a source, and when the latest did."""

    losses: int = 0
    alone: int = 0  # how many of those workers had no other source
    latest: float = 0.0


class Verdict(NamedTuple):
    """What to do after a worker has crashed or hung.

    `guilty` is the source that caused it and must be suspended, if that is known. Each group of
    suspected sources in `trials` gets a separate worker, so the next crash halves the suspects.
    """

    guilty: str | None = None
    trials: tuple[list[str], ...] = ()


class CrashBisector:
    """A record of worker crashes and hangs that narrows down which source keeps causing them."""

    def __init__(self) -> None:
        self._records: dict[str, _CrashRecord] = {}

    def judge(self, sources: set[str], *, alone: bool, now: float) -> Verdict:
        """Count a crash or hang against the sources that may have caused it, and say what to do.

        `alone` is true if the worker had only one source. `now` is on the monotonic clock.
        """
        for source in sources:
            old = self._records.get(source, _CrashRecord())
            old = old if now - old.latest < FORGIVEN_AFTER_S else _CrashRecord()
            self._records[source] = _CrashRecord(old.losses + 1, old.alone + alone, now)
        max_losses = max((self._records[source].losses for source in sources), default=0)
        if max_losses < SUSPECT_LOSSES:
            return Verdict()
        suspects = sorted(name for name in sources if self._records[name].losses == max_losses)
        losses_alone = self._records[suspects[0]].alone
        if alone and max_losses >= GUILTY_LOSSES and losses_alone >= GUILTY_LOSSES_ALONE:
            return Verdict(guilty=suspects[0])
        return Verdict(trials=tuple(filter(None, (suspects[::2], suspects[1::2]))))

    def forgive(self, source: str) -> None:
        """Reset the number of worker crashes and hangs that are counted against a source."""
        self._records.pop(source, None)


class Pool:
    """The worker processes, and the assignment of sources to them.

    `size` is the largest number of workers. With None, it follows the number of cores and sources.
    `start` runs a coroutine as a background task. The workers' reports go to `live_state`.
    """

    def __init__(
        self,
        live_state: LiveState,
        size: int | None,
        start: Callable[[Coroutine[None, None, None]], Task],
    ) -> None:
        self._live_state, self._size, self._start_task = live_state, size, start
        self._workers: dict[WorkerHandle, Task] = {}
        self._on_trial: set[WorkerHandle] = set()  # up to two extra workers, for suspects
        self._bisector = CrashBisector()
        self._stopping: dict[str, asyncio.Future[None]] = {}
        self._set_aside: dict[str, asyncio.TimerHandle] = {}

    async def ask(self, order: LoadModel | CheckSource) -> Reply:
        """Return the least busy worker's reply to a request. Raises GenrestreamError on failure."""
        return await (self._least_busy() or self._spawn()).ask(order)

    def start(self, source: str) -> None:
        """Start playing a source, which must already be in the live state."""
        self._bisector.forgive(source)
        self._resume(source, None)

    def switch(self, source: str) -> None:
        """Switch a playing source to the model that the live state now holds for it."""
        if worker := self._worker_of(source):
            worker.switch(self._live_state.stations[source])

    def retitle(self, source: str, origin: str, title: str | None) -> None:
        """Override a source's title, or with None withdraw the title that `origin` gave.

        `origin` says where the title comes from, such as "file" or "API". The latest title wins.
        """
        if station := self._live_state.stations.get(source):
            station.titles.pop(origin, None)
            station.titles |= {origin: title} if title else {}
            if worker := self._worker_of(source):
                worker.send(messages.OverrideTitle(source, station.title))

    def push(self, source: str, piece: PushedAudio) -> None:
        """Forward audio that a client has sent to `/push` to the worker that plays the source."""
        if worker := self._worker_of(source):
            worker.send(messages.PushAudio(source, piece))

    async def stop(self, sources: Iterable[str]) -> None:
        """Stop these sources, and return once their last events have been published."""
        for source in sources:
            if worker := self._worker_of(source):
                worker.stop(source)
                self._stopping.setdefault(source, asyncio.get_running_loop().create_future())
            elif retry := self._set_aside.pop(source, None):
                retry.cancel()
                self._live_state.interrupt(source, "ended", "stopped")
        if self._stopping:
            await asyncio.wait(self._stopping.values())

    def is_set_aside(self, source: str) -> bool:
        """Return whether the source is suspended because it kept crashing workers."""
        return source in self._set_aside

    def release_unused(self) -> None:
        """Unload the models that no source uses, and end idle workers, keeping at least one."""
        digests = frozenset(s.model.order.digest for s in self._live_state.stations.values())
        for worker in list(self._workers):
            worker.keep_models(digests)
            if not worker.sources and len(self._workers) > 1:
                self._retire(worker)

    def close(self) -> None:
        """Kill every worker, without waiting for its sources to stop."""
        for worker in list(self._workers):
            self._retire(worker)

    @property
    def _regular_workers(self) -> list[WorkerHandle]:
        """Return the workers that are not reserved for sources suspected of causing crashes."""
        return [worker for worker in self._workers if worker not in self._on_trial]

    def _least_busy(self) -> WorkerHandle | None:
        return min(self._regular_workers, key=lambda worker: len(worker.sources), default=None)

    def _worker_of(self, source: str) -> WorkerHandle | None:
        return next((worker for worker in self._workers if source in worker.sources), None)

    def _resume(self, source: str, reason: str | None, worker: WorkerHandle | None = None) -> None:
        """Mark a source as connecting, and start it on `worker`, or on one that the pool picks."""
        self._set_aside.pop(source, None)
        self._live_state.interrupt(source, "connecting", reason)
        if not worker:
            worker = self._least_busy()
            if not worker or (worker.sources and len(self._regular_workers) < self._wanted_size()):
                worker = self._spawn()
        worker.start(self._live_state.stations[source])

    def _wanted_size(self) -> int:
        """Return how many workers the pool should have, apart from those that isolate crashes."""
        needed = -(-len(self._live_state.stations) // SOURCES_PER_WORKER)
        if self._size or needed < 2:
            return self._size or 1
        from joblib import cpu_count  # unlike os.cpu_count, this respects a container's quota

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
        """Handle a worker's reports until it crashes or hangs, and then reassign its sources."""
        loss = await worker.run(partial(self._handle_report, worker))
        self._retire(worker)
        self._live_state.workers_lost += 1
        log.warning("a worker with %d sources %s", len(worker.sources), loss.description)
        for source in worker.sources & self._stopping.keys():
            self._handle_report(worker, messages.SourceEnded(source, "stopped"))
        self._reassign(worker.sources, loss)

    def _handle_report(self, worker: WorkerHandle, report: Report) -> None:
        match report:
            case messages.Heartbeat(cpu_s):
                self._live_state.worker_cpu_s += cpu_s
            case messages.Logged(level, text):
                log.log(level, "%s", text)
            case messages.SourceEnded(source, reason, failed):
                worker.sources.remove(source)
                if reason == "stopped" and source not in self._stopping:  # by `_end_trials`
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

    def _reassign(self, sources: set[str], loss: WorkerLoss) -> None:
        """Restart the sources of a worker that has crashed or hung.

        Sources suspected of causing that get separate workers, and a proven cause is suspended. If
        a user or the system killed the worker, only sources that were connecting are suspected.
        """
        stations, reason = self._live_state.stations, f"its worker {loss.description}"
        connecting = {s for s in sources if stations[s].status.status == "connecting"}
        suspects = connecting if loss.from_outside else sources
        for source in sources - suspects:
            self._bisector.forgive(source)
        verdict = self._bisector.judge(suspects, alone=len(sources) == 1, now=time.monotonic())
        if verdict.guilty or verdict.trials:
            self._end_trials(set(self._on_trial))
        trial_workers: dict[str, WorkerHandle] = {}
        for group in verdict.trials:
            self._on_trial.add(worker := self._spawn())
            trial_workers |= dict.fromkeys(group, worker)
        if trial_workers:
            later = asyncio.get_running_loop().call_later
            later(FORGIVEN_AFTER_S, self._end_trials, set(trial_workers.values()))
        for source in (name for name in stations if name in sources):
            if source == verdict.guilty:
                self._suspend(source, loss)
            else:
                self._resume(source, reason, trial_workers.get(source))

    def _end_trials(self, workers: set[WorkerHandle]) -> None:
        """Move the sources suspected of crashes from these workers back to the shared workers."""
        for worker in workers & self._on_trial:
            for source in worker.sources:
                worker.stop(source)

    def _suspend(self, source: str, loss: WorkerLoss) -> None:
        """Suspend a source that keeps crashing workers: a stream for an hour, a file for good."""
        why = f"it keeps killing workers, and the last one {loss.description}"
        if make_source(self._live_state.stations[source].settings).endless:
            self._live_state.interrupt(source, "stalled", f"set aside for an hour: {why}")
            again = partial(self._resume, source, "it was set aside")
            self._set_aside[source] = asyncio.get_running_loop().call_later(SET_ASIDE_S, again)
        else:
            self._live_state.interrupt(source, "ended", f"set aside: {why}", failed=True)
