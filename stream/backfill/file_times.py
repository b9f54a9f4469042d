"""Computes the Unix time at which each file starts that a logger, a recording program, wrote.

`file_times` combines the stamp (the date and time) in each path with a time zone. A logger names
all its files in the same way, so an unambiguous name can decide how the others are read.
`place_parts` then corrects the numbered parts of a split recording, whose names all give the start
of the first part.
"""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from pathlib import Path
from typing import NamedTuple

from ..common.timing import GAP_S
from ..errors import GenrestreamError
from .stamps import NO_TIME, RENAME, HourMismatchError, Order, Stamp, find_stamp

LONGEST_RANGE = timedelta(hours=12)  # in a name such as 1800-0600
WESTERN_OFFSETS = {timedelta(hours=hours) for hours in (*range(1, 12), 2.5, 3.5, 9.5)}
_OFFSET = r"""(?P<sign>[+-])(?P<hours>[0-2]?\d)(?:(?P<colon>[:_-]?)(?P<minutes>00|30|45))?
    (?![\d:a-z])"""
_ZONE = re.compile(
    rf"""(?P<zulu>z(?![a-z\d]))?
    (?:[ _-]?(?P<letters>[ce]es?t|[ecmp][sd]t|a[ec][sd]t|awst|nz[sd]t|[bij]st|msk)(?![a-z]))?
    (?:[ _]?{_OFFSET})?""",
    re.VERBOSE,
)
_UTC = re.compile(rf"(?<![a-z])(?:utc|gmt)(?![a-z])(?:[ _]?{_OFFSET})?", re.VERBOSE)
_ELAPSED = re.compile(r"_(\d\d+)h(\d\d)m(\d\d)")  # how far into the recording a Traktor part begins
_PART_WITH_WORD = re.compile(
    r"[-_. (]*(?<![a-rt-z])(?:part|pt|teil|chunk|segment|seg|split)[-_. ]*(?P<number>\d{1,5})"
    r"(?: ?of ?\d+)?\)?$",
    re.IGNORECASE,
)
# After a word, a part's number needs leading zeros: studio_2 is not a part. _128 is a bit rate.
_PART_WITHOUT_WORD = re.compile(r"(?:^|~|(?=.0\d\d))[-_. ](?P<number>0*\d\d?|0\d+)$")

Measure = Callable[[Path, str], float | None]


class FileTime(NamedTuple):
    """The start of one file, and the pieces of its path that give its name and any part number."""

    started: float  # Unix time
    name: str  # the end of the path, from the folder in which the date begins
    rest: str  # the text of the name after the time and its zone, in lower case


class _Conventions(NamedTuple):
    """The naming conventions that the files of one run have in common."""

    orders: set[Order | None]  # the date orders that fit every file
    clear_shapes: set[str]  # of the stamps that are not doubtful
    has_ranges: bool  # the 0600 of 2100-0600 is an end time, and not an offset from UTC
    has_minutes_and_seconds: bool  # in an hour's folder, 1415.mp3 means 14 min 15 s
    first_parts: set[tuple[str, object]]  # the recordings whose first part is among the files


def file_times(
    files: Sequence[Path], zone: tzinfo | None, now: float, order: Order | None = None
) -> dict[Path, FileTime | GenrestreamError]:
    """Return each file's start, or an error that says why its path gives no clear start.

    A `zone` of None means this machine's time zone. A start after `now` is an error. `order` is the
    order of year, month and day in the paths, if the user has given it.
    """
    stamps: dict[Path, Stamp | GenrestreamError] = {}
    for file in files:
        try:
            stamps[file] = _without_future_dates(find_stamp(file, now), now)
        except GenrestreamError as error:
            stamps[file] = error
    conventions = _find_conventions(list(stamps.values()), order)
    times: dict[Path, FileTime | GenrestreamError] = {}
    for file, stamp in stamps.items():
        try:
            if isinstance(stamp, GenrestreamError):
                raise stamp
            times[file] = _file_time(stamp, conventions, zone, now)
        except GenrestreamError as error:
            times[file] = GenrestreamError(f"{file}: {error}")
    return times


def start_times(
    files: Sequence[Path], zone: tzinfo | None, now: float, order: Order | None = None
) -> dict[Path, float | GenrestreamError]:
    """Return the result of `file_times`, with a plain Unix time for each file that has a start."""
    times = file_times(files, zone, now, order).items()
    return {file: time.started if isinstance(time, FileTime) else time for file, time in times}


def _without_future_dates(stamp: Stamp, now: float) -> Stamp:
    """Return the stamp without the possible dates that are in the future in every time zone.

    Raises GenrestreamError if no date is left.
    """
    latest = datetime.fromtimestamp(now, timezone(timedelta(hours=14))).date()
    if not (dates := {order: day for order, day in stamp.dates.items() if day <= latest}):
        raise GenrestreamError(NO_TIME)
    return stamp._replace(dates=dates)


