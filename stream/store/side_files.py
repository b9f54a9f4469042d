"""Opens the small databases beside a history, which only their owner can read."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from ..errors import GenrestreamError
from .connecting import PATIENCE_S
from .ownership import try_giving_to_owner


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
