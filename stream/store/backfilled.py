"""Remembers which files were backfilled, so that none is stored twice or passed over wrongly.

Stores recordings' segments in the time that the history does not have yet.
"""

import hashlib
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import accumulate
from pathlib import Path
from sqlite3 import Connection
from typing import NamedTuple

from ..common.timing import GAP_S
from ..events import Segment
from .history import insert_segment
from .placing import Span, outside, part_id
from .records import ModelName
from .schema import overlapping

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


SAMPLE_BYTES = 16_384  # from each of three places in a file: reading a year's files whole is slow
LONGEST_OVERLAP_S = 60.0  # loggers repeat a little at each cut, so as to lose nothing
OVERLAP_SHARE = 0.25  # of the shorter file, where that is less
EXACT_S = 1e-3  # more than the rounding of a Unix time


class LoggedFile(NamedTuple):
    """A file that is to be backfilled."""

    path: Path
    name: str
    started: float
    size: int
    digest: str


class Known(NamedTuple):
    """A file that was backfilled. Release 0.2.0 noted neither a name nor a digest."""

    started: float
    ended: float
    size: int
    name: str | None
    digest: str | None
    timezone: str | None
    filled: Span | None

    def is_start_of(self, file: LoggedFile) -> bool:
        """Whether it is that file, which the logger may have added to since."""
        if self.size > file.size or not self.digest:
            return self.size <= file.size
        same_size = self.size == file.size
        return self.digest == (file.digest if same_size else digest_of(file.path, self.size))


def digest_of(path: Path, size: int) -> str:
    """Hash samples from within the first `size` bytes, which stay as they are when a file grows."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        for quarter in (1, 2, 3):
            file.seek(size * quarter // 4)
            digest.update(file.read(min(SAMPLE_BYTES, size // 8)))
    return digest.hexdigest()[:16]


def note(
    connection: Connection,
    source: str,
    file: LoggedFile,
    heard: Span,
    timezone: str | None,
    stored: list[Span],
) -> None:
    """Record that a file was played to its end, and which of the `stored` spans it gave.

    `heard` ends with the file. It begins later than the file if another had that time already.
    """
    first, ended = heard
    key = (source, file.started, file.size)
    connection.execute(
        "INSERT INTO recordings VALUES (?, ?, ?, ?) "
        "ON CONFLICT DO UPDATE SET ended = excluded.ended",
        (*key, ended),
    )
    own = [(start, end) for start, end in stored if max(start, first) < min(end, ended)]
    filled = (max(min(own)[0], first), max(own)[1]) if own else (None, None)
    connection.execute(
        "INSERT INTO recording_files VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET "
        "since = coalesce(min(since, excluded.since), since, excluded.since), "
        "until = coalesce(max(until, excluded.until), until, excluded.until)",
        (*key, file.name, file.digest, timezone, *filled),
    )


class KnownFiles:
    """The files of one source that the history still holds something of."""

    def __init__(self, connection: Connection, source: str) -> None:
        """Also deletes the notes of files whose segments have all been deleted."""
        query = """
            SELECT started, ended, bytes, name, digest, timezone, since, until
            FROM recordings LEFT JOIN recording_files USING (source, started, bytes)
            WHERE source = ? ORDER BY recording_files.rowid
        """
        self.timezone: str | None = None  # the last one that was given
        self._all: list[Known] = []
        self._named: dict[str | None, list[Known]] = defaultdict(list)
        for *cells, since, until in connection.execute(query, [source]).fetchall():
            known = Known._make([*cells, None if since is None else (since, until)])
            if not known.name:
                known = known._replace(filled=(known.started, known.ended))
            if is_empty(connection, source, known.filled or (known.started, known.ended)):
                drop(connection, source, known)
                continue
            self.timezone = known.timezone or self.timezone
            self._all.append(known)
            self._named[known.name].append(known)
        self._all.sort(key=lambda known: known.started)
        self._starts = [known.started for known in self._all]
        self._reaches = list(accumulate((known.ended for known in self._all), max))

    def named(self, name: str | None) -> list[Known]:
        return self._named.get(name, [])

    def find(self, file: LoggedFile) -> Known | None:
        """Return the note of that very file at that time, also under an earlier name."""
        first, last = (side(self._starts, file.started) for side in (bisect_left, bisect_right))
        same = [k for k in self._all[first:last] if k.size == file.size and k.is_start_of(file)]
        return max(same, key=lambda known: known.name == file.name, default=None)

    def at_other_times(self, file: LoggedFile) -> list[Known]:
        """Return the notes of that file from when its name was read as another time."""
        others = (own for own in self.named(file.name) if abs(own.started - file.started) > GAP_S)
        return [known for known in others if known.is_start_of(file)]

    def rivals(self, file: LoggedFile) -> Iterator[Known]:
        """Yield the other files that gave segments, and claim much of the same time."""
        if not (own := self.find(file)):
            return
        for other in self._overlapping(own.started, own.ended):
            is_itself = other.name in (None, own.name) and other.started == file.started
            if other is own or not other.filled or (is_itself and other.is_start_of(file)):
                continue
            shorter_s = min(known.ended - known.started for known in (own, other))
            allowed_s = min(max(OVERLAP_SHARE * shorter_s, GAP_S), shorter_s / 2, LONGEST_OVERLAP_S)
            if min(own.ended, other.ended) - max(own.started, other.started) > allowed_s:
                yield other

    def is_continued(self, known: Known) -> bool:
        """Whether another file begins exactly where that one ends."""
        following = bisect_left(self._starts, known.ended - EXACT_S)
        return any(
            start < known.ended + EXACT_S for start in self._starts[following : following + 1]
        )

    def account_for_all(self, connection: Connection, source: str) -> bool:
        """Whether the source has no outage, and no segment outside the time of these files."""
        if connection.execute("SELECT 1 FROM outages WHERE source = ?", [source]).fetchone():
            return False
        query = "SELECT started FROM segments WHERE source = ?"
        with closing(connection.execute(query, [source])) as starts:
            return all(self._overlapping(start - GAP_S, start + GAP_S) for (start,) in starts)

    def _overlapping(self, since: float, until: float) -> list[Known]:
        reaching = self._all[bisect_right(self._reaches, since) : bisect_left(self._starts, until)]
        return [known for known in reaching if known.ended > since]


def drop(connection: Connection, source: str, known: Known) -> None:
    query = "DELETE FROM recordings WHERE source = ? AND started = ? AND bytes = ?"
    connection.execute(query, (source, known.started, known.size))


def is_complete(connection: Connection, source: str, span: Span) -> bool:
    """Whether segments cover the span, but for the slivers that the rounding of times leaves."""
    return all(end - start < _sliver_s(span) for start, end in free_parts(connection, source, span))


def is_empty(connection: Connection, source: str, span: Span) -> bool:
    free_s = sum(end - start for start, end in free_parts(connection, source, span))
    return span[1] - span[0] - free_s < _sliver_s(span)


def _sliver_s(span: Span) -> float:
    return min(GAP_S, (span[1] - span[0]) / 2)
