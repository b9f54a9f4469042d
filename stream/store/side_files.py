"""Opens the small SQLite databases that lie beside a history, and that only their owner can read.

The helpers that these files share with the history itself are here too.
"""

import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from ..common.files import try_give_to_owner
from ..errors import GenrestreamError

BUSY_TIMEOUT_S = 10  # the longest wait for another writer


class StorageError(GenrestreamError):
    """SQLite could not read or write a file, for example because it is locked or damaged."""


def file_error(cause: Exception, problem: str, remedy: str) -> GenrestreamError:
    """Return the exception to raise for `cause`. It is a StorageError if SQLite raised `cause`."""
    kind = StorageError if isinstance(cause, sqlite3.Error) else GenrestreamError
    return kind(f"{problem}: {getattr(cause, 'strerror', cause)}; {remedy}")


def free_bytes(path: Path) -> int:
    """Return the free space on the disk that holds `path`."""
    return shutil.disk_usage(path).free


def create_private(path: Path) -> None:
    """Create an empty file that only its owner can read, unless the file exists."""
    if not os.path.exists(path):
        path.touch(0o600)
        try_give_to_owner(path, path)


class SideFile(NamedTuple):
    """The format of one small database beside the history, and the words of its error messages."""

    contents: str  # a plural noun, such as "clips"
    version: int
    schema: str
    remedy: str = "check the free space, or delete that file to start again"

    @contextmanager
    def transaction(self, path: Path, *, create: bool = False) -> Iterator[sqlite3.Connection]:
        """Open the file for one transaction.

        Without `create`, a missing file stays missing and reads as an empty database.
        Raises GenrestreamError if the file cannot be used, or if a stored value is invalid.
        """
        try:
            if create:
                create_private(path)
            address = path if os.path.exists(path) else ":memory:"
            connection = sqlite3.connect(address, timeout=BUSY_TIMEOUT_S)
            with closing(connection), connection:
                self._prepare(connection, path)
                yield connection
        except (sqlite3.Error, OSError, ValueError, TypeError) as error:
            problem = f"cannot use the {self.contents} in {path}"
            raise file_error(error, problem, self.remedy) from error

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
