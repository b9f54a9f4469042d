"""The worker's main loop, which carries out the service's requests."""

import asyncio
import gc
import logging
import math
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from ..common.jit import on_first_compilation
from ..common.text import printable
from ..encoders import ENCODERS
from ..errors import GenrestreamError
from ..model.genre_model import Model
from ..sources.kinds import make_source
from ..sources.push import Push
from ..tagging.tagger import warm_up
from . import messages
from .channel import SourceRunner, make_tagger, try_station
from .messages import MessageLink, ModelFacts, Order, Reply, SourceEnded
from .scheduler import Scheduler

BLOCKING_CALLS = 64  # threads, made only when needed: slow name lookups must not hold up the rest
GARBAGE_S = 15.0  # between garbage collections, while sources keep reconnecting
MOST_MAP_POINTS = 1_800

log = logging.getLogger("genrestream")


def work(end: socket.socket) -> None:
    """Run the worker on its end of the service's socket, until the service disconnects."""
    asyncio.new_event_loop().run_until_complete(_Worker().run(end))


class _Worker:
    """The state of a worker process: its loaded models and its playing sources."""

    def __init__(self) -> None:
        self._link = MessageLink(messages.REPORTS, messages.ORDERS)
        self._scheduler = Scheduler(self._link.flush)
        self._models: dict[str, Model | GenrestreamError] = {}  # by digest
        self._playing: dict[str, tuple[SourceRunner, asyncio.Task[None]]] = {}

    async def run(self, end: socket.socket) -> None:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(BLOCKING_CALLS))
        await self._link.open(end)
        log.addHandler(_LogForwarder(self._link))
        log.setLevel(logging.INFO)
        on_first_compilation(log.warning)
        # A worker that only half works is the worst failure, so exit when any of these tasks ends.
        loops = (self._receive_orders, self._scheduler.run, self._heartbeat, self._collect_garbage)
        tasks = [asyncio.create_task(loop()) for loop in loops]
        done, _ = await asyncio.wait(tasks, return_when="FIRST_COMPLETED")
        done.pop().result()

    async def _receive_orders(self) -> None:
        async for order in self._link:
            await self._carry_out(order)

    async def _carry_out(self, order: Order) -> None:
        match order:
            case messages.LoadModel():
                self._link.send(await asyncio.to_thread(self._load, order))
            case messages.KeepModels(digests):
                self._models = {d: model for d, model in self._models.items() if d in digests}
            case messages.CheckSource() | messages.TryStation():
                self._link.send(await _test_source(order))
            case messages.StartSource():
                self._start(order)
                await asyncio.sleep(0)  # hundreds at once must not delay the playing sources
            case messages.SwitchModel(source, digest) if source in self._playing:
                if isinstance(model := self._models[digest], Model):
                    self._playing[source][0].switch(model)
            case messages.OverrideTitle(source, title) if source in self._playing:
                self._playing[source][0].analyst.title_override = title
            case messages.PushAudio(source, piece) if source in self._playing:
                if isinstance(pushed := self._playing[source][0].source, Push):
                    pushed.receive(piece)
            case messages.StopSource(source) if source in self._playing:
                self._playing[source][1].cancel()

    def _load(self, order: messages.LoadModel) -> Reply:
        """Load a model and its compiled code, and return a reply with its description or error."""
        try:
            model = Model.parse(order.content, order.origin)
            warm_up(model)
        except GenrestreamError as error:
            self._models[order.digest] = error
            return Reply(printable(error))
        if not self._models:
            gc.freeze()  # a full collection would walk all of numba's objects while audio waits
        self._models[order.digest] = model
        return Reply(facts=_facts_of(model))

    def _start(self, order: messages.StartSource) -> None:
        model = self._models[order.digest]
        if isinstance(model, GenrestreamError):  # an encoder's weights have gone since the start
            self._link.send(SourceEnded(order.source, printable(model), failed=True))
            return
        channel = SourceRunner(order, make_tagger(model, order), self._scheduler, self._link.send)
        task = asyncio.create_task(channel.run())
        task.add_done_callback(partial(self._on_end, order.source))
        self._playing[order.source] = (channel, task)

    def _on_end(self, source: str, task: asyncio.Task[None]) -> None:
        del self._playing[source]
        if task.cancelled():
            self._link.send(SourceEnded(source, "stopped"))
        elif error := task.exception():
            self._link.send(SourceEnded(source, printable(error), failed=True))
        else:
            self._link.send(SourceEnded(source, "the audio has ended"))

    async def _heartbeat(self) -> None:
        """Send a heartbeat every second. If an analysis hangs, the service sees them stop."""
        used_s = 0.0
        while True:
            before_s, used_s = used_s, time.process_time()
            self._link.send(messages.Heartbeat(used_s - before_s))
            for channel, _ in self._playing.values():
                channel.outages.tick(time.time())
            await asyncio.sleep(messages.HEARTBEAT_S)

    async def _collect_garbage(self) -> None:
        """Run the garbage collector at intervals, if any source has connected since the last run.

        PyAV's objects form reference cycles, and Python cannot see how much memory they hold.
        """
        admitted = 0
        while True:
            await asyncio.sleep(GARBAGE_S)
            if admitted != self._scheduler.admitted:
                admitted = self._scheduler.admitted
                gc.collect()


async def _test_source(order: messages.CheckSource | messages.TryStation) -> Reply:
    """Test a source, and return a reply with any error.

    CheckSource only checks that the input, such as a file or a device, is there. TryStation
    connects to the station and plays it for 2 s.
    """
    try:
        if isinstance(order, messages.TryStation):
            return Reply(title=await try_station(order.settings))
        await asyncio.to_thread(make_source(order.settings).check)
    except GenrestreamError as error:
        return Reply(printable(error))
    return Reply()


def _facts_of(model: Model) -> ModelFacts:
    """Describe a model, with an even sample of each genre's examples for the monitor's map."""
    most, points = MOST_MAP_POINTS // len(model.genres), {}
    for genre, examples in zip(model.genres, model.examples(), strict=True):
        stride = math.ceil(len(examples) / most) or 1
        points[genre] = examples[::stride, :10].astype(float).round(5).tolist()
    return ModelFacts(
        model.genres,
        points,
        model.style_names,
        build=str([family.name for family in model.families if family.name not in ENCODERS]),
        teachable=bool(model.training_stats),
        recipe=model.recipe,
        has_costly_encoder=bool(model.fallback),
    )


class _LogForwarder(logging.Handler):
    """A log handler that sends each record to the service, which writes the log or shows it."""

    def __init__(self, link: MessageLink[messages.Report, Order]) -> None:
        super().__init__()
        self._link, self._loop = link, asyncio.get_running_loop()

    def emit(self, record: logging.LogRecord) -> None:
        text = record.getMessage().encode(errors="replace").decode()
        self._loop.call_soon_threadsafe(self._link.send, messages.Logged(record.levelno, text))
