"""Opens a history, and refuses a file that is not one that we understand.

Opens the small databases beside a history, which only their owner can read.
"""

import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from sqlite3 import Connection
from typing import NamedTuple

from ..common.files import data_folder, try_giving_to_owner
from ..errors import GenrestreamError
from . import schema

PATIENCE_S = 10  # with another writer
FIRST_PRIVATE_VERSION = 3  # earlier histories were made readable by every user
LARGEST_CHECKED_BYTES = 250_000_000  # checking every page of more would hold up a start
KEPT_LOG_BYTES = 8_000_000  # SQLite's write-ahead log shrinks back to this
LOG_BYTES = 100_000  # that log and its index need this much room, even when they are empty
REMEDIES = {
    sqlite3.SQLITE_BUSY: "close the program that holds it",
    sqlite3.SQLITE_CORRUPT: "restore a backup, or move it away to start a new one",
    sqlite3.SQLITE_NOTADB: "name another file, or move it away to start a new one",
}


def default_path() -> Path:
    return data_folder() / "history.sqlite"


@contextmanager
def reading(path: Path) -> Iterator[Connection]:
    """One unchanging view of the history, which never holds up a writer."""
    require(path)
    # SQLite needs to make its log even to read, unless it is told that nothing is writing.
    idle = not ((os.access(path.parent, os.W_OK) and has_room(path, LOG_BYTES)) or any(_logs(path)))
    address = f"{path.absolute().as_uri()}?mode=rw&immutable={int(idle)}"
    with explained("read", path), closing(_connect(address)) as connection:
        version = _version(connection, path)
        if not version:
            raise _not_ours(path)
        connection.executescript(schema.AS_PRESENT_VERSION.get(version, ""))
        connection.execute("BEGIN")
        yield connection


def has_room(path: Path, size: float) -> bool:
    """Return whether the disk that holds this file has that many bytes free."""
    return shutil.disk_usage(path).free >= size


def require(path: Path) -> None:
    if not os.path.isfile(path):
        raise GenrestreamError(
            f"there is no history in {path}: `listen` writes it, or name one with --file"
        )


