"""The `History` class, which owns a history's connections, transactions and companion databases."""

import os
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from sqlite3 import Connection, Cursor
from typing import Annotated, Any, Self

from msgspec import Meta

from ..common.files import data_folder
from ..defaults import Settings, Text
from ..errors import GenrestreamError
from . import schema
from .clips import Clips
from .locks import Claims, SharedLock
from .model_versions import ModelVersions
from .side_files import BUSY_TIMEOUT_S, create_private, file_error, free_bytes
from .stations import StoredStations

FIRST_PRIVATE_VERSION = 3  # earlier histories were made readable by every user
LARGEST_CHECKED_BYTES = 250_000_000  # checking every page of a larger file would delay the start
KEPT_LOG_BYTES = 8_000_000  # SQLite's write-ahead log shrinks back to this size
EMPTY_LOG_BYTES = 100_000  # the room that the log and its index need even when they are empty
# How often a query checks whether it was cancelled, in instructions of SQLite's virtual machine.
# That is about once for each day of segments. Each check has to wait for Python's global lock.
CANCEL_CHECK_STEPS = 10_000
REMEDIES = {
    sqlite3.SQLITE_BUSY: "close the program that holds it",
    sqlite3.SQLITE_CORRUPT: "restore a backup, or move it away to start a new one",
    sqlite3.SQLITE_NOTADB: "name another file, or move it away to start a new one",
}

Parameters = Sequence[object] | Mapping[str, object]


def default_path() -> Path:
    """Return where the history is kept if the user names no file."""
    return data_folder() / "history.sqlite"


class HistorySettings(Settings, frozen=True):
    """The `[history]` table of the configuration."""

    enabled: bool = True
    path: Text | None = None
    keep_days: Annotated[int, Meta(ge=0, le=36_500)] = 0  # 0 means for ever
    clips_mb: Annotated[float, Meta(ge=0, le=1e7)] = 2_000
    clips_days: Annotated[float, Meta(gt=0, le=36_500)] = 30

    @property
    def file(self) -> Path:
        """Return the history's path: the configured path, or else the default."""
        return Path(self.path) if self.path else default_path()

    @property
    def clips_bytes(self) -> float:
        return self.clips_mb * 1e6

    @property
    def clips_s(self) -> float:
        """Return how long clips are kept, which is never longer than segments are."""
        return schema.DAY_S * min(self.clips_days, self.keep_days or self.clips_days)


