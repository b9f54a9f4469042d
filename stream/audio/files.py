"""Opens audio files, or says why not.

Tells a file that has been cut short from one that is simply short.

A stated duration is no evidence by itself: it may be a guess from the bit rate, count from the
start of a broadcast, or be what a recorder intended. Sizes and indexes are written afterwards.
"""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from io import FileIO
from pathlib import Path
from typing import Literal

import av
from av.container import InputContainer

from ..common.text import tidy_title
from ..errors import GenrestreamError
from .bitstreams import HEADER_BYTES, frame_header

CHUNK_BYTES = 65_536
ID3_HEADER_BYTES = 10  # and as many in its footer, if it has one
ID3_HEADER = re.compile(rb"ID3[\2-\4][^\xff](.)([\0-\x7f]{4})", re.DOTALL)
HAS_FOOTER = 0x10


def is_pipe_or_device(path: Path) -> bool:
    """Opening such a thing may wait for ever, and what is read from it is gone."""
    return os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))


def read_chunks(path: Path) -> Iterator[bytes]:
    """A file's bytes, or a pipe's as they come."""
    with _reading(path) as file:
        while data := file.read(CHUNK_BYTES):
            yield data


def id3_size(data: bytes, at: int = 0) -> int:
    """Of the whole ID3v2 tag that starts there; 0 if none does."""
    if not (tag := ID3_HEADER.match(data, at)):
        return 0
    size = sum(byte << 7 * i for i, byte in enumerate(reversed(tag[2])))
    return size + ID3_HEADER_BYTES * (2 if tag[1][0] & HAS_FOOTER else 1)


def read_head(path: Path) -> tuple[int, bytes]:
    """Where a file's own format starts, past any ID3v2 tags, and its first bytes from there."""
    if is_pipe_or_device(path):
        raise GenrestreamError(f"{path} is a pipe or a device: save its audio as a file")
    with _reading(path) as file:
        start = 0
        while size := id3_size(head := file.read(CHUNK_BYTES)):
            start = file.seek(start + size)
    if not (start or head):
        raise GenrestreamError(f"{path} is empty: copy or export it again")
    return start, head


def open_file(path: Path) -> InputContainer:
    """Open a file that holds sound, or raise GenrestreamError with the reason why not."""
    # Taggers put ID3v2 before any format, but FFmpeg expects it before only a few.
    start, _ = read_head(path)
    container = _open_from(start, path)
    if not container.streams.audio:
        container.close()
        raise GenrestreamError(f"{path} has no sound track: give a file with audio")
    return container


def tagged_artist(path: Path) -> str:
    return _tags(path).get("artist", "")


def tagged_title(path: Path) -> str | None:
    """As `Artist - Title`."""
    tags = _tags(path)
    artist, title = (tidy_title(tags.get(name)) for name in ("artist", "title"))
    return tidy_title(f"{artist} - {title}") if artist and title else title


def _tags(path: Path) -> dict[str, str]:
    """From a file's ID3v2 tag, or else its format's own. Raises as `open_file` does."""
    with open_file(path) as container:
        tags = [*container.streams.audio[0].metadata.items(), *container.metadata.items()]
    if read_head(path)[0]:
        with suppress(GenrestreamError), _open_from(0, path) as container:
            tags = [*container.metadata.items(), *tags]
    return {key.lower(): value for key, value in reversed(tags)}


def _open_from(start: int, path: Path) -> InputContainer:
    # `file:` keeps a name with a colon a file name; the list keeps a playlist offline.
    url = f"subfile,,start,{start},end,0,,:file:{path}" if start else f"file:{path}"
    try:
        return av.open(
            url, options={"protocol_whitelist": "file,subfile"}, metadata_errors="replace"
        )
    except (av.FFmpegError, OSError) as error:
        raise GenrestreamError(
            f"{path} is not audio, or is truncated or damaged: check that it plays"
        ) from error


@contextmanager
def _reading(path: Path) -> Iterator[FileIO]:
    if os.path.isdir(path):
        raise GenrestreamError(f"{path} is a folder: name an audio file in it")
    try:
        with FileIO(path) as file:
            yield file
    except OSError as error:
        raise GenrestreamError(f"cannot read {path}: {error.strerror}; check the path") from error


