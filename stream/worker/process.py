"""Carries out the service's orders."""

import asyncio
import gc
import logging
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
from ..tagging import Tagger
from ..tagging.tagger import warm_up
from . import messages
from .channel import Channel, try_station
from .messages import (
    HEARTBEAT_S,
    ORDERS,
    REPORTS,
    Alive,
    Ended,
    Logged,
    MessageLink,
    ModelFacts,
    Order,
    Reply,
)
from .scheduler import Scheduler

BLOCKING_CALLS = 64  # threads, made only when needed: slow name lookups must not hold up the rest
SWEEP_S = 15.0  # after a stream has broken off
MOST_MAP_POINTS = 1_800

log = logging.getLogger("genrestream")


def work(end: socket.socket) -> None:
    """Until the service is gone."""
    asyncio.new_event_loop().run_until_complete(Worker().run(end))


class Worker:
    def __init__(self) -> None:
        self._link = MessageLink(REPORTS, ORDERS)
        self._scheduler = Scheduler(self._link.flush)
        self._models: dict[str, Model | GenrestreamError] = {}  # by digest
        self._playing: dict[str, tuple[Channel, asyncio.Task[None]]] = {}

    async def run(self, end: socket.socket) -> None:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(BLOCKING_CALLS))
        await self._link.open(end)
        log.addHandler(_Forwarder(self._link))
        log.setLevel(logging.INFO)
        on_first_compilation(log.warning)
        # A live process with a dead part is the worst failure, so any of these ends it.
        parts = (self._obey(), self._scheduler.run(), self._beat(), self._sweep())
        done, _ = await asyncio.wait(map(asyncio.create_task, parts), return_when="FIRST_COMPLETED")
        done.pop().result()

    async def _obey(self) -> None:
        async for order in self._link:
            await self._carry_out(order)

    async def _carry_out(self, order: Order) -> None:
        match order:
            case messages.Load():
                self._link.send(await asyncio.to_thread(self._load, order))
            case messages.Keep(digests):
                self._models = {d: model for d, model in self._models.items() if d in digests}
            case messages.Check(settings):
                try:
                    await asyncio.to_thread(make_source(settings).check)
                    self._link.send(Reply())
                except GenrestreamError as error:
                    self._link.send(Reply(printable(error)))
            case messages.Try(settings):
                try:
                    self._link.send(Reply(title=await try_station(settings)))
                except GenrestreamError as error:
                    self._link.send(Reply(printable(error)))
            case messages.Start():
                self._start(order)
                await asyncio.sleep(0)  # hundreds at once must not hold up those that play
            case messages.Switch(source, digest) if source in self._playing:
                if isinstance(model := self._models[digest], Model):
                    self._playing[source][0].switch(model)
            case messages.Retitle(source, title) if source in self._playing:
                self._playing[source][0].analyst.given_title = title
            case messages.Pushed(source, piece) if source in self._playing:
                if isinstance(pushed := self._playing[source][0].source, Push):
                    pushed.receive(piece)
            case messages.Stop(source) if source in self._playing:
                self._playing[source][1].cancel()

    def _load(self, order: messages.Load) -> Reply:
        try:
            model = Model.parse(order.content, order.origin)
            warm_up(model)
        except GenrestreamError as error:
            self._models[order.digest] = error
            return Reply(printable(error))
        if not self._models:
            gc.freeze()  # a full collection would walk all of numba's objects while audio waits
        self._models[order.digest] = model
        most = MOST_MAP_POINTS // len(model.genres)
        spread = (own[:: -(-len(own) // most) or 1, :10] for own in model.examples())
        points = (own.astype(float).round(5).tolist() for own in spread)
        examples = dict(zip(model.genres, points, strict=True))
        facts = ModelFacts(
            model.genres,
            examples,
            model.style_names,
            build=str([f.name for f in model.families if f.name not in ENCODERS]),
            teachable=bool(model.heritage),
            recipe=model.recipe,
            has_costly_encoder=bool(model.fallback),
        )
        return Reply(facts=facts)

    def _start(self, order: messages.Start) -> None:
        model = self._models[order.digest]
        if isinstance(model, GenrestreamError):  # an encoder's weights have gone since the start
            return self._link.send(Ended(order.source, printable(model), failed=True))
        settings = order.settings
        tagger = Tagger(
            model,
            source=order.source,
            silence_db=settings.silence_db,
            bpm_range=settings.bpm_range,
            defer_encoder=True,
        )
        channel = Channel(order, tagger, self._scheduler, self._link.send)
        task = asyncio.create_task(channel.run())
        task.add_done_callback(partial(self._on_end, order.source))
        self._playing[order.source] = (channel, task)
        return None

    def _on_end(self, source: str, task: asyncio.Task[None]) -> None:
        del self._playing[source]
        if task.cancelled():
            self._link.send(Ended(source, "stopped"))
        elif error := task.exception():
            self._link.send(Ended(source, printable(error), failed=True))
        else:
            self._link.send(Ended(source, "the audio has ended"))

    async def _beat(self) -> None:
        """It stops when anything holds up the event loop, as an analysis that hangs does."""
        used_s = 0.0
        while True:
            self._link.send(Alive(-used_s + (used_s := time.process_time())))
            for channel, _ in self._playing.values():
                channel.outages.look(time.time())
            await asyncio.sleep(HEARTBEAT_S)

    async def _sweep(self) -> None:
        """PyAV's objects stand in cycles, and Python cannot see how much a dead one holds."""
        swept = 0
        while True:
            await asyncio.sleep(SWEEP_S)
            if swept != (swept := self._scheduler.admitted):
                gc.collect()


class _Forwarder(logging.Handler):
    """The service writes the log, so that it fits the journal or the live view."""

    def __init__(self, link: MessageLink[messages.Report, Order]) -> None:
        super().__init__()
        self._link, self._loop = link, asyncio.get_running_loop()

    def emit(self, record: logging.LogRecord) -> None:
        text = record.getMessage().encode(errors="replace").decode()
        self._loop.call_soon_threadsafe(self._link.send, Logged(record.levelno, text))
