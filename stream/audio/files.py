"""Inspects audio files: opens them, reads their tags, and detects whether they are truncated."""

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
from .bitstreams import FRAME_HEADER_BYTES, parse_frame_header

CHUNK_BYTES = 65_536
ID3_HEADER_BYTES = 10  # the tag's optional footer has the same size
ID3_HEADER = re.compile(rb"ID3[\2-\4][^\xff](.)([\0-\x7f]{4})", re.DOTALL)
HAS_FOOTER = 0x10

LEAST_SHARE_PRESENT = 0.9  # a file with less of its declared length is reported as truncated
PLACEHOLDER = 0x7F  # a size with this top byte or more means unknown: the file came from a pipe
# Patterns that capture each format's size in bytes, with its byte order. The smaller size counts.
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
INDEXED_FORMATS = {"mov", "ape", "tta"}  # their index lists every packet
COUNTED_FORMATS = {"flac", "wv", "tak", "mpc", "mpc8"}  # their header has the sample count
# A tool that splits these formats copies whole frames, and may keep the longer original's header.
SPLITTABLE_FORMATS = {*COUNTED_FORMATS, "mp3"}
ID3V1_BYTES, APE_FOOTER_BYTES = 128, 32


def is_pipe_or_device(path: Path) -> bool:
    """Return whether the path exists but is neither a regular file nor a folder.

    Opening a pipe or a device may block for ever, and its data can be read only once.
    """
    return os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))


def read_chunks(path: Path) -> Iterator[bytes]:
    """Yield the bytes of a file, or of a pipe as they arrive. Raises GenrestreamError."""
    with _open_binary(path) as file:
        while data := file.read(CHUNK_BYTES):
            yield data


def id3_size(data: bytes, at: int = 0) -> int:
    """Return the size in bytes of the ID3v2 tag that starts at `data[at]`, or 0 if none does."""
    if not (tag := ID3_HEADER.match(data, at)):
        return 0
    size = sum(byte << 7 * i for i, byte in enumerate(reversed(tag[2])))
    return size + ID3_HEADER_BYTES * (2 if tag[1][0] & HAS_FOOTER else 1)


def read_head(path: Path) -> tuple[int, bytes]:
    """Return the offset of a file's first byte after any ID3v2 tags, and 64 KiB from there.

    Raises GenrestreamError if the file is empty, unreadable or not a regular file.
    """
    if is_pipe_or_device(path):
        raise GenrestreamError(f"{path} is a pipe or a device: save its audio as a file")
    with _open_binary(path) as file:
        start = 0
        while size := id3_size(head := file.read(CHUNK_BYTES)):
            start = file.seek(start + size)
    if not (start or head):
        raise GenrestreamError(f"{path} is empty: copy or export it again")
    return start, head


def open_file(path: Path) -> InputContainer:
    """Open an audio file with FFmpeg. Raises GenrestreamError if it is unreadable or not audio."""
    # Tag editors put ID3v2 before any format, but FFmpeg expects it before only a few.
    start, _ = read_head(path)
    container = _open_from(start, path)
    if not container.streams.audio:
        container.close()
        raise GenrestreamError(f"{path} has no sound track: give a file with audio")
    return container


def tagged_artist(path: Path) -> str:
    """Return the artist in a file's tags, or an empty string. Raises GenrestreamError."""
    return _read_tags(path).get("artist", "")


def tagged_title(path: Path) -> str | None:
    """Return `Artist - Title` from a file's tags, or the title alone if there is no artist.

    Return None if there is no title. Raises GenrestreamError if the file cannot be opened.
    """
    tags = _read_tags(path)
    artist, title = (tidy_title(tags.get(name)) for name in ("artist", "title"))
    return tidy_title(f"{artist} - {title}") if artist and title else title


def _read_tags(path: Path) -> dict[str, str]:
    """Return a file's tags by lower-case name. An ID3v2 tag overrides the format's native tags."""
    with open_file(path) as container:
        tags = [*container.streams.audio[0].metadata.items(), *container.metadata.items()]
    if read_head(path)[0]:
        with suppress(GenrestreamError), _open_from(0, path) as container:
            tags = [*container.metadata.items(), *tags]
    return {key.lower(): value for key, value in reversed(tags)}


def _open_from(start: int, path: Path) -> InputContainer:
    """Open a file with FFmpeg, ignoring the first `start` bytes."""
    # `file:` lets the name contain a colon. The whitelist stops a playlist from using the network.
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
def _open_binary(path: Path) -> Iterator[FileIO]:
    """Open a file for unbuffered reading, and turn any OSError into a GenrestreamError."""
    if os.path.isdir(path):
        raise GenrestreamError(f"{path} is a folder: name an audio file in it")
    try:
        with FileIO(path) as file:
            yield file
    except OSError as error:
        raise GenrestreamError(f"cannot read {path}: {error.strerror}; check the path") from error


@dataclass
class Progress:
    """The amount of a container's audio that has been decoded without error."""

    seconds: float = 0.0
    good_packets: int = 0
    last_good_packet: bytes = b""


def share_present(path: Path, container: InputContainer, progress: Progress) -> float:
    """Return the share of a file's declared length that was present when it was decoded.

    Return 1 if the file declares no length. A declared duration alone is not trusted: it may be a
    guess from the bit rate, count from the start of a broadcast, or be what a recorder planned.
    Sizes and indexes are trusted, because they are written after the audio.
    """
    format_name, stream = container.format.name.split(",")[0], container.streams.best("audio")
    assert stream
    if format_name in INDEXED_FORMATS:
        return _share(progress.good_packets, len(stream.index_entries))
    if format_name in SPLITTABLE_FORMATS and _ends_cleanly(
        path, format_name, progress.last_good_packet
    ):
        return 1.0
    if format_name in COUNTED_FORMATS:
        return _share(progress.seconds, float((stream.duration or 0) * (stream.time_base or 0)))
    start, head = read_head(path)
    return _share(path.stat().st_size - start, _stated_bytes(head))


def truncation_notice(path: Path, share: float) -> str | None:
    """Return a warning if `share`, the part of the file that is present, is under 90%, or None."""
    if share >= LEAST_SHARE_PRESENT:
        return None
    return (
        f"{path} is truncated or damaged: only {share:.0%} of it is there; copy or export it again"
    )


def _ends_cleanly(path: Path, format_name: str, packet: bytes) -> bool:
    """Return whether the file ends with a tag, or with `packet` as a complete frame.

    `packet` is the last packet that was decoded without error. A file that was cut off by accident
    almost never ends in either way.
    """
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - len(packet) - ID3V1_BYTES))
        tail = file.read()
    if tail[-ID3V1_BYTES:].startswith(b"TAG") or tail[-APE_FOOTER_BYTES:].startswith(b"APETAGEX"):
        return True
    # The MP3 decoder plays a part of a frame without complaint.
    is_partial = (
        format_name == "mp3"
        and len(packet) < parse_frame_header(packet.ljust(FRAME_HEADER_BYTES), 0)[1]
    )
    return tail.endswith(packet) and not is_partial


def _share(present: float, stated: float) -> float:
    return min(present / stated, 1.0) if stated > 0 else 1.0


def _stated_bytes(head: bytes) -> int:
    """Return the file size that a header declares, or 0 if it declares none."""
    for pattern, order in STATED_SIZES.items():
        if match := re.match(pattern, head, re.DOTALL):
            fields = [f if order == "big" else f[::-1] for f in match.groups() if f]
            return min(int.from_bytes(f) if f[0] < PLACEHOLDER else 0 for f in fields)
    return 0
