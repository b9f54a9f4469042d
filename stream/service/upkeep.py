"""The work on a history that can wait: clips, old rows and packed days."""

import logging
import time
from collections.abc import Callable

from ..errors import GenrestreamError
from ..store.corrections import keep_descriptors
from ..store.deleting import expire, present
from ..store.history import History, HistorySettings
from ..store.records import Clip
from ..store.reports import pack_days
from ..store.rows import abandoned_alerts
from ..store.saving import save_alert, unforgotten_parts

EXPIRY_S = 3600  # between two rounds of deleting
ABANDONED_S = 3600  # until then, another daemon that shares the history may be restarting
PACKING_S = 0.15  # at a time, so that segments and corrections get their turns

log = logging.getLogger("genrestream")


class Upkeep:
    """It runs in the recorder's thread. A chore that fails holds up no other."""

    def __init__(self, settings: HistorySettings) -> None:
        self._settings = settings
        self._expiry_due = 0.0
        self._troubles: dict[str, str] = {}  # by chore, so that each is logged once
        self._cramped = False

    def tend(self, history: History, clips: list[Clip]) -> bool:
        """Returns whether there is more to do soon."""
        if clips:
            self._try("clips", lambda: self._keep(history, clips))
        if time.monotonic() >= self._expiry_due:
            self._expiry_due = time.monotonic() + EXPIRY_S
            self._try("expiry", lambda: self._expire(history))
            self._try("alerts", lambda: self._end_abandoned_alerts(history))
        return self._try("packing", lambda: self._pack(history))

    def _try(self, name: str, chore: Callable[[], bool | None]) -> bool:
        try:
            result = bool(chore())
        except GenrestreamError as error:
            if self._troubles.get(name) != str(error):
                log.warning("%s", error)
            self._troubles[name] = str(error)
            return False
        self._troubles.pop(name, None)
        return result

    def _keep(self, history: History, clips: list[Clip]) -> None:
        with history.transaction():
            spans = [(clip.started, clip.ended) for clip in clips]
            clips = [
                clip
                for clip, span in zip(clips, spans, strict=True)
                if unforgotten_parts(history, clip.source, span) == [span]
            ]
            keep_descriptors(history, clips)
        if not history.clips.add(clips, self._settings.clips_bytes) and not self._cramped:
            log.warning("the disk is nearly full, so new clips take the place of the oldest")
            self._cramped = True

    def _expire(self, history: History) -> None:
        settings, sources = self._settings, sorted(history.claims.held)
        for source in sources if settings.keep_days else ():
            if count := expire(history, source, settings.keep_days, time.time()):
                words = "%s: deleted %d segments from the history, as keep_days = %d says"
                log.warning(words, source, count, settings.keep_days)
        with history.transaction():
            newest = max((present(history, name, time.time()) for name in sources), default=0)
        history.clips.expire(newest - settings.clips_s, settings.clips_bytes)

    def _end_abandoned_alerts(self, history: History) -> None:
        """Their sources were taken out of the configuration while the daemon was stopped."""
        with history.transaction():
            for alert in abandoned_alerts(history, time.time() - ABANDONED_S):
                is_ours = alert.source in history.claims.held
                if not (is_ours or history.is_recorded_elsewhere(alert.source)):
                    save_alert(history, alert)

    def _pack(self, history: History) -> bool:
        with history.transaction():
            return pack_days(history, time.time(), PACKING_S)
