"""Writes segments, outages and undelivered events to the history.

Keeps a running daemon in step with what `genrestream forget` deletes.
"""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Awaitable, Callable, Mapping, Set
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, TypeVar

from ..common.calendars import Calendar
from ..common.timing import GAP_S
from ..errors import GenrestreamError
from ..events import Alert, Event, Segment
from ..outputs import Output
from ..outputs.live_state import LiveState
from ..outputs.outbox import Outbox, message_of
from ..store import deleting, rows, saving
from ..store.history import History, HistorySettings
from ..store.records import Clip, Forgotten, Outage, QueuedMessage, RecordBatch
from .alerts import MEMORY_S
from .upkeep import Upkeep

POLL_S = 0.5
# After the clock is set back, segments that are dated by the old clock end within this time.
SETTLING_S = 5.0


class ForgetWatch:
    def __init__(
        self,
        live_state: LiveState,
        on_forgotten: Callable[[Forgotten], None],
        in_thread: Callable[[Callable[[], Any]], Awaitable[Any]],
    ) -> None:
        """`in_thread` runs work in the store's thread."""
        self._live_state, self._on_forgotten, self._in_thread = live_state, on_forgotten, in_thread
        self._store: History | None = None
        self._latest = 0  # the number of the last period that was seen
        self._past_at: dict[Forgotten, float] = {}  # when each last lay in the past; monotonic

    async def look(self, store: History | None) -> None:
        """Raises GenrestreamError."""
        if store is not self._store:
            self._store, self._latest, self._past_at = store, 0, {}
        if not store:
            return
        if periods := await self._in_thread(partial(deleting.periods_after, store, self._latest)):
            for period in periods:
                self._on_forgotten(period)
                self._latest, self._past_at[period] = period.number, time.monotonic()
            await self._in_thread(partial(deleting.mark_applied, store, periods))
        for period, past_at in list(self._past_at.items()):
            if period.until < time.time() + GAP_S:
                self._past_at[period] = time.monotonic()
            elif time.monotonic() - past_at > SETTLING_S:
                # The clock was set back. What is heard from now on was not forgotten.
                await self._in_thread(partial(deleting.reopen, store, period))
                self._live_state.reopen(period)
                del self._past_at[period]


GATHER_S = 1  # a finished segment waits this long for others
CHECKPOINT_S = 20  # of open segments: seldom enough for an SD card, and a crash loses under 30 s
MOST_WAITING = 100_000  # segments, while the disk is full; beyond this, the oldest is dropped
MOST_WAITING_CLIPS = 1_000

log = logging.getLogger("genrestream")
Result = TypeVar("Result")


class Opened(NamedTuple):
    """A store that is ready for a configuration, and what earlier runs left in it."""

    store: History | None = None
    settings: HistorySettings = HistorySettings()
    heard_until: Mapping[str, float] = {}  # by the sources to record
    undelivered: Mapping[str, list[QueuedMessage]] = {}  # by destination
    taken: frozenset[str] = frozenset()  # optional sources that another daemon records
    alerts: tuple[Alert, ...] = ()  # the sources' latest


