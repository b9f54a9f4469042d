"""What a daemon hands to the store."""

from dataclasses import dataclass, field
from typing import NamedTuple

from ..events import Alert, Segment


class ModelName(NamedTuple):
    name: str  # a bundled model's, or a file's without its folder
    digest: str  # tells one training of that name from another


class Outage(NamedTuple):
    """A time, in Unix seconds, in which a source was listened to and gave no audio."""

    id: str
    source: str
    started: float
    ended: float
    reason: str


class QueuedMessage(NamedTuple):
    """An event that a webhook or a broker has not yet taken."""

    id: str
    source: str
    payload: str


class Clip(NamedTuple):
    """A few seconds of a segment."""

    id: str  # the segment's
    source: str
    started: float
    ended: float
    audio: bytes  # Ogg Opus
    descriptors: bytes  # a Window, in MessagePack; empty unless it is music


class Window(NamedTuple):
    """What training needs of a segment."""

    families: dict[str, int]  # names and versions, in the order of the values
    steps: int
    values: bytes  # little-endian float32


class Comparison(NamedTuple):
    """A new model against the present one, on corrections that neither has learned from."""

    corrections: int
    present_right: int
    new_right: int
    agreement: float  # the share of other music for which both name the same genre


@dataclass
class RecordBatch:
    """Each record stands under its id, and takes the place of any that was stored under it."""

    segments: dict[str, tuple[Segment, ModelName]] = field(default_factory=dict)
    outages: dict[str, Outage] = field(default_factory=dict)
    alerts: dict[str, Alert] = field(default_factory=dict)
    # By destination and id. None stands for one that was delivered.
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
