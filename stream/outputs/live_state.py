"""What is known about each source right now. Outputs and pages only read it.

What is wrong with clients that cannot say so themselves, such as an overlay on a stream.
"""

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
from ..store.records import Clip, Forgotten, ModelName, Outage, Span, outside_all, source_hash
from ..worker import messages
from .outbox import Outbox

SHOWN_S = 20.0  # a client that is refused keeps trying
REMEMBERED_S = 600.0
MOST = 20

log = logging.getLogger("genrestream")


class ClientProblems:
    def __init__(self) -> None:
        self._shown_until: dict[str, float] = {}

    def add(self, words: str, shown_s: float = SHOWN_S) -> None:
        """Each is logged once, however often it comes."""
        now, words = time.monotonic(), printable(words)
        known = {w: until for w, until in self._shown_until.items() if now - until < REMEMBERED_S}
        if words in known or len(known) < MOST:
            if words not in known:
                log.warning("%s", words)
            self._shown_until = known | {words: now + shown_s}

    @property
    def current(self) -> list[str]:
        return [words for words, until in self._shown_until.items() if time.monotonic() < until]


KEPT_SEGMENTS = 300  # of a source without a history: a long night's worth
KEPT_ALERTS = 1_000
DROPPING_S = 60.0  # a loss counts against health for this long
# Beyond this much music for each source, the encoder's share forgets half of its past.
RECENT_S = 300.0


class Base(NamedTuple):
    """A model as the configuration names it."""

    name: ModelName
    order: messages.Load
    base_model_id: str  # the key of its model versions, which outlast an upgrade but not a new file


class LoadedModel(NamedTuple):
    name: ModelName
    order: messages.Load
    facts: messages.ModelFacts
    base: Base

    @property
    def genres(self) -> tuple[str, ...]:
        return self.facts.genres


@dataclass(eq=False)
class SourceState:
    """One source."""

    settings: SourceSettings
    model: LoadedModel
    status: Status
    on_air: bool = True
    added: bool = False  # through the API
    recorded: bool = False  # in a history
    clips: bool = False
    titles: dict[str, str] = field(default_factory=dict)  # by who has given them, the latest last
    prediction: Prediction | None = None  # None unless audio flows
    position: float = 0.0  # of the last prediction
    heard_until: float = 0.0  # Unix time at which its last segment ended
    open_segment: Segment | None = None  # a few seconds old at most
    turn: datetime | None = None  # where within that another track may have begun
    troubled_since: datetime | None = None
    segments: deque[Segment] = field(default_factory=lambda: deque(maxlen=KEPT_SEGMENTS))
    forgotten: list[Span] = field(default_factory=list)  # while this station was running
    failed: bool = False  # it has ended, and not because its audio did
    predictions: int = 0
    predicted_at: float = 0.0  # Unix time
    interruptions: int = 0
    encoded_s: float = 0.0  # of audio that the costly encoder has heard
    dropped_s: float = 0.0
    dropped_at: float = -DROPPING_S  # monotonic

    @property
    def name(self) -> str:
        return self.status.source

    @property
    def title(self) -> str | None:
        return next(reversed(self.titles.values()), None)

    @property
    def flowing(self) -> bool:
        return self.status.status in ("live", "dead_air")

    @property
    def ended(self) -> bool:
        return self.status.status == "ended"

    @property
    def present(self) -> float:
        """Unix time, which runs on with the audio of a source that is played at another speed."""
        heard = self.open_segment.ended.timestamp() if self.open_segment else self.heard_until
        return max(heard, time.time()) if self.on_air or not heard else heard

    @property
    def dropping(self) -> bool:
        return time.monotonic() - self.dropped_at < DROPPING_S

    @property
    def label(self) -> str:
        """In one word. A source that has stopped has no genre."""
        return label(self.prediction) if self.prediction else "offline"

    @property
    def style(self) -> str | None:
        return sure_style(self.prediction)

    def remembered(self, segment: Segment) -> list[Span]:
        """Return the parts of a segment's time that were not forgotten."""
        span = (segment.started.timestamp(), segment.ended.timestamp())
        return outside_all([span], self.forgotten)

    def now(self) -> dict[str, object]:
        return {
            "source": self.name,
            "label": self.label,
            "style": self.style,
            "status": self.status.status,
            "reason": self.status.reason,
            "prediction": self.prediction and to_dict(self.prediction),
        }


@dataclass
class EncoderShare:
    """How much of the recent music the costly encoder has heard, over the sources that have one."""

    music_s: float = 0.0
    encoded_s: float = 0.0

    @property
    def value(self) -> float | None:
        return round(min(self.encoded_s / self.music_s, 1), 3) if self.music_s else None

    def add_music(self, seconds: float, sources: int) -> None:
        self.music_s += seconds
        if self.music_s > RECENT_S * sources:
            self.music_s, self.encoded_s = self.music_s / 2, self.encoded_s / 2