def _find_conventions(found: list[Stamp | GenrestreamError], order: Order | None) -> _Conventions:
    stamps = [stamp for stamp in found if isinstance(stamp, Stamp)]
    orders: set[Order | None] = {order} if order else {"ymd", "dmy", "mdy"}
    for stamp in stamps:
        if not order and None not in stamp.dates:
            orders &= stamp.dates.keys()
    # With --date-order, the user confirms that three numbers are a whole date.
    clear = [s for s in stamps if not s.is_doubtful or (order and None not in s.dates)]
    return _Conventions(
        orders={None, *orders},
        clear_shapes={stamp.shape for stamp in clear},
        has_ranges=_are_ranges(stamps),
        has_minutes_and_seconds=any(isinstance(error, HourMismatchError) for error in found),
        first_parts={_recording_key(stamp) for stamp in stamps if not _ELAPSED.match(stamp.after)},
    )


def _recording_key(stamp: Stamp) -> tuple[str, object]:
    """Return a key that is equal for all files into which one recording was split."""
    return stamp.before, (*stamp.dates.values(), stamp.time)


def _file_time(
    stamp: Stamp, conventions: _Conventions, zone: tzinfo | None, now: float
) -> FileTime:
    """Return the start that a path's date and time mean. Raises GenrestreamError if ambiguous."""
    if stamp.is_doubtful and stamp.shape not in conventions.clear_shapes:
        raise GenrestreamError(NO_TIME)
    if stamp.repeats_hour and conventions.has_minutes_and_seconds:
        raise GenrestreamError(f"its name may give a time, or minutes and seconds: {RENAME}")
    days = {day for order, day in stamp.dates.items() if order in conventions.orders}
    if len(days) != 1:
        choices = " or ".join(f"{day:%d %B %Y} ({order})" for order, day in stamp.dates.items())
        raise GenrestreamError(f"its date could be {choices}: say which with --date-order")
    _check_seconds(stamp)
    local, rest = _with_zone(stamp, datetime.combine(days.pop(), stamp.time, zone), conventions)
    started = local.timestamp()
    if elapsed := _ELAPSED.match(rest):
        started += _elapsed(stamp, elapsed, conventions).total_seconds()
    if started > now:
        raise GenrestreamError(NO_TIME)
    return FileTime(started, stamp.name, rest)


def _check_seconds(stamp: Stamp) -> None:
    """Raise GenrestreamError for 14-00-15-00, which may be 14:00 to 15:00, or 14:00:15.00."""
    start = stamp.time
    end_minute = re.match(r"-(00|15|30|45)(?!-?\d)", stamp.after)
    if stamp.mark == "-" and end_minute and start.minute % 15 == 0 and 0 < start.second < 24:
        end = timedelta(hours=start.second, minutes=int(end_minute[1]))
        if _is_range(stamp, end):
            raise GenrestreamError(f"its name may give seconds, or the hour of its end: {RENAME}")


def _elapsed(stamp: Stamp, found: re.Match[str], conventions: _Conventions) -> timedelta:
    """Return how far into a split Traktor recording a file starts, as in 14h00m00_03h22m53.

    Raises GenrestreamError if the second time could also be the end of the recording.
    """
    hours, minutes, seconds = map(int, found.groups())
    elapsed = timedelta(hours=hours, minutes=minutes, seconds=seconds)
    may_be_the_end = not seconds and _is_range(stamp, elapsed)
    if may_be_the_end and _recording_key(stamp) not in conventions.first_parts:
        raise GenrestreamError(
            f"{found[0][1:]} may be its end, or how far into a recording it begins: "
            f"give the recording's first part too, or {RENAME}"
        )
    return elapsed


