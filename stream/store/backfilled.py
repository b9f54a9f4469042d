"""Remembers which files were backfilled, so that none is stored twice or passed over wrongly.

Stores recordings' segments in the time that the history does not have yet.
"""

import hashlib
import time
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from ..common.calendars import Calendar
from ..common.timing import GAP_S
from ..errors import GenrestreamError
from ..events import Segment
from .history import History
from .records import ModelName, Span, outside
from .reports import pack_days
from .rows import sources, stored_calendars
from .saving import insert_segment, part_id, save_calendar
from .schema import overlapping

UNSAVED_S = 60  # a daemon may not have written its latest audio yet
PACKING_S = 0.5  # for each transaction, since a daemon may be waiting to write
SLIVER_S = 12.0  # two analyses of one boundary differ by less


def free_parts(history: History, source: str, span: Span) -> list[Span]:
    parts = [span]
    period = {"source": source, "since": span[0], "until": span[1]}
    for taken in history.execute(overlapping("segments", "started, ended"), period):
        # Version 1 could store a row of no length.
        parts[-1:] = [p for last in parts[-1:] for p in outside(last, _at_least_a_moment(taken))]
    return parts


def fill(
    history: History, segments: Iterable[Segment], model: ModelName, until: float
) -> Iterator[tuple[str, Span]]:
    """Yields each segment's id with every span that it was given, none of them past `until`."""
    placed: list[tuple[Segment, list[Span]]] = []
    for segment in segments:
        # Without rounding, a file of 15:00 can begin a microsecond early and show as 14:59:59.
        start, end = (round(edge.timestamp(), 3) for edge in (segment.started, segment.ended))
        end = min(end, until)
        parts = free_parts(history, segment.source, (start, end)) if start < end else []
        if placed and parts and _ends_in_a_stub(*placed[-1], parts[0][0]):
            parts[0] = (placed[-1][1].pop()[0], parts[0][1])
        placed.append((segment, parts))
    for segment, parts in placed:
        for number, (started, ended) in enumerate(parts):
            insert_segment(history, segment, model, part_id(segment.id, number), (started, ended))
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
    history: History,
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
    history.execute(
        "INSERT INTO recordings VALUES (?, ?, ?, ?) "
        "ON CONFLICT DO UPDATE SET ended = excluded.ended",
        (*key, ended),
    )
    own = [(start, end) for start, end in stored if max(start, first) < min(end, ended)]
    filled = (max(min(own)[0], first), max(own)[1]) if own else (None, None)
    history.execute(
        "INSERT INTO recording_files VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET "
        "since = coalesce(min(since, excluded.since), since, excluded.since), "
        "until = coalesce(max(until, excluded.until), until, excluded.until)",
        (*key, file.name, file.digest, timezone, *filled),
    )


class KnownFiles:
    """The files of one source that the history still holds something of."""

    def __init__(self, history: History, source: str) -> None:
        """Also deletes the notes of files whose segments have all been deleted."""
        query = """
            SELECT started, ended, bytes, name, digest, timezone, since, until
            FROM recordings LEFT JOIN recording_files USING (source, started, bytes)
            WHERE source = ? ORDER BY recording_files.rowid
        """
        self.timezone: str | None = None  # the last one that was given
        self._all: list[Known] = []
        self._named: dict[str | None, list[Known]] = defaultdict(list)
        for *cells, since, until in history.execute(query, [source]).fetchall():
            known = Known._make([*cells, None if since is None else (since, until)])
            if not known.name:
                known = known._replace(filled=(known.started, known.ended))
            if is_empty(history, source, known.filled or (known.started, known.ended)):
                drop(history, source, known)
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

    def account_for_all(self, history: History, source: str) -> bool:
        """Whether the source has no outage, and no segment outside the time of these files."""
        if history.execute("SELECT 1 FROM outages WHERE source = ?", [source]).fetchone():
            return False
        query = "SELECT started FROM segments WHERE source = ?"
        with closing(history.execute(query, [source])) as starts:
            return all(self._overlapping(start - GAP_S, start + GAP_S) for (start,) in starts)

    def _overlapping(self, since: float, until: float) -> list[Known]:
        reaching = self._all[bisect_right(self._reaches, since) : bisect_left(self._starts, until)]
        return [known for known in reaching if known.ended > since]


