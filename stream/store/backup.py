"""Writes and unpacks backup files.

A backup is an uncompressed ZIP archive of a manifest, the history, the access tokens, and the
databases of clips, stations and model versions. The databases are copied into a private scratch
folder, while a daemon may be writing to them. The copies are checked there, and then packed.
`restore.py` puts unpacked files in place.
"""

import os
import shutil
import sqlite3
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from sqlite3 import Connection
from typing import Any, NamedTuple

import msgspec

from ..common.files import TOKEN_FILES
from ..errors import GenrestreamError
from . import clips, model_versions, schema, stations
from .history import History, require_history
from .locks import SharedLock, is_locked, is_open_elsewhere, try_lock
from .side_files import free_bytes

VERSION = 1
MANIFEST = "genrestream-backup.json"  # always the first member, so it identifies the file
HISTORY = "history.sqlite"
STATIONS = "stations.sqlite"
MODEL_VERSIONS = "lessons.sqlite"
CLIPS = "clips.sqlite"
MEMBERS = (HISTORY, STATIONS, MODEL_VERSIONS, CLIPS, *TOKEN_FILES)

LARGEST_MANIFEST_BYTES = 100_000  # a real manifest has a few hundred
BLOCK_BYTES = 1_000_000  # unpacked at a time
_FIRST_NAME_AT_BYTES = 30  # the length of the fixed part of a ZIP member's header
SCRATCH_PREFIX = ".genrestream-scratch-"
BUSY_TIMEOUT_S = 120  # `forget` locks the clips for as long as it takes to delete them
# For each database: a table that only it has, and the newest version that this release knows.
_FORMATS = {
    HISTORY: ("segments", schema.VERSION),
    STATIONS: ("stations", stations.VERSION),
    MODEL_VERSIONS: ("lessons", model_versions.VERSION),
    CLIPS: ("clips", clips.VERSION),
}


class DamagedError(GenrestreamError):
    """A database is damaged. The message names the database, and the caller adds the remedy."""


class _Versioned(msgspec.Struct, frozen=True):
    """The part of a manifest that every version of the backup format has."""

    version: int


class BackupManifest(_Versioned, frozen=True):
    """The first member of a backup, which says when it was made and what it holds."""

    made: datetime
    history: bytes  # the history's path, which need not be valid text
    members: list[str]


class BackupSummary(NamedTuple):
    """The counts of what a backup holds. `str` gives them as words for the user."""

    segments: int
    clips: int
    stations: int
    taught_models: int
    taught_bases: list[str]  # the ids of the base models that have a retrained version in use

    def __str__(self) -> str:
        counts = {
            "segment": self.segments,
            "clip": self.clips,
            "added station": self.stations,
            "taught model": self.taught_models,
        }
        return ", ".join(f"{count:,} {noun}{'s' * (count != 1)}" for noun, count in counts.items())


def write_backup(history: Path, token_folder: Path, backup: Path) -> BackupSummary:
    """Write all stored state to the file `backup`, and return what it holds.

    The file appears only once it is complete and checked. Raises GenrestreamError, and then any
    earlier backup of that name is unchanged.
    """
    require_history(history)
    target = Path(os.path.realpath(backup))  # write through a symbolic link, and keep the link
    real = database_paths(history)[HISTORY]
    try:
        _check_name(target, history, token_folder)
        has_daemon = is_open_elsewhere(real)
        with closing(SharedLock(real)), scratch_folder(target.parent) as folder:
            _check_space(history, target.parent, has_daemon=has_daemon)
            made = datetime.now(UTC)
            take_snapshot(history, folder)
            for name in TOKEN_FILES:
                if os.path.lexists(token_folder / name):
                    shutil.copyfile(token_folder / name, folder / name)
            summary = summarise(folder)
            draft = _pack(folder, real, made)
            _check_name(target, history, token_folder)  # minutes may have passed
            draft.replace(target)
            flush_folder(target.parent)
    except DamagedError as error:
        raise GenrestreamError(
            f"{error}, so no backup was written: restore an earlier backup, or move that file away"
        ) from error
    except OSError as error:
        raise GenrestreamError(
            f"cannot write the backup {backup}: {error}; check the path, the permissions and the "
            f"free space"
        ) from error
    return summary


