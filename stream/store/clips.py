"""Stores a short audio clip of each segment, in a separate database beside the history.

Clips are kept apart because a history is kept for years and is shared, while clips are neither.
"""

import shutil
import sqlite3
from collections.abc import Iterable, Sequence
from pathlib import Path

from ..common.timing import id_prefix
from .records import Clip
from .side_files import SideFile, free_bytes

VERSION = 1
DELETED_AT_ONCE = 10  # clips; a transaction needs as much free space as it frees
JOURNAL_BYTES = 2_000_000  # enough for the journal of such a transaction
RESERVED_BYTES, RESERVED_SHARE = 1_000_000_000, 0.2
# A journal is deleted after each change, so the size limit has to count only the file itself.
_SCHEMA = f"""
    PRAGMA auto_vacuum = FULL;
    CREATE TABLE IF NOT EXISTS clips (
        id TEXT PRIMARY KEY,  -- the segment's, which begins with its time
        source TEXT NOT NULL,
        started REAL NOT NULL,
        ended REAL NOT NULL,
        descriptors BLOB NOT NULL,
        audio BLOB NOT NULL
    );
    CREATE INDEX IF NOT EXISTS clip_times ON clips (source, started, ended);
    PRAGMA user_version = {VERSION};
"""
_FILE = SideFile("clips", VERSION, _SCHEMA)


def reserved_bytes(path: Path) -> float:
    """Return the space that clips leave free on the disk of `path`, so the history can grow."""
    return min(RESERVED_BYTES, RESERVED_SHARE * shutil.disk_usage(path).total)


class Clips:
    """The database beside a history that holds its audio clips.

    Only `add` creates the file. Every method raises GenrestreamError if the file cannot be used.
    """

    def __init__(self, history: Path) -> None:
        self.path = history.with_name(f"{history.name}-clips")

    def add(self, clips: Iterable[Clip], most_bytes: float) -> bool:
        """Store clips, and delete the oldest clips to keep the file within `most_bytes`.

        Returns False if clips had to be deleted because the disk is nearly full.
        """
        with _FILE.transaction(self.path, create=True) as connection:
            spare = free_bytes(self.path) - reserved_bytes(self.path)
            room, full = self.path.stat().st_size + max(spare, 0), False
            for clip in clips:
                connection.execute(
                    "REPLACE INTO clips "
                    "VALUES (:id, :source, :started, :ended, :descriptors, :audio)",
                    clip._asdict(),
                )
                full |= _shrink(connection, min(most_bytes, room))
        return not (full and room < most_bytes)

    def expire(self, before: float, most_bytes: float) -> None:
        """Delete clips from before the Unix time `before`, and the oldest beyond `most_bytes`."""
        with _FILE.transaction(self.path) as connection:
            _shrink(connection, most_bytes, id_prefix(before))

    def delete(self, source: str, since: float, until: float) -> None:
        """Delete a source's clips that overlap a period. This also works on a full disk."""
        query = f"""
            DELETE FROM clips WHERE rowid IN (
                SELECT rowid FROM clips WHERE source = ? AND ended > ? AND started < ?
                LIMIT {DELETED_AT_ONCE}
            )
        """
        with _FILE.transaction(self.path) as connection:
            while True:
                # A journal in memory would not survive a crash, so it is the last resort.
                journal = "DELETE" if free_bytes(self.path.parent) >= JOURNAL_BYTES else "MEMORY"
                connection.execute(f"PRAGMA journal_mode = {journal}")
                with connection:
                    if not connection.execute(query, (source, since, until)).rowcount:
                        return

    def sources(self) -> list[str]:
        """Return the names of the sources that have clips."""
        with _FILE.transaction(self.path) as connection:
            return [name for (name,) in connection.execute("SELECT DISTINCT source FROM clips")]

    def audio(self, id: str) -> bytes | None:
        """Return the Ogg Opus audio of a segment's clip, or None if there is no clip."""
        return self._column("audio", [id]).get(id)

    def descriptors(self, ids: Sequence[str]) -> dict[str | None, bytes]:
        """Return the descriptors stored with each segment's clip, in MessagePack, by segment id."""
        return self._column("descriptors", ids)

    def ids_with_clips(self, ids: Iterable[str | None]) -> set[str | None]:
        """Return those of the segment ids that have a clip."""
        return {*self._column("id", filter(None, ids))}

    def _column(self, name: str, ids: Iterable[str]) -> dict[str | None, bytes]:
        """Return one column's non-empty values by segment id. A split segment has only one clip."""
        query = f"SELECT {name} FROM clips WHERE id = ?"
        with _FILE.transaction(self.path) as connection:
            return {
                id: value
                for id in ids
                for (value,) in connection.execute(query, [id.partition(".")[0]])
                if value
            }


def _shrink(connection: sqlite3.Connection, most_bytes: float, least_id: str = "") -> bool:
    """Delete the oldest clips until the file fits `most_bytes` and no id is below `least_id`.

    Returns whether any clip was deleted.
    """
    query = """
        SELECT id FROM (SELECT min(id) AS id FROM clips),
            pragma_page_count, pragma_freelist_count, pragma_page_size
        WHERE id < ? OR (id IS NOT NULL AND (page_count - freelist_count) * page_size > ?)
    """
    count = 0
    while oldest := connection.execute(query, (least_id, most_bytes)).fetchall():
        connection.execute("DELETE FROM clips WHERE id = ?", oldest[0])
        if (count := count + 1) % DELETED_AT_ONCE == 0:
            connection.commit()
    return count > 0
