"""Stores the stations that were added through the API while a daemon ran.

Their URLs may hold passwords, and a history is meant to be shared. So they are in a separate
database, which only its owner can read.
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


class StoredStations:
    """The stations added through the API to one daemon, identified by its configuration file.

    A station is a name and a table of source settings. Every method raises GenrestreamError if the
    file cannot be used.
    """

    def __init__(self, history: Path, config: Path | None) -> None:
        self._config = _stored_path(config)
        self.path = history.with_name(f"{history.name}-stations")

    def all(self) -> dict[str, dict[str, Any]]:
        """Return the settings of this daemon's stations by name, in the order they were added."""
        with _FILE.transaction(self.path) as connection:
            rows = connection.execute("SELECT name, settings, config FROM stations ORDER BY rowid")
            return {
                name: dict(json.loads(text)) for name, text, config in rows if self._is_ours(config)
            }

    def put(self, name: str, settings: dict[str, Any]) -> None:
        """Add or replace a station. Raises GenrestreamError if another daemon has that name."""
        with _FILE.transaction(self.path, create=True) as connection:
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
            connection.execute("DELETE FROM stations WHERE name = ?", [name])

    def _is_ours(self, config: bytes) -> bool:
        """Return whether a station's configuration file is this daemon's, or does not exist."""
        return config == self._config or not os.path.exists(config)


def reassign_stations(path: Path, config: Path | None) -> list[Path]:
    """Assign the stations in the database `path` to `config`, or with None to any daemon.

    If the stations belong to several configurations, they stay as they are, since nothing says
    which configuration `config` replaces. Returns the other configuration files that exist and
    still have stations.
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
