"""The live state: what the daemon knows about each source right now, held in memory."""

import logging
import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from ..audio import STEP_S
from ..common.text import printable
from ..common.timing import time_of_id
from ..events import (
    Alert,
    Condition,
    Event,
    Prediction,
    Segment,
    Status,
    label,
    sure_style,
    to_dict,
)
from ..sources.source import SourceSettings
from ..store.records import Clip, ForgottenPeriod, ModelName, Outage, Span, outside_all, source_hash
from ..worker import messages
from .outbox import Outbox

KEPT_SEGMENTS = 300  # for each source; enough for a long night without a history
KEPT_ALERTS = 1_000
DROPPING_S = 60.0  # dropped audio makes the health "degraded" for this long
RECENT_S = 300.0  # of music for each source; beyond this, the encoder's totals are halved
SHOWN_S = 20.0  # for a client's problem; a refused client retries, and so renews it
REMEMBERED_S = 600.0  # a client's problem that returns within this time is not logged again
MAX_PROBLEMS = 20

log = logging.getLogger("genrestream")


class BaseModel(NamedTuple):
    """A model as the configuration names it, before any retraining on the owner's corrections.

    `order` is the message that makes a worker load the model. Its retrained versions are stored
    under `base_model_id`: a bundled model's name, which survives an upgrade, or else a file hash.
    """

    name: ModelName
    order: messages.LoadModel
    base_model_id: str


class LoadedModel(NamedTuple):
    """A model that is in use: the configured one (`base`), or a version retrained on corrections.

    `order` is the message that makes a worker load the model, and `facts` is what a worker has
    reported about the model, such as its genres.
    """

    name: ModelName
    order: messages.LoadModel
    facts: messages.ModelFacts
    base: BaseModel

    @property
    def genres(self) -> tuple[str, ...]:
        return self.facts.genres


@dataclass(eq=False)
class SourceState:
    """The settings, status, latest prediction and counters of one source."""

    settings: SourceSettings
    model: LoadedModel
    status: Status
    on_air: bool = True  # the audio happens now, unlike that of a file
    added: bool = False  # through the API, and not by the configuration
    recorded: bool = False  # the history is turned on
    clips: bool = False  # short audio clips of its segments are kept
    titles: dict[str, str] = field(default_factory=dict)  # overrides by origin, the latest last
    prediction: Prediction | None = None  # None unless audio flows
    position: float = 0.0  # of the last prediction, in seconds of audio
    heard_until: float = 0.0  # Unix time at which its last segment ended
    open_segment: Segment | None = None  # still playing; updated every few seconds
    turn: datetime | None = None  # when a new track may have begun within the open segment
    troubled_since: datetime | None = None  # the start of a stall, a failure or dead air
    segments: deque[Segment] = field(default_factory=lambda: deque(maxlen=KEPT_SEGMENTS))
    forgotten: list[Span] = field(default_factory=list)  # periods that `forget` has deleted
    failed: bool = False  # it has ended because of an error
    predictions: int = 0
    predicted_at: float = 0.0  # Unix time
    interruptions: int = 0
    encoded_s: float = 0.0  # of audio that Whisper's encoder has analysed
    dropped_s: float = 0.0
    dropped_at: float = -DROPPING_S  # monotonic

    @property
    def name(self) -> str:
        return self.status.source

    @property
    def title(self) -> str | None:
        """Return the latest title from the API or a title file, which overrides the stream's."""
        return next(reversed(self.titles.values()), None)

    @property
    def flowing(self) -> bool:
        """Return whether audio is arriving, even if it is silent."""
        return self.status.status in ("live", "dead_air")

    @property
    def ended(self) -> bool:
        return self.status.status == "ended"

    @property
    def present(self) -> float:
        """Return the source's current time, as a Unix time.

        Audio that is not live, such as a file, may play at any speed, and sets the source's time.
        """
        heard = self.open_segment.ended.timestamp() if self.open_segment else self.heard_until
        return max(heard, time.time()) if self.on_air or not heard else heard

    @property
    def dropping(self) -> bool:
        """Return whether audio was dropped in the last minute because analysis was too slow."""
        return time.monotonic() - self.dropped_at < DROPPING_S

    @property
    def label(self) -> str:
        """Return the current genre, a state such as "speech", or "offline" if no audio flows."""
        return label(self.prediction) if self.prediction else "offline"

    @property
    def style(self) -> str | None:
        """Return the current style, or None unless the model is sure of it."""
        return sure_style(self.prediction)

    def unforgotten_spans(self, segment: Segment) -> list[Span]:
        """Return the parts of a segment's time span that `genrestream forget` has not deleted."""
        span = (segment.started.timestamp(), segment.ended.timestamp())
        return outside_all([span], self.forgotten)

    def now(self) -> dict[str, object]:
        """Return the source's JSON object for the `/now` route."""
        return {
            "source": self.name,
            "label": self.label,
            "style": self.style,
            "status": self.status.status,
            "reason": self.status.reason,
            "prediction": self.prediction and to_dict(self.prediction),
        }


