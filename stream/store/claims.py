"""Which process records which source.

A claim is a lock on one byte of a file beside the history. The system lifts it however the
process ends, no clock is involved, and a thousand of them take one file descriptor.
"""

import hashlib
import os
import sys
from contextlib import ExitStack, closing
from pathlib import Path

from .locks import SharedLock, is_conflict
from .ownership import open_lock_file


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