LEAST_SHARE_PRESENT = 0.9  # of what a file says that it holds
PLACEHOLDER = 0x7F  # a size whose top byte is this or more was written to a pipe, before the end
# Where a format states its size in bytes. Of two sizes, the smaller counts.
STATED_SIZES: dict[bytes, Literal["little", "big"]] = {
    rb"RIFF(.{4})(?:WAVE.*?data(.{4}))?": "little",  # WAV, AVI
    rb"(?:RF|BW)64.{8}ds64.{4}(.{8})": "little",
    rb"riff.{12}(.{8})": "little",  # Wave64
    rb"DSD .{8}(.{8})": "little",  # DSF
    rb"\x30\x26\xb2\x75.*?\xa1\xdc\xab\x8c.{36}(.{8})": "little",  # WMA
    rb"FORM(.{4})": "big",  # AIFF
    rb"FRM8(.{8})": "big",  # DSDIFF
    rb"caff.*?data(\0.{7})": "big",
    rb"\.snd.{4}(.{4})": "big",  # AU
    rb"\x1a\x45\xdf\xa3.{,64}?\x18\x53\x80\x67\x01(.{7})": "big",  # Matroska, WebM
    rb"\xff.{,37}?(?:Xing|Info)\0\0\0[\x03\x07\x0b\x0f].{4}(.{4})": "big",  # MP3
}
INDEXED_FORMATS = {"mov", "ape", "tta"}  # they list every packet
COUNTED_FORMATS = {"flac", "wv", "tak", "mpc", "mpc8"}  # they state their samples
# A splitter copies whole frames of these, and may leave the header of the longer original.
SPLITTABLE_FORMATS = {*COUNTED_FORMATS, "mp3"}
ID3V1_BYTES, APE_FOOTER_BYTES = 128, 32


@dataclass
class Progress:
    """How the decoding of a container went."""

    seconds: float = 0.0
    good_packets: int = 0
    last_good_packet: bytes = b""


def share_present(path: Path, container: InputContainer, progress: Progress) -> float:
    """How much there is of what a decoded file says that it holds; 1 if it does not say."""
    form, stream = container.format.name.split(",")[0], container.streams.best("audio")
    assert stream
    if form in INDEXED_FORMATS:
        return _share(progress.good_packets, len(stream.index_entries))
    if form in SPLITTABLE_FORMATS and _ends_neatly(path, form, progress.last_good_packet):
        return 1.0
    if form in COUNTED_FORMATS:
        return _share(progress.seconds, float((stream.duration or 0) * (stream.time_base or 0)))
    start, head = read_head(path)
    return _share(path.stat().st_size - start, _stated_bytes(head))


def truncation_notice(path: Path, share: float) -> str | None:
    if share >= LEAST_SHARE_PRESENT:
        return None
    return (
        f"{path} is truncated or damaged: only {share:.0%} of it is there; copy or export it again"
    )


def _ends_neatly(path: Path, form: str, packet: bytes) -> bool:
    """With a whole frame or a tag. What was cut off by accident almost never does."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - len(packet) - ID3V1_BYTES))
        tail = file.read()
    if tail[-ID3V1_BYTES:].startswith(b"TAG") or tail[-APE_FOOTER_BYTES:].startswith(b"APETAGEX"):
        return True
    # The MP3 decoder plays a part of a frame without complaint.
    is_part = form == "mp3" and len(packet) < frame_header(packet.ljust(HEADER_BYTES), 0)[1]
    return tail.endswith(packet) and not is_part


def _share(present: float, stated: float) -> float:
    return min(present / stated, 1.0) if stated > 0 else 1.0


def _stated_bytes(head: bytes) -> int:
    """0 if the header does not say."""
    for pattern, order in STATED_SIZES.items():
        if match := re.match(pattern, head, re.DOTALL):
            fields = [f if order == "big" else f[::-1] for f in match.groups() if f]
            return min(int.from_bytes(f) if f[0] < PLACEHOLDER else 0 for f in fields)
    return 0
