"""Stores the segments of a station's recorded files, in time that the history does not have yet.

It also keeps a note of each backfilled file, so that no file is stored twice or wrongly skipped.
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
from .rows import source_names, stored_calendars
from .saving import insert_segment, part_id, save_calendar
from .schema import overlapping

UNSAVED_S = 60  # a daemon may not have written its latest audio yet
PACKING_S = 0.5  # for each transaction, since a daemon may be waiting to write
SLIVER_S = 12.0  # two analyses place the same track change less than this apart
SAMPLE_BYTES = 16_384  # from each of three places in a file: reading a year's files whole is slow
LONGEST_OVERLAP_S = 60.0  # loggers repeat a little audio at each cut, so that none is lost
OVERLAP_SHARE = 0.25  # of the shorter file; this is the limit for short files
EXACT_S = 1e-3  # more than the rounding error of a Unix time


class LoggedFile(NamedTuple):
    """An audio file that is to be backfilled, with its start in Unix time."""

    path: Path
    name: str  # the end of its path, as far as that gives the time
    started: float
    size: int
    digest: str


class KnownFile(NamedTuple):
    """The history's note that a file was backfilled.

    `name` and `digest` are None in notes that genrestream 0.2.0 wrote.
    """

    started: float
    ended: float
    size: int
    name: str | None
    digest: str | None
    timezone: str | None
    filled: Span | None  # from its first stored segment to its last; None if it gave no segment

    def is_start_of(self, file: LoggedFile) -> bool:
        """Return whether this note describes `file`, which may have grown since it was stored."""
        if self.size > file.size or not self.digest:
            return self.size <= file.size
        same_size = self.size == file.size
        return self.digest == (file.digest if same_size else sample_digest(file.path, self.size))


class KnownFiles:
    """The history's notes of which files were backfilled for one source.

    A note is kept for as long as the history has segments of its file.
    """

    def __init__(self, history: History, source: str) -> None:
        """Read the notes, and delete the notes of files whose segments have all been deleted."""
        query = """
            SELECT started, ended, bytes, name, digest, timezone, since, until
            FROM recordings LEFT JOIN recording_files USING (source, started, bytes)
            WHERE source = ? ORDER BY recording_files.rowid
        """
        self.timezone: str | None = None  # the last time zone that the user gave
        self._all: list[KnownFile] = []
        self._named: dict[str | None, list[KnownFile]] = defaultdict(list)
        for *cells, since, until in history.execute(query, [source]).fetchall():
            known = KnownFile._make([*cells, None if since is None else (since, until)])
            if not known.name:
                known = known._replace(filled=(known.started, known.ended))
            if _is_empty(history, source, known.filled or (known.started, known.ended)):
                _drop_note(history, source, known)
                continue
            self.timezone = known.timezone or self.timezone
            self._all.append(known)
            self._named[known.name].append(known)
        self._all.sort(key=lambda known: known.started)
        self._starts = [known.started for known in self._all]
        self._reaches = list(accumulate((known.ended for known in self._all), max))

    def named(self, name: str | None) -> list[KnownFile]:
        """Return the notes of the files with this name. None finds those stored without a name."""
        return self._named.get(name, [])

    def find(self, file: LoggedFile) -> KnownFile | None:
        """Return the note with the same content and start as `file`, even if it was renamed."""
        first, last = (side(self._starts, file.started) for side in (bisect_left, bisect_right))
        same = [k for k in self._all[first:last] if k.size == file.size and k.is_start_of(file)]
        return max(same, key=lambda known: known.name == file.name, default=None)

    def at_other_times(self, file: LoggedFile) -> list[KnownFile]:
        """Return the notes of `file` from runs that read its name as a different time."""
        others = (
            other for other in self.named(file.name) if abs(other.started - file.started) > GAP_S
        )
        return [known for known in others if known.is_start_of(file)]

    def rivals(self, file: LoggedFile) -> Iterator[KnownFile]:
        """Yield the other backfilled files that have segments and overlap `file` too much.

        The limit is a minute of overlap, and is lower for short files.
        """
        if not (this := self.find(file)):
            return
        for other in self._overlapping(this.started, this.ended):
            is_itself = other.name in (None, this.name) and other.started == file.started
            if other is this or not other.filled or (is_itself and other.is_start_of(file)):
                continue
            shorter_s = min(known.ended - known.started for known in (this, other))
            allowed_s = min(max(OVERLAP_SHARE * shorter_s, GAP_S), shorter_s / 2, LONGEST_OVERLAP_S)
            if min(this.ended, other.ended) - max(this.started, other.started) > allowed_s:
                yield other

    def is_continued(self, known: KnownFile) -> bool:
        """Return whether another backfilled file begins exactly where `known` ends."""
        following = bisect_left(self._starts, known.ended - EXACT_S)
        return any(
            start < known.ended + EXACT_S for start in self._starts[following : following + 1]
        )

    def account_for_all(self, history: History, source: str) -> bool:
        """Return whether all of the source's rows came from these files, and none from a daemon.

        That is taken to be so if it has no outage, and no segment outside the time of the files.
        """
        if history.execute("SELECT 1 FROM outages WHERE source = ?", [source]).fetchone():
            return False
        query = "SELECT started FROM segments WHERE source = ?"
        with closing(history.execute(query, [source])) as starts:
            return all(self._overlapping(start - GAP_S, start + GAP_S) for (start,) in starts)

    def _overlapping(self, since: float, until: float) -> list[KnownFile]:
        reaching = self._all[bisect_right(self._reaches, since) : bisect_left(self._starts, until)]
        return [known for known in reaching if known.ended > since]


class BackfilledSource:
    """The transactions with which one backfill writes one source to the history.

    Every method raises GenrestreamError if the history fails.
    """

    def __init__(self, history: History, name: str) -> None:
        """Lock the source for this import. Raises GenrestreamError if it is already locked."""
        if history.claim([f"backfill/{name}"]):
            raise GenrestreamError(f"another backfill of {name!r} is running: wait for its end")
        self._history, self.name = history, name
        with history.transaction():
            self.known = KnownFiles(history, name)
            self._stored_calendar = stored_calendars(history).get(name)
            # A source that was forgotten starts anew: its old time zone may have been the mistake.
            in_use = name in source_names(history) or self._is_live()
        self.last_calendar = (self._stored_calendar if in_use else None) or Calendar()

    def drop_files(self, files: Iterable[KnownFile]) -> None:
        """Delete the notes that say that these files were backfilled."""
        with self._history.transaction():
            for known in files:
                _drop_note(self._history, self.name, known)

    def keep_calendar(self, calendar: Calendar, *, has_dayparts: bool) -> None:
        """Store the time zone and dayparts for the source's reports, unless a daemon has set them.

        The stored dayparts stay unless the user has given others, which `has_dayparts` says.
        """
        stored = self._stored_calendar
        if stored and not has_dayparts:
            calendar = calendar._replace(dayparts=stored.dayparts)
        with self._history.transaction():
            if not stored or (calendar != stored and not self._has_daemon()):
                save_calendar(self._history, self.name, calendar)

    def complete_files(self, files: Iterable[LoggedFile]) -> set[LoggedFile]:
        """Return the files that were backfilled before, and whose time is covered by segments."""
        notes = {file: known for file in files if (known := self.known.find(file))}
        with self._history.transaction():
            return {
                file
                for file, known in notes.items()
                if _is_covered(self._history, self.name, (known.started, known.ended))
            }

    def save(
        self,
        segments: Iterable[Segment],
        model: ModelName,
        heard: dict[LoggedFile, Span],
        timezone: str | None,
    ) -> list[tuple[str, Span]]:
        """Store segments where the source has none yet, and note the files that they came from.

        `heard` gives the analysed time of each finished file. Returns each stored span with the
        id of its segment.
        """
        until = time.time() - UNSAVED_S * self._is_live()
        with self._history.transaction():
            stored = list(_fill_free_time(self._history, segments, model, until))
            spans = [span for _, span in stored]
            for file, span in heard.items():
                _note_file(self._history, self.name, file, span, timezone, spans)
        return stored

    def finish(self) -> KnownFiles:
        """Cache the report data of the changed days, and return the source's backfilled files."""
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