def open_for_writing(path: Path) -> Connection:
    """Make or migrate the history, and prove that it can be written."""
    with explained("write", path), ExitStack() as undo:
        if os.path.exists(path) and not os.path.isfile(path):
            raise _not_ours(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        if not os.path.exists(path):
            path.touch(0o600)
            try_giving_to_owner(path, path)
        connection = undo.enter_context(closing(_connect(path.absolute().as_uri())))
        is_new = not _version(connection, path)
        if path.stat().st_size < LARGEST_CHECKED_BYTES:
            _check_pages(connection, path)
        if is_new:  # so that `forget` can give space back, even on a full disk
            connection.execute("PRAGMA auto_vacuum = INCREMENTAL")
        connection.execute("PRAGMA journal_mode = WAL")  # in which readers never block a write
        connection.execute(f"PRAGMA journal_size_limit = {KEPT_LOG_BYTES}")
        with transaction(connection, path) as version:
            schema.migrate(connection, version)
        if version < FIRST_PRIVATE_VERSION:
            _make_private(path)
        connection.execute("PRAGMA foreign_keys = ON")
        undo.pop_all()
        return connection


@contextmanager
def changing(path: Path) -> Iterator[Connection]:
    """One transaction on a history that a daemon may be writing too."""
    require(path)
    address = f"{path.absolute().as_uri()}?mode=rw"
    with explained("write", path), closing(_connect(address)) as connection:
        connection.execute("PRAGMA foreign_keys = ON")
        with transaction(connection, path) as version:
            if version < schema.VERSION:
                raise GenrestreamError(
                    f"the history in {path} can only be read until `listen` has recorded in it"
                )
            yield connection


@contextmanager
def transaction(connection: Connection, path: Path) -> Iterator[int]:
    """Write all or nothing. Gives the file's version, which another program may have changed."""
    with explained("write", path), connection:
        connection.execute("BEGIN IMMEDIATE")
        yield _version(connection, path)


def checkpoint(connection: Connection, path: Path) -> None:
    """Copy the write-ahead log into the file, for whoever renames or copies it without its log.

    Before version 3.51.3, SQLite can corrupt the file if one connection starts a checkpoint just
    as another commits (the "WAL-reset bug"). So automatic checkpoints are off, and this one runs
    while a second connection holds the write lock. If another writer holds that lock, the log
    keeps everything until the next attempt.
    """
    address = f"{path.absolute().as_uri()}?mode=rw"
    with suppress(sqlite3.Error), closing(_connect(address, patience_s=0)) as lock:
        lock.execute("BEGIN IMMEDIATE")
        connection.execute("PRAGMA wal_checkpoint(PASSIVE)")


def empty_log(connection: Connection, path: Path) -> bool:
    """Leave nothing of earlier versions of rows in the log. Returns False if a reader needs it."""
    checkpoint(connection, path)
    # Unlike a passive checkpoint, this kind takes the write lock itself.
    is_busy, _, _ = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    return not is_busy


@contextmanager
def explained(verb: str, path: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        remedy = REMEDIES.get(code, "check its folder's permissions and free space")
        raise GenrestreamError(
            f"cannot {verb} the history in {path}: {getattr(error, 'strerror', error)}; {remedy}"
        ) from error


def _connect(address: str, patience_s: float = PATIENCE_S) -> Connection:
    connection = sqlite3.connect(
        address, timeout=patience_s, isolation_level=None, check_same_thread=False, uri=True
    )
    connection.execute("PRAGMA wal_autocheckpoint = 0")  # see `checkpoint`
    connection.execute("PRAGMA secure_delete = ON")
    return connection


def _make_private(path: Path) -> None:
    """Keep other users out, unless the owner has already chosen who may read the history."""
    for file in (path, Path(f"{path}-wal"), Path(f"{path}-shm")):
        with suppress(OSError):
            if (mode := file.stat().st_mode) & 0o004:
                file.chmod(mode & 0o700)


def _logs(path: Path) -> Iterator[bool]:
    return (os.path.exists(f"{path}-{kind}") for kind in ("wal", "journal"))


def _version(connection: Connection, path: Path) -> int:
    """0 for a new file."""
    application, version, tables = connection.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) "
        "FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if not tables:
        return 0
    if application != schema.APPLICATION_ID:
        raise _not_ours(path)
    if not 1 <= version <= schema.VERSION:
        raise GenrestreamError(
            f"the history in {path} has version {version}, which is unknown here: "
            f"upgrade genrestream"
        )
    return int(version)


def _check_pages(connection: Connection, path: Path) -> None:
    if connection.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
        remedy = REMEDIES[sqlite3.SQLITE_CORRUPT]
        raise GenrestreamError(f"the history in {path} is damaged: {remedy}")


def _not_ours(path: Path) -> GenrestreamError:
    return GenrestreamError(f"{path} is not a genrestream history: name another file")


class SideFile(NamedTuple):
    """One kind of them."""

    contents: str
    version: int
    schema: str
    remedy: str

    @contextmanager
    def opened(self, path: Path, *, make: bool = False) -> Iterator[sqlite3.Connection]:
        """One transaction. Without `make`, a missing file stays so, and reads as an empty one.

        Whatever goes wrong inside it raises GenrestreamError.
        """
        try:
            if make and not os.path.exists(path):
                path.touch(0o600)
                try_giving_to_owner(path, path)
            address = path if os.path.exists(path) else ":memory:"
            with closing(sqlite3.connect(address, timeout=PATIENCE_S)) as connection, connection:
                self._prepare(connection, path)
                yield connection
        except (sqlite3.Error, OSError, ValueError, TypeError) as error:
            cause = getattr(error, "strerror", error)
            raise GenrestreamError(
                f"cannot use the {self.contents} in {path}: {cause}; {self.remedy}"
            ) from error

    def _prepare(self, connection: sqlite3.Connection, path: Path) -> None:
        connection.execute("PRAGMA secure_delete = ON")
        (found,) = connection.execute("PRAGMA user_version").fetchone()
        if found > self.version:
            raise GenrestreamError(
                f"the {self.contents} in {path} have version {found}, which is unknown here: "
                f"upgrade genrestream"
            )
        if not found:
            connection.executescript(self.schema)