class Recorder(Output):
    def __init__(self, live_state: LiveState) -> None:
        super().__init__(live_state)
        self.heard_until: dict[str, float] = {}
        self._store: History | None = None
        self._upkeep = Upkeep(HistorySettings())
        self._clips = deque[Clip](maxlen=MOST_WAITING_CLIPS)
        self._unsaved = RecordBatch()
        self._finished = asyncio.Event()
        self._writing = asyncio.Lock()
        self._thread = ThreadPoolExecutor(1, "history")
        self._warned_of_clock = False

    async def open(
        self,
        settings: HistorySettings,
        sources: Mapping[str, Calendar],
        destinations: set[str],
        *,
        optional: Set[str] = frozenset(),
    ) -> Opened:
        """Do all that can fail, so that it fails before anything has changed."""
        if not (settings.enabled and (sources or destinations)):
            return Opened(None, settings, {}, {destination: [] for destination in destinations})
        return await self._in_thread(partial(self._open, settings, sources, destinations, optional))

    async def adopt(self, opened: Opened) -> None:
        """Move to a new configuration, once the sources that it ends have stopped."""
        await self.write()
        async with self._writing:
            old, self._store, outboxes = self._store, opened.store, self.live_state.outboxes
            moved = RecordBatch(
                messages={
                    (name, m.id): None for name, own in outboxes.items() for m in own.oldest()
                }
            )
            for name, messages in opened.undelivered.items():
                if name not in outboxes or old is not self._store:
                    outbox = outboxes.setdefault(name, Outbox(name))
                    outbox.restore(outbox.oldest() + messages)
            self.heard_until = {**opened.heard_until, **self.heard_until}
            self._upkeep = Upkeep(opened.settings)
            if self._store:
                self._store.claims.keep_only(set(opened.heard_until))
            if old and old is not self._store:
                await self._in_thread(
                    partial(_close_old, old, moved if self._store else RecordBatch())
                )
            if not self._store:
                self._give_up()
                self.live_state.history_trouble = None
        self._finished.set()

    async def drop_unused_outboxes(self, opened: Opened) -> None:
        """Once their outputs have stopped."""
        if unused := self.live_state.outboxes.keys() - opened.undelivered.keys():
            await self.write()
        for name in unused:
            self._leave(self.live_state.outboxes.pop(name))

    def changes_store(self, opened: Opened) -> bool:
        return bool(self._store) and opened.store is not self._store

    def publish(self, event: Event) -> None:
        if isinstance(event, Segment):
            self._queue(event)
            self._finished.set()
            if self.live_state.stations[event.source].on_air:
                self.heard_until[event.source] = event.ended.timestamp()

    def note_forgotten_segment(self, segment: Segment) -> None:
        """Take a finished segment that lies wholly in a forgotten period, and so is not sent."""
        self.publish(segment)
        # Delete the copies that wait in the history in case of a crash.
        self._unsaved.messages |= {(name, segment.id): None for name in self.live_state.outboxes}

    def note_outage(self, outage: Outage) -> None:
        if self._store and self.live_state.stations[outage.source].on_air:
            self._unsaved.outages[outage.id] = outage

    def note_alert(self, alert: Alert) -> None:
        if self._store and alert.source in self._store.claims.held:
            self._unsaved.alerts[alert.id] = alert
        self._finished.set()

    def note_clip(self, clip: Clip) -> None:
        self._clips.append(clip)

    async def run(self) -> None:
        try:
            while True:
                with suppress(TimeoutError):
                    async with asyncio.timeout(CHECKPOINT_S):
                        await self._finished.wait()
                await asyncio.sleep(GATHER_S)
                self._finished.clear()
                await asyncio.shield(self.write())
                await asyncio.shield(self._tend())
        finally:
            await self.write()
            await self._tend()
            self._close()

    async def follow_forgetting(self, on_forgotten: Callable[[Forgotten], None]) -> None:
        """Call `on_forgotten` for each period that `genrestream forget` deletes."""
        watch = ForgetWatch(self.live_state, on_forgotten, self._in_thread)
        while True:
            await asyncio.sleep(POLL_S)
            async with self._writing:
                with suppress(GenrestreamError):  # `write` reports a history that fails
                    await watch.look(self._store)

    async def write(self) -> None:
        async with self._writing:
            batch = self._gather()
            if not self._store:
                return
            try:
                await self._in_thread(partial(self._save, self._store, batch))
            except GenrestreamError as error:
                self._unsaved, self.live_state.history_trouble = batch | self._unsaved, str(error)
                self.report(f"{error}; analysis goes on, and segments wait in memory")
            else:
                self.live_state.history_trouble = None
                self.report(None)

    async def _tend(self) -> None:
        async with self._writing:
            clips = list(self._clips)
            self._clips.clear()
            if self._store:
                unfinished = await self._in_thread(partial(self._upkeep.tend, self._store, clips))
                if unfinished:
                    self._finished.set()

    def _open(
        self,
        settings: HistorySettings,
        calendars: Mapping[str, Calendar],
        outboxes: set[str],
        optional: Set[str],
    ) -> Opened:
        path, sources = settings.file.resolve(), set(calendars)
        store = self._store if self._store and self._store.path == path else History.writer(path)
        try:
            taken = saving.start_recording(store, sources, optional)
            heard_until = {
                name: rows.latest_end(store, name, time.time()) for name in sources - taken
            }
            read = self.live_state.outboxes.keys() if store is self._store else ()
            undelivered = {
                n: [] if n in read else rows.undelivered_messages(store, n) for n in outboxes
            }
            latest: list[Alert] = []
            with store.transaction():
                for name in sources - taken:
                    saving.save_calendar(store, name, calendars[name])
                    latest += rows.recent_alerts(store, name, time.time() - MEMORY_S)
        except GenrestreamError:
            if store is not self._store:
                store.close()
            raise
        return Opened(store, settings, heard_until, undelivered, taken, tuple(latest))

    def _queue(self, segment: Segment) -> None:
        station = self.live_state.stations[segment.source]
        if self._store and station.on_air:
            self._unsaved.segments[segment.id] = (segment, station.model.name)

    def _gather(self) -> RecordBatch:
        batch, outboxes = self._unsaved, self.live_state.outboxes
        for station in self.live_state.stations.values():
            if segment := station.open_segment:
                self._queue(segment)
                # After a crash, what the history has of it is sent too.
                for name in (name for name, outbox in outboxes.items() if outbox.takes_segments):
                    batch.messages[name, segment.id] = message_of(segment)
        for name, outbox in outboxes.items():
            batch.messages |= {(name, id): message for id, message in outbox.unsaved.items()}
            outbox.unsaved.clear()
        if lost := _trim(batch.segments) + _trim(batch.outages):
            if not self.live_state.losses["history"]:
                log.error("too much waits for the history, so the oldest is dropped")
            self.live_state.losses["history"] += lost
        _trim(batch.messages)  # their outboxes still have them
        self._unsaved = RecordBatch()
        return batch

    def _save(self, store: History, batch: RecordBatch) -> None:
        overlaps = bool(batch) and saving.save_batch(store, batch)
        if overlaps and not self._warned_of_clock:
            log.warning(
                "the history already has segments for this time: was the clock set back? The "
                "older segments stay in the log, and reports count the new ones"
            )
        self._warned_of_clock = overlaps if batch.segments else self._warned_of_clock

    def _give_up(self) -> None:
        if lost := len(self._unsaved.segments) + len(self._unsaved.outages):
            log.error("%d segments and outages could not be stored, and are lost", lost)
            self.live_state.losses["history"] += lost
        self._unsaved = RecordBatch()

    def _close(self) -> None:
        self._give_up()
        for outbox in self.live_state.outboxes.values():
            self._leave(outbox)
        self._thread.shutdown()
        if self._store:
            self._store.close()

    def _leave(self, outbox: Outbox) -> None:
        if len(outbox):
            kept = self._store and not self.live_state.history_trouble
            fate = "wait in the history until it is used again" if kept else "are lost"
            log.warning("%s: %d events were not delivered, and %s", outbox.kind, len(outbox), fate)

    async def _in_thread(self, work: Callable[[], Result]) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work)


def _close_old(store: History, last: RecordBatch) -> None:
    with closing(store), suppress(GenrestreamError):
        saving.save_batch(store, last)


def _trim(records: dict[Any, Any]) -> int:
    """Drop the oldest beyond MOST_WAITING, and count them."""
    surplus = list(islice(records, max(len(records) - MOST_WAITING, 0)))
    for key in surplus:
        del records[key]
    return len(surplus)
