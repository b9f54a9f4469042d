"""The base class of every source of audio, and the settings of a source."""

import asyncio
from typing import Annotated

from msgspec import Meta

from .. import defaults
from ..common.calendars import Calendar
from ..defaults import Settings, Text
from .inlet import Inlet

Channel = Annotated[int, Meta(ge=1, le=64)]
Name = Annotated[str, Meta(min_length=1, max_length=64)]


class SourceSettings(Settings, frozen=True):
    """The configuration of one source. Each field is a key in the configuration file."""

    input: Text
    model: Text = defaults.MODEL
    silence_db: Annotated[float, Meta(gt=-120, lt=0)] = defaults.SILENCE_DB
    bpm_range: tuple[float, float] = defaults.BPM_RANGE
    dead_air_s: Annotated[float, Meta(ge=2, le=86_400)] = 30.0
    stall_s: Annotated[float, Meta(ge=1, le=3_600)] = 10.0
    channels: tuple[Channel, ...] = ()  # the sound card's channels to listen to
    charset: Text | None = None  # the encoding of a station's titles
    pcm: Text | None = None  # FORMAT:RATE:CHANNELS of raw samples, piped or pushed
    title_file: Text | None = None
    speed: Annotated[float, Meta(gt=0, le=100_000)] = 1.0  # for files, pipes and the demo
    paused: bool = False
    clips: bool | None = None  # whether to keep audio clips; by default, only for stations
    timezone: Text | None = None
    dayparts: dict[Name, str] | None = None  # the start time of each daypart
    expect: Annotated[tuple[Name, ...], Meta(max_length=100)] = ()
    expect_share: Annotated[float, Meta(gt=0, le=1)] = 0.5
    expect_minutes: Annotated[float, Meta(ge=0.25, le=1440)] = 60.0

    def __post_init__(self) -> None:
        defaults.checked_bpm_range(self.bpm_range)
        Calendar.of(self.timezone, self.dayparts)

    @property
    def calendar(self) -> Calendar:
        return Calendar.of(self.timezone, self.dayparts)


class Source:
    """One input of audio, such as a station, a sound card or a file.

    To add a kind of source, subclass this class, implement `accepts`, `name` and `run`, and list
    the subclass in `KINDS` in `kinds.py`. The other methods are optional. `files.File` and
    `demo.Demo` are short examples.

    Set the class attributes that apply:

    - `endless`: the audio is live and cannot wait. It is dropped if the analysis falls behind, and
      `run` is called again, after a pause, whenever it returns, fails or stalls.
    - `recorded`: the audio is not happening now, so it is not stored in the history.
    - `public`: anyone could record this audio, so clips of it are kept by default.
    - `waiting_reason`: the source cannot start until `wait` returns. Its status shows this text.

    A source may use `self.settings`, `audio.conversion.Converter` to get 16 kHz mono,
    `inlet.decode_stream` to decode bytes, `inlet.play` to pace audio that comes faster than real
    time, `common.background` for blocking code, and `common.http_client` for HTTP.

    A source must never:

    - block in an async method, because all the sources of a worker share one event loop;
    - open anything in `__init__`, because the service creates sources only to validate them;
    - import FFmpeg, numba or aiohttp at the top of its module, which the service loads too;
    - put its URL in a name, an error or a log line, because a URL may hold a password.
    """

    endless = False
    recorded = False
    public = False
    waiting_reason: str | None = None

    def __init__(self, settings: SourceSettings) -> None:
        """Validate and store the settings. Raises GenrestreamError if they can never work."""
        self.settings = settings

    @property
    def real_time(self) -> bool:
        """Return whether the audio is played at its natural speed."""
        return self.endless or self.settings.speed == 1

    @property
    def on_air(self) -> bool:
        """Return whether the audio is happening now, and so belongs in the history."""
        return self.real_time and not self.recorded

    @property
    def allows_clips(self) -> bool:
        """Return whether the history may keep clips of this source's audio."""
        wanted = self.public if self.settings.clips is None else self.settings.clips
        return wanted and self.on_air

    @staticmethod
    def accepts(input: str) -> bool:
        """Return whether this kind of source handles the input that the user gave."""
        raise NotImplementedError

    @property
    def name(self) -> str:
        """Return the name to use if the user gave none. It must not reveal a secret."""
        raise NotImplementedError

    def check(self) -> None:
        """Raise GenrestreamError if the input is clearly missing, such as a file or a device.

        A worker calls this in a thread before it starts the source, so this method may block.
        """

    async def recall(self, name: str, *, has_played: bool) -> None:
        """Start keeping a record on disk of the audio played under `name`, to avoid repeats.

        The worker calls this before `run`, if the source is stored in a history. If `has_played` is
        true, load the record that an earlier worker left.
        """

    async def wait(self, seconds: float) -> None:
        """Wait before the next call of `run`. `seconds` is the pause that the worker suggests."""
        await asyncio.sleep(seconds)

    async def run(self, inlet: Inlet, start_s: float = 0.0) -> None:
        """Put audio and titles into the queue `inlet` until the audio ends or is cancelled.

        Audio is a float32 array of 16 kHz mono samples, and a title is an `inlet.Title`. Raise
        GenrestreamError, with a message for the user, if the input fails. Release devices and
        processes in a `finally` block.

        `start_s` is how much audio an earlier worker has already played. A file skips that much,
        and a live source ignores it.
        """
        raise NotImplementedError
