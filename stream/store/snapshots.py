"""Copies a history and its side files while a daemon writes them, and checks such copies."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from sqlite3 import Connection

from ..errors import GenrestreamError
from . import clips, lessons, schema, stations
from .backup_format import CLIPS, HISTORY, LESSONS, STATIONS, database_paths
from .connecting import reading

PATIENCE_S = 120  # with a writer: `forget` holds the clips for as long as it deletes them
# Of each database: a table that only it has, and the newest version that we know.
KINDS = {
    HISTORY: ("segments", schema.VERSION),
    STATIONS: ("stations", stations.VERSION),
    LESSONS: ("lessons", lessons.VERSION),
    CLIPS: ("clips", clips.VERSION),
}


class DamagedError(GenrestreamError):
    """Says which database is damaged. The caller adds the remedy."""


def snapshot_sizes(history: Path) -> list[int]:
    """The most bytes that the copy of each database can take."""
    return [
        sum(file.stat().st_size for file in (path, Path(f"{path}-wal")) if os.path.exists(file))
        for path in database_paths(history).values()
    ]


def take_snapshot(history: Path, folder: Path) -> None:
    """Copy the databases into `folder` under their names in a backup, and check the copies.

    The order makes the copies agree: the history has every correction that a taught model has
    learned, and the segment of every clip. Raises GenrestreamError.
    """
    paths = database_paths(history)
    present = {name: path for name, path in paths.items() if os.path.exists(path)}
    for name in present.keys() & {STATIONS, LESSONS}:
        with _copying(paths[name], folder):
            _copy_small(paths[name], folder / name)
    with ExitStack() as stack:
        if CLIPS in present:
            stack.enter_context(_copying(paths[CLIPS], folder))
            source = stack.enter_context(closing(_connect(paths[CLIPS])))
            ids = _clip_ids(source, paths[CLIPS])
        with _copying(history, folder), reading(paths[HISTORY]) as connection:
            _write_copy(connection, folder / HISTORY)
        if CLIPS in present:
            _copy_clips(source, ids, folder / CLIPS)
    for name, path in present.items():
        if os.path.exists(folder / name):
            check_copy(folder / name, str(path))


def check_copy(copy: Path, label: str) -> None:
    """Refuse a copy that is damaged, newer, or not the database that its name says.

    `label` names the database in messages.
    """
    address = f"{copy.absolute().as_uri()}?immutable=1"
    try:
        with closing(sqlite3.connect(address, uri=True)) as connection:
            is_sound = _is_of_kind(connection, copy.name, label) and connection.execute(
                "PRAGMA integrity_check(1)"
            ).fetchall() == [("ok",)]
    except (sqlite3.DatabaseError, UnicodeDecodeError):
        is_sound = False
    if not is_sound:
        raise DamagedError(f"{label} is damaged")


def _is_of_kind(connection: Connection, name: str, label: str) -> bool:
    """A side file may be empty. Raises GenrestreamError if the database is newer."""
    table, newest = KINDS[name]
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


def _copy_small(path: Path, copy: Path) -> None:
    """A reader holds up a side file's writers, so it must not wait for the backup's disk."""
    with closing(sqlite3.connect(":memory:")) as memory:
        with closing(_connect(path)) as source:
            # Reading first takes the lock with a timeout. `backup` would wait for it for ever.
            source.executescript("BEGIN; SELECT count(*) FROM sqlite_master")
            source.backup(memory)
        _write_copy(memory, copy)


def _clip_ids(source: Connection, path: Path) -> list[str]:
    """The oldest come first, since a daemon deletes those first."""
    if not _is_of_kind(source, CLIPS, str(path)):
        raise DamagedError(f"{path} is damaged")
    if not _has_table(source, "clips"):
        return []
    return [id for (id,) in source.execute("SELECT id FROM clips ORDER BY id").fetchall()]


def _copy_clips(source: Connection, ids: list[str], copy: Path) -> None:
    """Read each clip in a transaction of its own, so that the daemon can write between them.

    SQLite's own backup would either lock the daemon out until its end, or start again after each
    of the daemon's writes.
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


def _write_copy(source: Connection, copy: Path) -> None:
    with closing(_create(copy)) as target:
        source.backup(target)


def _connect(path: Path) -> Connection:
    address = f"{path.absolute().as_uri()}?mode=rw"  # to roll back what a crash has left
    return sqlite3.connect(address, timeout=PATIENCE_S, isolation_level=None, uri=True)


def _create(copy: Path) -> Connection:
    """A copy is ours alone, and is thrown away if anything fails: it needs no locks or journal."""
    address = f"{copy.absolute().as_uri()}?nolock=1"
    connection = sqlite3.connect(address, isolation_level=None, uri=True)
    connection.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
    return connection


@contextmanager
def _copying(path: Path, folder: Path) -> Iterator[None]:
    """Tell a damaged database from a full disk."""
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