class History:
    """A history's SQLite database, and the files beside it for clips, stations and model versions.

    `History(path)` opens nothing, and is enough to use those three files. To use the database, open
    it in one of three ways, and pass the result to the functions of this package:

    - `with History.reading(path) as history:` reads one snapshot.
    - `with History.changing(path) as history:` makes one transaction, beside any running daemon.
    - `History.writer(path)` stays open, locks the sources it records and makes many transactions.

    Only modules in this package call `execute`, `execute_many` and `query`. Use an open history
    from one thread at a time. Every failure raises GenrestreamError.
    """

    claims: Claims  # locks on sources; only a history that `writer` opened has these
    _connection: Connection

    def __init__(self, path: Path) -> None:
        self.path = path

    @classmethod
    @contextmanager
    def reading(cls, path: Path, is_cancelled: Callable[[], bool] | None = None) -> Iterator[Self]:
        """Open a read-only snapshot of the history, which never blocks a writer.

        A running query fails once `is_cancelled` returns True.
        """
        require_history(path)
        # SQLite creates its log even to read, unless it is told that nothing is writing.
        can_create_log = os.access(path.parent, os.W_OK) and free_bytes(path) >= EMPTY_LOG_BYTES
        has_log = any(os.path.exists(f"{path}-{kind}") for kind in ("wal", "journal"))
        history, immutable = cls(path), not (can_create_log or has_log)
        with history._explaining("read"), history._connected(f"mode=rw&immutable={immutable:d}"):
            if not (version := history._version()):
                raise _not_a_history(path)
            history._connection.executescript(schema.AS_PRESENT_VERSION.get(version, ""))
            history.execute("BEGIN")
            history._connection.set_progress_handler(is_cancelled, CANCEL_CHECK_STEPS)
            yield history

    @classmethod
    @contextmanager
    def changing(cls, path: Path) -> Iterator[Self]:
        """Open an existing history for one transaction. A daemon may be writing to it too."""
        require_history(path)
        history = cls(path)
        with history._explaining("write"), history._connected("mode=rw"):
            history.execute("PRAGMA foreign_keys = ON")
            with history._write_transaction() as version:
                if version < schema.VERSION:
                    raise GenrestreamError(
                        f"the history in {path} can only be read until `listen` has recorded in it"
                    )
                yield history

    @classmethod
    def writer(cls, path: Path) -> Self:
        """Create or migrate the history, and keep it open for writing until `close` is called."""
        history = cls(path)
        with closing(SharedLock(path)):  # afterwards, `Claims` keeps a restore from starting
            history._open_for_writing()
            with history._explaining("write"):
                history.claims = Claims(path)
        return history

    def close(self) -> None:
        """Close a history that `writer` opened, and release its locks on sources."""
        self._connection.close()
        self.claims.close()

    @property
    def clips(self) -> Clips:
        """Return the database that holds the segments' audio clips."""
        return Clips(self.path)

    @property
    def model_versions(self) -> ModelVersions:
        """Return the database that holds the models that have learned from corrections."""
        return ModelVersions(self.path)

    def stations(self, config: Path | None) -> StoredStations:
        """Return the stations added through the API to the daemon configured by `config`."""
        return StoredStations(self.path, config)

    @contextmanager
    def transaction(self) -> Iterator[Self]:
        """Run one transaction on a history that `writer` opened.

        If the file was moved away, this first opens the path again.
        """
        if _inode(self.path) != self._inode:  # writes to a deleted file would succeed, and be lost
            self._close_moved_file()
            self._open_for_writing()
        with self._write_transaction():
            yield self
        self._checkpoint()

    def is_recorded_elsewhere(self, source: str) -> bool:
        """Return whether another process has locked `source` to record it.

        This works only on a history that `writer` opened.
        """
        with self._explaining("read"):
            before = set(self.claims.held)
            is_free = self.claims.take(source)
            self.claims.keep_only(before)
        return not is_free

    def claim(self, sources: Iterable[str]) -> frozenset[str]:
        """Lock each source for recording by this process, and return those locked by another."""
        with self._explaining("write"):
            return frozenset(source for source in sources if not self.claims.take(source))

    def execute(self, statement: str, parameters: Parameters = ()) -> Cursor:
        """Run one SQL statement, inside a `reading`, `changing` or `transaction` block."""
        return self._connection.execute(statement, parameters)

    def execute_many(self, statement: str, rows: Iterable[Parameters]) -> None:
        """Run one SQL statement once for each of `rows`, inside a transaction."""
        self._connection.executemany(statement, rows)

    def query(self, statement: str, parameters: Parameters = ()) -> list[Any]:
        """Return all rows of an SQL query. A writer may also call this between transactions."""
        with self._explaining("read"):
            return self.execute(statement, parameters).fetchall()

    def copy_to(self, target: Connection) -> None:
        """Copy the whole database, page by page, for a backup."""
        self._connection.backup(target)

    def erase_traces(self) -> str | None:
        """Rebuild the file and empty its write-ahead log, since both may still hold deleted rows.

        Returns what the user must do first if that is not possible now, and otherwise None.
        """
        with self._explaining("write"):
            needed_bytes = 2 * self.path.stat().st_size  # for a temporary copy, and for the log
            if can_rebuild := free_bytes(self.path) >= needed_bytes:
                self.execute("PRAGMA auto_vacuum = INCREMENTAL")
                self.execute("VACUUM")
            is_log_clear = self._clear_log()
        if not can_rebuild:
            return f"there is no room to rewrite {self.path}: free {needed_bytes / 1e6:,.1f} MB"
        return None if is_log_clear else f"another program is still reading {self.path}: close it"

    def _open_for_writing(self) -> None:
        """Create or migrate the database, which also proves that it can be written."""
        path = self.path
        self._inode: object = "closed"  # if this fails, the next transaction tries again
        with self._explaining("write"), ExitStack() as on_failure:
            if os.path.exists(path) and not os.path.isfile(path):
                raise _not_a_history(path)
            path.parent.mkdir(parents=True, exist_ok=True)
            create_private(path)
            on_failure.enter_context(self._connected("mode=rwc"))
            is_new = not self._version()
            if path.stat().st_size < LARGEST_CHECKED_BYTES:
                self._check_pages()
            if is_new:  # so that `forget` can give space back, even on a full disk
                self.execute("PRAGMA auto_vacuum = INCREMENTAL")
            self.execute("PRAGMA journal_mode = WAL")  # in this mode, readers never block a write
            self.execute(f"PRAGMA journal_size_limit = {KEPT_LOG_BYTES}")
            with self._write_transaction() as version:
                schema.migrate(self._connection, version)
            if version < FIRST_PRIVATE_VERSION:
                _make_private(path)
            self.execute("PRAGMA foreign_keys = ON")
            on_failure.pop_all()
        self._inode = _inode(path)

    def _connected(self, options: str) -> closing[Connection]:
        """Connect with SQLite's URI `options`, and return a context manager that disconnects."""
        self._connection = _connect(self.path, options)
        return closing(self._connection)

    @contextmanager
    def _write_transaction(self) -> Iterator[int]:
        """Write all or nothing. Yields the schema version, which another program may change."""
        with self._explaining("write"), self._connection:
            self.execute("BEGIN IMMEDIATE")
            yield self._version()

    def _checkpoint(self) -> bool:
        """Copy the write-ahead log into the file, in case the file is copied without its log.

        Before version 3.51.3, SQLite can corrupt the file if one connection starts a checkpoint
        just as another commits (the "WAL-reset bug"). So automatic checkpoints are off, and this
        one runs while a second connection holds the write lock. If another writer holds that
        lock, the log keeps everything until the next attempt. Returns whether all was copied.
        """
        with suppress(sqlite3.Error), closing(_connect(self.path, "mode=rw", timeout_s=0)) as lock:
            lock.execute("BEGIN IMMEDIATE")
            is_busy, pages, copied = self.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
            return not is_busy and copied == pages
        return False

    def _clear_log(self) -> bool:
        """Remove all earlier pages from the log. Returns False if a reader still needs them.

        A TRUNCATE checkpoint would do this, but it goes on without the write lock if another
        writer keeps that lock, which `_checkpoint` explains is unsafe. Instead, the first write
        after a full checkpoint starts the log again, and the size limit cuts off the rest.
        """
        self.execute("PRAGMA journal_size_limit = 0")
        (page_bytes,) = self.execute("PRAGMA page_size").fetchone()
        deadline = time.monotonic() + BUSY_TIMEOUT_S
        while time.monotonic() < deadline:
            if self._checkpoint():
                with self._write_transaction() as version:
                    self.execute(f"PRAGMA user_version = {version}")  # writes only the first page
                if Path(f"{self.path.resolve()}-wal").stat().st_size < 2 * page_bytes:
                    return True
            time.sleep(0.05)
        return False

    def _close_moved_file(self) -> None:
        """Empty the log into a file that was moved or deleted, and disconnect from that file.

        `_checkpoint` cannot open its second connection without the file's name. For the same reason
        no new writer can arrive, so it is enough to wait for any present writer to finish.
        """
        with suppress(sqlite3.Error):
            self._connection.executescript("BEGIN IMMEDIATE; ROLLBACK")
            self.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        self._connection.close()

    def _version(self) -> int:
        """Return the schema version, or 0 for a new file. Refuses a foreign or a newer file."""
        application, version, tables = self.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) "
            "FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if not tables:
            return 0
        if application != schema.APPLICATION_ID:
            raise _not_a_history(self.path)
        if not 1 <= version <= schema.VERSION:
            raise GenrestreamError(
                f"the history in {self.path} has version {version}, which is unknown here: "
                f"upgrade genrestream"
            )
        return int(version)

    def _check_pages(self) -> None:
        if self.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
            remedy = REMEDIES[sqlite3.SQLITE_CORRUPT]
            raise GenrestreamError(f"the history in {self.path} is damaged: {remedy}")

    @contextmanager
    def _explaining(self, verb: str) -> Iterator[None]:
        """Turn errors of SQLite and of the system into a GenrestreamError that gives a remedy."""
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            remedy = REMEDIES.get(code, "check its folder's permissions and free space")
            raise file_error(error, f"cannot {verb} the history in {self.path}", remedy) from error


def require_history(path: Path) -> None:
    """Raise GenrestreamError if there is no file at `path`."""
    if not os.path.isfile(path):
        raise GenrestreamError(
            f"there is no history in {path}: `listen` writes it, or name one with --file"
        )


def _connect(path: Path, options: str, timeout_s: float = BUSY_TIMEOUT_S) -> Connection:
    address = f"{path.absolute().as_uri()}?{options}"
    connection = sqlite3.connect(
        address, timeout=timeout_s, isolation_level=None, check_same_thread=False, uri=True
    )
    connection.execute("PRAGMA wal_autocheckpoint = 0")  # see `History._checkpoint`
    connection.execute("PRAGMA secure_delete = ON")
    return connection


def _make_private(path: Path) -> None:
    """Keep other users out, unless the owner has already chosen who may read the history."""
    for file in (path, Path(f"{path}-wal"), Path(f"{path}-shm")):
        with suppress(OSError):
            if (mode := file.stat().st_mode) & 0o004:
                file.chmod(mode & 0o700)


def _inode(path: Path) -> int | None:
    return path.stat().st_ino if os.path.exists(path) else None


def _not_a_history(path: Path) -> GenrestreamError:
    return GenrestreamError(f"{path} is not a genrestream history: name another file")