@dataclass
class _EncoderShare:
    """Running totals of recent music, and of how much of it Whisper's encoder has analysed.

    Only the sources whose model uses that encoder count.
    """

    music_s: float = 0.0
    encoded_s: float = 0.0

    @property
    def value(self) -> float | None:
        return round(min(self.encoded_s / self.music_s, 1), 3) if self.music_s else None

    def add_music(self, seconds: float, sources: int) -> None:
        self.music_s += seconds
        if self.music_s > RECENT_S * sources:
            self.music_s, self.encoded_s = self.music_s / 2, self.encoded_s / 2


class ClientProblems:
    """Recent problems of clients that cannot show an error, such as an overlay on a video stream.

    The problems are logged, and shown in the Live tab of the daemon's web page.
    """

    def __init__(self) -> None:
        self._shown_until: dict[str, float] = {}

    def add(self, message: str, shown_s: float = SHOWN_S) -> None:
        """Show a problem for `shown_s` seconds, and log it unless it showed in the last 10 min."""
        now, message = time.monotonic(), printable(message)
        known = {w: until for w, until in self._shown_until.items() if now - until < REMEMBERED_S}
        if message in known or len(known) < MAX_PROBLEMS:
            if message not in known:
                log.warning("%s", message)
            self._shown_until = known | {message: now + shown_s}

    @property
    def current(self) -> list[str]:
        """Return the problems that should be shown now."""
        return [message for message, until in self._shown_until.items() if time.monotonic() < until]


