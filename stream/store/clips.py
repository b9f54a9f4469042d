"""The clips, in a file of their own: a history is kept for years and shared, and they are not."""

import shutil
import sqlite3
from collections.abc import Iterable, Sequence
from pathlib import Path

from ..common.timing import id_prefix
from .records import Clip
from .side_files import SideFile, has_room

VERSION = 1
DELETED_AT_ONCE = 10  # a transaction needs as much room as it frees
JOURNAL_BYTES = 2_000_000  # is ample for that many
# Clips stop growing while less than this is free, so that they never cost the history its room.
SPARED_BYTES, SPARED_SHARE = 1_000_000_000, 0.2
# A journal is deleted after each change, so the file alone is all that the cap has to count.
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
_FILE = SideFile(
    "clips", VERSION, _SCHEMA, "check the free space, or delete that file to start again"
)


class Clips:
    """Every method raises GenrestreamError. Only `add` makes the file."""

    def __init__(self, history: Path) -> None:
        self.path = history.with_name(f"{history.name}-clips")

    def add(self, clips: Iterable[Clip], most_bytes: float) -> bool:
        """The oldest make room for them. Returns False if the disk is nearly full."""
        with _FILE.transaction(self.path, create=True) as connection:
            disk = shutil.disk_usage(self.path)
            spare = disk.free - min(SPARED_BYTES, SPARED_SHARE * disk.total)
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
        with _FILE.transaction(self.path) as connection:
            _shrink(connection, most_bytes, id_prefix(before))

    def delete(self, source: str, since: float, until: float) -> None:
        """This also works on a disk that is completely full."""
        query = f"""
            DELETE FROM clips WHERE rowid IN (
                SELECT rowid FROM clips WHERE source = ? AND ended > ? AND started < ?
                LIMIT {DELETED_AT_ONCE}
            )
        """
        with _FILE.transaction(self.path) as connection:
            while True:
                # A journal in memory would not outlast a crash, so it is the last resort.
                journal = "DELETE" if has_room(self.path.parent, JOURNAL_BYTES) else "MEMORY"
                connection.execute(f"PRAGMA journal_mode = {journal}")
                with connection:
                    if not connection.execute(query, (source, since, until)).rowcount:
                        return

    def sources(self) -> list[str]:
        with _FILE.transaction(self.path) as connection:
            return [name for (name,) in connection.execute("SELECT DISTINCT source FROM clips")]

    def audio(self, id: str) -> bytes | None:
        return self._column("audio", [id]).get(id)

    def descriptors(self, ids: Sequence[str]) -> dict[str | None, bytes]:
        return self._column("descriptors", ids)

    def having(self, ids: Iterable[str | None]) -> set[str | None]:
        return {*self._column("id", filter(None, ids))}

    def _column(self, name: str, ids: Iterable[str]) -> dict[str | None, bytes]:
        """The parts of a segment share its clip."""
        query = f"SELECT {name} FROM clips WHERE id = ?"
        with _FILE.transaction(self.path) as connection:
            return {
                id: value
                for id in ids
                for (value,) in connection.execute(query, [id.partition(".")[0]])
                if value
            }


def _shrink(connection: sqlite3.Connection, most_bytes: float, least_id: str = "") -> bool:
    """Returns whether any had to go."""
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
