"""Deletes a source, or a period of it, and leaves no trace of it in the files.

Deletes the rows that are older than `history.keep_days`.
"""

import time
from contextlib import closing
from pathlib import Path

from ..common.timing import GAP_S, id_prefix
from .history import History
from .records import Forgotten, Span, outside, source_hash
from .saving import free_start, part_id
from .schema import DAY_S, FOR_EVER, overlapping
from .songs import DETACHED

# A transaction needs about as much room as it frees, so the first ones are small. Between them,
# a running daemon gets its turn to write.
FIRST_ROWS, MOST_ROWS = 20, 20_000
DAEMON_WAIT_S = 10  # for a running daemon to drop what it holds in memory
TABLES = ("segments", "outages", "alerts", "corrections", "recordings", "calendars", "outbox")


def has_source(history: History, source: str) -> bool:
    """Return whether the history holds anything of a source, or has been told to forget it."""
    forgotten = "SELECT 1 FROM forgotten WHERE source_hash = ?"
    return bool(history.execute(forgotten, [source_hash(source)]).fetchone()) or any(
        history.execute(f"SELECT 1 FROM {table} WHERE source = ?", [source]).fetchone()
        for table in TABLES
    )


def count_segments(history: History, source: str, span: Span) -> int:
    """Return how many segments `forget` would delete or shorten."""
    query = f"SELECT count(*) FROM ({overlapping('segments', 'started')})"
    return int(history.execute(query, _period(source, span)).fetchone()[0])


def correction_numbers(history: History, source: str, span: Span) -> set[int]:
    """Return the corrections that `forget` would delete."""
    query = f"""
        SELECT number FROM corrections WHERE {_within("aired")} AND NOT EXISTS
            (SELECT 1 FROM segments WHERE id = segment AND ended > :until)
    """
    return {number for (number,) in history.execute(query, _period(source, span))}


def forget(path: Path, spans: dict[str, Span]) -> str | None:
    """Delete each source's period. Of a row that reaches beyond it, the rest stays.

    It can be interrupted, and run again. Returns what the user must do first, if traces of the
    deleted rows may still be in the file. Raises GenrestreamError.
    """
    clips = History(path).clips
    for source, span in spans.items():  # first, since that makes room on a full disk
        clips.delete(source, *span)
    with closing(History.writer(path)) as history:
        numbers = {source: _announce(history, source, span) for source, span in spans.items()}
        _wait_for_daemons(history, numbers)
        for source, span in spans.items():
            _delete_rows(history, source, span)
            clips.delete(source, *span)  # any that a daemon has added meanwhile
        return history.erase_traces()


def periods_after(history: History, number: int) -> list[Forgotten]:
    """Return what was forgotten since a daemon last looked."""
    query = f"SELECT {', '.join(Forgotten._fields)} FROM forgotten WHERE number > ? ORDER BY 1"
    return [Forgotten(*row) for row in history.query(query, [number])]


def mark_applied(history: History, periods: list[Forgotten]) -> None:
    """Tell `forget` that this daemon has dropped those periods of its own sources from memory."""
    hashes = {*map(source_hash, history.claims.held)}
    if numbers := [[period.number] for period in periods if period.source_hash in hashes]:
        with history.transaction():
            history.execute_many("UPDATE forgotten SET applied = 1 WHERE number = ?", numbers)


def reopen(history: History, period: Forgotten) -> None:
    """Let rows be stored in a forgotten period again."""
    with history.transaction():
        history.execute("DELETE FROM forgotten WHERE number = ?", [period.number])


def _announce(history: History, source: str, span: Span) -> int | None:
    row = (source_hash(source), span[0], min(span[1], time.time()))
    with history.transaction():
        query = "INSERT INTO forgotten (source_hash, since, until) VALUES (?, ?, ?)"
        return history.execute(query, row).lastrowid


def _wait_for_daemons(history: History, numbers: dict[str, int | None]) -> None:
    deadline = time.monotonic() + DAEMON_WAIT_S
    query = "SELECT 1 FROM forgotten WHERE number = ? AND NOT applied"
    for source, number in numbers.items():
        while time.monotonic() < deadline and history.is_recorded_elsewhere(source):
            if not history.query(query, [number]):
                break
            time.sleep(0.05)


