"""Keeps a restore apart from the programs that use the history.

Each of those programs holds a shared lock on a file beside the history, and a restore holds it
exclusively. The system lifts a lock however its process ends.

Which process records which source.

A claim is a lock on one byte of a file beside the history. The system lifts it however the
process ends, no clock is involved, and a thousand of them take one file descriptor.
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

# Windows has no shared locks here. A shared lock is one random byte of these, and an exclusive
# lock is all of them.
WINDOWS_LOCK_BYTES = 2**30


class SharedLock:
    """Keeps a restore from starting until it is closed.

    Raises GenrestreamError if a restore is running, or was interrupted.
    """

    def __init__(self, history: Path) -> None:
        self._file: int | None = None
        is_free = True
        # Whoever cannot write beside the history cannot harm a restore, and may still read.
        with suppress(OSError):
            self._file = _open(history)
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


@contextmanager
def exclusive_lock(history: Path) -> Iterator[None]:
    """Be the history's only user. Raises GenrestreamError if there is another, or OSError."""
    with closing(os.fdopen(_open(history), "rb")) as file:
        if not try_lock(file.fileno()) or is_open_elsewhere(history):
            raise _in_use(history)
        yield


def require_unused(history: Path) -> None:
    """Raise the same error as `exclusive_lock` would, without making any file."""
    if is_locked(_lock_path(history)) or is_open_elsewhere(history):
        raise _in_use(history)


def unfinished_restore(history: Path) -> Path:
    """The folder that exists only while a restore is exchanging the files."""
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
        return not is_conflict(error)  # a file system without locks refuses nobody
    return True


def is_locked(path: Path) -> bool:
    """Whether a process holds a lock of `try_lock` on that file."""
    with suppress(FileNotFoundError), path.open("r+b") as file:
        return not try_lock(file.fileno())
    return False


def is_conflict(error: OSError) -> bool:
    """Whether locking failed because another process holds the lock."""
    return error.errno in (errno.EACCES, errno.EAGAIN)


def is_open_elsewhere(history: Path) -> bool:
    """Whether any program has the database open, which SQLite shows by locking a part of it.

    Asking SQLite would change the file, and would fail if it is damaged. Windows cannot tell, but
    refuses to move an open file. This process must not have the database open.
    """
    if sys.platform != "win32":
        import fcntl

        with suppress(OSError), history.open("r+b") as file:
            try:
                fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError as error:
                return is_conflict(error)
    return False


def _open(history: Path) -> int:
    make_folders(history.parent)
    return open_lock_file(_lock_path(history), history)


def _lock_path(history: Path) -> Path:
    return Path(f"{history}-lock")


def _in_use(history: Path) -> GenrestreamError:
    return GenrestreamError(
        f"the history in {history} is in use: stop the daemon, backfill or other program that "
        f"is running on it, and restore again"
    )


class Claims:
    """Also keeps a restore away. Raises GenrestreamError if one has begun."""

    def __init__(self, history: Path) -> None:
        with ExitStack() as undo:
            self._shared_lock = undo.enter_context(closing(SharedLock(history)))
            self._file = open_lock_file(Path(f"{history}-claims"), history)
            undo.pop_all()
        self.held: set[str] = set()

    def take(self, source: str) -> bool:
        """False if another process has it."""
        try:
            if source not in self.held:
                self._lock(source, True)
        except OSError as error:
            if is_conflict(error):
                return False
            raise
        self.held.add(source)
        return True

    def keep_only(self, sources: set[str]) -> None:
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
