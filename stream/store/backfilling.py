"""Stores recordings' segments in the time that the history does not have yet."""

from collections.abc import Iterable, Iterator
from sqlite3 import Connection

from ..events import Segment
from .placing import Span, outside, part_id
from .records import ModelName
from .schema import overlapping
from .writing import insert_segment

SLIVER_S = 12.0  # two analyses of one boundary differ by less


def free_parts(connection: Connection, source: str, span: Span) -> list[Span]:
    parts = [span]
    period = {"source": source, "since": span[0], "until": span[1]}
    for taken in connection.execute(overlapping("segments", "started, ended"), period):
        # Version 1 could store a row of no length.
        parts[-1:] = [p for last in parts[-1:] for p in outside(last, _at_least_a_moment(taken))]
    return parts


def fill(
    connection: Connection, segments: Iterable[Segment], model: ModelName, until: float
) -> Iterator[tuple[str, Span]]:
    """Yields each segment's id with every span that it was given, none of them past `until`."""
    placed: list[tuple[Segment, list[Span]]] = []
    for segment in segments:
        # Without rounding, a file of 15:00 can begin a microsecond early and show as 14:59:59.
        start, end = (round(time.timestamp(), 3) for time in (segment.started, segment.ended))
        end = min(end, until)
        parts = free_parts(connection, segment.source, (start, end)) if start < end else []
        if placed and parts and _ends_in_a_stub(*placed[-1], parts[0][0]):
            parts[0] = (placed[-1][1].pop()[0], parts[0][1])
        placed.append((segment, parts))
    for segment, parts in placed:
        for number, (started, ended) in enumerate(parts):
            part = {"id": part_id(segment.id, number), "started": started, "ended": ended}
            insert_segment(connection, segment, model, part)
            yield segment.id, (started, ended)


def _ends_in_a_stub(segment: Segment, parts: list[Span], next_start: float) -> bool:
    """Whether its last part is only what is left of a track that was stored already."""
    if not parts or parts[-1][1] != next_start:
        return False
    return parts[-1][0] > max(round(segment.started.timestamp(), 3), next_start - SLIVER_S)


def _at_least_a_moment(span: Span) -> Span:
    return span[0], max(span[1], span[0] + 1e-3)