def _check_name(target: Path, history: Path, token_folder: Path) -> None:
    """Raise GenrestreamError unless `target` is a new file, an empty file or an earlier backup."""
    real = database_paths(history)[HISTORY]
    suffixes = ("wal", "shm", "journal", "claims", "lock", "restoring")
    ours = {token_folder.resolve() / name for name in TOKEN_FILES}
    for path in database_paths(history).values():
        ours |= {path, *(Path(f"{path}-{suffix}") for suffix in suffixes)}
    if target in ours:
        raise GenrestreamError(f"{target} belongs to the history in {real}: choose another name")
    if os.path.isdir(target):
        raise GenrestreamError(f"{target} is a folder: name a file in it, such as backup.zip")
    if not os.path.isdir(target.parent):
        raise GenrestreamError(f"there is no folder {target.parent}: make it, or mount its disk")
    is_empty = os.path.isfile(target) and not target.stat().st_size
    if os.path.exists(target) and not (is_empty or is_backup(target)):
        raise GenrestreamError(
            f"{target} exists and is not a backup that `backup` wrote: choose another name"
        )


def _check_space(history: Path, folder: Path, *, has_daemon: bool) -> None:
    sizes = snapshot_sizes(history)
    needed_bytes: float = sum(sizes) + max(sizes)  # each copy is deleted once it is packed
    remedy = "free some space, or write the backup to another disk"
    if has_daemon and folder.stat().st_dev == history.stat().st_dev:
        # With less than this left, the daemon would delete old clips to make room for new ones.
        needed_bytes += clips.reserved_bytes(folder)
        remedy = f"that includes the running daemon's reserve, so {remedy}"
    require_space(folder, needed_bytes, remedy)


def database_paths(history: Path) -> dict[str, Path]:
    """Return the paths of a history and of the databases beside it, by their names in a backup."""
    real = history.resolve()
    return {
        HISTORY: real,
        STATIONS: History(history.parent.resolve() / history.name).stations(None).path,
        MODEL_VERSIONS: History(real).model_versions.path,
        CLIPS: History(real).clips.path,
    }


def is_backup(path: Path) -> bool:
    """Return whether a file begins as a backup does. It may still be damaged, or too new."""
    if not os.path.isfile(path):
        return False
    with path.open("rb") as file:
        start = file.read(_FIRST_NAME_AT_BYTES + len(MANIFEST))
    return start.startswith(b"PK\x03\x04") and start[_FIRST_NAME_AT_BYTES:] == MANIFEST.encode()


def _pack(folder: Path, history: Path, made: datetime) -> Path:
    """Move the backup's files that are in `folder` into a ZIP file there, and return its path."""
    members = [name for name in MEMBERS if os.path.exists(folder / name)]
    manifest = BackupManifest(VERSION, made, os.fsencode(history), members)
    (folder / MANIFEST).write_bytes(msgspec.json.encode(manifest))
    (backup := folder / "backup").touch(0o600)
    with zipfile.ZipFile(backup, "w", strict_timestamps=False) as archive:
        for name in (MANIFEST, *members):
            (folder / name).chmod(0o600)  # for whoever unpacks it with another program
            archive.write(folder / name, name)
            (folder / name).unlink()
    flush_file(backup)
    return backup


def unpack(backup: Path, folder: Path) -> BackupManifest:
    """Write a backup's members into `folder`, and verify their checksums.

    Raises GenrestreamError if the backup is damaged or newer, and OSError if `folder` fails.
    """
    with _reporting_damage(backup):
        archive = zipfile.ZipFile(backup)
    with archive:
        with _reporting_damage(backup):
            manifest = _read_manifest(archive, backup)
        size_bytes = sum(member.file_size for member in archive.infolist())
        require_space(folder.parent, size_bytes, "free some space, and restore again")
        for name in manifest.members:
            with (folder / name).open("xb") as file:
                file.writelines(_blocks(archive, name, backup))
    return manifest


def _read_manifest(archive: zipfile.ZipFile, backup: Path) -> BackupManifest:
    if archive.getinfo(MANIFEST).compress_type != zipfile.ZIP_STORED:
        raise ValueError("it is compressed")
    with archive.open(MANIFEST) as file:
        text = file.read(LARGEST_MANIFEST_BYTES)
    version = msgspec.json.decode(text, type=_Versioned).version
    if version != VERSION:
        raise GenrestreamError(
            f"the backup {backup} has version {version}, which is unknown here: upgrade genrestream"
        )
    manifest = msgspec.json.decode(text, type=BackupManifest)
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
    with _reporting_damage(backup), archive.open(name) as member:
        while block := member.read(BLOCK_BYTES):
            yield block


