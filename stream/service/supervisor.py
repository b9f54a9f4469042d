"""Runs a configuration, and moves to a new one without disturbing what has not changed.

Every change, including the start, has two steps. `Supervisor.plan` does all that can fail, and
changes nothing that runs. `Supervisor.apply` then makes the change. Hold `Supervisor.change_lock`
across both steps.
"""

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
from ..model.catalogue import BEST_DEFAULT, resolve_default
from ..outputs import Output
from ..outputs.live_state import LiveState, LoadedModel, SourceState
from ..outputs.notices import alert_message
from ..outputs.text_file import TextFileSettings
from ..sources.kinds import make_source
from ..sources.source import SourceSettings
from ..store.history import History
from ..store.locks import SharedLock
from ..store.records import ForgottenPeriod
from ..store.stations import StoredStations
from ..worker.messages import CheckSource
from . import systemd
from .alerts import Alerts, check_expected_labels
from .config import OUTPUTS, Config, Table
from .history_reader import HistoryReader
from .models import load_model
from .pool import Pool
from .recorder import OpenedHistory, Recorder
from .title_files import TitleFileWatcher

FETCH_RETRY_S = 3600  # between attempts to download the weights of the best default model
WEIGHTS_CHECK_S = 5  # between checks for weights that another command has installed

log = logging.getLogger("genrestream")
Task = asyncio.Task[None]


class ChangePlan(NamedTuple):
    """A configuration that is ready to run: its models are loaded and its history is open."""

    config: Config
    added: dict[str, Table]  # the settings of the stations that were added through the API
    sources: dict[str, SourceSettings]  # configured and added
    models: dict[str, LoadedModel]  # by the name in the sources' `model` setting
    history: OpenedHistory