@dataclass
class LiveState:
    """The present state of the whole daemon, which every output and route reads.

    An output has it as `self.live_state`, and a route gets it from `live_state_of(request)`. Use it
    only on the event loop. It is updated before an event is published, so in `Output.publish`,
    `live_state.stations[event.source]` already includes the event.

    - `stations` maps the name of every source, of any kind, to its `SourceState`. Read `label`,
      `style`, `prediction` and `status` there. A reload replaces the dictionary, so do not keep it.
    - `alerts` holds the recent alerts, and `health()` sums up the daemon.
    - `outboxes` holds the queues of the outputs that must deliver every message.

    Outputs and routes change only their own bookkeeping: their outbox, `losses`, `clients` and
    `client_problems`. The service makes all other changes, and sets the `on_` callbacks.
    """

    stations: dict[str, SourceState] = field(default_factory=dict)
    on_event: Callable[[Event], None] = lambda event: None  # called after the state is updated
    on_forgotten_segment: Callable[[Segment], None] = lambda segment: None
    on_outage: Callable[[Outage], None] = lambda outage: None
    on_clip: Callable[[Clip], None] = lambda clip: None
    alerts: dict[str, Alert] = field(default_factory=dict)  # the latest, by id
    losses: Counter[str] = field(default_factory=Counter)  # dropped messages, by kind of output
    outboxes: dict[str, Outbox] = field(default_factory=dict)  # by destination
    client_problems: ClientProblems = field(default_factory=ClientProblems)
    clients: int = 0  # connected to `/events`
    workers: int = 0
    workers_lost: int = 0
    worker_cpu_s: float = 0.0
    history_error: str | None = None  # why the history cannot be written
    _encoded: _EncoderShare = field(default_factory=_EncoderShare)

    @property
    def encoder_share(self) -> float | None:
        """Return the share of recent music that Whisper's encoder analysed, or None if unused."""
        is_used = any(station.model.facts.has_costly_encoder for station in self.stations.values())
        return self._encoded.value if is_used else None

    @property
    def undelivered(self) -> int:
        """Return how many undelivered messages wait in the outputs' queues."""
        return sum(map(len, self.outboxes.values()))

    def take(self, report: messages.SourceReport) -> None:
        """Update the state from a worker's report, and publish any event that it carries."""
        match report:
            case messages.Predicted(event):
                station = self.stations[event.source]
                station.prediction, station.position = event, event.position
                station.predictions, station.predicted_at = station.predictions + 1, time.time()
                if event.genre and station.model.facts.has_costly_encoder:
                    self._encoded.add_music(STEP_S, len(self.stations))
                self.on_event(event)
            case messages.AudioEncoded(source, seconds):
                self.stations[source].encoded_s += seconds
                self._encoded.encoded_s += seconds
            case messages.SegmentEnded(segment):
                self._finish_segment(segment)
            case messages.StatusChanged(status):
                self._set_status(status)
            case messages.OpenSegment(source, unfinished, turn):
                station = self.stations[source]
                station.open_segment, station.turn = unfinished, turn
            case messages.Clipped(clip):
                self.on_clip(clip)
            case messages.OutageChanged(outage):
                self.on_outage(outage)
            case messages.AudioDropped(source, seconds):
                station = self.stations[source]
                if not station.dropping:
                    log.warning("%s: audio is being dropped: the machine cannot keep up", source)
                station.dropped_s += seconds
                station.dropped_at = time.monotonic()

    def interrupt(
        self, source: str, condition: Condition, reason: str | None, *, failed: bool = False
    ) -> None:
        """Set and publish the status of a source that no worker is playing.

        `condition` is the new status, such as "stalled". A segment that was still playing is
        finished as it was last reported.
        """
        station = self.stations[source]
        unfinished, station.open_segment, station.failed = station.open_segment, None, failed
        if unfinished:
            self._finish_segment(unfinished)
        self._set_status(Status(source, datetime.now(UTC), condition, reason))

    def note_alert(self, alert: Alert) -> None:
        """Store a new or changed alert. If there are too many, drop the oldest that has ended."""
        self.alerts[alert.id] = alert
        if len(self.alerts) > KEPT_ALERTS:
            self.alerts.pop(next((id for id, old in self.alerts.items() if old.ended), ""), None)

    def forget(self, period: ForgottenPeriod) -> None:
        """Drop the segments, alerts and queued messages of a period deleted from the history."""
        for station in self.stations.values():
            if source_hash(station.name) == period.source_hash:
                station.forgotten.append((period.since, period.until))
                kept = filter(station.unforgotten_spans, station.segments)
                station.segments = deque(kept, KEPT_SEGMENTS)
        self.alerts = {
            id: alert
            for id, alert in self.alerts.items()
            if not period.holds(alert.source, alert.started.timestamp())
        }
        for outbox in self.outboxes.values():
            for message in outbox.oldest():
                if period.holds(message.source, time_of_id(message.id)):
                    outbox.remove(message.id)

    def reopen(self, period: ForgottenPeriod) -> None:
        """Stop hiding a period deleted from the history, as the clock was set back into it."""
        span = (period.since, period.until)
        for station in self.stations.values():
            station.forgotten = [other for other in station.forgotten if other != span]

    def lost(self, output: str) -> int:
        """Return how many messages a kind of output, such as "webhook", has dropped."""
        queued = (outbox.lost for outbox in self.outboxes.values() if outbox.kind == output)
        return self.losses[output] + sum(queued)

    def health(self) -> dict[str, object]:
        """Return the JSON object for `/healthz`.

        Its status is "failing" if no source delivers audio. It is "degraded" if some source does
        not, if audio is being dropped, or if the history cannot be written. Otherwise it is "ok".
        """
        stations = {n: s for n, s in self.stations.items() if s.failed or not s.ended}
        silent = [name for name, station in stations.items() if not station.flowing]
        dropping = [name for name, station in stations.items() if station.dropping]
        wanted = any(not station.settings.paused for station in self.stations.values())
        failing = wanted and len(silent) == len(stations)
        degraded = silent or dropping or self.history_error
        return {
            "status": "failing" if failing else "degraded" if degraded else "ok",
            "sources": len(stations),
            "not_flowing": silent,
            "dropping": dropping,
            "dropped_seconds": round(sum(s.dropped_s for s in self.stations.values()), 1),
            "history": self.history_error or "ok",
            "undelivered": self.undelivered,
            "encoder_share": self.encoder_share,
        }

    def _finish_segment(self, segment: Segment) -> None:
        station = self.stations[segment.source]
        station.heard_until = segment.ended.timestamp()
        if station.unforgotten_spans(segment):
            station.segments.append(segment)
            self.on_event(segment)
        else:  # it ended just before `forget` ran, so no output may send it
            self.on_forgotten_segment(segment)

    def _set_status(self, status: Status) -> None:
        """Store, log and publish a source's new status."""
        station = self.stations[status.source]
        station.interruptions += status.status == "stalled" != station.status.status
        station.status = status
        troubled = station.failed or status.status in ("stalled", "dead_air")
        if status.status != "connecting":
            delay = timedelta(seconds=station.settings.dead_air_s * (status.status == "dead_air"))
            since = station.troubled_since or status.time - delay
            station.troubled_since = since if troubled else None
        if not station.flowing:
            station.prediction = None
        if not station.ended or station.failed:
            parts = filter(None, (status.source, status.status.replace("_", " "), status.reason))
            log.log(logging.WARNING if troubled else logging.INFO, "%s", ": ".join(parts))
        self.on_event(status)