@contextmanager
def _reporting_damage(backup: Path) -> Iterator[None]:
    """Turn the many exceptions that `zipfile` raises for a damaged file into a GenrestreamError."""
    try:
        yield
    except (zipfile.BadZipFile, OSError, EOFError, KeyError, ValueError, RuntimeError) as error:
        raise GenrestreamError(
            f"the backup {backup} is damaged or incomplete ({str(error) or 'it ends too soon'}): "
            f"copy it again, or use another backup"
        ) from error


def snapshot_sizes(history: Path) -> list[int]:
    """Return the most bytes that a copy can take, for the history and each database beside it."""
    return [
        sum(file.stat().st_size for file in (path, Path(f"{path}-wal")) if os.path.exists(file))
        for path in database_paths(history).values()
    ]


def take_snapshot(history: Path, folder: Path) -> None:
    """Copy the databases into `folder` under their names in a backup, and check the copies.

    They are copied in an order that keeps them consistent: the history has every correction that a
    stored model was trained on, and the segment of every clip. Raises GenrestreamError.
    """
    paths = database_paths(history)
    present = {name: path for name, path in paths.items() if os.path.exists(path)}
    for name in present.keys() & {STATIONS, MODEL_VERSIONS}:
        with _reporting_copy_errors(paths[name], folder):
            _copy_small(paths[name], folder / name)
    with ExitStack() as stack:
        if CLIPS in present:
            stack.enter_context(_reporting_copy_errors(paths[CLIPS], folder))
            source = stack.enter_context(closing(_connect(paths[CLIPS])))
            ids = _clip_ids(source, paths[CLIPS])
        with (
            _reporting_copy_errors(history, folder),
            History.reading(paths[HISTORY]) as snapshot,
            closing(_create(folder / HISTORY)) as target,
        ):
            snapshot.copy_to(target)
        if CLIPS in present:
            _copy_clips(source, ids, folder / CLIPS)
    for name, path in present.items():
        if os.path.exists(folder / name):
            check_copy(folder / name, str(path))


def _copy_small(path: Path, copy: Path) -> None:
    """Copy a small database through memory, so that a slow backup disk blocks no writer."""
    with closing(sqlite3.connect(":memory:")) as memory:
        with closing(_connect(path)) as source:
            # Reading first takes the lock with a timeout. `backup` would wait for ever.
            source.executescript("BEGIN; SELECT count(*) FROM sqlite_master")
            source.backup(memory)
        with closing(_create(copy)) as target:
            memory.backup(target)


def _clip_ids(source: Connection, path: Path) -> list[str]:
    """Return the clips' ids, oldest first, since a daemon deletes the oldest clips first."""
    if not _has_format(source, CLIPS, str(path)):
        raise DamagedError(f"{path} is damaged")
    if not _has_table(source, "clips"):
        return []
    return [id for (id,) in source.execute("SELECT id FROM clips ORDER BY id").fetchall()]


def _copy_clips(source: Connection, ids: list[str], copy: Path) -> None:
    """Copy each clip in a separate transaction, so that a daemon can write between them.

    SQLite's own backup would either lock the daemon out until the end, or start again after each of
    the daemon's writes.
    """
    with closing(_create(copy)) as target:
        for setting in ("auto_vacuum", "user_version"):
            ((value,),) = source.execute(f"PRAGMA {setting}").fetchall()
            target.execute(f"PRAGMA {setting} = {value}")
        target.execute("BEGIN")
        definitions = "SELECT sql FROM sqlite_master WHERE sql IS NOT NULL ORDER BY rowid"
        for (definition,) in source.execute(definitions).fetchall():
            target.execute(definition)
        for id in ids:
            for row in source.execute("SELECT * FROM clips WHERE id = ?", [id]).fetchall():
                target.execute(f"INSERT INTO clips VALUES ({', '.join('?' * len(row))})", row)
        target.execute("COMMIT")


