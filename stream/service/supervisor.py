"""Runs a configuration, and moves to a new one without disturbing what has not changed."""

import asyncio
import logging
import signal
import sys
from collections.abc import Awaitable, Callable, Collection, Coroutine, Iterable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from ..common.urls import without_secrets
from ..errors import GenrestreamError
from ..events import Alert, Event, Status
from ..model.catalogue import BEST, resolved
from ..outputs import Output
from ..outputs.live_state import LiveState, LoadedModel, SourceState
from ..outputs.notices import notice
from ..outputs.text_file import TextFileSettings
from ..sources.kinds import make_source
from ..sources.source import SourceSettings
from ..store.history import History
from ..store.locks import SharedLock
from ..store.records import Forgotten
from ..store.stations import Stations
from ..worker.messages import Check
from . import systemd
from .alerts import Alerts, check_expected
from .config import OUTPUTS, Config, Table
from .history_reader import HistoryReader
from .models import load_model
from .pool import Pool
from .recorder import Opened, Recorder
from .title_files import TitleFiles

FETCH_AGAIN_S = 3600  # between two looks at the default model, while a better one is missing

log = logging.getLogger("genrestream")
Task = asyncio.Task[None]


class Plan(NamedTuple):
    """All that could fail about a change, done before anything has changed."""

    config: Config
    added: dict[str, Table]  # through the API
    sources: dict[str, SourceSettings]  # those too
    models: dict[str, LoadedModel]
    history: Opened


