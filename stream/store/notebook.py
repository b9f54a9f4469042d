"""All that `learn` has heard so far, in a file beside the model, so that it can resume."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from .records import Window
from .side_files import SideFile

VERSION = 1
_SCHEMA = f"""
    CREATE TABLE IF NOT EXISTS notes (name TEXT PRIMARY KEY, value BLOB NOT NULL);  -- JSON
    CREATE TABLE IF NOT EXISTS tracks (
        number INTEGER PRIMARY KEY,
        station TEXT NOT NULL,  -- a hash, since its URL may hold a secret
        artist TEXT NOT NULL,
        windows BLOB NOT NULL  -- MessagePack
    );
    PRAGMA user_version = {VERSION};
"""
_FILE = SideFile(
    "tracks", VERSION, _SCHEMA, "check the free space, or delete that file to start again"
)


class Notes(msgspec.Struct):
    recipe: str | None = None
    seconds: float = 0.0  # that it has listened for
    found: dict[str, dict[str, str]] = {}  # in the directory: for each tag, names by URL
    played: set[str] = set()  # the ids of recordings


class NotedTrack(NamedTuple):
    station: str
    artist: str
    windows: list[Window]


class Notebook:
    """Every method raises GenrestreamError."""

    def __init__(self, model: Path) -> None:
        self.path = model.with_name(f"{model.name}-heard")
        with _FILE.transaction(self.path) as connection:
            found = connection.execute("SELECT value FROM notes WHERE name = 'run'").fetchone()
            self.notes = msgspec.json.decode(found[0], type=Notes) if found else Notes()

    def save_notes(self) -> None:
        with _FILE.transaction(self.path, create=True) as connection:
            value = msgspec.json.encode(self.notes)
            connection.execute("REPLACE INTO notes VALUES ('run', ?)", [value])

    def add(self, entry: NotedTrack) -> None:
        with _FILE.transaction(self.path, create=True) as connection:
            row = (entry.station, entry.artist, msgspec.msgpack.encode(entry.windows))
            connection.execute("INSERT INTO tracks VALUES (NULL, ?, ?, ?)", row)

    def entries(self) -> Iterator[NotedTrack]:
        query = "SELECT station, artist, windows FROM tracks ORDER BY number"
        with _FILE.transaction(self.path) as connection:
            for station, artist, windows in connection.execute(query):
                yield NotedTrack(
                    station, artist, msgspec.msgpack.decode(windows, type=list[Window])
                )