@dataclass
class LiveState:
    stations: dict[str, SourceState] = field(default_factory=dict)
    on_event: Callable[[Event], None] = lambda event: None  # once the live state shows it
    on_forgotten_segment: Callable[[Segment], None] = lambda segment: None
    on_outage: Callable[[Outage], None] = lambda outage: None
    on_clip: Callable[[Clip], None] = lambda clip: None
    alerts: dict[str, Alert] = field(default_factory=dict)  # the latest, by id
    losses: Counter[str] = field(default_factory=Counter)  # what each kind of output gave up on
    outboxes: dict[str, Outbox] = field(default_factory=dict)  # by destination
    complaints: ClientProblems = field(default_factory=ClientProblems)
    clients: int = 0
    workers: int = 0
    workers_lost: int = 0
    worker_cpu_s: float = 0.0
    history_trouble: str | None = None
    _encoded: EncoderShare = field(default_factory=EncoderShare)

    @property
    def encoder_share(self) -> float | None:
        is_used = any(station.model.facts.has_costly_encoder for station in self.stations.values())
        return self._encoded.value if is_used else None

    def take(self, news: messages.News) -> None:
        match news:
            case messages.Predicted(event):
                station = self.stations[event.source]
                station.prediction, station.position = event, event.position
                station.predictions, station.predicted_at = station.predictions + 1, time.time()
                if event.genre and station.model.facts.has_costly_encoder:
                    self._encoded.add_music(STEP_S, len(self.stations))
                self.on_event(event)
            case messages.Heard(source, seconds):
                self.stations[source].encoded_s += seconds
                self._encoded.encoded_s += seconds
            case messages.Finished(segment):
                self._finish(segment)
            case messages.Changed(status):
                self._change(status)
            case messages.Unfinished(source, unfinished, turn):
                station = self.stations[source]
                station.open_segment, station.turn = unfinished, turn
            case messages.Clipped(clip):
                self.on_clip(clip)
            case messages.Down(outage):
                self.on_outage(outage)
            case messages.Dropped(source, seconds):
                station = self.stations[source]
                if not station.dropping:
                    log.warning("%s: audio is being dropped: the machine cannot keep up", source)
                station.dropped_s += seconds
                station.dropped_at = time.monotonic()

    def interrupt(
        self, source: str, condition: Condition, reason: str | None, *, failed: bool = False
    ) -> None:
        """No worker plays it now. A segment that was left open ends as it was last seen."""
        station = self.stations[source]
        unfinished, station.open_segment, station.failed = station.open_segment, None, failed
        if unfinished:
            self._finish(unfinished)
        self._change(Status(source, datetime.now(UTC), condition, reason))

    def note_alert(self, alert: Alert) -> None:
        self.alerts[alert.id] = alert
        if len(self.alerts) > KEPT_ALERTS:
            self.alerts.pop(next((id for id, old in self.alerts.items() if old.ended), ""), None)

    def forget(self, period: Forgotten) -> None:
        """Drop what is held in memory of a period that was deleted from the history."""
        for station in self.stations.values():
            if source_hash(station.name) == period.source_hash:
                station.forgotten.append((period.since, period.until))
                kept = filter(station.remembered, station.segments)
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

    def reopen(self, period: Forgotten) -> None:
        """The clock was set back, so a forgotten period is being heard anew."""
        span = (period.since, period.until)
        for station in self.stations.values():
            station.forgotten = [other for other in station.forgotten if other != span]

    def lost(self, output: str) -> int:
        waited = (outbox.lost for outbox in self.outboxes.values() if outbox.kind == output)
        return self.losses[output] + sum(waited)

    def health(self) -> dict[str, object]:
        """`ok` while predictions flow from every source and nothing is being lost."""
        stations = {n: s for n, s in self.stations.items() if s.failed or not s.ended}
        silent = [name for name, station in stations.items() if not station.flowing]
        dropping = [name for name, station in stations.items() if station.dropping]
        wanted = any(not station.settings.paused for station in self.stations.values())
        failing = wanted and len(silent) == len(stations)
        degraded = silent or dropping or self.history_trouble
        return {
            "status": "failing" if failing else "degraded" if degraded else "ok",
            "sources": len(stations),
            "not_flowing": silent,
            "dropping": dropping,
            "dropped_seconds": round(sum(s.dropped_s for s in self.stations.values()), 1),
            "history": self.history_trouble or "ok",
            "undelivered": sum(map(len, self.outboxes.values())),
            "encoder_share": self.encoder_share,
        }

    def _finish(self, segment: Segment) -> None:
        station = self.stations[segment.source]
        station.heard_until = segment.ended.timestamp()
        if station.remembered(segment):
            station.segments.append(segment)
            self.on_event(segment)
        else:  # it ended just before `forget` ran, so no output may send it
            self.on_forgotten_segment(segment)

    def _change(self, status: Status) -> None:
        station = self.stations[status.source]
        station.interruptions += status.status == "stalled" != station.status.status
        station.status = status
        if status.status != "connecting":
            troubled = station.failed or status.status in ("stalled", "dead_air")
            waited = timedelta(seconds=station.settings.dead_air_s * (status.status == "dead_air"))
            since = station.troubled_since or status.time - waited
            station.troubled_since = since if troubled else None
        if not station.flowing:
            station.prediction = None
        if not station.ended or station.failed:
            alarming = station.failed or status.status in ("stalled", "dead_air")
            words = filter(None, (status.source, status.status.replace("_", " "), status.reason))
            log.log(logging.WARNING if alarming else logging.INFO, "%s", ": ".join(words))
        self.on_event(status)
