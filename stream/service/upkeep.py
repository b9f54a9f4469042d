"""The work on a history that can wait: clips, old rows and packed days."""

import logging
import time
from collections.abc import Callable

from ..errors import GenrestreamError
from ..store import alerts
from ..store.clips import Clips
from ..store.corrections import keep_descriptors
from ..store.deleting import expire, present
from ..store.history import HistorySettings, Store
from ..store.placing import unforgotten
from ..store.records import Clip
from ..store.reports import pack_days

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

    def tend(self, store: Store, clips: list[Clip]) -> bool:
        """Returns whether there is more to do soon."""
        if clips:
            self._try("clips", lambda: self._keep(store, clips))
        if time.monotonic() >= self._expiry_due:
            self._expiry_due = time.monotonic() + EXPIRY_S
            self._try("expiry", lambda: self._expire(store))
            self._try("alerts", lambda: self._end_abandoned_alerts(store))
        return self._try("packing", lambda: self._pack(store))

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

    def _keep(self, store: Store, clips: list[Clip]) -> None:
        with store.transaction() as connection:
            spans = [[(clip.started, clip.ended)] for clip in clips]
            clips = [
                clip
                for clip, span in zip(clips, spans, strict=True)
                if unforgotten(connection, clip.source, span) == span
            ]
            keep_descriptors(connection, clips)
        if not Clips(store.path).add(clips, self._settings.clips_bytes) and not self._cramped:
            log.warning("the disk is nearly full, so new clips take the place of the oldest")
            self._cramped = True

    def _expire(self, store: Store) -> None:
        settings, sources = self._settings, sorted(store.claims.held)
        for source in sources if settings.keep_days else ():
            if count := expire(store, source, settings.keep_days, time.time()):
                words = "%s: deleted %d segments from the history, as keep_days = %d says"
                log.warning(words, source, count, settings.keep_days)
        with store.transaction() as connection:
            newest = max((present(connection, name, time.time()) for name in sources), default=0)
        Clips(store.path).expire(newest - settings.clips_s, settings.clips_bytes)

    def _end_abandoned_alerts(self, store: Store) -> None:
        """Their sources were taken out of the configuration while the daemon was stopped."""
        with store.transaction() as connection:
            for alert in alerts.abandoned(connection, time.time() - ABANDONED_S):
                is_ours = alert.source in store.claims.held
                if not (is_ours or store.is_recorded_elsewhere(alert.source)):
                    alerts.save(connection, alert)

    def _pack(self, store: Store) -> bool:
        with store.transaction() as connection:
            return pack_days(connection, time.time(), PACKING_S)
