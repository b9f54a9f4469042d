"""Deletes the rows that are older than `history.keep_days`."""

from sqlite3 import Connection

from .schema import DAY_S, FOR_EVER
from .song_corrections import DETACHED
from .writing import Store

TABLES = ("segments", "outages")
# A longer leap between two segments may be a wrong clock's, until a 240th of its length has been
# recorded after it: three days for two years.
LEAP_S, LEAP_PER_RECORDED = 2 * DAY_S, 240


def present(connection: Connection, source: str, clock: float) -> float:
    """The time that ages are counted from: the end of the newest segment that can be believed."""
    rows = "FROM segments WHERE source = ? AND started <= ?"
    (oldest,) = connection.execute(f"SELECT min(started) {rows}", (source, clock)).fetchone()
    newest, later, recorded_s = -FOR_EVER, FOR_EVER, 0.0
    for started, ended in connection.execute(
        f"SELECT started, ended {rows} ORDER BY started DESC", (source, clock)
    ):
        if later - ended > max(LEAP_S, LEAP_PER_RECORDED * recorded_s):
            newest, recorded_s = ended, 0.0
        later, recorded_s = started, recorded_s + min(max(ended - started, 0), DAY_S)
        if LEAP_PER_RECORDED * recorded_s > started - oldest:
            break
    return float(min(newest, clock))


def expire(store: Store, source: str, keep_days: int, clock: float) -> int:
    """Delete what is older than that. Returns how many segments it was."""
    old = "WHERE source = :source AND started < :before AND ended < :before"
    with store.transaction() as connection:
        limit = {
            "source": source,
            "before": present(connection, source, clock) - keep_days * DAY_S,
        }
        # What the owner has said of a song outlasts the play that it was said of.
        connection.execute(
            f"UPDATE corrections SET {DETACHED} WHERE coalesce(song, descriptors) IS NOT NULL "
            "AND number IN (SELECT max(number) FROM corrections "
            f"WHERE segment IN (SELECT id FROM segments {old}) GROUP BY segment)",
            limit,
        )
        for table in ("alerts", "recordings"):
            connection.execute(f"DELETE FROM {table} {old}", limit)
        counts = [connection.execute(f"DELETE FROM {table} {old}", limit) for table in TABLES]
    return counts[0].rowcount
