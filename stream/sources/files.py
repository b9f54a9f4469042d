"""Sources that read local data: an audio file, or standard input."""

import asyncio
import logging
import os
import re
from collections.abc import AsyncGenerator, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from ..audio import MOST_CHANNELS, Floats, check_rate
from ..common.background import iterate_in_thread
from ..common.text import printable
from ..common.urls import may_hold_a_secret
from ..errors import GenrestreamError
from .inlet import (
    CATCH_UP_S,
    LIVE_SPEED,
    PIPE_LOST,
    Inlet,
    Read,
    Title,
    decode_stream,
    play,
    skip_seconds,
)
from .source import Source, SourceSettings

log = logging.getLogger("genrestream")

SAMPLE_BYTES = {"u8": 1, "s16le": 2, "s24le": 3, "s32le": 4, "f32le": 4}
NO_AUDIO = (
    "standard input holds no audio that can be streamed: "
    "for raw samples give --pcm FORMAT:RATE:CHANNELS, such as s16le:48000:2"
)


class File(Source):
    """An audio file or a named pipe, played at the configured speed."""

    recorded = True

    @staticmethod
    def accepts(input: str) -> bool:
        return not may_hold_a_secret(input)  # or a "missing file" error would show the secret

    @property
    def name(self) -> str:
        return Path(self.settings.input).stem

    def check(self) -> None:
        from ..audio.files import is_pipe_or_device, open_file

        path = Path(self.settings.input)
        if not is_pipe_or_device(path):
            open_file(path).close()

    async def run(self, inlet: Inlet, start_s: float = 0.0) -> None:
        from ..audio.decoding import decode_file
        from ..audio.files import is_pipe_or_device, tagged_title, truncation_notice

        path = Path(self.settings.input)
        if start_s and is_pipe_or_device(path):
            raise GenrestreamError(PIPE_LOST)

        def warn_if_truncated(share: float) -> None:
            if notice := truncation_notice(path, share):
                log.warning("%s", printable(notice))

        if not is_pipe_or_device(path):
            inlet.put(Title(await asyncio.to_thread(tagged_title, path)))
        blocks = skip_seconds(start_s, decode_file(path, warn_if_truncated))
        await play(iterate_in_thread(blocks), inlet, self.settings.speed)


class Pipe(Source):
    """Standard input, which carries either a container format or raw samples."""

    name = "stdin"

    def __init__(self, settings: SourceSettings) -> None:
        super().__init__(settings)
        self._pcm = Pcm(settings.pcm) if settings.pcm else None

    @staticmethod
    def accepts(input: str) -> bool:
        return input == "-"

    def check(self) -> None:
        if os.isatty(0):
            raise GenrestreamError("standard input is a terminal: pipe audio into `listen -`")

    async def run(self, inlet: Inlet, start_s: float = 0.0) -> None:
        if start_s:
            raise GenrestreamError(PIPE_LOST)
        chunks = iterate_in_thread(_standard_input())

        async def read() -> bytes:
            return await anext(chunks, b"")

        blocks = self._pcm.decode(read) if self._pcm else decode_stream(read, NO_AUDIO)
        await play(blocks, inlet, self.settings.speed * LIVE_SPEED, lead_s=CATCH_UP_S)


class Pcm:
    """A format of raw samples, parsed from FORMAT:RATE:CHANNELS, such as `s16le:48000:2`.

    The constructor raises GenrestreamError if the description is invalid.
    """

    def __init__(self, description: str) -> None:
        match = re.fullmatch(r"(\w+):([0-9]{1,9}):([0-9]{1,2})", description.lower())
        if not (match and match[1] in SAMPLE_BYTES and 1 <= int(match[3]) <= MOST_CHANNELS):
            raise GenrestreamError(
                f"raw samples are described as FORMAT:RATE:CHANNELS, such as s16le:48000:2, "
                f"where FORMAT is one of {', '.join(SAMPLE_BYTES)}"
            )
        self._format, self._rate, self._channels = match[1], int(match[2]), int(match[3])
        check_rate(self._rate)
        self.bytes_per_s = SAMPLE_BYTES[self._format] * self._channels * self._rate

    async def decode(self, read: Read) -> AsyncGenerator[Floats, None]:
        """Read raw samples in this format, and yield them as 16 kHz mono."""
        from ..audio.conversion import Converter

        converter = Converter(self._rate)
        frame_bytes, rest = SAMPLE_BYTES[self._format] * self._channels, None
        while data := await read():
            data = (rest or b"") + data
            whole = len(data) - len(data) % frame_bytes
            rest = data[whole:]
            yield converter.convert(self._samples(data[:whole]).reshape(-1, self._channels))
        if rest is None:
            raise GenrestreamError("standard input is empty: check the program that feeds it")

    def _samples(self, data: bytes) -> np.ndarray:
        if self._format == "s24le":  # numpy has no 24-bit type, so pad to 32 bits
            triples = np.frombuffer(data, np.uint8).reshape(-1, 3)
            return np.pad(triples, ((0, 0), (1, 0))).view("<i4")
        kind = self._format[0].replace("s", "i")
        return np.frombuffer(data, f"<{kind}{SAMPLE_BYTES[self._format]}")


def _standard_input() -> Iterator[bytes]:
    with suppress(OSError):
        while data := os.read(0, 65_536):
            yield data