class Supervisor:
    def __init__(
        self,
        config: Config,
        reread: Callable[[], Config] | None,
        prepare: Callable[[set[str]], None],
        prepare_default: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        """`reread` gives the configuration anew. `prepare` fetches what models need.

        With `prepare_default`, sources start with whichever default model is at hand, and switch
        once that function has fetched a better one.
        """
        self.live_state = LiveState(on_event=self._publish)
        self.changing = asyncio.Lock()  # from `plan` to `apply`
        self.stopping = False
        self.stays = False  # when every source has ended
        self._reread, self._prepare, self._server = reread, prepare, config.server
        self._prepare_default, self._default_in_use = prepare_default, asyncio.Event()
        self._recorder = Recorder(self.live_state)
        self.live_state.on_forgotten_segment = self._recorder.note_forgotten_segment
        self.live_state.on_outage = self._recorder.note_outage
        self.live_state.on_clip = self._recorder.note_clip
        self.archive = HistoryReader()
        self._alerts = Alerts(self.live_state, self.archive, self._on_alert)
        self._pool = Pool(self.live_state, config.server.workers, self._start)
        self.ask, self.retitle, self.push = self._pool.ask, self._pool.retitle, self._pool.push
        self.current = Plan(config, {}, {}, {}, Opened())
        self._outputs: dict[object, tuple[Output, Task]] = {}  # configured ones by their settings
        self._history_locks: dict[Path, SharedLock] = {}
        self._requests = asyncio.Queue[str | BaseException]()

    @property
    def failed(self) -> bool:
        """Whether a source broke off for good, or the history lacks something."""
        stations = self.live_state.stations.values()
        return any(station.failed for station in stations) or self.live_state.losses["history"] > 0

    @property
    def outputs(self) -> list[Output]:
        return [output for output, _ in self._outputs.values()]

    def stop(self) -> None:
        self._requests.put_nowait("stop")

    async def run(self, displays: Callable[[], Coroutine[None, None, Iterable[Output]]]) -> None:
        """Until stopped, or every source has ended. `displays` opens the port once all is ready."""
        helpers: list[Task] = []
        try:
            async with self.changing:
                plan = await self._plan_from_files(self.current.config)
                self._catch_signals()
                self._use_history(plan.config)
                forgetting = self._recorder.follow_forgetting(self._forget)
                helpers += map(
                    self._start, (forgetting, self._recorder.run(), systemd.keep_watchdog())
                )
                if self._prepare_default:
                    helpers.append(self._start(self._improve_default(self._prepare_default)))
                for output in (
                    self._alerts,
                    TitleFiles(self.live_state, self.retitle),
                    *await displays(),
                ):
                    self._outputs[output] = (output, self._start(output.run()))
                await self.apply(plan)
            systemd.notify("READY=1")
            await self._serve()
        finally:
            self.stopping = True
            systemd.notify("STOPPING=1")
            async with self.changing:
                await self._pool.stop(self.live_state.stations)
                self._pool.close()
                await _cancel(task for _, task in self._outputs.values())
                await _cancel(helpers)

    async def reload(self) -> bool:
        """Whether the rest takes a restart. Raises GenrestreamError, if nothing could change."""
        async with self.changing:
            if self.stopping:
                raise GenrestreamError("the daemon is stopping")
            if not self._reread:
                raise GenrestreamError("there is nothing to reload: `listen` has no --config")
            try:
                plan = await self._plan_from_files(await asyncio.to_thread(self._reread))
            except GenrestreamError as error:
                why = f"not reloaded, the old configuration runs on: {without_secrets(str(error))}"
                log.error("%s", why)
                raise GenrestreamError(why) from error
            if needs_restart := plan.config.server != self._server:
                log.warning("[server] has changed, which takes a restart")
            await self.apply(plan, retry=self.live_state.stations)
            log.info("reloaded: %d sources", len(self.live_state.stations))
            return needs_restart

    async def plan(
        self,
        config: Config,
        added: dict[str, Table],
        *,
        known: dict[str, LoadedModel],
        optional: Collection[str],
    ) -> Plan:
        """Raises GenrestreamError, but not for `optional` sources.

        Those are left to any daemon that records them, and fail alone if their model does.
        """
        sources = config.with_added(added)
        names = {settings.model for settings in sources.values()}
        required = {s.model for name, s in sources.items() if name not in optional}
        models = {n: m for n, m in known.items() if n in names and (m.genres or n not in required)}
        if missing := names - models.keys():
            awaited = missing - {"default"} if self._prepare_default else missing
            await asyncio.to_thread(self._prepare, awaited & required)
            with suppress(GenrestreamError):
                await asyncio.to_thread(self._prepare, awaited - required)
        versions = (
            History(config.history.file.resolve()).model_versions
            if config.history.enabled
            else None
        )
        for name in sorted(missing):
            models[name] = await load_model(name, self.ask, versions, required=name in required)
        for name, source in sources.items():
            if name not in optional:
                check_expected(name, source, models[source.model].facts)
        genres = [g for m in (*models.values(), *self.current.models.values()) for g in m.genres]
        for _, settings in config.outputs:
            if isinstance(settings, TextFileSettings):
                settings.check_own(genres)
        on_air = {name: s.calendar for name, s in sources.items() if make_source(s).on_air}
        history = await self._recorder.open(
            config.history, on_air, set(config.destinations), optional=set(optional)
        )
        for name in history.taken:
            del sources[name]
        return Plan(
            config, {n: t for n, t in added.items() if n in sources}, sources, models, history
        )

    async def apply(self, plan: Plan, *, retry: Collection[str] = ()) -> None:
        """Of the stations to `retry`, those that were given up on start again."""
        # Sources stop while their outputs are still there to take their last segments.
        sources, live_state = plan.sources, self.live_state
        changed = {
            name
            for name, station in live_state.stations.items()
            if station.settings != sources.get(name)
            or station.model.facts.build != plan.models[station.settings.model].facts.build
            or (name in retry and self._given_up(station))
            or (station.on_air and self._recorder.changes_store(plan.history))
            or station.clips != _keeps_clips(station.settings, plan)
        }
        await self._pool.stop(changed)
        self._alerts.dismiss(
            live_state.stations.keys() - sources.keys()
        )  # while they are still ours
        await self._recorder.adopt(plan.history)
        self._use_history(plan.config)
        # New outputs take events at once, but start only when the old ones have tidied up.
        stale = [k for k in self._outputs if isinstance(k, tuple) and k not in plan.config.outputs]
        leaving = [self._outputs.pop(key)[1] for key in stale]
        applied = asyncio.Event()
        for key, settings in plan.config.outputs:
            if (key, settings) not in self._outputs:
                output = OUTPUTS[key][1](settings, live_state)
                self._outputs[key, settings] = (output, self._start(_after(applied, output)))
        await _cancel(leaving)
        await self._recorder.drop_unused_outboxes(plan.history)

        kept = {
            name: station for name, station in live_state.stations.items() if name not in changed
        }
        live_state.stations = {
            name: kept.get(name) or self._station(name, plan) for name in sources
        }
        for name, station in live_state.stations.items():
            station.added, model = name in plan.added, plan.models[station.settings.model]
            before, station.model = station.model, model
            if before.name != model.name:
                self._pool.switch(name)
        self.current = plan
        if "default" in plan.models:
            self._default_in_use.set()
        self._alerts.restore(plan.history.alerts)
        applied.set()
        for output in self.outputs:
            output.sources_changed()
        for name in (name for name in sources if name not in kept):
            if sources[name].paused:
                live_state.interrupt(name, "ended", "paused")
            else:
                self._pool.start(name)
        self._pool.tidy()
        await asyncio.sleep(0)  # a task that is cancelled before it starts never tidies up

    async def _improve_default(self, prepare: Callable[[], Awaitable[None]]) -> None:
        await self._default_in_use.wait()
        while resolved("default") != BEST:
            await prepare()
            async with self.changing:
                now, chosen = self.current, resolved("default")
                if "default" in now.models and now.models["default"].base.base_model_id != chosen:
                    others = {name: m for name, m in now.models.items() if name != "default"}
                    try:
                        plan = await self.plan(
                            now.config, now.added, known=others, optional=now.added
                        )
                    except GenrestreamError as error:
                        log.warning("the default model stays as it is: %s", error)
                    else:
                        await self.apply(plan)
                        log.info("the default model is now %s", chosen)
            await asyncio.sleep(FETCH_AGAIN_S)

    def _use_history(self, config: Config) -> None:
        self.archive.path = config.history.file.resolve() if config.history.enabled else None
        for path in self._history_locks.keys() - {self.archive.path}:
            self._history_locks.pop(path).close()

    def _lock_history(self, config: Config) -> None:
        """Keep a restore away, also while there is no source to record and so no open store."""
        if config.stations and (path := config.history.file.resolve()) not in self._history_locks:
            self._history_locks[path] = SharedLock(path)

    def _given_up(self, station: SourceState) -> bool:
        return self._pool.is_set_aside(station.name) or (station.added and station.failed)

    def _station(self, name: str, plan: Plan) -> SourceState:
        settings = plan.sources[name]
        return SourceState(
            settings,
            plan.models[settings.model],
            Status(name, datetime.now(UTC), "connecting"),
            on_air=make_source(settings).on_air,
            recorded=plan.config.history.enabled,
            clips=_keeps_clips(settings, plan),
            heard_until=self._recorder.heard_until.get(name, 0.0),
        )

    async def _plan_from_files(self, config: Config) -> Plan:
        if not self._reread:  # a daemon waits for a missing device, but a person wants to know
            for settings in config.sources.values():
                await self._pool.ask(Check(settings))
        self._lock_history(config)
        await asyncio.to_thread(_carry_over, self.current.config.stations, config.stations)
        kept = (
            await asyncio.to_thread(config.stations.all) if config.stations else self.current.added
        )
        added = {name: table for name, table in kept.items() if name not in config.sources}
        return await self.plan(config, added, known={}, optional=added)

    def _catch_signals(self) -> None:
        loop = asyncio.get_running_loop()
        if sys.platform == "win32":
            for number in (signal.SIGINT, signal.SIGBREAK):
                signal.signal(number, lambda *_: loop.call_soon_threadsafe(self.stop))
        else:
            loop.add_signal_handler(signal.SIGINT, self.stop)
            loop.add_signal_handler(signal.SIGTERM, self.stop)
            if self._reread or signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as by nohup
                hang_up = "reload" if self._reread else "stop"
                loop.add_signal_handler(signal.SIGHUP, self._requests.put_nowait, hang_up)
                signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGHUP])

    async def _serve(self) -> None:
        while (request := await self._requests.get()) != "stop":
            if isinstance(request, BaseException):
                raise request
            if request == "reload":
                with suppress(GenrestreamError):
                    await self.reload()
                continue
            async with self.changing:
                stations = self.live_state.stations.values()
                if stations and all(map(_is_over, stations)) and not self.stays:
                    return

    def _publish(self, event: Event) -> None:
        self._recorder.publish(event)
        for output in self.outputs:
            output.publish(event)
        if isinstance(event, Status) and event.status == "ended" and event.reason != "stopped":
            self._requests.put_nowait("a source has ended")

    def _forget(self, period: Forgotten) -> None:
        self.live_state.forget(period)
        self._alerts.forget(period)

    def _on_alert(self, alert: Alert, news: bool) -> None:
        self._recorder.note_alert(alert)
        for output in self.outputs if news else ():
            output.notify(notice(alert, self.live_state.stations[alert.source].status))

    def _start(self, coroutine: Coroutine[None, None, None]) -> Task:
        """A task whose failure is noticed: a live process with a dead part is the worst kind."""

        def on_end(task: Task) -> None:
            if not task.cancelled() and (error := task.exception()):
                self._requests.put_nowait(error)

        task = asyncio.create_task(coroutine)
        task.add_done_callback(on_end)
        return task


def _is_over(station: SourceState) -> bool:
    return station.ended and not station.added and not station.settings.paused


def _keeps_clips(settings: SourceSettings, plan: Plan) -> bool:
    history = plan.config.history
    return history.enabled and history.clips_mb > 0 and make_source(settings).may_be_clipped


def _carry_over(old: Stations | None, new: Stations | None) -> None:
    """Added stations follow a history that moves while they run."""
    if old and new and old.path != new.path:
        for name, table in old.all().items():
            new.put(name, table)


async def _after(applied: asyncio.Event, output: Output) -> None:
    await applied.wait()
    await output.run()


async def _cancel(tasks: Iterable[Task]) -> None:
    """Cancel tasks, and wait until they have tidied up."""
    running = [task for task in tasks if task.cancel()]
    if running:
        await asyncio.wait(running)
