"""File locks that coordinate the processes which share a history.

Every process that uses the history holds a shared lock on a file beside it, and a restore holds
that lock exclusively. A process also claims each source that it records, by locking one byte of a
second file. The system releases both kinds of lock however a process ends, no clock is involved,
and a thousand claims need only one file descriptor.
"""

import errno
import hashlib
import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from ..common.files import make_folders, open_lock_file
from ..errors import GenrestreamError

# Python has no shared locks on Windows. There, a shared lock takes one random byte of this many,
# and an exclusive lock takes all of them.
WINDOWS_LOCK_BYTES = 2**30


class SharedLock:
    """A lock that keeps a restore of the history from starting until `close` is called.

    Creating it raises GenrestreamError if a restore is running, or was interrupted.
    """

    def __init__(self, history: Path) -> None:
        self._file: int | None = None
        is_free = True
        # A user who cannot write to the history's folder cannot harm a restore, and may read.
        with suppress(OSError):
            self._file = _open_lock(history)
            is_free = try_lock(self._file, shared=True)
        if not is_free or os.path.exists(unfinished_restore(history)):
            self.close()
            raise GenrestreamError(
                f"a restore of {history} has not finished: wait for it, or run `restore` again "
                f"if it was interrupted"
            )

    def close(self) -> None:
        if self._file is not None:
            os.close(self._file)
            self._file = None


class Claims:
    """Locks on sources, each of which lets only this process record that source in a history.

    An instance also holds a `SharedLock`, so creating it raises GenrestreamError during a restore.
    """

    def __init__(self, history: Path) -> None:
        with ExitStack() as undo:
            self._shared_lock = undo.enter_context(closing(SharedLock(history)))
            self._file = open_lock_file(Path(f"{history}-claims"), history)
            undo.pop_all()
        self.held: set[str] = set()

    def take(self, source: str) -> bool:
        """Lock a source for recording. Returns False if another process holds its lock."""
        try:
            if source not in self.held:
                self._lock(source, True)
        except OSError as error:
            if _is_conflict(error):
                return False
            raise
        self.held.add(source)
        return True

    def keep_only(self, sources: set[str]) -> None:
        """Release the locks on all sources except `sources`."""
        for source in self.held - sources:
            self._lock(source, False)
            self.held.remove(source)

    def close(self) -> None:
        os.close(self._file)
        self._shared_lock.close()

    def _lock(self, source: str, locked: bool) -> None:
        place = int.from_bytes(hashlib.sha256(source.encode()).digest()[:5])
        if sys.platform == "win32":
            import msvcrt

            os.lseek(self._file, place, os.SEEK_SET)
            msvcrt.locking(self._file, msvcrt.LK_NBLCK if locked else msvcrt.LK_UNLCK, 1)
        else:
            import fcntl

            how = fcntl.LOCK_EX | fcntl.LOCK_NB if locked else fcntl.LOCK_UN
            fcntl.lockf(self._file, how, 1, place)


@contextmanager
def exclusive_lock(history: Path) -> Iterator[None]:
    """Keep every other process from using the history during the `with` block.

    Raises GenrestreamError if the history is in use, and OSError if the lock file cannot be opened.
    """
    with closing(os.fdopen(_open_lock(history), "rb")) as file:
        if not try_lock(file.fileno()) or is_open_elsewhere(history):
            raise _in_use(history)
        yield


def require_unused(history: Path) -> None:
    """Raise GenrestreamError if another process uses the history. This creates no file."""
    if is_locked(_lock_path(history)) or is_open_elsewhere(history):
        raise _in_use(history)


def unfinished_restore(history: Path) -> Path:
    """Return the path of the folder that exists only while a restore is exchanging the files."""
    return Path(f"{history}-restoring")


def try_lock(file: int, *, shared: bool = False) -> bool:
    """Lock an open file until it is closed. Returns False if another lock is in the way."""
    try:
        if sys.platform == "win32":
            import msvcrt

            os.lseek(file, secrets.randbelow(WINDOWS_LOCK_BYTES) if shared else 0, os.SEEK_SET)
            msvcrt.locking(file, msvcrt.LK_NBLCK, 1 if shared else WINDOWS_LOCK_BYTES)
        else:
            import fcntl

            fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except OSError as error:
        return not _is_conflict(error)  # on a file system without locks, go ahead
    return True


def is_locked(path: Path) -> bool:
    """Return whether any process has locked the file with `try_lock`."""
    with suppress(FileNotFoundError), path.open("r+b") as file:
        return not try_lock(file.fileno())
    return False


def is_open_elsewhere(history: Path) -> bool:
    """Return whether another process has the database open, judging by SQLite's own file locks.

    Asking SQLite would change the file, and would fail if the file is damaged. On Windows this
    returns False, but Windows refuses to move an open file. The calling process must not have the
    database open.
    """
    if sys.platform != "win32":
        import fcntl

        with suppress(OSError), history.open("r+b") as file:
            try:
                fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError as error:
                return _is_conflict(error)
    return False


def _is_conflict(error: OSError) -> bool:
    """Return whether locking failed because another process holds the lock."""
    return error.errno in (errno.EACCES, errno.EAGAIN)


def _open_lock(history: Path) -> int:
    make_folders(history.parent)
    return open_lock_file(_lock_path(history), history)


def _lock_path(history: Path) -> Path:
    return Path(f"{history}-lock")


def _in_use(history: Path) -> GenrestreamError:
    return GenrestreamError(
        f"the history in {history} is in use: stop the daemon, backfill or other program that "
        f"is running on it, and restore again"
    )
