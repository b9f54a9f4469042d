"""Where in a source's time a record may be stored."""

import hashlib
from collections.abc import Iterable
from sqlite3 import Connection

Span = tuple[float, float]


def part_id(id: str, number: int) -> str:
    """A record that is stored in several parts keeps its own id for the first."""
    return f"{id}.{number}" if number else id


def free_start(connection: Connection, source: str, id: str, started: float) -> float:
    """Return that start, or a moment later if another segment has it. Starts must be unique."""
    query = "SELECT 1 FROM segments WHERE source = ? AND started = ? AND id IS NOT ?"
    while connection.execute(query, (source, started, id)).fetchone():
        started += 1e-3
    return started


def source_hash(source: str) -> str:
    """The table of forgotten periods holds this in place of the source's name."""
    return hashlib.sha256(source.encode()).hexdigest()[:16]


def unforgotten(connection: Connection, source: str, spans: list[Span]) -> list[Span]:
    query = "SELECT since, until FROM forgotten WHERE source_hash = ?"
    return outside_all(spans, connection.execute(query, [source_hash(source)]))


def is_forgotten(connection: Connection, source: str, time: float) -> bool:
    query = "SELECT 1 FROM forgotten WHERE source_hash = ?1 AND since <= ?2 AND ?2 < until"
    return bool(connection.execute(query, (source_hash(source), time)).fetchone())


def outside_all(spans: list[Span], periods: Iterable[Span]) -> list[Span]:
    for period in periods:
        spans = [part for span in spans for part in outside(span, period)]
    return spans


def outside(span: Span, period: Span) -> list[Span]:
    """The none, one or two parts of a span that lie outside a period."""
    (start, end), (since, until) = span, period
    parts = ((start, min(end, since)), (max(start, until), end))
    return [(first, last) for first, last in parts if first < last]
