"""The stations that were added while a daemon ran.

Their URLs may hold passwords, and a history is made to be shared. So they have a file of their
own beside it, which only its owner can read.
"""

import json
import os
from pathlib import Path
from typing import Any

from ..errors import GenrestreamError
from .side_files import SideFile

VERSION = 1
_SCHEMA = f"""
    CREATE TABLE IF NOT EXISTS stations (
        name TEXT PRIMARY KEY,
        settings TEXT NOT NULL,  -- JSON
        config BLOB NOT NULL  -- the path of its daemon's configuration; empty without one
    );
    PRAGMA user_version = {VERSION};
"""
_FILE = SideFile("stations", VERSION, _SCHEMA, "check its folder, or restore a backup")


class Stations:
    """Each one is a name and a table of a source's keys. Every method raises GenrestreamError."""

    def __init__(self, history: Path, config: Path | None) -> None:
        self._config = _stored_path(config)
        self.path = history.with_name(f"{history.name}-stations")

    def all(self) -> dict[str, dict[str, Any]]:
        """Those that belong to no other configuration, in the order in which they were added."""
        if not os.path.exists(self.path):
            return {}
        with _FILE.transaction(self.path, create=True) as connection:
            rows = connection.execute("SELECT name, settings, config FROM stations ORDER BY rowid")
            return {name: dict(json.loads(text)) for name, text, of in rows if self._is_ours(of)}

    def put(self, name: str, settings: dict[str, Any]) -> None:
        with _FILE.transaction(self.path, create=True) as connection:
            connection.execute("PRAGMA secure_delete = ON")
            known = connection.execute("SELECT config FROM stations WHERE name = ?", [name])
            if not all(self._is_ours(config) for (config,) in known):
                raise GenrestreamError(
                    f"another daemon has a station {name!r}: choose another name"
                )
            connection.execute(
                "INSERT INTO stations VALUES (?, ?, ?) ON CONFLICT (name) "
                "DO UPDATE SET settings = excluded.settings, config = excluded.config",
                (name, json.dumps(settings), self._config),
            )

    def remove(self, name: str) -> None:
        with _FILE.transaction(self.path, create=True) as connection:
            connection.execute("PRAGMA secure_delete = ON")
            connection.execute("DELETE FROM stations WHERE name = ?", [name])

    def _is_ours(self, config: bytes) -> bool:
        return config == self._config or not os.path.exists(config)


def reassign_stations(path: Path, config: Path | None) -> list[Path]:
    """Give one daemon's stations in that file to `config`, or with None to any daemon.

    The stations of several daemons are left as they are, since nothing says which one is meant.
    Returns the other configurations that exist here and keep stations.
    """
    wanted = _stored_path(config)
    with _FILE.transaction(path) as connection:
        rows = connection.execute("SELECT DISTINCT config FROM stations WHERE length(config)")
        configs = {stored for (stored,) in rows}
        if len(configs) == 1:
            connection.execute("UPDATE stations SET config = ?", [wanted])
            return []
    return sorted(Path(os.fsdecode(other)) for other in configs - {wanted} if os.path.exists(other))


def _stored_path(config: Path | None) -> bytes:
    return os.fsencode(os.path.realpath(config)) if config else b""
