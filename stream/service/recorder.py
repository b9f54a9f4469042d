"""The daemon's writer of the history.

`Recorder` stores segments, outages, alerts and undelivered events. `Upkeep` does the work that can
wait: saving clips, deleting old rows and caching the totals of finished days.
"""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable, Mapping, Set
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import islice
from typing import Any, NamedTuple, TypeVar

from ..common.calendars import Calendar
from ..common.timing import GAP_S
from ..errors import GenrestreamError
from ..events import Alert, Event, Segment
from ..outputs import Output
from ..outputs.live_state import LiveState
from ..outputs.outbox import Outbox, segment_message
from ..store import deleting, rows, saving
from ..store.corrections import keep_descriptors
from ..store.deleting import expire, trusted_now
from ..store.history import History, HistorySettings
from ..store.records import Clip, ForgottenPeriod, Outage, QueuedMessage, RecordBatch
from ..store.reports import pack_days
from ..store.rows import abandoned_alerts
from ..store.saving import save_alert, unforgotten_parts
from .alerts import MEMORY_S

EXPIRY_S = 3600  # between two rounds of deleting
ABANDONED_S = 3600  # until then, another daemon that shares the history may be restarting
PACKING_S = 0.15  # for each transaction, so that segments and corrections are not delayed

log = logging.getLogger("genrestream")


class Upkeep:
    """The maintenance tasks of one history, which run in the recorder's thread.

    A task that fails is logged, and does not stop the other tasks.
    """

    def __init__(self, settings: HistorySettings) -> None:
        self._settings = settings
        self._expiry_due = 0.0
        self._last_errors: dict[str, str] = {}  # by task, so that each error is logged once
        self._warned_of_full_disk = False

    def run_once(self, history: History, clips: list[Clip]) -> bool:
        """Save `clips`, and run the tasks that are due. Returns whether more work is waiting."""
        if clips:
            self._try("clips", lambda: self._save_clips(history, clips))
        if time.monotonic() >= self._expiry_due:
            self._expiry_due = time.monotonic() + EXPIRY_S
            self._try("expiry", lambda: self._expire(history))
            self._try("alerts", lambda: self._end_abandoned_alerts(history))
        return self._try("packing", lambda: self._pack(history))

    def _try(self, name: str, task: Callable[[], bool | None]) -> bool:
        """Run a task and return its result. If the task fails, log the error and return False."""
        try:
            result = bool(task())
        except GenrestreamError as error:
            if self._last_errors.get(name) != str(error):
                log.warning("%s", error)
            self._last_errors[name] = str(error)
            return False
        self._last_errors.pop(name, None)
        return result

    def _save_clips(self, history: History, clips: list[Clip]) -> None:
        """Store the audio clips that do not overlap a period that `genrestream forget` deleted."""
        with history.transaction():
            spans = [(clip.started, clip.ended) for clip in clips]
            clips = [
                clip
                for clip, span in zip(clips, spans, strict=True)
                if unforgotten_parts(history, clip.source, span) == [span]
            ]
            keep_descriptors(history, clips)
        has_room = history.clips.add(clips, self._settings.clips_bytes)
        if not has_room and not self._warned_of_full_disk:
            log.warning("the disk is nearly full, so new clips take the place of the oldest")
            self._warned_of_full_disk = True

    def _expire(self, history: History) -> None:
        settings, sources = self._settings, sorted(history.claims.held)
        for source in sources if settings.keep_days else ():
            if count := expire(history, source, settings.keep_days, time.time()):
                words = "%s: deleted %d segments from the history, as keep_days = %d says"
                log.warning(words, source, count, settings.keep_days)
        with history.transaction():
            newest = max((trusted_now(history, name, time.time()) for name in sources), default=0)
        history.clips.expire(newest - settings.clips_s, settings.clips_bytes)

    def _end_abandoned_alerts(self, history: History) -> None:
        """End the alerts of sources that were removed from the configuration between two runs."""
        with history.transaction():
            for alert in abandoned_alerts(history, time.time() - ABANDONED_S):
                is_ours = alert.source in history.claims.held
                if not (is_ours or history.is_recorded_elsewhere(alert.source)):
                    save_alert(history, alert)

    def _pack(self, history: History) -> bool:
        with history.transaction():
            return pack_days(history, time.time(), PACKING_S)