def _with_zone(stamp: Stamp, local: datetime, conventions: _Conventions) -> tuple[datetime, str]:
    """Apply any time zone that the file's name states, and return the time and the remaining text.

    Raises GenrestreamError if the stated zone contradicts the zone of `local`, or if a change of
    the clocks makes the time ambiguous.
    """
    if stamp.is_unix:
        return local.replace(tzinfo=UTC), stamp.after
    suffix = _zone_suffix(stamp)
    rest = stamp.after[suffix.end() :]
    if utc := _UTC.search(stamp.after):
        return local.replace(tzinfo=timezone(_offset(utc))), stamp.after[utc.end() :]
    if suffix["zulu"]:
        return local.replace(tzinfo=UTC), stamp.after[1:]
    if _is_offset(stamp, suffix):
        return local.replace(tzinfo=timezone(_offset(suffix))), rest
    if utc := _UTC.search(stamp.before):
        return local.replace(tzinfo=timezone(_offset(utc))), stamp.after
    # When the clocks go back, a time occurs twice. The zone's letters or offset say which is meant.
    folds = [local.replace(fold=fold) for fold in (0, 1)]
    folds = [time if time.tzinfo else time.astimezone() for time in folds]
    if letters := suffix["letters"]:
        if not (fitting := [time for time in folds if time.tzname() == letters.upper()]):
            raise GenrestreamError(
                f"its time is in {letters.upper()}, but is being read in {folds[0].tzname()}: "
                f"name its zone with --timezone"
            )
        return fitting[0], stamp.after[suffix.end("letters") :]
    is_end_time = conventions.has_ranges and _may_be_end(stamp, suffix)
    if _may_be_offset(stamp, suffix) and not is_end_time:
        if not (fitting := [time for time in folds if time.utcoffset() == _offset(suffix)]):
            raise GenrestreamError(
                f"its {suffix[0].strip(' _')} may be an offset from UTC, or else an end or a "
                f"count: give a --timezone that has this offset, or {RENAME}"
            )
        return fitting[0], rest
    first, second = (local.replace(fold=fold).timestamp() for fold in (0, 1))
    if first != second:
        how = "twice" if first < second else "never"
        raise GenrestreamError(
            f"the clocks changed, so they showed {local:%H:%M} {how} that day: "
            f"check --timezone, or put its offset after the time, such as +0200"
        )
    return local, rest if _may_be_end(stamp, suffix) else stamp.after


def _zone_suffix(stamp: Stamp) -> re.Match[str]:
    """Match the time zone that may follow the time in a file's name. The match can be empty."""
    found = _ZONE.match(stamp.after)
    assert found  # each of its parts is optional
    return found


def _offset(found: re.Match[str]) -> timedelta:
    size = timedelta(hours=int(found["hours"] or 0) % 24, minutes=int(found["minutes"] or 0))
    return -size if found["sign"] == "-" else size


def _may_be_offset(stamp: Stamp, suffix: re.Match[str]) -> bool:
    """Return whether the number after the time looks like a negative offset from UTC."""
    if -_offset(suffix) not in WESTERN_OFFSETS or len(suffix["hours"]) < 2:
        return False
    if suffix["colon"] in ("-", "_"):  # 09_00-10_00 and 09-00-00-10-00-00 are ranges
        end_has_seconds = re.match(r"[-_]\d\d", stamp.after[suffix.end() :])
        return stamp.has_seconds and not end_has_seconds
    return bool(suffix["minutes"]) or stamp.is_iso


def _is_offset(stamp: Stamp, suffix: re.Match[str]) -> bool:
    """Return whether the number after the time can only be an offset from UTC."""
    if not _may_be_offset(stamp, suffix):
        return suffix["sign"] == "+"
    if not suffix["minutes"]:
        return stamp.mark == ":"
    return suffix["colon"] in ("", ":") and not _may_be_end(stamp, suffix)


def _may_be_end(stamp: Stamp, suffix: re.Match[str]) -> bool:
    """Return whether the time is followed by a dash and a second time in the same format."""
    is_alike = bool(suffix["minutes"]) and suffix["colon"] == stamp.mark and not stamp.has_seconds
    return suffix["sign"] == "-" and is_alike and not stamp.is_iso


def _is_range(stamp: Stamp, end: timedelta) -> bool:
    """Return whether the time of day `end` is a plausible end for a recording with this start."""
    start = timedelta(hours=stamp.time.hour, minutes=stamp.time.minute)
    return timedelta(0) < (end - start) % timedelta(days=1) <= LONGEST_RANGE


def _are_ranges(stamps: list[Stamp]) -> bool:
    """Return whether the second number in names like 2100-0600 is an end time, and not an offset.

    It is an end time if it cannot be an offset in at least one name. It is also an end time if
    every such file has a plausible length, and no two files of one day share the number.
    """
    pairs = [
        (stamp, suffix) for stamp in stamps if _may_be_end(stamp, suffix := _zone_suffix(stamp))
    ]
    if not all(_may_be_offset(*pair) for pair in pairs):
        return True
    ends = {(*stamp.dates.values(), _offset(suffix)) for stamp, suffix in pairs}
    starts = {(*stamp.dates.values(), stamp.time) for stamp, _ in pairs}
    shares_an_end = len(ends) < len(starts)
    return not shares_an_end and all(_is_range(stamp, -_offset(end)) for stamp, end in pairs)


