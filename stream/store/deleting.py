"""Deletes from the history: periods that the user forgets, and rows older than `keep_days`.

`forget` first notes each period in the table `forgotten`. A running daemon polls that table, drops
the period from its memory and marks it as applied. Then `forget` deletes the rows, and rebuilds the
file so that no trace of them is left.
"""

import time
from contextlib import closing
from pathlib import Path

from ..common.timing import GAP_S, id_prefix
from .history import History
from .records import ForgottenPeriod, Span, outside, source_hash
from .rows import DETACH_CORRECTION
from .saving import free_start, part_id
from .schema import DAY_S, FOR_EVER, overlapping

# Rows are deleted in batches. A transaction needs about as much free space as it frees, so the
# first batches are small. Between batches, a running daemon can write.
FIRST_ROWS, MOST_ROWS = 20, 20_000
DAEMON_WAIT_S = 10  # for a running daemon to drop what it holds in memory
SOURCE_TABLES = (
    "segments",
    "outages",
    "alerts",
    "corrections",
    "recordings",
    "calendars",
    "outbox",
)
# After a longer leap between two segments, the system clock may be wrong. The new date is trusted
# once 1/LEAP_PER_RECORDED of the leap has been recorded after it: three days for two years.
LEAP_S, LEAP_PER_RECORDED = 2 * DAY_S, 240


def has_source(history: History, source: str) -> bool:
    """Return whether the history holds anything of a source, or has been told to forget it."""
    forgotten = "SELECT 1 FROM forgotten WHERE source_hash = ?"
    return bool(history.execute(forgotten, [source_hash(source)]).fetchone()) or any(
        history.execute(f"SELECT 1 FROM {table} WHERE source = ?", [source]).fetchone()
        for table in SOURCE_TABLES
    )


def count_segments(history: History, source: str, span: Span) -> int:
    """Return how many segments `forget` would delete or shorten."""
    query = f"SELECT count(*) FROM ({overlapping('segments', 'started')})"
    return int(history.execute(query, _period(source, span)).fetchone()[0])


def correction_numbers(history: History, source: str, span: Span) -> set[int]:
    """Return the row numbers of the corrections that `forget` would delete."""
    query = f"""
        SELECT number FROM corrections WHERE {_within("aired")} AND NOT EXISTS
            (SELECT 1 FROM segments WHERE id = segment AND ended > :until)
    """
    return {number for (number,) in history.execute(query, _period(source, span))}


def forget(path: Path, spans: dict[str, Span]) -> str | None:
    """Delete the given period of each source. A row that reaches beyond the period is shortened.

    This can be interrupted and run again. If traces of the deleted rows may still be in the file,
    it returns what the user must do before running it again, and otherwise None. Raises
    GenrestreamError.
    """
    clips = History(path).clips
    for source, span in spans.items():  # first, since that makes room on a full disk
        clips.delete(source, *span)
    with closing(History.writer(path)) as history:
        numbers = {source: _note_forgotten(history, source, span) for source, span in spans.items()}
        _wait_for_daemons(history, numbers)
        for source, span in spans.items():
            _delete_rows(history, source, span)
            clips.delete(source, *span)  # a daemon may have added some meanwhile
        return history.erase_traces()


def periods_after(history: History, number: int) -> list[ForgottenPeriod]:
    """Return the periods that `forget` has noted since its row `number`, oldest first."""
    query = (
        f"SELECT {', '.join(ForgottenPeriod._fields)} FROM forgotten WHERE number > ? ORDER BY 1"
    )
    return [ForgottenPeriod(*row) for row in history.query(query, [number])]


def mark_applied(history: History, periods: list[ForgottenPeriod]) -> None:
    """Tell `forget` that this daemon has dropped these periods of its sources from its memory."""
    hashes = {*map(source_hash, history.claims.held)}
    if numbers := [[period.number] for period in periods if period.source_hash in hashes]:
        with history.transaction():
            history.execute_many("UPDATE forgotten SET applied = 1 WHERE number = ?", numbers)


def reopen(history: History, period: ForgottenPeriod) -> None:
    """Delete the note that a period was forgotten, so that rows can be stored in it again."""
    with history.transaction():
        history.execute("DELETE FROM forgotten WHERE number = ?", [period.number])


def trusted_now(history: History, source: str, clock: float) -> float:
    """Return the Unix time from which the age of a source's rows is counted.

    That is the end of the newest segment whose date can be trusted, and at most `clock`, the
    system's time. After a gap of over two days, the new date is trusted only once 1/240 of the gap
    has been recorded. So a system clock that jumps forward does not make old rows expire.
    """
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
    """Delete a source's rows that are older than `keep_days`. Returns the number of segments."""
    old = "WHERE source = :source AND started < :before AND ended < :before"
    with history.transaction():
        limit = {
            "source": source,
            "before": trusted_now(history, source, clock) - keep_days * DAY_S,
        }
        # A song's correction stays after the corrected segment has expired.
        history.execute(
            f"UPDATE corrections SET {DETACH_CORRECTION} "
            "WHERE coalesce(song, descriptors) IS NOT NULL AND number IN (SELECT max(number) FROM "
            f"corrections WHERE segment IN (SELECT id FROM segments {old}) GROUP BY segment)",
            limit,
        )
        for table in ("alerts", "recordings", "outages"):
            history.execute(f"DELETE FROM {table} {old}", limit)
        return history.execute(f"DELETE FROM segments {old}", limit).rowcount


def _note_forgotten(history: History, source: str, span: Span) -> int | None:
    """Note a period in the table `forgotten`, and return its number there."""
    row = (source_hash(source), span[0], min(span[1], time.time()))
    with history.transaction():
        query = "INSERT INTO forgotten (source_hash, since, until) VALUES (?, ?, ?)"
        return history.execute(query, row).lastrowid


def _wait_for_daemons(history: History, numbers: dict[str, int | None]) -> None:
    """Wait until each source's running daemon has dropped the forgotten period from its memory.

    `numbers` gives each source's row in the table `forgotten`. Gives up after DAEMON_WAIT_S.
    """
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
    """Cut `span` out of up to `count` rows in one transaction, and return the number of rows."""
    with history.transaction():
        query = f"{overlapping(table, 'id, started, ended')} LIMIT {count}"
        rows = history.execute(query, _period(source, span)).fetchall()
        for id, started, ended in rows:
            _shorten_row(history, table, source, id, outside((started, ended), span))
        history.execute("PRAGMA incremental_vacuum").fetchall()
    return len(rows)


def _shorten_row(history: History, table: str, source: str, id: str, parts: list[Span]) -> None:
    """Replace a row by `parts` of its time. No parts delete the row, and two parts split it."""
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