class BackfilledSource:
    """The transactions with which one backfill writes one source to the history.

    Every method raises GenrestreamError if the history fails.
    """

    def __init__(self, history: History, name: str) -> None:
        """Claim the backfill of a source. Raises GenrestreamError if another one is running."""
        if history.claim([f"backfill/{name}"]):
            raise GenrestreamError(f"another backfill of {name!r} is running: wait for its end")
        self._history, self.name = history, name
        with history.transaction():
            self.known = KnownFiles(history, name)
            self._stored_calendar = stored_calendars(history).get(name)
            # A source that was forgotten starts anew: its old time zone may have been the mistake.
            in_use = name in sources(history) or self._is_live()
        self.last_calendar = (self._stored_calendar if in_use else None) or Calendar()

    def drop_files(self, files: Iterable[Known]) -> None:
        """Delete the notes that say that these files were backfilled."""
        with self._history.transaction():
            for known in files:
                drop(self._history, self.name, known)

    def keep_calendar(self, calendar: Calendar, *, has_dayparts: bool) -> None:
        """Make `calendar` that of the source's reports, unless a daemon has set their calendar.

        The stored dayparts stay unless the user has given others, which `has_dayparts` says.
        """
        stored = self._stored_calendar
        if stored and not has_dayparts:
            calendar = calendar._replace(dayparts=stored.dayparts)
        with self._history.transaction():
            if not stored or (calendar != stored and not self._has_daemon()):
                save_calendar(self._history, self.name, calendar)

    def complete_files(self, files: Iterable[LoggedFile]) -> set[LoggedFile]:
        """Return the files that were backfilled before, and whose time has no gap."""
        notes = {file: known for file in files if (known := self.known.find(file))}
        with self._history.transaction():
            return {
                file
                for file, known in notes.items()
                if is_complete(self._history, self.name, (known.started, known.ended))
            }

    def save(
        self,
        segments: Iterable[Segment],
        model: ModelName,
        heard: dict[LoggedFile, Span],
        timezone: str | None,
    ) -> list[tuple[str, Span]]:
        """Store segments in the time that is still free, and note the files that they came from.

        `heard` gives the analysed time of each finished file. Returns each stored span with the
        id of its segment.
        """
        until = time.time() - UNSAVED_S * self._is_live()
        with self._history.transaction():
            stored = list(fill(self._history, segments, model, until))
            spans = [span for _, span in stored]
            for file, span in heard.items():
                note(self._history, self.name, file, span, timezone, spans)
        return stored

    def finish(self) -> KnownFiles:
        """Pack the changed days for fast reports, and return all files that are now known."""
        while True:
            with self._history.transaction():
                if not pack_days(self._history, time.time(), PACKING_S):
                    return KnownFiles(self._history, self.name)
            time.sleep(PACKING_S / 4)

    def _has_daemon(self) -> bool:
        """Return whether a daemon records the source, or it has rows that came from no file."""
        return self._is_live() or not self.known.account_for_all(self._history, self.name)

    def _is_live(self) -> bool:
        return self._history.is_recorded_elsewhere(self.name)


def drop(history: History, source: str, known: Known) -> None:
    query = "DELETE FROM recordings WHERE source = ? AND started = ? AND bytes = ?"
    history.execute(query, (source, known.started, known.size))


def is_complete(history: History, source: str, span: Span) -> bool:
    """Whether segments cover the span, but for the slivers that the rounding of times leaves."""
    return all(end - start < _sliver_s(span) for start, end in free_parts(history, source, span))


def is_empty(history: History, source: str, span: Span) -> bool:
    free_s = sum(end - start for start, end in free_parts(history, source, span))
    return span[1] - span[0] - free_s < _sliver_s(span)


def _sliver_s(span: Span) -> float:
    return min(GAP_S, (span[1] - span[0]) / 2)
