"""Queries the SQLite database in which the DJ program Mixxx keeps its library."""

import sqlite3
from contextlib import closing
from itertools import count
from pathlib import Path
from typing import Any

from ..errors import GenrestreamError

MOST_MILLIONS_OF_STEPS = 100  # of SQLite's virtual machine; the largest library takes a tenth
LARGEST_VALUE_BYTES = 100_000
_TRACKS = """
    SELECT library.id, track_locations.location, coalesce(genre, ''), coalesce(artist, '')
    FROM library JOIN track_locations ON library.location = track_locations.id
    WHERE NOT coalesce(mixxx_deleted, 0)
"""
# Mixxx's hidden playlists are the Auto DJ's queue and the history.
_MEMBERS = """
    SELECT name, track_id FROM crates JOIN crate_tracks ON crate_id = crates.id
    UNION ALL
    SELECT name, track_id FROM Playlists JOIN PlaylistTracks ON playlist_id = Playlists.id
    WHERE NOT hidden
"""


def read_mixxx_rows(path: Path, most_rows: int, most_bytes: int) -> tuple[list[Any], list[Any]]:
    """Return the tracks, and the entries of crates and playlists, with at most `most_rows` each.

    A track is (id, location, genre, artist), and an entry is (playlist name, track id).
    Raises GenrestreamError if the file is damaged, or if either list takes over `most_bytes`.
    """

    def fetch(query: str) -> list[Any]:
        rows, size = [], 0  # a join repeats values, so a small file can give a huge result
        for row in database.execute(f"{query} LIMIT {most_rows}"):
            rows.append(row)
            if (size := size + sum(len(str(value)) for value in row)) > most_bytes:
                raise sqlite3.DataError(f"its tracks take over {most_bytes:,} bytes")
        return rows

    # With `immutable`, SQLite takes no lock that could block Mixxx, and creates no log file.
    address, steps = f"{path.resolve().as_uri()}?immutable=1", count()
    try:
        with closing(sqlite3.connect(address, uri=True)) as database:
            database.text_factory = lambda data: data.decode(errors="replace")
            database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, LARGEST_VALUE_BYTES)
            database.set_progress_handler(lambda: next(steps) > MOST_MILLIONS_OF_STEPS, 1_000_000)
            tracks = fetch(_TRACKS)
            has_crates = database.execute("PRAGMA table_info(crates)").fetchall()
            return tracks, fetch(_MEMBERS) if has_crates else []
    except sqlite3.Error as error:
        raise GenrestreamError(
            f"{path} is damaged, or is not Mixxx's library ({error}): close Mixxx, and try again"
        ) from error
