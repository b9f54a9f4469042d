"""Decides at which time each of a logger's files belongs, and checks that against the history."""

import math
import os
import shlex
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path

from ..audio import SAMPLE_RATE_HZ
from ..audio.decoding import decode_file
from ..audio.files import truncation_notice
from ..common.calendars import Calendar
from ..errors import GenrestreamError
from ..store.backfilled import Known, KnownFiles, LoggedFile, digest_of
from .file_times import FileTime, file_times, place_parts, start_times
from .stamps import Order


def timed_files(
    paths: list[Path],
    calendar: Calendar,
    order: Order | None,
    known: KnownFiles,
    on_problem: Callable[[str], None],
) -> list[LoggedFile]:
    """Return the files that have a clear start in order of time, and the larger of two first."""
    times = {}
    for path, found in file_times(paths, calendar.zone, time.time(), order).items():
        if not os.path.isfile(path):
            on_problem(f"there is no file {path}: check the path")
        elif isinstance(found, FileTime):
            times[path] = found
        else:
            on_problem(str(found))
    files = []
    for path, found in place_parts(times, cache(lambda *part: _seconds(known, *part))).items():
        if not isinstance(found, FileTime):
            on_problem(str(found))
            continue
        try:
            size = path.stat().st_size
            name = os.fsencode(found.name).decode(errors="replace")  # SQLite takes only UTF-8
            files.append(LoggedFile(path, name, found.started, size, digest_of(path, size)))
        except OSError as error:
            on_problem(f"cannot read {path}: {error.strerror}; check its permissions")
    return sorted(files, key=lambda file: (file.started, -file.size))


def _seconds(known: KnownFiles, path: Path, name: str) -> float | None:
    """Return the length of a part. The history has it if the part is gone, or was measured."""
    notes = known.named(name)
    if os.path.isfile(path) and not (notes and known.is_continued(notes[-1])):
        shares: list[float] = []
        samples = sum(len(block) for block in decode_file(path, shares.append))
        if notice := truncation_notice(path, shares[0]):
            raise GenrestreamError(notice)
    elif notes:
        samples = round((notes[-1].ended - notes[-1].started) * SAMPLE_RATE_HZ)
    else:
        return None
    return samples / SAMPLE_RATE_HZ


def stored_elsewhere(
    files: list[LoggedFile],
    known: KnownFiles,
    calendar: Calendar,
    last_calendar: Calendar,
    order: Order | None,
) -> list[tuple[LoggedFile, Known]]:
    """Pair each file with the notes of it at another time, as after a run in another zone."""
    pairs = [(file, other) for file in files for other in known.at_other_times(file)]
    if not known.named(None) or calendar.timezone == last_calendar.timezone:
        return pairs
    # Release 0.2.0 noted only a start and a size, so look where the source's zone puts each file.
    paths, now = [file.path for file in files], time.time()
    before, after = (start_times(paths, own.zone, now, order) for own in (last_calendar, calendar))
    shifted = [
        (file, other)
        for file in files
        if isinstance(started := before[file.path], float)
        and started != after[file.path]
        and (other := known.find(file._replace(started=started)))
        and not other.name
    ]
    # A logger's hours may share one size, and then match each other's notes in the right zone too.
    return pairs if all(known.find(file) for file, _ in shifted) else pairs + shifted


def refuse_second_copies(
    source: str, pairs: list[tuple[LoggedFile, Known]], calendar: Calendar
) -> None:
    """Raise GenrestreamError if any of those files gave segments at its other time."""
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


def conflicts(files: list[LoggedFile], known: KnownFiles, calendar: Calendar) -> list[str]:
    """Describe each file that claims the time of another, and each such pair only once."""
    problems, reported = [], set()
    for file in files:
        own, rival = known.find(file), next(known.rivals(file), None)
        if own and rival and (rival, own) not in reported:
            reported.add((own, rival))
            problems.append(
                f"{file.path} and {rival.name or 'a file of an earlier run'} claim the same time, "
                f"from {calendar.iso(max(own.started, rival.started))}, and only one of them is "
                f"stored there: correct a name, or store one under another source"
            )
    return problems
