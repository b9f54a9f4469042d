"""The plain values that other packages exchange with the store. This module does no I/O."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, cast

from ..events import ADVERT, Alert, Segment, State
from ..signatures import StoredSound

Span = tuple[float, float]  # a start and an end, in Unix time


def outside(span: Span, period: Span) -> list[Span]:
    """Return the parts of `span` that lie outside `period`. There are at most two."""
    (start, end), (since, until) = span, period
    parts = ((start, min(end, since)), (max(start, until), end))
    return [(first, last) for first, last in parts if first < last]


def outside_all(spans: list[Span], periods: Iterable[Span]) -> list[Span]:
    """Return the parts of `spans` that lie outside all of `periods`."""
    for period in periods:
        spans = [part for span in spans for part in outside(span, period)]
    return spans


def source_hash(source: str) -> str:
    """Return the hash that stands for a source's name in the table of forgotten periods."""
    return hashlib.sha256(source.encode()).hexdigest()[:16]


class ForgottenPeriod(NamedTuple):
    """A period of one source that `genrestream forget` has deleted."""

    number: int
    source_hash: str
    since: float
    until: float

    def holds(self, source: str, time: float) -> bool:
        """Return whether this period belongs to `source` and includes the Unix time `time`."""
        return self.since <= time < self.until and source_hash(source) == self.source_hash


class ModelName(NamedTuple):
    """The name and the digest that identify the model which labelled a segment."""

    name: str  # a bundled model's name, or a file's name without its folder
    digest: str  # tells apart two models that have the same name


class SegmentRow(NamedTuple):
    """A segment as it is read from the history, with any correction by the owner applied."""

    source: str
    started: float  # Unix time
    ended: float
    state: State
    genre: str | None
    confidence: float
    sure: bool
    title: str | None
    id: str | None = None
    model: str | None = None
    style: str | None = None
    style_sure: bool = False
    bpm: float | None = None
    key: str | None = None
    advert: bool = False
    signature: bytes | None = None
    superseded: bool = False  # the clock was set back, and a newer row has its time too
    slogan: bool = False  # the title is a station's slogan or a show's name, not a song's
    corrected: Literal["owner", "song"] | None = None  # "song": an earlier play was corrected
    change: str | None = None  # the id of the change that made that correction
    original: "SegmentRow | None" = None  # the same row before the correction

    @property
    def seconds(self) -> float:
        return self.ended - self.started

    @property
    def sound(self) -> StoredSound:
        """Return the tempo, key, uncorrected genre and mean chroma, for comparing two plays."""
        return StoredSound(self.bpm, self.key, (self.original or self).genre, self.signature)

    def with_advert_state(self) -> "SegmentRow":
        """Return the row with the state `advert` and no genre or title if it is an advert.

        An advert counts as neither music nor talk, whatever it sounded like. Any other row is
        returned unchanged.
        """
        if not self.advert:
            return self
        marked = SegmentRow(
            self.source, self.started, self.ended, cast(State, ADVERT), None, 1, True, None
        )
        return marked._replace(
            id=self.id, model=self.model, advert=True, superseded=self.superseded
        )

    def within(self, since: float, until: float) -> "SegmentRow":
        """Return the row with its times cut to the period from `since` to `until`."""
        start = max(self.started, since)
        # In a history of version 1, a row can end before it starts.
        return self._replace(started=start, ended=max(min(self.ended, until), start))


class Outage(NamedTuple):
    """A period, in Unix time, in which a source was listened to but gave no audio."""

    id: str
    source: str
    started: float
    ended: float
    reason: str


class QueuedMessage(NamedTuple):
    """An event that waits to be delivered to a webhook or an MQTT broker."""

    id: str
    source: str
    payload: str


class Clip(NamedTuple):
    """A few seconds of a segment's audio, and the descriptors that a model can learn from."""

    id: str  # the segment's id
    source: str
    started: float
    ended: float
    audio: bytes  # Ogg Opus
    descriptors: bytes  # a StoredWindow, in MessagePack; empty unless the segment is music


class StoredWindow(NamedTuple):
    """The descriptor values of a window of audio, which is `steps` half-second steps long."""

    families: dict[str, int]  # each descriptor family's name and version, in the values' order
    steps: int
    values: bytes  # little-endian float32


class Comparison(NamedTuple):
    """The scores of a new model and the model in use, on corrections that neither has learned."""

    corrections: int
    present_right: int
    new_right: int
    agreement: float  # the share of other music for which both name the same genre


@dataclass
class RecordBatch:
    """Records to write in one transaction, by id. Each replaces any stored record with its id."""

    segments: dict[str, tuple[Segment, ModelName]] = field(default_factory=dict)
    outages: dict[str, Outage] = field(default_factory=dict)
    alerts: dict[str, Alert] = field(default_factory=dict)
    # By destination and id. None deletes a message that has been delivered.
    messages: dict[tuple[str, str], QueuedMessage | None] = field(default_factory=dict)

    def __or__(self, newer: "RecordBatch") -> "RecordBatch":
        return RecordBatch(
            self.segments | newer.segments,
            self.outages | newer.outages,
            self.alerts | newer.alerts,
            self.messages | newer.messages,
        )

    def __bool__(self) -> bool:
        return bool(self.segments or self.outages or self.alerts or self.messages)
