"""Keeps the record of when a source was down. Only what we saw for ourselves counts.

Tells a source that is on the air from one that only sends something.
"""

from collections.abc import Callable

from ..audio import STEP_S
from ..common.timing import GAP_S, new_id
from ..events import Prediction
from ..store.records import Outage


class Outages:
    """All times are Unix times. `look` must be called about every second."""

    def __init__(self, source: str, now: float, on_change: Callable[[Outage], None]) -> None:
        """`on_change` is given an outage whenever it grows or ends."""
        self._source, self._on_change = source, on_change
        self._watching_since = self._looked = now
        self._heard_until: float | None = None
        self._open: Outage | None = None

    def look(self, now: float) -> None:
        if abs(now - self._looked) > GAP_S:  # the clock was set, or this process stood still
            self._watching_since, self._heard_until = now, None
            if self._open:
                self._open = self._begin(now, self._open.reason)
        self._looked = now
        self._reach(now)

    def down(self, reason: str, now: float) -> None:
        self.look(now)
        self._open = self._open or self._begin(self._heard_until or now, reason)
        self._reach(now)

    def heard(self, span: tuple[float, float], now: float, *, losing_audio: bool) -> None:
        """A gap before this audio is the source's, unless we have been `losing_audio` ourselves."""
        self.look(now)
        start, end = span
        paused = self._heard_until and start - self._heard_until > GAP_S and not losing_audio
        if paused and not self._open:
            self._open = self._begin(self._heard_until or now, "the audio paused")
        self._reach(start)
        self._open, self._heard_until = None, end

    def _begin(self, time: float, reason: str) -> Outage:
        start = max(time, self._watching_since)
        return Outage(new_id(start), self._source, start, start, reason)

    def _reach(self, time: float) -> None:
        if self._open:
            self._on_change(self._open._replace(ended=min(time, self._looked)))


DEAD = {"silence": "silent", "noise": "only noise"}


class DeadAir:
    """A failed feed is seldom silent: it hisses, hums or plays a test tone."""

    def __init__(self, after_s: float) -> None:
        self._after_s, self._dead_s = after_s, 0.0
        self._reason: str | None = None

    def follow(self, prediction: Prediction) -> str | None:
        """Why the air is dead, if it is."""
        if prediction.state in DEAD:
            self._dead_s = max(self._dead_s + STEP_S, prediction.window)
            if self._dead_s >= self._after_s and not self._reason:
                self._reason = f"{DEAD[prediction.state]} for {self._after_s:g} s"
        elif prediction.state != "warming":  # a click is not the end of dead air
            self._dead_s, self._reason = 0.0, None
        return self._reason