class Supervisor:
    """The running daemon: it owns the live state, the workers, the recorder and the outputs.

    `reread` loads the configuration again, or is None if there is no file to reload. `prepare`
    downloads what the named models need. If `prepare_default` is given, sources start with the best
    default model that is installed, and switch once `prepare_default` has downloaded a better one.
    """

    def __init__(
        self,
        config: Config,
        reread: Callable[[], Config] | None,
        prepare: Callable[[set[str]], None],
        prepare_default: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        self.live_state = LiveState(on_event=self._publish)
        self.change_lock = asyncio.Lock()  # held from `plan` to `apply`
        self.stopping = False
        self.keep_running = False  # whether to keep running after every source has ended
        self._reread, self._prepare, self._server_settings = reread, prepare, config.server
        self._prepare_default, self._default_in_use = prepare_default, asyncio.Event()
        self._recorder = Recorder(self.live_state)
        self.live_state.on_forgotten_segment = self._recorder.note_forgotten_segment
        self.live_state.on_outage = self._recorder.note_outage
        self.live_state.on_clip = self._recorder.note_clip
        self.history_reader = HistoryReader()
        self._alerts = Alerts(self.live_state, self.history_reader, self._on_alert)
        self._pool = Pool(self.live_state, config.server.workers, self._start_task)
        self.ask, self.retitle, self.push = self._pool.ask, self._pool.retitle, self._pool.push
        self.current = ChangePlan(config, {}, {}, {}, OpenedHistory())
        self._outputs: dict[object, tuple[Output, Task]] = {}  # by (table, settings), or by itself
        self._history_locks: dict[Path, SharedLock] = {}
        self._requests = asyncio.Queue[str | BaseException]()

    @property
    def failed(self) -> bool:
        """Return whether a source has failed for good, or records could not be stored."""
        stations = self.live_state.stations.values()
        return any(station.failed for station in stations) or self.live_state.losses["history"] > 0

    @property
    def outputs(self) -> list[Output]:
        return [output for output, _ in self._outputs.values()]

    def stop(self) -> None:
        """Ask `run` to shut down."""
        self._requests.put_nowait("stop")

    async def run(self, displays: Callable[[], Coroutine[None, None, Iterable[Output]]]) -> None:
        """Run the daemon until it is stopped or every source has ended.

        `displays` is called after the models have loaded and the history has opened. It opens the
        port, and returns extra outputs such as the web server and the terminal display.
        """
        helpers: list[Task] = []
        try:
            async with self.change_lock:
                plan = await self._plan_from_files(self.current.config)
                self._catch_signals()
                self._use_history(plan.config)
                forgetting = self._recorder.follow_forgetting(self._forget)
                jobs = [forgetting, self._recorder.run(), systemd.feed_watchdog()]
                if self._prepare_default:
                    jobs.append(self._upgrade_default_model(self._prepare_default))
                helpers += map(self._start_task, jobs)
                title_files = TitleFileWatcher(self.live_state, self.retitle)
                for output in (self._alerts, title_files, *await displays()):
                    self._outputs[output] = (output, self._start_task(output.run()))
                await self.apply(plan)
            systemd.notify("READY=1")
            await self._handle_requests()
        finally:
            self.stopping = True
            systemd.notify("STOPPING=1")
            async with self.change_lock:
                await self._pool.stop(self.live_state.stations)
                self._pool.close()
                await _cancel(task for _, task in self._outputs.values())
                await _cancel(helpers)

    async def reload(self) -> bool:
        """Read the configuration again and apply it. Return whether a restart is also needed.

        Only a change to `[server]` needs a restart. Raises GenrestreamError if the new
        configuration cannot be used, and the old one then keeps running.
        """
        async with self.change_lock:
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
            if needs_restart := plan.config.server != self._server_settings:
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
    ) -> ChangePlan:
        """Load the models and open the history for a configuration, without applying it.

        `added` holds the stations that were added through the API. The models in `known` are
        reused. Raises GenrestreamError, but not for the sources named in `optional`: such a source
        is left out if another daemon records it, and fails alone if its model fails.
        """
        sources = config.all_sources(added)
        names = {settings.model for settings in sources.values()}
        required = {s.model for name, s in sources.items() if name not in optional}
        models = {n: m for n, m in known.items() if n in names and (m.genres or n not in required)}
        if missing := names - models.keys():
            awaited = missing - {"default"} if self._prepare_default else missing
            await asyncio.to_thread(self._prepare, awaited & required)
            with suppress(GenrestreamError):
                await asyncio.to_thread(self._prepare, awaited - required)
        history_path = config.history.file.resolve()
        versions = History(history_path).model_versions if config.history.enabled else None
        for name in sorted(missing):
            models[name] = await load_model(name, self.ask, versions, required=name in required)
        for name, source in sources.items():
            if name not in optional:
                check_expected_labels(name, source, models[source.model].facts)
        genres = [g for m in (*models.values(), *self.current.models.values()) for g in m.genres]
        for _, settings in config.outputs:
            if isinstance(settings, TextFileSettings):
                settings.check_overwritable(genres)
        on_air = {name: s.calendar for name, s in sources.items() if make_source(s).on_air}
        history = await self._recorder.open(
            config.history, on_air, set(config.destinations), optional=set(optional)
        )
        for name in history.taken:
            del sources[name]
        added = {name: table for name, table in added.items() if name in sources}
        return ChangePlan(config, added, sources, models, history)

    async def apply(self, plan: ChangePlan, *, retry: Collection[str] = ()) -> None:
        """Switch to a plan, restarting only the sources and outputs that it changes.

        A source named in `retry` also restarts if it was suspended for crashing workers, or if it
        was added through the API and has failed. Sources stop before outputs do, so that the
        outputs receive their last segments.
        """
        sources, live_state = plan.sources, self.live_state
        changed = {
            name
            for name, station in live_state.stations.items()
            if station.settings != sources.get(name)
            or station.model.facts.build != plan.models[station.settings.model].facts.build
            or (name in retry and self._has_given_up(station))
            or (station.on_air and self._recorder.changes_history(plan.history))
            or station.clips != _keeps_clips(station.settings, plan)
        }
        await self._pool.stop(changed)
        # End the alerts of removed sources while the recorder may still write for them.
        self._alerts.dismiss(live_state.stations.keys() - sources.keys())
        await self._recorder.adopt(plan.history)
        self._use_history(plan.config)
        # New outputs take events at once, but start only when the old ones have shut down.
        stale = [k for k in self._outputs if isinstance(k, tuple) and k not in plan.config.outputs]
        leaving = [self._outputs.pop(key)[1] for key in stale]
        applied = asyncio.Event()
        for key, settings in plan.config.outputs:
            if (key, settings) not in self._outputs:
                output = OUTPUTS[key][1](settings, live_state)
                task = self._start_task(_run_after(applied, output))
                self._outputs[key, settings] = (output, task)
        await _cancel(leaving)
        await self._recorder.drop_unused_outboxes(plan.history)

        kept = {name: state for name, state in live_state.stations.items() if name not in changed}
        live_state.stations = {n: kept.get(n) or self._new_source_state(n, plan) for n in sources}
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
        self._pool.release_unused()
        await asyncio.sleep(0)  # start the new tasks: one that is cancelled earlier never cleans up

    async def _upgrade_default_model(self, download: Callable[[], Awaitable[None]]) -> None:
        """Keep trying to download the best default model, and switch sources to any better one.

        The weights may also arrive between two attempts, from `genrestream models get`.
        """
        await self._default_in_use.wait()
        while True:
            if resolve_default("default") != BEST_DEFAULT:
                await download()
            await self._switch_default_model(chosen := resolve_default("default"))
            if chosen == BEST_DEFAULT:
                return
            with suppress(TimeoutError):
                async with asyncio.timeout(FETCH_RETRY_S):
                    while resolve_default("default") == chosen:
                        await asyncio.sleep(WEIGHTS_CHECK_S)

    async def _switch_default_model(self, chosen: str) -> None:
        """Move the sources that use the default model to `chosen`, unless they use it already."""
        async with self.change_lock:
            config, added, models = self.current.config, self.current.added, self.current.models
            if "default" not in models or models["default"].base.base_model_id == chosen:
                return
            others = {name: model for name, model in models.items() if name != "default"}
            try:
                plan = await self.plan(config, added, known=others, optional=added)
            except GenrestreamError as error:
                log.warning("the default model stays as it is: %s", error)
            else:
                await self.apply(plan)
                log.info("the default model is now %s", chosen)

    def _use_history(self, config: Config) -> None:
        """Point the history reader at this configuration's history, and unlock any other."""
        self.history_reader.path = config.history.file.resolve() if config.history.enabled else None
        for path in self._history_locks.keys() - {self.history_reader.path}:
            self._history_locks.pop(path).close()

    def _lock_history(self, config: Config) -> None:
        """Stop `genrestream restore` from replacing the history, even while nothing is recorded."""
        if config.stations and (path := config.history.file.resolve()) not in self._history_locks:
            self._history_locks[path] = SharedLock(path)

    def _has_given_up(self, station: SourceState) -> bool:
        """Return whether a source is suspended for crashing workers, or is API-added and failed."""
        return self._pool.is_set_aside(station.name) or (station.added and station.failed)

    def _new_source_state(self, name: str, plan: ChangePlan) -> SourceState:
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

    async def _plan_from_files(self, config: Config) -> ChangePlan:
        """Call `plan` with the stored API-added stations, reading every model file again."""
        if not self._reread:  # without --config, a missing device is an error, and is not awaited
            for settings in config.sources.values():
                await self._pool.ask(CheckSource(settings))
        self._lock_history(config)
        store = config.stations
        await asyncio.to_thread(_copy_added_stations, self.current.config.stations, store)
        kept = await asyncio.to_thread(store.all) if store else self.current.added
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
            under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
            if self._reread or not under_nohup:
                on_hang_up = "reload" if self._reread else "stop"
                loop.add_signal_handler(signal.SIGHUP, self._requests.put_nowait, on_hang_up)
                signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGHUP])

    async def _handle_requests(self) -> None:
        """Handle reloads until a stop is requested or every source has ended.

        Raises the error of any background task that has failed.
        """
        while (request := await self._requests.get()) != "stop":
            if isinstance(request, BaseException):
                raise request
            if request == "reload":
                with suppress(GenrestreamError):
                    await self.reload()
                continue
            async with self.change_lock:
                stations = self.live_state.stations.values()
                if stations and all(map(_is_over, stations)) and not self.keep_running:
                    return

    def _publish(self, event: Event) -> None:
        self._recorder.publish(event)
        for output in self.outputs:
            output.publish(event)
        if isinstance(event, Status) and event.status == "ended" and event.reason != "stopped":
            self._requests.put_nowait("a source has ended")

    def _forget(self, period: ForgottenPeriod) -> None:
        self.live_state.forget(period)
        self._alerts.forget(period)

    def _on_alert(self, alert: Alert, announce: bool) -> None:
        """Store a changed alert, and send it to the outputs if it has started or ended."""
        self._recorder.note_alert(alert)
        for output in self.outputs if announce else ():
            output.notify(alert_message(alert, self.live_state.stations[alert.source].status))

    def _start_task(self, coroutine: Coroutine[None, None, None]) -> Task:
        """Start a background task whose failure stops the daemon, so no part can die unnoticed."""

        def on_end(task: Task) -> None:
            if not task.cancelled() and (error := task.exception()):
                self._requests.put_nowait(error)

        task = asyncio.create_task(coroutine)
        task.add_done_callback(on_end)
        return task


def _is_over(station: SourceState) -> bool:
    """Return whether a source has ended and gives the daemon no reason to keep running."""
    return station.ended and not station.added and not station.settings.paused


def _keeps_clips(settings: SourceSettings, plan: ChangePlan) -> bool:
    history = plan.config.history
    return history.enabled and history.clips_mb > 0 and make_source(settings).allows_clips


def _copy_added_stations(old: StoredStations | None, new: StoredStations | None) -> None:
    """Copy the stations added through the API to the new store, if the history has moved."""
    if old and new and old.path != new.path:
        for name, table in old.all().items():
            new.put(name, table)


async def _run_after(applied: asyncio.Event, output: Output) -> None:
    await applied.wait()
    await output.run()


async def _cancel(tasks: Iterable[Task]) -> None:
    """Cancel tasks, and wait until they have finished their cleanup."""
    running = [task for task in tasks if task.cancel()]
    if running:
        await asyncio.wait(running)
