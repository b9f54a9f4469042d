"""The history's maintenance, which can wait: saving clips, deleting old rows and packing days."""

import logging
import time
from collections.abc import Callable

from ..errors import GenrestreamError
from ..store.corrections import keep_descriptors
from ..store.deleting import expire, trusted_now
from ..store.history import History, HistorySettings
from ..store.records import Clip
from ..store.reports import pack_days
from ..store.rows import abandoned_alerts
from ..store.saving import save_alert, unforgotten_parts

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
        """Store the clips that do not overlap a forgotten period."""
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