class _Part(NamedTuple):
    """The name of a numbered part, such as `show_1400_part02`, divided around its number."""

    prefix: str  # of the file's name, before the number and any word for "part"
    label: str  # between the prefix and the number
    digits: str
    ending: str  # after the number, without the extension

    @property
    def has_word(self) -> bool:
        """Return whether a word such as "part" stands before the number."""
        return any(map(str.isalpha, self.label))

    def stem(self, number: int) -> str:
        width = len(self.digits) if self.digits.startswith("0") else 1
        return f"{self.prefix}{self.label}{number:0{width}}{self.ending}"

    def stems_before(self, number: int) -> list[str]:
        """Return the possible names of the part before `number`. A first part may be unnumbered."""
        padded = self._replace(digits="0" * len(self.digits)).stem(number - 1)
        return [self.stem(number - 1), padded] * (number > 0) + [self.prefix] * (number <= 2)


def place_parts(
    times: Mapping[Path, FileTime], measure: Measure
) -> dict[Path, FileTime | GenrestreamError]:
    """Return the times, with each numbered part of a split recording after the previous part.

    `measure(path, name)` returns the seconds of an earlier part, where `name` is its
    `FileTime.name`. It returns None if there is no such part, and raises GenrestreamError if the
    part is truncated. The parts after a missing or truncated part get an error instead of a time.

    A number without a word such as "part" may instead count channels that were recorded together.
    Such numbers are read as channels if one part would otherwise start after the next recording.
    """
    parts = {file: part for file, time in times.items() if (part := _parse_part(file, time))}
    placed = _place(times, parts, measure)
    starts = sorted({time.started for time in times.values()})
    for file, part in parts.items():
        moved, following = placed[file], bisect_right(starts, times[file].started)
        if part.has_word or following == len(starts) or not isinstance(moved, FileTime):
            continue
        if moved != times[file] and moved.started > starts[following] - GAP_S:
            return _place(times, {f: p for f, p in parts.items() if p.has_word}, measure)
    return placed


def _parse_part(file: Path, time: FileTime) -> _Part | None:
    """Return the file's name as a numbered part, or None if no number follows its time."""
    if not (found := _PART_WITH_WORD.search(time.rest) or _PART_WITHOUT_WORD.search(time.rest)):
        return None
    ending = found.string[found.end("number") :]
    label = found.string[found.start() : found.start("number")].lstrip("~")
    end = len(file.stem) - len(ending)
    start = end - len(found["number"])
    prefix = file.stem[: start - len(label)]
    return _Part(prefix, file.stem[len(prefix) : start], found["number"], file.stem[end:])


def _place(
    times: Mapping[Path, FileTime], parts: dict[Path, _Part], measure: Measure
) -> dict[Path, FileTime | GenrestreamError]:
    """Start each of `parts` after the total length of the parts before it."""
    in_run = {time.name: file for file, time in times.items()}
    sizes = Counter((part.prefix, file.suffix) for file, part in parts.items())
    # If a part 1 is the only part with its time, this logger names each part by its real start.
    self_timed = {
        _layout(part)
        for file, part in parts.items()
        if int(part.digits) == 1 and sizes[part.prefix, file.suffix] == 1
    }

    offsets_s: dict[Path, float] = {}

    def find_previous(file: Path, stems: list[str]) -> tuple[Path, float] | None:
        for stem in stems:
            beside = file.with_stem(stem)
            name = times[file].name.removesuffix(file.name) + beside.name
            seconds = measure(beside if beside in times else in_run.get(name, beside), name)
            if seconds is not None:
                return beside, seconds
        return None

    def offset_s(file: Path, part: _Part) -> float:
        total_s = 0.0
        for number in range(int(part.digits), -1, -1):
            if not (found := find_previous(file, part.stems_before(number))):
                break
            previous, seconds = found
            total_s += seconds
            if previous in offsets_s or previous.stem == part.prefix:
                return total_s + offsets_s.get(previous, 0.0)
        is_alone = number == int(part.digits) and sizes[part.prefix, file.suffix] == 1
        if number <= 1 or (is_alone and (not part.has_word or _layout(part) in self_timed)):
            return total_s
        raise GenrestreamError(
            f"it begins where part {number - 1} ends, which is missing: add that part, or {RENAME}"
        )

    placed: dict[Path, FileTime | GenrestreamError] = dict(times)
    for file, part in sorted(parts.items(), key=lambda pair: int(pair[1].digits)):
        try:
            offsets_s[file] = offset_s(file, part)
            # Rounded, a part has the same start in whichever order the lengths were added up.
            started = times[file].started + round(offsets_s[file], 7)
            placed[file] = times[file]._replace(started=started)
        except GenrestreamError as error:
            placed[file] = GenrestreamError(f"{file} has no known start: {error}")
    return placed


def _layout(part: _Part) -> str:
    """Return the name before the part number, with # for each number: the logger's name pattern."""
    return re.sub(r"\d+", "#", part.prefix + part.label)
