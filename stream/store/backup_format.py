"""The backup file: an uncompressed ZIP archive of a manifest and the stored files."""

import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

import msgspec

from ..errors import GenrestreamError
from .clips import Clips
from .lessons import Lessons
from .scratch import flush_file, require_space
from .stations import Stations

VERSION = 1
MANIFEST = "genrestream-backup.json"  # always the first member, so it identifies the file
HISTORY = "history.sqlite"
STATIONS = "stations.sqlite"
LESSONS = "lessons.sqlite"
CLIPS = "clips.sqlite"
TOKENS = ("token", "owner-token", "push-token")  # as they are named in the data folder
MEMBERS = (HISTORY, STATIONS, LESSONS, CLIPS, *TOKENS)

LARGEST_MANIFEST_BYTES = 100_000  # ours are a few hundred
BLOCK_BYTES = 1_000_000  # of a member at a time
_FIRST_NAME_AT_BYTES = 30  # the length of the fixed part of a ZIP member's header


class _Versioned(msgspec.Struct, frozen=True):
    version: int


class Manifest(_Versioned, frozen=True):
    made: datetime
    history: bytes  # the path that it had, which need not be valid text
    members: list[str]


def database_paths(history: Path) -> dict[str, Path]:
    """Where a daemon keeps each of a backup's databases, given the history's configured path."""
    real = history.resolve()
    return {
        HISTORY: real,
        STATIONS: Stations(history.parent.resolve() / history.name, None).path,
        LESSONS: Lessons(real).path,
        CLIPS: Clips(real).path,
    }


def is_backup(path: Path) -> bool:
    """Whether the file begins as a backup does. It may still be damaged, or newer."""
    if not os.path.isfile(path):
        return False
    with path.open("rb") as file:
        start = file.read(_FIRST_NAME_AT_BYTES + len(MANIFEST))
    return start.startswith(b"PK\x03\x04") and start[_FIRST_NAME_AT_BYTES:] == MANIFEST.encode()


def pack(folder: Path, history: Path, made: datetime) -> Path:
    """Move the members that are in `folder` into a new backup there, and return its path."""
    members = [name for name in MEMBERS if os.path.exists(folder / name)]
    manifest = Manifest(VERSION, made, os.fsencode(history), members)
    (folder / MANIFEST).write_bytes(msgspec.json.encode(manifest))
    (backup := folder / "backup").touch(0o600)
    with zipfile.ZipFile(backup, "w", strict_timestamps=False) as archive:
        for name in (MANIFEST, *members):
            (folder / name).chmod(0o600)  # for whoever unpacks it with another program
            archive.write(folder / name, name)
            (folder / name).unlink()
    flush_file(backup)
    return backup


def unpack(backup: Path, folder: Path) -> Manifest:
    """Write a backup's members into `folder`, and verify their checksums.

    Raises GenrestreamError if the backup is damaged or newer, and OSError if `folder` fails.
    """
    with _reading(backup):
        archive = zipfile.ZipFile(backup)
    with archive:
        with _reading(backup):
            manifest = _read_manifest(archive, backup)
        size_bytes = sum(member.file_size for member in archive.infolist())
        require_space(folder.parent, size_bytes, "free some space, and restore again")
        for name in manifest.members:
            with (folder / name).open("xb") as file:
                file.writelines(_blocks(archive, name, backup))
    return manifest


def _read_manifest(archive: zipfile.ZipFile, backup: Path) -> Manifest:
    if archive.getinfo(MANIFEST).compress_type != zipfile.ZIP_STORED:
        raise ValueError("it is compressed")
    with archive.open(MANIFEST) as file:
        text = file.read(LARGEST_MANIFEST_BYTES)
    version = msgspec.json.decode(text, type=_Versioned).version
    if version != VERSION:
        raise GenrestreamError(
            f"the backup {backup} has version {version}, which is unknown here: upgrade genrestream"
        )
    manifest = msgspec.json.decode(text, type=Manifest)
    for member in archive.infolist():
        if member.filename not in (MANIFEST, *MEMBERS):
            raise ValueError(f"it holds the unexpected file {member.filename[:80]!r}")
        if member.compress_type != zipfile.ZIP_STORED or member.file_size != member.compress_size:
            raise ValueError(f"{member.filename} is compressed")
    names = archive.namelist()
    if names != [MANIFEST, *manifest.members] or len({*names}) < len(names) or HISTORY not in names:
        raise ValueError("a file is missing from it, or is there twice")
    return manifest


def _blocks(archive: zipfile.ZipFile, name: str, backup: Path) -> Iterator[bytes]:
    with _reading(backup), archive.open(name) as member:
        while block := member.read(BLOCK_BYTES):
            yield block


@contextmanager
def _reading(backup: Path) -> Iterator[None]:
    """`zipfile` reports damage through many kinds of exception, depending on the byte."""
    try:
        yield
    except (zipfile.BadZipFile, OSError, EOFError, KeyError, ValueError, RuntimeError) as error:
        raise GenrestreamError(
            f"the backup {backup} is damaged or incomplete ({str(error) or 'it ends too soon'}): "
            f"copy it again, or use another backup"
        ) from error
