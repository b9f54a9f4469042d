"""Stores the progress of `genrestream learn` in a file beside the model, so that it can resume."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from .records import StoredWindow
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
_FILE = SideFile("tracks", VERSION, _SCHEMA)


class Notes(msgspec.Struct):
    """The state of a `learn` run, apart from the tracks that it has collected."""

    recipe: str | None = None
    seconds: float = 0.0  # spent listening so far
    found: dict[str, dict[str, str]] = {}  # from the radio directory: names by tag and URL
    played: set[str] = set()  # the ids of the recordings that were analysed


class NotedTrack(NamedTuple):
    """A track that `learn` has heard on a station, with its descriptor windows."""

    station: str
    artist: str
    windows: list[StoredWindow]


class Notebook:
    """The file in which `learn` keeps its state and its tracks for one model.

    Every method raises GenrestreamError if the file cannot be used.
    """

    def __init__(self, model: Path) -> None:
        self.path = model.with_name(f"{model.name}-heard")
        with _FILE.transaction(self.path) as connection:
            found = connection.execute("SELECT value FROM notes WHERE name = 'run'").fetchone()
            self.notes = msgspec.json.decode(found[0], type=Notes) if found else Notes()

    def save_notes(self) -> None:
        """Write `self.notes`, the state of the `learn` run, to the file."""
        with _FILE.transaction(self.path, create=True) as connection:
            value = msgspec.json.encode(self.notes)
            connection.execute("REPLACE INTO notes VALUES ('run', ?)", [value])

    def add(self, entry: NotedTrack) -> None:
        with _FILE.transaction(self.path, create=True) as connection:
            row = (entry.station, entry.artist, msgspec.msgpack.encode(entry.windows))
            connection.execute("INSERT INTO tracks VALUES (NULL, ?, ?, ?)", row)

    def entries(self) -> Iterator[NotedTrack]:
        """Yield the stored tracks in the order in which they were added."""
        query = "SELECT station, artist, windows FROM tracks ORDER BY number"
        with _FILE.transaction(self.path) as connection:
            for station, artist, windows in connection.execute(query):
                yield NotedTrack(
                    station, artist, msgspec.msgpack.decode(windows, type=list[StoredWindow])
                )
