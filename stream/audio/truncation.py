"""Tells a file that has been cut short from one that is simply short."""

import re
import struct
from pathlib import Path

import av
from av.container import InputContainer

# These carry no length that FFmpeg passes on: it works one out from the size of the file.
GUESSED_LENGTH_FORMATS = {"wav", "mp3", "aac", "ac3", "eac3", "mpeg", "mpegts"}
UNKNOWN_RIFF_BYTES = 0x7FFF_0000  # programs that write to a pipe state this size or more
CODEC_DELAY_S = 0.5


def share_present(path: Path, container: InputContainer, decoded_s: float) -> float:
    """How much there is of what the file says that it holds; 1 if it does not say."""
    if container.format.name in GUESSED_LENGTH_FORMATS:
        start, stated = _stated_extent(path) if path.is_file() else (0, 0)
        return (path.stat().st_size - start) / stated if stated else 1.0
    stream, stated_s = container.streams.best("audio"), 0.0
    if stream and stream.duration and stream.time_base:
        stated_s = float(stream.duration * stream.time_base)
    elif container.duration and not container.streams.video:
        stated_s = container.duration / av.time_base
    return (decoded_s + CODEC_DELAY_S) / stated_s if stated_s > 0 else 1.0


def _stated_extent(path: Path) -> tuple[int, int]:
    """Where the audio starts, and its size by a WAV's RIFF header or an MP3's Xing header."""
    start = 0
    with path.open("rb") as file:
        head = file.read(64)
        if head.startswith(b"RIFF"):
            size = int.from_bytes(head[4:8], "little")
            return 0, size if size < UNKNOWN_RIFF_BYTES else 0
        if head.startswith(b"ID3"):  # its size has seven bits to a byte
            start = file.seek(10 + sum(b << 7 * i for i, b in enumerate(reversed(head[6:10]))))
            head = file.read(64)
    if xing := re.search(rb"(?:Xing|Info)(.{12})", head, re.DOTALL):
        flags, _, size = struct.unpack(">III", xing[1])
        return start, size if flags & 3 == 3 else 0  # both counts are present
    return 0, 0
