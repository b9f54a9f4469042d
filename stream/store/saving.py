"""Writes a daemon's records to the history, but nothing within a period that `forget` deleted."""

import json
from collections.abc import Set
from typing import Any

from ..common.calendars import Calendar
from ..common.timing import GAP_S, JITTER_S
from ..errors import GenrestreamError
from ..events import Alert, Segment
from .history import History
from .records import ModelName, Outage, RecordBatch, Span, outside_all, source_hash
from .schema import overlapping

_SEGMENT_COLUMNS = (
    *("source", "started", "ended", "state", "genre", "confidence", "sure", "title"),
    *("id", "model", "model_digest", "style", "style_sure", "bpm", "key", "advert", "signature"),
)
# REPLACE would delete the row first, and its corrections with it.
_UPSERT_SEGMENT = f"""
    INSERT INTO segments ({", ".join(_SEGMENT_COLUMNS)}) VALUES (:{", :".join(_SEGMENT_COLUMNS)})
    ON CONFLICT (id) DO UPDATE SET {", ".join(f"{name} = :{name}" for name in _SEGMENT_COLUMNS)}
"""


def start_recording(
    history: History, sources: set[str], optional: Set[str] = frozenset()
) -> frozenset[str]:
    """Make this writer the only process that records `sources`.

    Returns the `optional` sources that another process records already. If another process records
    any other source, this raises GenrestreamError and claims nothing new.
    """
    before = set(history.claims.held)
    taken = history.claim(sources)
    if taken - optional:
        history.claims.keep_only(before)
        raise GenrestreamError(
            f"another genrestream is recording {min(taken - optional)!r} in {history.path}: "
            f"stop it, give this source another name, or use --no-history"
        )
    with history.transaction():  # no process still holds a forgotten record of these in memory
        hashes = [[source_hash(source)] for source in sources - before - taken]
        history.execute_many("DELETE FROM forgotten WHERE source_hash = ?", hashes)
    return taken


def save_batch(history: History, batch: RecordBatch) -> bool:
    """Write a batch in one transaction. Returns whether any segment overlaps older segments."""
    with history.transaction():
        overlaps = [_save_segment(history, *record) for record in batch.segments.values()]
        for outage in batch.outages.values():
            _save_outage(history, outage)
        for alert in batch.alerts.values():
            started = alert.started.timestamp()
            if not any(a <= started < b for a, b in _forgotten_spans(history, alert.source)):
                save_alert(history, alert)
        for key, message in batch.messages.items():
            history.execute("DELETE FROM outbox WHERE destination = ? AND id = ?", key)
            if message:
                history.execute("INSERT INTO outbox VALUES (?, ?, ?, ?)", (key[0], *message))
    return any(overlaps)


def save_alert(history: History, alert: Alert) -> None:
    """Insert an alert, or replace the stored alert that has the same id."""
    times = {"started": alert.started.timestamp(), "ended": alert.ended and alert.ended.timestamp()}
    history.execute(f"REPLACE INTO alerts VALUES (:{', :'.join(vars(alert))})", vars(alert) | times)


def save_calendar(history: History, source: str, calendar: Calendar) -> None:
    """Store the time zone and the dayparts that reports use for a source."""
    row = (source, calendar.timezone, json.dumps(dict(calendar.dayparts)))
    history.execute("REPLACE INTO calendars VALUES (?, ?, ?)", row)


def insert_segment(
    history: History, segment: Segment, model: ModelName, id: str, span: Span
) -> None:
    """Write a segment's row, with the given `id` and `span` in place of the segment's own."""
    row = vars(segment) | {"model": model.name, "model_digest": model.digest}
    history.execute(_UPSERT_SEGMENT, row | {"id": id, "started": span[0], "ended": span[1]})


def part_id(id: str, number: int) -> str:
    """Return the id of one row of a segment or outage that is split. Row 0 keeps the plain `id`."""
    return f"{id}.{number}" if number else id


def free_start(history: History, source: str, id: str, started: float) -> float:
    """Return `started`, or a moment later if another segment of the source starts then."""
    query = "SELECT 1 FROM segments WHERE source = ? AND started = ? AND id IS NOT ?"
    while history.execute(query, (source, started, id)).fetchone():
        started += 1e-3
    return started


def unforgotten_parts(history: History, source: str, span: Span) -> list[Span]:
    """Return the parts of `span` outside every period that `forget` has deleted for the source."""
    return outside_all([span], _forgotten_spans(history, source))


def _forgotten_spans(history: History, source: str) -> list[Any]:
    query = "SELECT since, until FROM forgotten WHERE source_hash = ?"
    return history.execute(query, [source_hash(source)]).fetchall()


def _save_segment(history: History, segment: Segment, model: ModelName) -> bool:
    """Store a segment at the time that the clock gave it. Returns whether it overlaps older rows.

    Segments overlap after the clock is set back. The older rows stay, but are marked as
    superseded, so that reports count the newer rows for that time.
    """
    source, started, ended = segment.source, segment.started.timestamp(), segment.ended.timestamp()
    period = {"source": source, "since": started, "until": ended}
    query = overlapping("segments", "id, started, ended, superseded")
    older = []
    for id, other_start, other_end, superseded in history.execute(query, period).fetchall():
        if str(id).partition(".")[0] == segment.id:
            continue
        if not superseded and other_start < started < other_end < min(started + GAP_S, ended):
            started = other_end  # two runs dated the same moment a little differently
        elif min(other_end, ended) - max(other_start, started) > JITTER_S:
            older.append([id])
    mark = "UPDATE segments SET superseded = 1 WHERE id = ? AND superseded IS NULL"
    history.execute_many(mark, older)
    parts = unforgotten_parts(history, source, (started, ended))
    for id, (start, end) in _replace_parts(history, "segments", segment.id, parts).items():
        insert_segment(history, segment, model, id, (free_start(history, source, id, start), end))
    return bool(older)


def _save_outage(history: History, outage: Outage) -> None:
    span = (outage.started, outage.ended)
    # An outage has no length, and so no row, if audio that came late has filled it.
    parts = unforgotten_parts(history, outage.source, span) if span[0] < span[1] else []
    for id, part in _replace_parts(history, "outages", outage.id, parts).items():
        row = (id, outage.source, *part, outage.reason)
        history.execute("REPLACE INTO outages VALUES (?, ?, ?, ?, ?)", row)


def _replace_parts(history: History, table: str, id: str, parts: list[Span]) -> dict[str, Span]:
    """Delete the rows of a segment or outage, and return its new time spans, `parts`, by row id.

    The first row stays if there are any parts, so that it keeps its corrections.
    """
    first = f"{id}." if parts else id  # "/" is the character after "."
    history.execute(f"DELETE FROM {table} WHERE id >= ? AND id < ?", (first, f"{id}/"))
    return {part_id(id, number): part for number, part in enumerate(parts)}
