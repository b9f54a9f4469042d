"""The service's hold on one worker process."""

import asyncio
import logging
import signal
import socket
import subprocess
import sys
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from ..errors import GenrestreamError
from ..worker import messages
from ..worker.link import ORDERS, REPORTS, Link
from ..worker.messages import HEARTBEAT_S, Answer, Load, Question, Report
from .board import Station

COMMAND = (sys.executable, "-P", "-m", "genrestream.worker")
STUCK_BEATS = 10  # missed in a row
STARTING_BEATS = 120  # a small board takes long over its imports

log = logging.getLogger("genrestream")


class Loss(NamedTuple):
    words: str  # what became of it, such as "hung"
    from_outside: bool = False


class Worker:
    def __init__(self) -> None:
        self.sources: set[str] = set()
        (self._end, end), (self._lifeline, lifeline) = socket.socketpair(), socket.socketpair()
        with end, lifeline:
            for theirs in (end, lifeline):
                theirs.set_inheritable(True)
            command = [*COMMAND, str(end.fileno()), str(lifeline.fileno())]
            # It also inherits the pipes that we were given, since a source may name one.
            self._process = subprocess.Popen(command, stdout=subprocess.DEVNULL, close_fds=False)
        self._link = Link(ORDERS, REPORTS)
        self._digests: set[str] = set()  # of the models that it has
        self._questions: deque[asyncio.Future[Answer]] = deque()
        self._patience = STARTING_BEATS

    async def ask(self, order: Question) -> Answer:
        """Raises GenrestreamError if it refuses."""
        answer = await self._put(order)
        if answer.refusal:
            if isinstance(order, Load):
                self._digests.discard(order.digest)
            raise GenrestreamError(answer.refusal)
        return answer

    def start(self, station: Station) -> None:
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

    def switch(self, station: Station) -> None:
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
                if not isinstance(report, Answer):
                    on_report(report)
                elif not (question := self._questions.popleft()).done():
                    question.set_result(report)
            with suppress(subprocess.TimeoutExpired):  # its socket closes a moment before it ends
                await asyncio.to_thread(self._process.wait, HEARTBEAT_S)
            loss = Loss("hung") if watching.done() else _loss(self._process.returncode)
            for question in self._questions:
                if not question.done():
                    question.set_result(Answer(f"the worker process {loss.words}"))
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

    def _loaded(self, station: Station) -> str:
        """Its model's digest."""
        if (model := station.model.order).digest not in self._digests:
            self._put(model)
        return model.digest

    def _put(self, order: Question) -> asyncio.Future[Answer]:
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


async def ask_once(order: Question) -> Answer:
    """In a process of its own, which neither holds up other sources nor can take them with it."""
    worker = Worker()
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
