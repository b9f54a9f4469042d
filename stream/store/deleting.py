"""Deletes a source, or a period of it, and leaves no trace of it in the files.

Deletes the rows that are older than `history.keep_days`.
"""

import time
from contextlib import closing
from pathlib import Path
from sqlite3 import Connection
from typing import NamedTuple

from ..common.timing import GAP_S, id_prefix
from .clips import Clips
from .connections import empty_log, explained, has_room, open_for_writing
from .history import Store
from .placing import Span, free_start, outside, part_id, source_hash
from .schema import DAY_S, FOR_EVER, overlapping
from .songs import DETACHED

# A transaction needs about as much room as it frees, so the first ones are small. Between them,
# a running daemon gets its turn to write.
FIRST_ROWS, MOST_ROWS = 20, 20_000
DAEMON_WAIT_S = 10  # for a running daemon to drop what it holds in memory
TABLES = ("segments", "outages", "alerts", "corrections", "recordings", "calendars", "outbox")


class Forgotten(NamedTuple):
    number: int
    source_hash: str
    since: float
    until: float

    def holds(self, source: str, time: float) -> bool:
        return self.since <= time < self.until and source_hash(source) == self.source_hash


def has_source(connection: Connection, source: str) -> bool:
    """Return whether the history holds anything of a source, or has been told to forget it."""
    forgotten = "SELECT 1 FROM forgotten WHERE source_hash = ?"
    return bool(connection.execute(forgotten, [source_hash(source)]).fetchone()) or any(
        connection.execute(f"SELECT 1 FROM {table} WHERE source = ?", [source]).fetchone()
        for table in TABLES
    )


def count_segments(connection: Connection, source: str, span: Span) -> int:
    """Return how many segments `forget` would delete or shorten."""
    query = f"SELECT count(*) FROM ({overlapping('segments', 'started')})"
    return int(connection.execute(query, _period(source, span)).fetchone()[0])


def correction_numbers(connection: Connection, source: str, span: Span) -> set[int]:
    """Return the corrections that `forget` would delete."""
    query = f"""
        SELECT number FROM corrections WHERE {_within("aired")} AND NOT EXISTS
            (SELECT 1 FROM segments WHERE id = segment AND ended > :until)
    """
    return {number for (number,) in connection.execute(query, _period(source, span))}


def forget(path: Path, spans: dict[str, Span]) -> str | None:
    """Delete each source's period. Of a row that reaches beyond it, the rest stays.

    It can be interrupted, and run again. Returns what the user must do first, if traces of the
    deleted rows may still be in the file. Raises GenrestreamError.
    """
    clips = Clips(path)
    for source, span in spans.items():  # first, since that makes room on a full disk
        clips.delete(source, *span)
    with closing(Store(path)) as store:
        numbers = {source: _announce(store, source, span) for source, span in spans.items()}
        _wait_for_daemons(store, numbers)
        for source, span in spans.items():
            _delete_rows(store, source, span)
            clips.delete(source, *span)  # any that a daemon has added meanwhile
    return _rewrite(path)


def periods_after(store: Store, number: int) -> list[Forgotten]:
    """Return what was forgotten since a daemon last looked."""
    query = f"SELECT {', '.join(Forgotten._fields)} FROM forgotten WHERE number > ? ORDER BY 1"
    with store.reading() as connection:
        return [Forgotten(*row) for row in connection.execute(query, [number])]


def mark_applied(store: Store, periods: list[Forgotten]) -> None:
    """Tell `forget` that this daemon has dropped those periods of its own sources from memory."""
    hashes = {*map(source_hash, store.claims.held)}
    if numbers := [[period.number] for period in periods if period.source_hash in hashes]:
        with store.transaction() as connection:
            connection.executemany("UPDATE forgotten SET applied = 1 WHERE number = ?", numbers)


def reopen(store: Store, period: Forgotten) -> None:
    """Let rows be stored in a forgotten period again."""
    with store.transaction() as connection:
        connection.execute("DELETE FROM forgotten WHERE number = ?", [period.number])


def _announce(store: Store, source: str, span: Span) -> int | None:
    row = (source_hash(source), span[0], min(span[1], time.time()))
    with store.transaction() as connection:
        query = "INSERT INTO forgotten (source_hash, since, until) VALUES (?, ?, ?)"
        return connection.execute(query, row).lastrowid