def sample_digest(path: Path, size: int) -> str:
    """Return a hash of three samples from a file's first `size` bytes.

    The hash for a given `size` stays the same when the file grows.
    """
    digest = hashlib.sha256()
    with path.open("rb") as file:
        for quarter in (1, 2, 3):
            file.seek(size * quarter // 4)
            digest.update(file.read(min(SAMPLE_BYTES, size // 8)))
    return digest.hexdigest()[:16]


def _fill_free_time(
    history: History, segments: Iterable[Segment], model: ModelName, until: float
) -> Iterator[tuple[str, Span]]:
    """Store the parts of segments that overlap no stored segment and lie before `until`.

    Yields each stored span with the id of its segment.
    """
    placed: list[tuple[Segment, list[Span]]] = []
    for segment in segments:
        # Without rounding, a file of 15:00 can begin a microsecond early and show as 14:59:59.
        start, end = (round(edge.timestamp(), 3) for edge in (segment.started, segment.ended))
        end = min(end, until)
        parts = _free_parts(history, segment.source, (start, end)) if start < end else []
        if placed and parts and _ends_in_a_sliver(*placed[-1], parts[0][0]):
            parts[0] = (placed[-1][1].pop()[0], parts[0][1])
        placed.append((segment, parts))
    for segment, parts in placed:
        for number, (started, ended) in enumerate(parts):
            insert_segment(history, segment, model, part_id(segment.id, number), (started, ended))
            yield segment.id, (started, ended)


def _ends_in_a_sliver(segment: Segment, parts: list[Span], next_start: float) -> bool:
    """Return whether a segment's last part is only the short rest of an already stored track.

    Such a part is given to the next segment, which starts at `next_start`.
    """
    if not parts or parts[-1][1] != next_start:
        return False
    return parts[-1][0] > max(round(segment.started.timestamp(), 3), next_start - SLIVER_S)


def _note_file(
    history: History,
    source: str,
    file: LoggedFile,
    heard: Span,
    timezone: str | None,
    stored: list[Span],
) -> None:
    """Note that a file was analysed to its end, and which of the `stored` spans came from it.

    `heard` ends with the file. It begins later than the file if another file had that time already.
    """
    first, ended = heard
    key = (source, file.started, file.size)
    history.execute(
        "INSERT INTO recordings VALUES (?, ?, ?, ?) "
        "ON CONFLICT DO UPDATE SET ended = excluded.ended",
        (*key, ended),
    )
    from_file = [(start, end) for start, end in stored if max(start, first) < min(end, ended)]
    filled = (max(min(from_file)[0], first), max(from_file)[1]) if from_file else (None, None)
    history.execute(
        "INSERT INTO recording_files VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET "
        "since = coalesce(min(since, excluded.since), since, excluded.since), "
        "until = coalesce(max(until, excluded.until), until, excluded.until)",
        (*key, file.name, file.digest, timezone, *filled),
    )


def _drop_note(history: History, source: str, known: KnownFile) -> None:
    query = "DELETE FROM recordings WHERE source = ? AND started = ? AND bytes = ?"
    history.execute(query, (source, known.started, known.size))


def _free_parts(history: History, source: str, span: Span) -> list[Span]:
    """Return the parts of `span` in which the source has no segment."""
    parts = [span]
    period = {"source": source, "since": span[0], "until": span[1]}
    for started, ended in history.execute(overlapping("segments", "started, ended"), period):
        # In a history of version 1, a row can have no length.
        taken = (started, max(ended, started + EXACT_S))
        parts[-1:] = [part for last in parts[-1:] for part in outside(last, taken)]
    return parts


def _is_covered(history: History, source: str, span: Span) -> bool:
    """Return whether segments cover `span`, apart from tiny gaps that come from rounding."""
    return all(end - start < _sliver_s(span) for start, end in _free_parts(history, source, span))


def _is_empty(history: History, source: str, span: Span) -> bool:
    """Return whether `span` has no segments, apart from tiny overlaps that come from rounding."""
    free_s = sum(end - start for start, end in _free_parts(history, source, span))
    return span[1] - span[0] - free_s < _sliver_s(span)


def _sliver_s(span: Span) -> float:
    return min(GAP_S, (span[1] - span[0]) / 2)
