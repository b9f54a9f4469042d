"""Works out when a logger began each recording, from the stamp in its path and a time zone.

One logger names all its files alike, so a name that is clear settles others that are not.

Times the numbered parts of a recording, whose names all give the time of the first part.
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


class FileTime(NamedTuple):
    started: float  # Unix time
    name: str  # the end of the path, as far as it gives the time
    rest: str  # the text of the name after the time and its zone, in lower case


class _Habits(NamedTuple):
    """What the files of one run show of how they are named."""

    orders: set[Order | None]
    clear_shapes: set[str]
    has_ranges: bool  # the 0600 of 2100-0600 is an end, and no offset from UTC
    has_minutes_and_seconds: bool  # as the names in an hour's folder
    first_parts: set[tuple[str, object]]


def file_times(
    files: Sequence[Path], zone: tzinfo | None, now: float, order: Order | None = None
) -> dict[Path, FileTime | GenrestreamError]:
    """Return each file's time, or why it has none. A `zone` of None is this machine's."""
    stamps: dict[Path, Stamp | GenrestreamError] = {}
    for file in files:
        try:
            stamps[file] = _in_the_past(find_stamp(file, now), now)
        except GenrestreamError as error:
            stamps[file] = error
    habits = _habits(list(stamps.values()), order)
    times: dict[Path, FileTime | GenrestreamError] = {}
    for file, stamp in stamps.items():
        try:
            if isinstance(stamp, GenrestreamError):
                raise stamp
            times[file] = _file_time(stamp, habits, zone, now)
        except GenrestreamError as error:
            times[file] = GenrestreamError(f"{file}: {error}")
    return times


def start_times(
    files: Sequence[Path], zone: tzinfo | None, now: float, order: Order | None = None
) -> dict[Path, float | GenrestreamError]:
    """Return only the Unix times of `file_times`."""
    times = file_times(files, zone, now, order).items()
    return {file: own.started if isinstance(own, FileTime) else own for file, own in times}


def _in_the_past(stamp: Stamp, now: float) -> Stamp:
    """Drop the readings of its date that have not begun in any zone."""
    latest = datetime.fromtimestamp(now, timezone(timedelta(hours=14))).date()
    if not (dates := {order: day for order, day in stamp.dates.items() if day <= latest}):
        raise GenrestreamError(NO_TIME)
    return stamp._replace(dates=dates)


def _habits(found: list[Stamp | GenrestreamError], order: Order | None) -> _Habits:
    stamps = [own for own in found if isinstance(own, Stamp)]
    orders: set[Order | None] = {order} if order else {"ymd", "dmy", "mdy"}
    for stamp in stamps:
        if not order and None not in stamp.dates:
            orders &= stamp.dates.keys()
    # Whoever gives the order of a date says that it has all three parts.
    clear = [own for own in stamps if not own.is_doubtful or (order and None not in own.dates)]
    return _Habits(
        orders={None, *orders},
        clear_shapes={stamp.shape for stamp in clear},
        has_ranges=_are_ranges(stamps),
        has_minutes_and_seconds=any(isinstance(own, HourMismatchError) for own in found),
        first_parts={_start(own) for own in stamps if not _ELAPSED.match(own.after)},
    )


def _start(stamp: Stamp) -> tuple[str, object]:
    return stamp.before, (*stamp.dates.values(), stamp.time)


def _file_time(stamp: Stamp, habits: _Habits, zone: tzinfo | None, now: float) -> FileTime:
    if stamp.is_doubtful and stamp.shape not in habits.clear_shapes:
        raise GenrestreamError(NO_TIME)
    if stamp.repeats_hour and habits.has_minutes_and_seconds:
        raise GenrestreamError(f"its name may give a time, or minutes and seconds: {RENAME}")
    days = {day for order, day in stamp.dates.items() if order in habits.orders}
    if len(days) != 1:
        choices = " or ".join(f"{day:%d %B %Y} ({order})" for order, day in stamp.dates.items())
        raise GenrestreamError(f"its date could be {choices}: say which with --date-order")
    _check_seconds(stamp)
    local, rest = _with_zone(stamp, datetime.combine(days.pop(), stamp.time, zone), habits)
    started = local.timestamp()
    if elapsed := _ELAPSED.match(rest):
        started += _elapsed(stamp, elapsed, habits).total_seconds()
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


def _elapsed(stamp: Stamp, found: re.Match[str], habits: _Habits) -> timedelta:
    hours, minutes, seconds = map(int, found.groups())
    elapsed = timedelta(hours=hours, minutes=minutes, seconds=seconds)
    may_be_the_end = not seconds and _is_range(stamp, elapsed)
    if may_be_the_end and _start(stamp) not in habits.first_parts:
        raise GenrestreamError(
            f"{found[0][1:]} may be its end, or how far into a recording it begins: "
            f"give the recording's first part too, or {RENAME}"
        )
    return elapsed


def _with_zone(stamp: Stamp, local: datetime, habits: _Habits) -> tuple[datetime, str]:
    """Return the time in any zone that the name gives, and the text that follows that zone."""
    if stamp.is_unix:
        return local.replace(tzinfo=UTC), stamp.after
    suffix = _suffix(stamp)
    rest = stamp.after[suffix.end() :]
    if utc := _UTC.search(stamp.after):
        return local.replace(tzinfo=timezone(_offset(utc))), stamp.after[utc.end() :]
    if suffix["zulu"]:
        return local.replace(tzinfo=UTC), stamp.after[1:]
    if _is_offset(stamp, suffix):
        return local.replace(tzinfo=timezone(_offset(suffix))), rest
    if utc := _UTC.search(stamp.before):
        return local.replace(tzinfo=timezone(_offset(utc))), stamp.after
    # Where the clocks go back, the zone's letters or offset tell the two times apart.
    folds = [local.replace(fold=fold) for fold in (0, 1)]
    folds = [own if own.tzinfo else own.astimezone() for own in folds]
    if letters := suffix["letters"]:
        if not (fitting := [own for own in folds if own.tzname() == letters.upper()]):
            raise GenrestreamError(
                f"its time is in {letters.upper()}, but is being read in {folds[0].tzname()}: "
                f"name its zone with --timezone"
            )
        return fitting[0], stamp.after[suffix.end("letters") :]
    if _may_be_offset(stamp, suffix) and not (habits.has_ranges and _may_be_end(stamp, suffix)):
        if not (fitting := [own for own in folds if own.utcoffset() == _offset(suffix)]):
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


def _suffix(stamp: Stamp) -> re.Match[str]:
    found = _ZONE.match(stamp.after)
    assert found  # each of its parts is optional
    return found


def _offset(found: re.Match[str]) -> timedelta:
    size = timedelta(hours=int(found["hours"] or 0) % 24, minutes=int(found["minutes"] or 0))
    return -size if found["sign"] == "-" else size


def _may_be_offset(stamp: Stamp, suffix: re.Match[str]) -> bool:
    """Whether the number after a dash is written like the offset of a zone west of Greenwich."""
    if -_offset(suffix) not in WESTERN_OFFSETS or len(suffix["hours"]) < 2:
        return False
    if suffix["colon"] in ("-", "_"):  # 09_00-10_00 and 09-00-00-10-00-00 are ranges
        end_has_seconds = re.match(r"[-_]\d\d", stamp.after[suffix.end() :])
        return stamp.has_seconds and not end_has_seconds
    return bool(suffix["minutes"]) or stamp.is_iso


def _is_offset(stamp: Stamp, suffix: re.Match[str]) -> bool:
    """Whether the number after the time can be nothing but an offset from UTC."""
    if not _may_be_offset(stamp, suffix):
        return suffix["sign"] == "+"
    if not suffix["minutes"]:
        return stamp.mark == ":"
    return suffix["colon"] in ("", ":") and not _may_be_end(stamp, suffix)


def _may_be_end(stamp: Stamp, suffix: re.Match[str]) -> bool:
    """Whether a dash and a second time follow the first, written in the same way."""
    is_alike = bool(suffix["minutes"]) and suffix["colon"] == stamp.mark and not stamp.has_seconds
    return suffix["sign"] == "-" and is_alike and not stamp.is_iso


def _is_range(stamp: Stamp, end: timedelta) -> bool:
    start = timedelta(hours=stamp.time.hour, minutes=stamp.time.minute)
    return timedelta(0) < (end - start) % timedelta(days=1) <= LONGEST_RANGE


def _are_ranges(stamps: list[Stamp]) -> bool:
    """Whether names such as 2100-0600 give an end: one can be no offset, or all are likely ends."""
    pairs = [(own, suffix) for own in stamps if _may_be_end(own, suffix := _suffix(own))]
    if not all(_may_be_offset(*pair) for pair in pairs):
        return True
    ends = {(*own.dates.values(), _offset(suffix)) for own, suffix in pairs}
    starts = {(*own.dates.values(), own.time) for own, _ in pairs}
    shares_an_end = len(ends) < len(starts)
    return not shares_an_end and all(_is_range(own, -_offset(suffix)) for own, suffix in pairs)


_NAMED = re.compile(
    r"[-_. (]*(?<![a-rt-z])(?:part|pt|teil|chunk|segment|seg|split)[-_. ]*(?P<number>\d{1,5})"
    r"(?: ?of ?\d+)?\)?$",
    re.IGNORECASE,
)
# After words, a number needs leading zeros: studio_2 is no part. Nor is _128, a bit rate.
_BARE = re.compile(r"(?:^|~|(?=.0\d\d))[-_. ](?P<number>0*\d\d?|0\d+)$")

# Gives the seconds of an earlier part, from its path and its `FileTime.name`, or None if there is
# no such file. It raises GenrestreamError if the file does not play to its end.
Measure = Callable[[Path, str], float | None]


class _Part(NamedTuple):
    prefix: str  # of the file's name, before the number and any word for "part"
    label: str  # between the prefix and the number
    digits: str
    ending: str  # after the number, without the extension

    @property
    def is_named(self) -> bool:
        return any(map(str.isalpha, self.label))

    def stem(self, number: int) -> str:
        width = len(self.digits) if self.digits.startswith("0") else 1
        return f"{self.prefix}{self.label}{number:0{width}}{self.ending}"

    def stems_before(self, number: int) -> list[str]:
        """The ways in which the part before that number may be named."""
        padded = self._replace(digits="0" * len(self.digits)).stem(number - 1)
        return [self.stem(number - 1), padded] * (number > 0) + [self.prefix] * (number <= 2)


def place_parts(
    times: Mapping[Path, FileTime], measure: Measure
) -> dict[Path, FileTime | GenrestreamError]:
    """Move each later part to the end of the part before it.

    Bare numbers may also count channels that were recorded together. They are taken for that if,
    as parts, one of them would begin after the next recording.
    """
    parts = {file: part for file, time in times.items() if (part := _part(file, time))}
    placed = _place(times, parts, measure)
    starts = sorted({time.started for time in times.values()})
    for file, part in parts.items():
        moved, following = placed[file], bisect_right(starts, times[file].started)
        if part.is_named or following == len(starts) or not isinstance(moved, FileTime):
            continue
        if moved != times[file] and moved.started > starts[following] - GAP_S:
            return _place(times, {f: own for f, own in parts.items() if own.is_named}, measure)
    return placed


def _part(file: Path, time: FileTime) -> _Part | None:
    if not (found := _NAMED.search(time.rest) or _BARE.search(time.rest)):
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
    in_run = {time.name: file for file, time in times.items()}
    sizes = Counter((part.prefix, file.suffix) for file, part in parts.items())
    # Where a first part has no second of its own time, each part is named for its own start.
    self_timed = {
        _layout(part)
        for file, part in parts.items()
        if int(part.digits) == 1 and sizes[part.prefix, file.suffix] == 1
    }

    offsets_s: dict[Path, float] = {}

    def earlier(file: Path, stems: list[str]) -> tuple[Path, float] | None:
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
            if not (found := earlier(file, part.stems_before(number))):
                break
            previous, seconds = found
            total_s += seconds
            if previous in offsets_s or previous.stem == part.prefix:
                return total_s + offsets_s.get(previous, 0.0)
        is_alone = number == int(part.digits) and sizes[part.prefix, file.suffix] == 1
        if number <= 1 or (is_alone and (not part.is_named or _layout(part) in self_timed)):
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
    return re.sub(r"\d+", "#", part.prefix + part.label)
