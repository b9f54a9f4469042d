"""The events and answers that genrestream publishes, and their forms as JSON and as text.

docs/events.md describes every field.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import ClassVar, Literal, Protocol, get_args

import msgspec

State = Literal["warming", "music", "speech", "noise", "silence"]
Condition = Literal["connecting", "live", "stalled", "dead_air", "ended"]
AlertKind = Literal["down", "dead_air", "off_format", "test"]
ADVERT = "advert"  # the history's state for audio that the station has marked as an advert
SOUND_IS_BACK = "the sound is back"  # the reason of a status that ends dead air
# Outputs show these labels in place of a genre, so no genre may have such a name.
RESERVED = frozenset({*get_args(State), ADVERT, "unsure", "offline", "off air", "not monitored"})
GENRE_SUFFIX = " (genre)"
_TONICS = {
    "major": "C Db D Eb E F F# G Ab A Bb B",
    "minor": "C C# D Eb E F F# G G# A Bb B",
}
KEYS = tuple(f"{tonic} {mode}" for mode, tonics in _TONICS.items() for tonic in tonics.split())


class Published:
    """The base class of the records that users receive as JSON."""

    def to_json(self) -> str:
        """Return the record as one line of JSON, as the WebSocket and `--json` give it."""
        return msgspec.json.encode(to_dict(self)).decode()


@dataclass(frozen=True)
class Prediction(Published):
    """An immutable event that says what a source is playing now, sent for every 0.5 s of audio.

    `position` is the number of seconds of audio so far, and `window` is how many of the latest
    seconds the descriptors cover. `confidence` is the probability that `genre` is correct, and
    `sure` says whether the genre is reliable enough to show.

    Unless `state` is "music", `genre`, `style`, `bpm` and `key` are None, all `scores` are 0, and
    `confidence` and `sure` refer to the state.
    """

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
    track_start: float | None = None  # the `position` at which the track seems to have started
    advert: bool = False


@dataclass(frozen=True)
class Segment(Published):
    """An immutable event for one play of a track, or for one period of speech, noise or silence.

    `start` and `end` are positions in seconds of audio. `started` and `ended` are the same moments
    as UTC times. The state, genre, tempo and key are computed from all of the segment's audio, so
    they may differ from the predictions that were sent meanwhile.
    """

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
    advert: bool = False  # the station has marked the audio as an advert
    # The history uses this to tell plays of one song from others. It is not part of the JSON.
    signature: bytes | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Status(Published):
    """An immutable event that says that a source has started, failed, recovered or ended.

    `reason` explains the change in words for people, where there is an explanation.
    """

    type: ClassVar[str] = "status"
    source: str
    time: datetime
    status: Condition
    reason: str | None = None


@dataclass(frozen=True)
class Alert:
    """A problem with one source, such as dead air. `ended` is None while the problem lasts."""

    id: str
    source: str
    kind: AlertKind
    started: datetime
    ended: datetime | None
    reason: str
    times: int = 1  # how often the problem began while the alert was open
    recovered: bool = False  # the source works again, as opposed to being paused or removed


@dataclass(frozen=True)
class Answer(Published):
    """The immutable result of classifying a whole file.

    The fields that a Prediction also has mean the same here, but are computed from all the audio.
    """

    state: State
    genre: str | None
    confidence: float
    sure: bool
    scores: dict[str, float]
    bpm: float | None = None
    style: str | None = None
    style_sure: bool = False
    key: str | None = None
    truncated: bool = False  # the file is shorter than its header says
    model: str = ""  # the name of the model that gave the answer


Event = Prediction | Segment | Status


class Labelled(Protocol):
    """Any record with a state, a genre and a style, such as a Prediction, Segment or Answer."""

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
    """Return the genre if it is reliable (`sure`), `unsure` for other music, or else the state."""
    if event.genre is None:
        return event.state
    return event.genre if event.sure else "unsure"


def sure_style(event: Labelled | None) -> str | None:
    """Return the event's style (its subgenre) if that is reliable enough to show, or else None."""
    return event.style if event and event.style_sure else None


def long_label(event: Labelled) -> str:
    """Return the event's `label`, followed by its style if reliable: `electronic (house)`."""
    return f"{label(event)} ({event.style})" if event.style_sure else label(event)


def label_with_guess(answer: Labelled) -> str:
    """Return `long_label`'s text, with the likeliest genre added to `unsure`: `unsure (jazz?)`."""
    return long_label(answer) + (f" ({answer.genre}?)" if answer.genre and not answer.sure else "")


def timestamp(time: datetime) -> str:
    """Format a time in ISO 8601, in UTC and to the millisecond: `2026-01-01T20:15:03.500Z`."""
    return time.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def to_dict(record: Published) -> dict[str, object]:
    """Return the record's JSON object as a dict, with a `type` field if the record is an event."""
    return ({"type": record.type} if isinstance(record, Event) else {}) | fields_of(record)


def fields_of(record: Published | Alert) -> dict[str, object]:
    """Return the record's fields by name, except `signature`, with its times formatted as text."""
    return {
        name: timestamp(value) if isinstance(value, datetime) else value
        for name, value in vars(record).items()
        if name != "signature"
    }


def camelot(key: str | None) -> str | None:
    """Return a key's code on the DJs' Camelot wheel, such as `8A` for A minor, or None."""
    if key not in KEYS:
        return None
    is_minor, tonic = divmod(KEYS.index(key), 12)
    return f"{(7 * (tonic + 3 * is_minor) + 7) % 12 + 1}{'A' if is_minor else 'B'}"


def with_camelot(key: str | None) -> str:
    """Format a key with its Camelot code, as in `A minor (8A)`. Return "" if there is no key."""
    return f"{key} ({camelot(key)})" if key else ""


def distinct_names(genres: Sequence[str]) -> tuple[str, ...]:
    """Return the genre names, with a suffix on any that outputs use for a state or status.

    For example, `noise` becomes `noise (genre)`. Different genres keep different names.
    """
    taken = RESERVED | {genre.casefold() for genre in genres}

    def with_suffix(name: str) -> str:
        return with_suffix(name + GENRE_SUFFIX) if name.casefold() in taken else name

    return tuple(with_suffix(name) if name.casefold() in RESERVED else name for name in genres)
