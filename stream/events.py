"""What genrestream tells the world, as frozen dataclasses and as JSON.

The names of the musical keys.

Keeps genres' names apart from the other words that outputs show in their place.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import ClassVar, Literal, Protocol, get_args

import msgspec

State = Literal["warming", "music", "speech", "noise", "silence"]
Condition = Literal["connecting", "live", "stalled", "dead_air", "ended"]
Trouble = Literal["down", "dead_air", "off_format", "test"]
ADVERT = "advert"  # in the history, the state of what a station has marked so
SOUND_IS_BACK = "the sound is back"  # the reason of a status that ends dead air


class Published:
    def to_json(self) -> str:
        """One line, as the WebSocket and the commands' `--json` give it."""
        return msgspec.json.encode(to_dict(self)).decode()


@dataclass(frozen=True)
class Prediction(Published):
    """What a source is playing now. One comes with each 0.5 s of audio."""

    type: ClassVar[str] = "prediction"
    source: str
    time: datetime
    position: float
    window: float
    state: State
    genre: str | None
    confidence: float
    sure: bool
    scores: dict[str, float]
    embedding: tuple[float, ...]
    bpm: float | None
    level_db: float
    peak_db: float
    title: str | None
    style: str | None = None
    style_sure: bool = False
    key: str | None = None
    track_start: float | None = None  # a position
    advert: bool = False


@dataclass(frozen=True)
class Segment(Published):
    """A finished stretch of one state and genre."""

    type: ClassVar[str] = "segment"
    source: str
    start: float
    end: float
    started: datetime
    ended: datetime
    state: State
    genre: str | None
    confidence: float
    sure: bool
    title: str | None
    id: str = ""
    style: str | None = None
    style_sure: bool = False
    bpm: float | None = None
    key: str | None = None
    advert: bool = False  # as the station has marked it
    # The history uses this to tell plays of one song from others. It is not part of the JSON.
    signature: bytes | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Status(Published):
    """A change in a source's condition."""

    type: ClassVar[str] = "status"
    source: str
    time: datetime
    status: Condition
    reason: str | None = None


@dataclass(frozen=True)
class Alert:
    """A trouble of one source, from its start to its end."""

    id: str
    source: str
    kind: Trouble
    started: datetime
    ended: datetime | None
    reason: str
    times: int = 1  # that the trouble began while the alert stood
    recovered: bool = False  # it ended as the source was well, and not as it was paused or removed


@dataclass(frozen=True)
class Answer(Published):
    """For a whole recording."""

    state: State
    genre: str | None
    confidence: float
    sure: bool
    scores: dict[str, float]
    bpm: float | None = None
    style: str | None = None
    style_sure: bool = False
    key: str | None = None
    truncated: bool = False  # its file holds less than its header promises
    model: str = ""  # the name of the model that gave the answer


Event = Prediction | Segment | Status


class Labelled(Protocol):
    @property
    def state(self) -> State: ...
    @property
    def genre(self) -> str | None: ...
    @property
    def sure(self) -> bool: ...
    @property
    def style(self) -> str | None: ...
    @property
    def style_sure(self) -> bool: ...


def label(event: Labelled) -> str:
    """The event in one word: its genre, `unsure`, or a state other than music."""
    if event.genre is None:
        return event.state
    return event.genre if event.sure else "unsure"


def sure_style(event: Labelled | None) -> str | None:
    """For outputs that carry only words, and so cannot say how sure they are."""
    return event.style if event and event.style_sure else None


def long_label(event: Labelled) -> str:
    """The label, and after it any style that is sure: `electronic (house)`."""
    return f"{label(event)} ({event.style})" if event.style_sure else label(event)


def guess(answer: Labelled) -> str:
    """The long label, with the best guess beside `unsure`."""
    return long_label(answer) + (f" ({answer.genre}?)" if answer.genre and not answer.sure else "")


def timestamp(time: datetime) -> str:
    return time.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def to_dict(record: Published) -> dict[str, object]:
    """Its JSON object."""
    return ({"type": record.type} if isinstance(record, Event) else {}) | fields_of(record)


def fields_of(record: Published | Alert) -> dict[str, object]:
    return {
        name: timestamp(value) if isinstance(value, datetime) else value
        for name, value in vars(record).items()
        if name != "signature"
    }


_TONICS = {
    "major": "C Db D Eb E F F# G Ab A Bb B",
    "minor": "C C# D Eb E F F# G G# A Bb B",
}
KEYS = tuple(f"{tonic} {mode}" for mode, tonics in _TONICS.items() for tonic in tonics.split())


def camelot(key: str | None) -> str | None:
    """Its place on the DJs' circle of fifths, on which C major is 8B and A minor 8A."""
    if key not in KEYS:
        return None
    is_minor, tonic = divmod(KEYS.index(key), 12)
    return f"{(7 * (tonic + 3 * is_minor) + 7) % 12 + 1}{'A' if is_minor else 'B'}"


def with_camelot(key: str | None) -> str:
    return f"{key} ({camelot(key)})" if key else ""


RESERVED = frozenset({*get_args(State), ADVERT, "unsure", "offline", "off air", "not monitored"})
MARK = " (genre)"


def distinct_names(genres: Sequence[str]) -> tuple[str, ...]:
    """The same names, but `noise` becomes `noise (genre)`. No two genres become one."""
    taken = RESERVED | {genre.casefold() for genre in genres}

    def marked(name: str) -> str:
        return marked(name + MARK) if name.casefold() in taken else name

    return tuple(marked(genre) if genre.casefold() in RESERVED else genre for genre in genres)
