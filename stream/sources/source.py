"""What every source of audio is told, and must offer.

The service makes sources to name and check them, and only workers run them. So a source imports
what is slow to load (FFmpeg, numba) inside `check` and `run`.
"""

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
    input: Text
    model: Text = defaults.MODEL
    silence_db: Annotated[float, Meta(gt=-120, lt=0)] = defaults.SILENCE_DB
    bpm_range: tuple[float, float] = defaults.BPM_RANGE
    dead_air_s: Annotated[float, Meta(ge=2, le=86_400)] = 30.0
    stall_s: Annotated[float, Meta(ge=1, le=3_600)] = 10.0
    channels: tuple[Channel, ...] = ()  # of a sound card
    charset: Text | None = None  # of a station's titles
    pcm: Text | None = None  # of raw samples on standard input, or that are pushed
    title_file: Text | None = None
    speed: Annotated[float, Meta(gt=0, le=100_000)] = 1.0  # of files, pipes and the demo
    paused: bool = False
    clips: bool | None = None  # by default, only of a station
    timezone: Text | None = None
    dayparts: dict[Name, str] | None = None  # each one's start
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
    endless = False  # it cannot wait for the analysis, and is tried again whenever it stops
    recorded = False  # what it plays is not happening now
    public = False  # anyone could record it
    awaited: str | None = None  # its status's reason, if it cannot start by itself

    def __init__(self, settings: SourceSettings) -> None:
        """Raises GenrestreamError for settings that can never work."""
        self.settings = settings

    @property
    def real_time(self) -> bool:
        return self.endless or self.settings.speed == 1

    @property
    def on_air(self) -> bool:
        """Whether it belongs in the history."""
        return self.real_time and not self.recorded

    @property
    def may_be_clipped(self) -> bool:
        wanted = self.public if self.settings.clips is None else self.settings.clips
        return wanted and self.on_air

    @staticmethod
    def accepts(input: str) -> bool:
        raise NotImplementedError

    @property
    def name(self) -> str:
        """For a source that the user has not named. It holds no secret."""
        raise NotImplementedError

    def check(self) -> None:
        """Raise GenrestreamError if the source is plainly not there."""

    async def recall(self, name: str, *, has_played: bool) -> None:
        """Keep a record of what is played under this name, for later workers and daemons.

        If the name `has_played` before, go on from the record that was kept then.
        """

    async def wait(self, seconds: float) -> None:
        """Until it is worth trying again."""
        await asyncio.sleep(seconds)

    async def run(self, inlet: Inlet, start_s: float = 0.0) -> None:
        """Put audio in the inlet until it ends. Raises GenrestreamError if it breaks off.

        An earlier worker has played it as far as `start_s`. What is live just goes on.
        """
        raise NotImplementedError
