"""Decides when each recorded file starts, and compares that with earlier backfills."""

import math
import os
import shlex
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

from ..audio import SAMPLE_RATE_HZ
from ..audio.decoding import decode_file
from ..audio.files import truncation_notice
from ..common.calendars import Calendar
from ..errors import GenrestreamError
from ..store.backfilled import KnownFile, KnownFiles, LoggedFile, sample_digest
from .file_times import FileTime, file_times, place_parts, start_times
from .stamps import Order


def timed_files(
    paths: list[Path],
    calendar: Calendar,
    order: Order | None,
    known: KnownFiles,
    on_problem: Callable[[str], None],
) -> list[LoggedFile]:
    """Return the files whose paths give an unambiguous start time, in order of time.

    Of two files with the same start, the larger comes first. For each other path, `on_problem` is
    called with a message.
    """
    times = {}
    for path, found in file_times(paths, calendar.zone, time.time(), order).items():
        if not os.path.isfile(path):
            on_problem(f"there is no file {path}: check the path")
        elif isinstance(found, FileTime):
            times[path] = found
        else:
            on_problem(str(found))
    files = []
    for path, found in place_parts(times, cache(partial(_part_seconds, known))).items():
        if not isinstance(found, FileTime):
            on_problem(str(found))
            continue
        try:
            size = path.stat().st_size
            name = os.fsencode(found.name).decode(errors="replace")  # SQLite takes only UTF-8
            files.append(LoggedFile(path, name, found.started, size, sample_digest(path, size)))
        except OSError as error:
            on_problem(f"cannot read {path}: {error.strerror}; check its permissions")
    return sorted(files, key=lambda file: (file.started, -file.size))


def _part_seconds(known: KnownFiles, path: Path, name: str) -> float | None:
    """Return the length of one part of a split recording, or None if the part does not exist.

    The length comes from the history if the file is gone, or if an earlier run has already placed
    the next part. Otherwise the file is decoded. Raises GenrestreamError if it is truncated.
    """
    records = known.named(name)
    if os.path.isfile(path) and not (records and known.is_continued(records[-1])):
        shares: list[float] = []
        samples = sum(len(block) for block in decode_file(path, shares.append))
        if notice := truncation_notice(path, shares[0]):
            raise GenrestreamError(notice)
    elif records:
        samples = round((records[-1].ended - records[-1].started) * SAMPLE_RATE_HZ)
    else:
        return None
    return samples / SAMPLE_RATE_HZ


def stored_at_other_times(
    files: list[LoggedFile],
    known: KnownFiles,
    calendar: Calendar,
    last_calendar: Calendar,
    order: Order | None,
) -> list[tuple[LoggedFile, KnownFile]]:
    """Return each file that the history has at a different time, paired with that stored record.

    This happens when an earlier run used another time zone or date order. `last_calendar` has the
    time zone that the source had before this run.
    """
    pairs = [(file, other) for file in files for other in known.at_other_times(file)]
    if not known.named(None) or calendar.timezone == last_calendar.timezone:
        return pairs
    # Release 0.2.0 stored no file names, so look for each file at its time in the previous zone.
    paths, now = [file.path for file in files], time.time()
    before, after = (start_times(paths, c.zone, now, order) for c in (last_calendar, calendar))
    shifted = [
        (file, other)
        for file in files
        if isinstance(started := before[file.path], float)
        and started != after[file.path]
        and (other := known.find(file._replace(started=started)))
        and not other.name
    ]
    # Hourly files of equal size match each other's records, even when the zone was always right.
    return pairs if all(known.find(file) for file, _ in shifted) else pairs + shifted


def refuse_second_copies(
    source: str, pairs: list[tuple[LoggedFile, KnownFile]], calendar: Calendar
) -> None:
    """Raise GenrestreamError if any of these files already has segments at a different time.

    `pairs` is the result of `stored_at_other_times`. The message says how to delete the segments.
    """
    if not (stored := [(file, other, other.filled) for file, other in pairs if other.filled]):
        return
    file, other, _ = stored[0]
    since = calendar.iso(math.floor(min(span[0] for *_, span in stored)))
    until = calendar.iso(math.ceil(max(span[1] for *_, span in stored)))
    raise GenrestreamError(
        f"{file.path} is in the history at {calendar.iso(other.started)}, but now reads as "
        f"{calendar.iso(file.started)}, so nothing was stored: check --timezone and --date-order. "
        f"If the first time is wrong, delete that period with "
        f"`genrestream forget {shlex.quote(source)} --since {since} --until {until}`"
    )


def describe_overlaps(files: list[LoggedFile], known: KnownFiles, calendar: Calendar) -> list[str]:
    """Return one message for each pair of files that cover much of the same time."""
    problems, reported = [], set()
    for file in files:
        record, rival = known.find(file), next(known.rivals(file), None)
        if record and rival and (rival, record) not in reported:
            reported.add((record, rival))
            problems.append(
                f"{file.path} and {rival.name or 'a file of an earlier run'} claim the same time, "
                f"from {calendar.iso(max(record.started, rival.started))}, and only one of them is "
                f"stored there: correct a name, or store one under another source"
            )
    return problems
