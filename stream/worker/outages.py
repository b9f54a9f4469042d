"""Detects when a source is off the air: it sends no audio, or only silence or noise."""

from collections.abc import Callable

from ..audio import STEP_S
from ..common.timing import GAP_S, new_id
from ..events import Prediction
from ..store.records import Outage

DEAD_AIR_WORDS = {"silence": "silent", "noise": "only noise"}


class OutageTracker:
    """A tracker of the periods in which one source sent no audio. All times are Unix times.

    Only time in which the tracker was running counts, so `tick` must be called about every second.
    """

    def __init__(self, source: str, now: float, on_change: Callable[[Outage], None]) -> None:
        """Start to watch. `on_change` receives the outage whenever an outage grows or ends."""
        self._source, self._on_change = source, on_change
        self._watching_since = self._ticked = now
        self._heard_until: float | None = None
        self._open: Outage | None = None

    def tick(self, now: float) -> None:
        """Extend any open outage to `now`. After a long gap between ticks, start to watch anew."""
        if abs(now - self._ticked) > GAP_S:  # the clock was set, or this process was frozen
            self._watching_since, self._heard_until = now, None
            if self._open:
                self._open = self._begin(now, self._open.reason)
        self._ticked = now
        self._extend_to(now)

    def mark_down(self, reason: str, now: float) -> None:
        """Open an outage from the end of the last audio, unless an outage is already open."""
        self.tick(now)
        self._open = self._open or self._begin(self._heard_until or now, reason)
        self._extend_to(now)

    def add_audio(self, span: tuple[float, float], now: float, *, losing_audio: bool) -> None:
        """Record audio that covered the times in `span`, and end any open outage.

        A long gap before this audio is also an outage, unless we have been `losing_audio`
        ourselves.
        """
        self.tick(now)
        start, end = span
        paused = self._heard_until and start - self._heard_until > GAP_S and not losing_audio
        if paused and not self._open:
            self._open = self._begin(self._heard_until or now, "the audio paused")
        self._extend_to(start)
        self._open, self._heard_until = None, end

    def _begin(self, time: float, reason: str) -> Outage:
        start = max(time, self._watching_since)
        return Outage(new_id(start), self._source, start, start, reason)

    def _extend_to(self, time: float) -> None:
        if self._open:
            self._on_change(self._open._replace(ended=min(time, self._ticked)))


class DeadAirDetector:
    """A detector of `after_s` seconds in which a source sends only silence or noise.

    Noise counts because a failed feed is seldom silent: it hisses, hums or plays a test tone.
    """

    def __init__(self, after_s: float) -> None:
        self._after_s, self._dead_s = after_s, 0.0
        self._reason: str | None = None

    def follow(self, prediction: Prediction) -> str | None:
        """Take the newest prediction, and return the reason during dead air, or else None."""
        if prediction.state in DEAD_AIR_WORDS:
            self._dead_s = max(self._dead_s + STEP_S, prediction.window)
            if self._dead_s >= self._after_s and not self._reason:
                self._reason = f"{DEAD_AIR_WORDS[prediction.state]} for {self._after_s:g} s"
        elif prediction.state != "warming":  # a click is not the end of dead air
            self._dead_s, self._reason = 0.0, None
        return self._reason
