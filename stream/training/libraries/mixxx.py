"""Mixxx's `mixxxdb.sqlite`."""

import os
import sqlite3
from contextlib import closing, suppress
from itertools import count
from pathlib import Path
from typing import Any

from ...errors import GenrestreamError
from .library import LARGEST_BYTES, MOST_ENTRIES, Library, Playlist, Track, check_count, path_of
from .tags import first_genre, tidy

MOST_MILLIONS_OF_STEPS = 100  # of SQLite's machine; the largest library takes a tenth of that
LARGEST_VALUE_BYTES = 100_000
TRACKS = f"""
    SELECT library.id, track_locations.location, coalesce(genre, ''), coalesce(artist, '')
    FROM library JOIN track_locations ON library.location = track_locations.id
    WHERE NOT coalesce(mixxx_deleted, 0) LIMIT {MOST_ENTRIES + 1}
"""
# Its hidden playlists are the Auto DJ's queue and the history.
MEMBERS = f"""
    SELECT name, track_id FROM crates JOIN crate_tracks ON crate_id = crates.id
    UNION ALL
    SELECT name, track_id FROM Playlists JOIN PlaylistTracks ON playlist_id = Playlists.id
    WHERE NOT hidden LIMIT {MOST_ENTRIES + 1}
"""


def is_database(path: Path) -> bool:
    if os.path.isfile(path):
        with suppress(OSError), path.open("rb") as file:
            return file.read(16) == b"SQLite format 3\0"
    return False


def read(path: Path) -> Library:
    # As `immutable`, it takes no lock that could hold Mixxx up, and leaves no file beside it.
    address, steps = f"{path.resolve().as_uri()}?immutable=1", count()
    try:
        with closing(sqlite3.connect(address, uri=True)) as database:
            database.text_factory = lambda data: data.decode(errors="replace")
            database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, LARGEST_VALUE_BYTES)
            database.set_progress_handler(lambda: next(steps) > MOST_MILLIONS_OF_STEPS, 1_000_000)
            rows = _fetch(database, TRACKS)
            has_crates = database.execute("PRAGMA table_info(crates)").fetchall()
            members = _fetch(database, MEMBERS) if has_crates else []
    except sqlite3.Error as error:
        raise GenrestreamError(
            f"{path} is damaged, or is not Mixxx's library ({error}): close Mixxx, and try again"
        ) from error
    check_count(max(len(rows), len(members)))
    tracks = {
        id: Track(path_of(str(location)), first_genre(str(genre)), str(artist))
        for id, location, genre, artist in rows
    }
    playlists: dict[str, list[Track]] = {}
    for name, id in (member for member in members if member[1] in tracks):
        playlists.setdefault(tidy(str(name)), []).append(tracks[id])
    return Library([*tracks.values()], [Playlist(name, own) for name, own in playlists.items()])


def _fetch(database: sqlite3.Connection, query: str) -> list[Any]:
    """A join repeats values, so a small file can give a huge result."""
    rows, size = [], 0
    for row in database.execute(query):
        rows.append(row)
        if (size := size + sum(len(str(value)) for value in row)) > LARGEST_BYTES:
            raise sqlite3.DataError(f"its tracks take over {LARGEST_BYTES:,} bytes")
    return rows