@contextmanager
def _reporting_copy_errors(path: Path, folder: Path) -> Iterator[None]:
    """Turn an error of SQLite into DamagedError, or otherwise into a GenrestreamError."""
    try:
        yield
    except (sqlite3.Error, GenrestreamError) as error:
        cause = error if isinstance(error, sqlite3.Error) else error.__cause__
        if not isinstance(cause, sqlite3.Error) or isinstance(error, DamagedError):
            raise
        code = getattr(cause, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            raise DamagedError(f"{path} is damaged") from error
        raise GenrestreamError(
            f"cannot copy {path} to {folder.parent}: {cause}; check the free space and the "
            f"permissions"
        ) from None


def check_copy(copy: Path, label: str) -> None:
    """Raise GenrestreamError if a copy is damaged, too new, or not the database that its name says.

    `label` names the database in the message.
    """
    check = "PRAGMA integrity_check(1)"
    try:
        with closing(_connect(copy, "immutable=1")) as connection:
            has_format = _has_format(connection, copy.name, label)
            is_sound = has_format and connection.execute(check).fetchall() == [("ok",)]
    except (sqlite3.DatabaseError, UnicodeDecodeError):
        is_sound = False
    if not is_sound:
        raise DamagedError(f"{label} is damaged")


def _has_format(connection: Connection, name: str, label: str) -> bool:
    """Return whether a database is of the kind that the backup member `name` must be.

    Any database but the history may also be empty. Raises GenrestreamError if the database is from
    a newer release.
    """
    table, newest = _FORMATS[name]
    ((application, version),) = connection.execute(
        "SELECT * FROM pragma_application_id, pragma_user_version"
    ).fetchall()
    if application != (schema.APPLICATION_ID if name == HISTORY else 0):
        return False
    if version > newest:
        raise GenrestreamError(
            f"{label} has version {version}, which is unknown here: upgrade genrestream"
        )
    return _has_table(connection, table) or (version == 0 and name != HISTORY)


def _has_table(connection: Connection, table: str) -> bool:
    query = "SELECT 1 FROM sqlite_master WHERE name = ?"
    return bool(connection.execute(query, [table]).fetchall())


def summarise(folder: Path) -> BackupSummary:
    """Count the contents of the checked database copies in `folder`."""
    segments, clips, stations, versions = (
        sum(_select(folder / name, "count(*)"))
        for name in (HISTORY, CLIPS, STATIONS, MODEL_VERSIONS)
    )
    base_model_ids = _select(folder / MODEL_VERSIONS, "pupil", "in_use")
    return BackupSummary(segments, clips, stations, versions, base_model_ids)


def _select(copy: Path, column: str, condition: str = "true") -> list[Any]:
    """Return one column of a copy's main table, or nothing if the file or the table is missing."""
    if not os.path.exists(copy):
        return []
    table, _ = _FORMATS[copy.name]
    query = f"SELECT {column} FROM {table} WHERE {condition}"
    with closing(_connect(copy, "immutable=1")) as database:
        return (
            [value for (value,) in database.execute(query)] if _has_table(database, table) else []
        )


def _connect(path: Path, options: str = "mode=rw") -> Connection:
    """Connect with SQLite's URI `options`. The default lets SQLite roll back after a crash."""
    address = f"{path.absolute().as_uri()}?{options}"
    return sqlite3.connect(address, timeout=BUSY_TIMEOUT_S, isolation_level=None, uri=True)


def _create(copy: Path) -> Connection:
    """Create a copy's database without locks or a journal, since a failed copy is thrown away."""
    connection = _connect(copy, "nolock=1")
    connection.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
    return connection


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """Create a temporary folder in `parent` that only its owner can enter.

    This first deletes any scratch folders that killed commands have left in `parent`.
    """
    for lock in [*parent.glob(f"{SCRATCH_PREFIX}*/lock")]:
        with suppress(OSError):  # it may be another user's
            if not is_locked(lock):
                shutil.rmtree(lock.parent)
    with (
        tempfile.TemporaryDirectory(prefix=SCRATCH_PREFIX, dir=parent) as folder,
        Path(folder, "lock").open("wb") as file,
    ):
        try_lock(file.fileno())
        yield Path(folder)


def require_space(folder: Path, needed_bytes: float, remedy: str) -> None:
    """Raise GenrestreamError unless the disk of `folder` has `needed_bytes` free.

    Checking first matters, since a full disk would harm every other program that writes to it.
    """
    if needed_bytes > (available_bytes := free_bytes(folder)):
        raise GenrestreamError(
            f"not enough free space in {folder}: {needed_bytes / 1e6:,.1f} MB are needed and "
            f"{available_bytes / 1e6:,.1f} MB are free; {remedy}"
        )


def flush_file(path: Path) -> None:
    """Wait until a file's content would survive a power cut."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())


def flush_folder(folder: Path) -> None:
    """Wait until the names in a folder would survive a power cut, where the system can tell."""
    if sys.platform != "win32":
        with suppress(OSError):
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