def _delete_rows(history: History, source: str, span: Span) -> None:
    for table in ("segments", "outages"):
        count = FIRST_ROWS
        while _cut_rows(history, table, source, span, count) == count:
            count = min(2 * count, MOST_ROWS)
    period = _period(source, span)
    with history.transaction():
        history.execute(f"DELETE FROM alerts WHERE {_within('started')}", period)
        whole_files = f"{_within('started')} AND ended <= :until + {GAP_S}"
        history.execute(f"DELETE FROM recordings WHERE {whole_files}", period)
        detached = f"segment IS NULL AND {_within('aired')}"
        history.execute(f"DELETE FROM corrections WHERE {detached}", period)
        events = "DELETE FROM outbox WHERE source = ? AND id >= ? AND id < ?"
        history.execute(events, (source, *map(id_prefix, span)))
        if span == (-FOR_EVER, FOR_EVER) and not history.is_recorded_elsewhere(source):
            history.execute("DELETE FROM calendars WHERE source = :source", period)
            history.execute("DELETE FROM days WHERE source = :source", period)


def _cut_rows(history: History, table: str, source: str, span: Span, count: int) -> int:
    """Cut the period out of up to `count` rows, and return how many there were."""
    with history.transaction():
        query = f"{overlapping(table, 'id, started, ended')} LIMIT {count}"
        rows = history.execute(query, _period(source, span)).fetchall()
        for id, started, ended in rows:
            _keep(history, table, source, id, outside((started, ended), span))
        history.execute("PRAGMA incremental_vacuum").fetchall()
    return len(rows)


def _keep(history: History, table: str, source: str, id: str, parts: list[Span]) -> None:
    """Cut a row down to none, one or two parts of its time."""
    if not parts:
        history.execute(f"DELETE FROM {table} WHERE id = ?", [id])
        return
    starts = [free_start(history, source, id, started) for started, _ in parts]
    cut = f"UPDATE {table} SET started = ?, ended = ? WHERE id = ?"
    history.execute(cut, (starts[0], parts[0][1], id))
    for started, (_, ended) in zip(starts[1:], parts[1:], strict=True):
        found = history.execute(f"SELECT * FROM {table} WHERE id = ?", [id])
        row = dict(zip((column[0] for column in found.description), found.fetchone(), strict=True))
        row |= {"id": part_id(id, int(started)), "started": started, "ended": ended}
        history.execute(f"REPLACE INTO {table} VALUES (:{', :'.join(row)})", row)
        history.execute(
            "INSERT INTO corrections (change, segment, source, aired, state, genre, style) "
            "SELECT change, ?, source, aired, state, genre, style FROM corrections "
            "WHERE segment = ? ORDER BY number",
            (row["id"], id),
        )


def _period(source: str, span: Span) -> dict[str, str | float]:
    return {"source": source, "since": span[0], "until": span[1]}


def _within(column: str) -> str:
    return f"source = :source AND {column} >= :since AND {column} < :until"


EXPIRING_TABLES = ("segments", "outages")
# A longer leap between two segments may be a wrong clock's, until a 240th of its length has been
# recorded after it: three days for two years.
LEAP_S, LEAP_PER_RECORDED = 2 * DAY_S, 240


def present(history: History, source: str, clock: float) -> float:
    """The time that ages are counted from: the end of the newest segment that can be believed."""
    rows = "FROM segments WHERE source = ? AND started <= ?"
    (oldest,) = history.execute(f"SELECT min(started) {rows}", (source, clock)).fetchone()
    newest, later, recorded_s = -FOR_EVER, FOR_EVER, 0.0
    for started, ended in history.execute(
        f"SELECT started, ended {rows} ORDER BY started DESC", (source, clock)
    ):
        if later - ended > max(LEAP_S, LEAP_PER_RECORDED * recorded_s):
            newest, recorded_s = ended, 0.0
        later, recorded_s = started, recorded_s + min(max(ended - started, 0), DAY_S)
        if LEAP_PER_RECORDED * recorded_s > started - oldest:
            break
    return float(min(newest, clock))


def expire(history: History, source: str, keep_days: int, clock: float) -> int:
    """Delete what is older than that. Returns how many segments it was."""
    old = "WHERE source = :source AND started < :before AND ended < :before"
    with history.transaction():
        limit = {
            "source": source,
            "before": present(history, source, clock) - keep_days * DAY_S,
        }
        # What the owner has said of a song outlasts the play that it was said of.
        history.execute(
            f"UPDATE corrections SET {DETACHED} WHERE coalesce(song, descriptors) IS NOT NULL "
            "AND number IN (SELECT max(number) FROM corrections "
            f"WHERE segment IN (SELECT id FROM segments {old}) GROUP BY segment)",
            limit,
        )
        for table in ("alerts", "recordings"):
            history.execute(f"DELETE FROM {table} {old}", limit)
        counts = [history.execute(f"DELETE FROM {table} {old}", limit) for table in EXPIRING_TABLES]
    return counts[0].rowcount
