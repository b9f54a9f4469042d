"""All that the service and a worker say to each other. Nothing in it is tied to one machine."""

from datetime import datetime

import msgspec

from ..events import Prediction, Segment, Status
from ..sources.push import Piece
from ..sources.source import SourceSettings
from ..store.records import Clip, Outage

HEARTBEAT_S = 1.0


class Message(msgspec.Struct, tag=True, frozen=True, array_like=True):
    pass


class Load(Message, frozen=True):
    """Make a model ready. The Answer describes it."""

    digest: str
    origin: str  # for error messages
    content: bytes


class Keep(Message, frozen=True):
    """Let go of all other models."""

    digests: frozenset[str]


class Check(Message, frozen=True):
    """The Answer is a refusal if the source is plainly not there."""

    settings: SourceSettings


class Try(Message, frozen=True):
    """The Answer is a refusal unless the station plays. Until then, no other order is heard."""

    settings: SourceSettings


class Start(Message, frozen=True):
    source: str
    settings: SourceSettings
    digest: str  # of a loaded model
    heard_until: float = 0.0  # Unix time: what a station repeats of the time before is skipped
    position: float = 0.0  # where an earlier worker left off
    clips: bool = False
    title: str | None = None
    recorded: bool = False  # without a history, nothing about the source is written to disk


class Switch(Message, frozen=True):
    """Go on, without a gap, with a loaded model of the same `build`."""

    source: str
    digest: str


class Retitle(Message, frozen=True):
    """In place of the source's own titles; with None, no longer."""

    source: str
    title: str | None


class Pushed(Message, frozen=True):
    source: str
    piece: Piece


class Stop(Message, frozen=True):
    source: str


class ModelFacts(msgspec.Struct, frozen=True):
    genres: tuple[str, ...]
    points: dict[str, list[list[float]]]  # some of each genre's examples, for the monitor's map
    styles: dict[str, list[str]] = {}  # by genre
    build: str = ""  # a playing source can switch between models that have the same
    teachable: bool = False
    recipe: str = ""
    has_costly_encoder: bool = False


class Answer(Message, frozen=True):
    """One for each Load, Check and Try, in their order."""

    refusal: str | None = None
    facts: ModelFacts | None = None
    title: str | None = None


class Predicted(Message, frozen=True):
    event: Prediction


class Finished(Message, frozen=True):
    event: Segment


class Changed(Message, frozen=True):
    event: Status


class Unfinished(Message, frozen=True):
    """The open segment, which stands as it is if the worker is lost."""

    source: str
    segment: Segment | None
    turn: datetime | None = None  # where another track may have begun


class Clipped(Message, frozen=True):
    clip: Clip


class Down(Message, frozen=True):
    """An outage has begun, grown or ended."""

    outage: Outage


class Dropped(Message, frozen=True):
    source: str
    seconds: float


class Heard(Message, frozen=True):
    """The costly encoder has heard this much more of a source."""

    source: str
    seconds: float


class Ended(Message, frozen=True):
    """The last word on a source."""

    source: str
    reason: str
    failed: bool = False


class Logged(Message, frozen=True):
    level: int
    text: str


class Alive(Message, frozen=True):
    cpu_s: float  # since the last one


Question = Load | Check | Try
Order = Question | Keep | Start | Switch | Retitle | Pushed | Stop
News = Predicted | Finished | Changed | Unfinished | Clipped | Down | Dropped | Heard
Report = News | Ended | Answer | Logged | Alive