POLL_S = 0.5  # between two checks for forgotten periods
# After the clock is set back, segments that are dated by the old clock end within this time.
SETTLING_S = 5.0
GATHER_S = 1  # a finished segment waits this long, so that others can share its transaction
# Open segments are saved this often. That spares an SD card, and a crash loses under 30 s.
SAVE_OPEN_S = 20
MOST_WAITING = 100_000  # segments, while the disk is full; beyond this, the oldest is dropped
MOST_WAITING_CLIPS = 1_000

Result = TypeVar("Result")


class OpenedHistory(NamedTuple):
    """A history that is open for a new configuration, and what earlier runs left in it."""

    history: History | None = None
    settings: HistorySettings = HistorySettings()
    heard_until: Mapping[str, float] = {}  # each recorded source's last stored time
    undelivered: Mapping[str, list[QueuedMessage]] = {}  # by destination
    taken: frozenset[str] = frozenset()  # optional sources that another daemon records
    alerts: tuple[Alert, ...] = ()  # the latest alerts of the recorded sources


class Recorder(Output):
    """The output that collects records in memory, and writes them to the history in batches.

    All writing happens in one extra thread. If a write fails, the records wait in memory.
    """

    def __init__(self, live_state: LiveState) -> None:
        super().__init__(live_state)
        self.heard_until: dict[str, float] = {}
        self._history: History | None = None
        self._upkeep = Upkeep(HistorySettings())
        self._clips = deque[Clip](maxlen=MOST_WAITING_CLIPS)
        self._unsaved = RecordBatch()
        self._finished = asyncio.Event()
        self._writing = asyncio.Lock()
        self._thread = ThreadPoolExecutor(1, "history")
        self._warned_of_clock = False
        self._last_forgotten = 0  # the number of the last forgotten period that was applied
        self._past_at: dict[ForgottenPeriod, float] = {}  # when each was last seen to be over

    async def open(
        self,
        settings: HistorySettings,
        sources: Mapping[str, Calendar],
        destinations: set[str],
        *,
        optional: Set[str] = frozenset(),
    ) -> OpenedHistory:
        """Open a new configuration's history, and lock its sources against other daemons.

        Recording switches to it only in `adopt`, which cannot fail. `destinations` names the
        outputs' queues of undelivered messages. Raises GenrestreamError, but a source in `optional`
        is just left out if another daemon records it.
        """
        if not (settings.enabled and (sources or destinations)):
            return OpenedHistory(
                None, settings, {}, {destination: [] for destination in destinations}
            )
        return await self._in_thread(self._open, settings, sources, destinations, optional)

    async def adopt(self, opened: OpenedHistory) -> None:
        """Switch to the history that `open` returned, once the removed sources have stopped."""
        await self.write()
        async with self._writing:
            old, self._history, outboxes = self._history, opened.history, self.live_state.outboxes
            waiting = [(name, m.id) for name, outbox in outboxes.items() for m in outbox.oldest()]
            for name, messages in opened.undelivered.items():
                if name not in outboxes or old is not self._history:
                    outbox = outboxes.setdefault(name, Outbox(name))
                    outbox.restore(outbox.oldest() + messages)
            self.heard_until = {**opened.heard_until, **self.heard_until}
            self._upkeep = Upkeep(opened.settings)
            if self._history:
                self._history.claims.keep_only(set(opened.heard_until))
            if old and old is not self._history:
                self._last_forgotten, self._past_at = 0, {}
                # The waiting messages move to the new history, if there is one.
                moved = RecordBatch(messages=dict.fromkeys(waiting if self._history else ()))
                await self._in_thread(_close_old, old, moved)
            if not self._history:
                self._drop_unsaved()
                self.live_state.history_error = None
        self._finished.set()

    async def drop_unused_outboxes(self, opened: OpenedHistory) -> None:
        """Save and drop the message queues of removed outputs, once those outputs have stopped."""
        if unused := self.live_state.outboxes.keys() - opened.undelivered.keys():
            await self.write()
        for name in unused:
            self._log_undelivered(self.live_state.outboxes.pop(name))

    def changes_history(self, opened: OpenedHistory) -> bool:
        """Return whether switching to `opened` would close the history that is in use now."""
        return bool(self._history) and opened.history is not self._history

    def publish(self, event: Event) -> None:
        """Queue a finished segment for the next write. Other events are ignored."""
        if isinstance(event, Segment):
            self._queue(event)
            self._finished.set()
            if self.live_state.stations[event.source].on_air:
                self.heard_until[event.source] = event.ended.timestamp()

    def note_forgotten_segment(self, segment: Segment) -> None:
        """Queue a finished segment that lies wholly in a period that `genrestream forget` deleted.

        No output may send such a segment.
        """
        self.publish(segment)
        # Delete the copies that wait in the history in case of a crash.
        self._unsaved.messages |= {(name, segment.id): None for name in self.live_state.outboxes}

    def note_outage(self, outage: Outage) -> None:
        """Queue an outage for the next write, in place of any earlier state of that outage."""
        if self._history and self.live_state.stations[outage.source].on_air:
            self._unsaved.outages[outage.id] = outage

    def note_alert(self, alert: Alert) -> None:
        """Queue an alert for the next write, if this daemon records the alert's source."""
        if self._history and alert.source in self._history.claims.held:
            self._unsaved.alerts[alert.id] = alert
        self._finished.set()

    def note_clip(self, clip: Clip) -> None:
        self._clips.append(clip)

    async def run(self) -> None:
        """Write the queued records and maintain the history, until the task is cancelled."""
        try:
            while True:
                with suppress(TimeoutError):
                    async with asyncio.timeout(SAVE_OPEN_S):
                        await self._finished.wait()
                await asyncio.sleep(GATHER_S)
                self._finished.clear()
                await asyncio.shield(self.write())
                await asyncio.shield(self._maintain())
        finally:
            await self.write()
            await self._maintain()
            self._close()

    async def follow_forgetting(self, on_forgotten: Callable[[ForgottenPeriod], None]) -> None:
        """Call `on_forgotten` for each period that `genrestream forget` deletes."""
        while True:
            await asyncio.sleep(POLL_S)
            async with self._writing:
                with suppress(GenrestreamError):  # `write` reports a history that fails
                    await self._poll_forgotten(on_forgotten)

    async def write(self) -> None:
        """Write all queued records now. If that fails, report it and keep them for the next try."""
        async with self._writing:
            batch = self._take_batch()
            if not self._history:
                return
            try:
                await self._in_thread(self._save, self._history, batch)
            except GenrestreamError as error:
                self._unsaved, self.live_state.history_error = batch | self._unsaved, str(error)
                self.report(f"{error}; analysis goes on, and segments wait in memory")
            else:
                self.live_state.history_error = None
                self.report(None)

    async def _poll_forgotten(self, on_forgotten: Callable[[ForgottenPeriod], None]) -> None:
        """Call `on_forgotten` for each period that `genrestream forget` has newly deleted.

        If the clock was set back into a deleted period, allow that period to be recorded again.
        """
        if not (history := self._history):
            return
        if periods := await self._in_thread(deleting.periods_after, history, self._last_forgotten):
            for period in periods:
                on_forgotten(period)
                self._last_forgotten, self._past_at[period] = period.number, time.monotonic()
            await self._in_thread(deleting.mark_applied, history, periods)
        for period, past_at in list(self._past_at.items()):
            if period.until < time.time() + GAP_S:
                self._past_at[period] = time.monotonic()
            elif time.monotonic() - past_at > SETTLING_S:
                # The clock was set back. What is heard from now on was not forgotten.
                await self._in_thread(deleting.reopen, history, period)
                self.live_state.reopen(period)
                del self._past_at[period]

    async def _maintain(self) -> None:
        async with self._writing:
            clips = list(self._clips)
            self._clips.clear()
            if self._history:
                unfinished = await self._in_thread(self._upkeep.run_once, self._history, clips)
                if unfinished:
                    self._finished.set()

    def _open(
        self,
        settings: HistorySettings,
        calendars: Mapping[str, Calendar],
        outboxes: set[str],
        optional: Set[str],
    ) -> OpenedHistory:
        path, sources, now = settings.file.resolve(), set(calendars), time.time()
        history = self._history
        if not history or history.path != path:
            history = History.writer(path)
        try:
            taken = saving.start_recording(history, sources, optional)
            heard_until = {name: rows.latest_end(history, name, now) for name in sources - taken}
            read = self.live_state.outboxes.keys() if history is self._history else ()
            undelivered = {
                n: [] if n in read else rows.undelivered_messages(history, n) for n in outboxes
            }
            latest: list[Alert] = []
            with history.transaction():
                for name in sources - taken:
                    saving.save_calendar(history, name, calendars[name])
                    latest += rows.recent_alerts(history, name, now - MEMORY_S)
        except GenrestreamError:
            if history is not self._history:
                history.close()
            raise
        return OpenedHistory(history, settings, heard_until, undelivered, taken, tuple(latest))

    def _queue(self, segment: Segment) -> None:
        station = self.live_state.stations[segment.source]
        if self._history and station.on_air:
            self._unsaved.segments[segment.id] = (segment, station.model.name)

    def _take_batch(self) -> RecordBatch:
        """Empty the write queue, and return its records.

        The batch also has the segments that still play, and changes to the outputs' message queues.
        """
        batch, outboxes = self._unsaved, self.live_state.outboxes
        for station in self.live_state.stations.values():
            if segment := station.open_segment:
                self._queue(segment)
                # Queue the open segment too, so that it is still sent after a crash.
                for name in (name for name, outbox in outboxes.items() if outbox.takes_segments):
                    batch.messages[name, segment.id] = segment_message(segment)
        for name, outbox in outboxes.items():
            batch.messages |= {(name, id): message for id, message in outbox.unsaved.items()}
            outbox.unsaved.clear()
        if lost := _trim(batch.segments) + _trim(batch.outages):
            if not self.live_state.losses["history"]:
                log.error("too much waits for the history, so the oldest is dropped")
            self.live_state.losses["history"] += lost
        _trim(batch.messages)  # the outboxes still hold the dropped messages
        self._unsaved = RecordBatch()
        return batch

    def _save(self, history: History, batch: RecordBatch) -> None:
        overlaps = bool(batch) and saving.save_batch(history, batch)
        if overlaps and not self._warned_of_clock:
            log.warning(
                "the history already has segments for this time: was the clock set back? The "
                "older segments stay in the log, and reports count the new ones"
            )
        self._warned_of_clock = overlaps if batch.segments else self._warned_of_clock

    def _drop_unsaved(self) -> None:
        if lost := len(self._unsaved.segments) + len(self._unsaved.outages):
            log.error("%d segments and outages could not be stored, and are lost", lost)
            self.live_state.losses["history"] += lost
        self._unsaved = RecordBatch()

    def _close(self) -> None:
        self._drop_unsaved()
        for outbox in self.live_state.outboxes.values():
            self._log_undelivered(outbox)
        self._thread.shutdown()
        if self._history:
            self._history.close()

    def _log_undelivered(self, outbox: Outbox) -> None:
        if len(outbox):
            kept = self._history and not self.live_state.history_error
            fate = "wait in the history until it is used again" if kept else "are lost"
            log.warning("%s: %d events were not delivered, and %s", outbox.kind, len(outbox), fate)

    async def _in_thread(self, work: Callable[..., Result], *arguments: object) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work, *arguments)


def _close_old(history: History, last: RecordBatch) -> None:
    """Write a last batch to a history if that is possible, and close the history."""
    with closing(history), suppress(GenrestreamError):
        saving.save_batch(history, last)


def _trim(records: dict[Any, Any]) -> int:
    """Keep only the newest MOST_WAITING (100,000) records, and return how many were dropped."""
    surplus = list(islice(records, max(len(records) - MOST_WAITING, 0)))
    for key in surplus:
        del records[key]
    return len(surplus)