def _wait_for_daemons(store: Store, numbers: dict[str, int | None]) -> None:
    deadline = time.monotonic() + DAEMON_WAIT_S
    query = "SELECT 1 FROM forgotten WHERE number = ? AND NOT applied"
    for source, number in numbers.items():
        while time.monotonic() < deadline and store.is_recorded_elsewhere(source):
            with store.reading() as connection:
                if not connection.execute(query, [number]).fetchone():
                    break
            time.sleep(0.05)


def _delete_rows(store: Store, source: str, span: Span) -> None:
    for table in ("segments", "outages"):
        count = FIRST_ROWS
        while _cut_rows(store, table, source, span, count) == count:
            count = min(2 * count, MOST_ROWS)
    period = _period(source, span)
    with store.transaction() as connection:
        connection.execute(f"DELETE FROM alerts WHERE {_within('started')}", period)
        whole_files = f"{_within('started')} AND ended <= :until + {GAP_S}"
        connection.execute(f"DELETE FROM recordings WHERE {whole_files}", period)
        detached = f"segment IS NULL AND {_within('aired')}"
        connection.execute(f"DELETE FROM corrections WHERE {detached}", period)
        events = "DELETE FROM outbox WHERE source = ? AND id >= ? AND id < ?"
        connection.execute(events, (source, *map(id_prefix, span)))
        if span == (-FOR_EVER, FOR_EVER) and not store.is_recorded_elsewhere(source):
            connection.execute("DELETE FROM calendars WHERE source = :source", period)
            connection.execute("DELETE FROM days WHERE source = :source", period)


def _cut_rows(store: Store, table: str, source: str, span: Span, count: int) -> int:
    """Cut the period out of up to `count` rows, and return how many there were."""
    with store.transaction() as connection:
        query = f"{overlapping(table, 'id, started, ended')} LIMIT {count}"
        rows = connection.execute(query, _period(source, span)).fetchall()
        for id, started, ended in rows:
            _keep(connection, table, source, id, outside((started, ended), span))
        connection.execute("PRAGMA incremental_vacuum").fetchall()
    return len(rows)


def _keep(connection: Connection, table: str, source: str, id: str, parts: list[Span]) -> None:
    """Cut a row down to none, one or two parts of its time."""
    if not parts:
        connection.execute(f"DELETE FROM {table} WHERE id = ?", [id])
        return
    starts = [free_start(connection, source, id, started) for started, _ in parts]
    cut = f"UPDATE {table} SET started = ?, ended = ? WHERE id = ?"
    connection.execute(cut, (starts[0], parts[0][1], id))
    for started, (_, ended) in zip(starts[1:], parts[1:], strict=True):
        found = connection.execute(f"SELECT * FROM {table} WHERE id = ?", [id])
        row = dict(zip((column[0] for column in found.description), found.fetchone(), strict=True))
        row |= {"id": part_id(id, int(started)), "started": started, "ended": ended}
        connection.execute(f"REPLACE INTO {table} VALUES (:{', :'.join(row)})", row)
        connection.execute(
            "INSERT INTO corrections (change, segment, source, aired, state, genre, style) "
            "SELECT change, ?, source, aired, state, genre, style FROM corrections "
            "WHERE segment = ? ORDER BY number",
            (row["id"], id),
        )


def _rewrite(path: Path) -> str | None:
    """Rebuild the file, since earlier changes may have left copies of rows in its unused space."""
    with explained("write", path), closing(open_for_writing(path)) as connection:
        needed_bytes = 2 * path.stat().st_size  # for a temporary copy, and for the log
        if can_rewrite := has_room(path, needed_bytes):
            connection.execute("PRAGMA auto_vacuum = INCREMENTAL")
            connection.execute("VACUUM")
        is_idle = empty_log(connection, path)
    if not can_rewrite:
        return f"there is no room to rewrite {path}: free {needed_bytes / 1e6:,.1f} MB"
    return None if is_idle else f"another program is still reading {path}: close it"


def _period(source: str, span: Span) -> dict[str, str | float]:
    return {"source": source, "since": span[0], "until": span[1]}


def _within(column: str) -> str:
    return f"source = :source AND {column} >= :since AND {column} < :until"


EXPIRING_TABLES = ("segments", "outages")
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
        counts = [
            connection.execute(f"DELETE FROM {table} {old}", limit) for table in EXPIRING_TABLES
        ]
    return counts[0].rowcount
