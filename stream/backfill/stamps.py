"""Finds the *stamp* in the path of a recorded file: the date and time of day when it starts.

A *full* date has a four-digit year, and a *short* date has a two-digit year. Digits can often be
read in several ways. This module refuses such a path, because a wrong guess would corrupt the
history.
"""

import os
import re
import sys
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from itertools import product
from pathlib import Path
from typing import Literal, NamedTuple

from ..errors import GenrestreamError

Order = Literal["ymd", "dmy", "mdy"]
Dates = dict[Order | None, date]  # the key is None if the spelling allows only one order

MONTHS = "january february march april may june july august september october november december"
MOST_FOLDERS = 6  # as in 2026/03/28/jazz/14/15/00.mp3
FIRST_YEAR = 1970
LONGEST_RECORDING = timedelta(weeks=1)  # in a name that gives its start and its end
RENAME = "name it like 2026-03-29_14-00.mp3"
NO_TIME = f"its name holds no date and time that are clear and in the past: {RENAME}"

_MONTH = "|".join(f"{name[:3]}(?:{name[3:]})?" for name in MONTHS.split()) + "|sept"
_SEP = r"[ _.,/-]"
_NTH = "(?:st|nd|rd|th)?"
_YEAR = r"(?:19|20)\d\d"
# Each spelling of a date, with the orders in which its three parts may stand.
_SPELLINGS: tuple[tuple[str, tuple[Order, ...]], ...] = (
    (rf"(?P<a>{_YEAR})(?P<s>{_SEP})(?P<b>\d\d?|{_MONTH})(?P=s)(?P<c>\d\d?)(?!\d)", ("ymd",)),
    (rf"(?P<a>{_YEAR})(?:/(?=\d\d-?\d\d/)|-(?=\d\d/))(?P<b>\d\d)[/-]?(?P<c>\d\d)(?=/)", ("ymd",)),
    (rf"(?P<a>\d\d?){_NTH}{_SEP}*(?P<b>{_MONTH}){_SEP}*(?P<c>{_YEAR})", ("dmy",)),
    (rf"(?P<a>{_MONTH}){_SEP}*(?P<b>\d\d?){_NTH}{_SEP}+(?P<c>{_YEAR})", ("mdy",)),
    (rf"(?P<a>\d\d?)(?P<s>{_SEP})(?P<b>\d\d?)(?P=s)(?P<c>{_YEAR})(?!\d)", ("dmy", "mdy")),
    (rf"(?P<a>{_YEAR})(?P<b>\d\d)(?P<c>\d\d)", ("ymd",)),
    (rf"(?P<a>\d\d)(?P<b>\d\d)(?P<c>{_YEAR})(?!\d)", ("dmy", "mdy")),
    (rf"(?P<a>\d\d?)(?P<s>{_SEP})(?P<b>{_MONTH})(?P=s)(?P<c>\d\d)(?!\d)", ("dmy", "ymd")),
    (r"(?P<a>\d\d)(?P<s>[-_./]?)(?P<b>\d\d)(?P=s)(?P<c>\d\d)(?!\d)", ("ymd", "dmy", "mdy")),
)
_DATES = [(re.compile(rf"(?<!\d){spelling}"), orders) for spelling, orders in _SPELLINGS]
_GAP = r"[][() _.,/-]"
_TIME = re.compile(
    rf"""(?P<gap>
        (?P<words>(?:{_GAP}+[a-z][a-z0-9]*(?={_GAP})){{1,3}})?  # a station, a weekday or "at"
        {_GAP}*[t@]?)
    (?P<hour>\d\d|\d(?!\d))
    (?:(?P<mark>[-_.:h ]?|/(?=\d\d(?:/|$)))(?P<minute>\d\d)
        (?:(?:(?P=mark)|m)(?P<second>\d\d)(?:[.,]\d{{1,6}}|\d{{3}})?)?)?
    (?!\d)(?:[hms](?![a-y]))?
    (?:[ _-]?(?P<half>p|a(?!m[ _-]?\d{{3,4}}(?![\dk])))\.?m(?![a-z])\.?)?  # AM 1010 is a station
    """,
    re.VERBOSE,
)
_UNIX_TIME = re.compile(r"(?<!\d)(1\d{9})(?:\d{3})?(?!\d)")
_UNTIL = "to|until|till|bis|end|ends|ended"
_UNTIL_BEFORE_TIME = re.compile(rf"(?<![a-z])(?:{_UNTIL}){_GAP}+$")
_UNTIL_BEFORE_DATE = re.compile(rf"\d{_GAP}*(?:{_UNTIL}){_GAP}*$")
_OTHER_TIME = re.compile(r"\d\d[-.:h]?\d\d")
_STATION_NUMBER = re.compile(r"(?<=[a-z])\d(?!\d)|(?<!\d)(?:1?\d\d\.\d|[1-9]\d\d)(?!\d)")


class Stamp(NamedTuple):
    """The date and time of day in one path, without a time zone.

    `dates` has each date that the digits can mean. `is_doubtful` means that the digits may be
    something else, such as a count or a year. Such a stamp is accepted only if another file has one
    that is not doubtful, with the same `shape` (pattern of numbers and separators).
    """

    dates: Dates
    time: time
    name: str  # the end of the path, from the folder in which the date begins
    before: str  # the text of the file's name before the stamp, in lower case
    after: str  # the text after the stamp, without the extension
    shape: str = ""  # the stamp with # for each number; one logger's files share a shape
    mark: str | None = None  # the separator between the hour and the minute
    has_seconds: bool = False
    is_iso: bool = False  # a T stands before the time
    is_unix: bool = False
    is_doubtful: bool = False  # the same digits often mean something else
    repeats_hour: bool = False  # the name begins with its folder's hour, as in 14/1415.mp3


class HourMismatchError(GenrestreamError):
    """The error for a file whose name gives a different hour than its folder, as in 14/0930.mp3.

    Such a name may really give minutes and seconds.
    """


class _Date(NamedTuple):
    """Text in a path that looks like a date, and each date that the text can mean."""

    match: re.Match[str]
    dates: Dates

    @property
    def has_century(self) -> bool:
        return 4 in (len(self.match["a"]), len(self.match["c"]))

    def clock(self, limit: int = sys.maxsize) -> re.Match[str] | None:
        """Match a time of day directly after the date, in the text before the index `limit`."""
        return _TIME.match(self.match.string, self.match.end(), limit)

    def overlaps(self, other: "_Date") -> bool:
        return self.match.start() < other.match.end() and other.match.start() < self.match.end()


class _Candidate(NamedTuple):
    """A possible start of a recording: a date in a path, and the valid time that follows it."""

    date: _Date
    clock: re.Match[str]
    time: time

    def readings(self) -> set[datetime]:
        return {datetime.combine(day, self.time) for day in self.date.dates.values()}


def find_stamp(file: Path, now: float) -> Stamp:
    """Return the date and time in a path. Raises GenrestreamError if missing or ambiguous.

    Six digits can be a date or a time, and ten can be a Unix time or a serial number. They are
    read as a date only if no date with a four-digit year contradicts that.
    """
    path = _PathText(file)
    full, short = _full_and_short_dates(list(_find_dates(path.text)), path.name_start)
    if in_name := path.in_name(full):
        stamp = path.stamp(in_name) or path.unix_stamp(now)
    else:
        stamp = path.stamp(path.in_name(short)) or path.unix_stamp(now)
        if full:
            stamp = _reconcile(stamp, path, full, short)
        elif not stamp or (stamp.mark is None and not stamp.is_unix):  # 260328/140506_01
            stamp = path.stamp(short) or stamp
    if not stamp:
        raise GenrestreamError(NO_TIME)
    return stamp


def _full_and_short_dates(dates: list[_Date], name_start: int) -> tuple[list[_Date], list[_Date]]:
    """Return the likely dates with four-digit years, and those with two-digit years.

    A date is dropped if its digits belong to a more likely date, to a time, or to a folder's name.
    """
    short = [_in_stated_year(found) for found in dates if not found.has_century]
    full = [found for found in dates if found.has_century]
    # In 2026/03/26-03-28_1400, the folders give only the month of the date in the name.
    whole = [found for found in full if "/" not in found.match[0]]
    whole += [
        found
        for found in short
        if found.match.start() >= name_start
        and found.clock()
        and any(f"{day:%Y/%m}/" in found.match.string for day in found.dates.values())
    ]
    full = [found for found in full if found in whole or not any(map(found.overlaps, whole))]
    kept: list[_Date] = []
    for found in short:
        ends_a_word = re.search(r"[a-z]$", found.match.string[: found.match.start()])
        is_a_folders_number = ends_a_word and "/" in found.match[0]  # ch01/26/03/28
        clock = kept[-1].clock() if kept and kept[-1].match.start() >= name_start else None
        is_a_time = clock and _time_of_day(clock) and clock.start("hour") == found.match.start()
        if not (is_a_folders_number or is_a_time or any(map(found.overlaps, full + kept))):
            kept.append(found)
    return full, kept


def _reconcile(
    in_name: Stamp | None, path: "_PathText", in_folders: list[_Date], short: list[_Date]
) -> Stamp | None:
    """Return the date and time of a path whose only four-digit year is in its folders, or None.

    `in_name` is the date and time in the file's name alone. `in_folders` and `short` are the dates
    with four-digit and with two-digit years. Raises GenrestreamError if the name and the folders
    each give a date and time, and the dates differ.
    """
    days = {day for found in in_folders for day in found.dates.values()}
    if not in_name:
        repeats_the_date = any(days & {*found.dates.values()} for found in path.in_name(short))
        return None if repeats_the_date else path.stamp(in_folders)
    if in_name.is_unix:  # its date is that of UTC, which can be a day off
        if any(abs(in_name.dates[None] - day).days <= 1 for day in days):
            return in_name
    elif agreeing := {order: day for order, day in in_name.dates.items() if day in days}:
        return in_name._replace(dates=agreeing, is_doubtful=False)
    across_folders = path.stamp(in_folders)
    if across_folders and in_name.mark is not None:
        raise GenrestreamError(f"its name and its folder give different dates: {RENAME}")
    return across_folders or in_name


class _PathText:
    """A path to search for a date and time: its last folders and its name, in lower case."""

    def __init__(self, file: Path) -> None:
        self._parts = Path(os.path.normpath(file.absolute())).parts[1:][-MOST_FOLDERS - 1 :]
        plain = [_normalise(part) for part in (*self._parts[:-1], file.stem)]
        self.text = "/".join(plain)
        self.name_start = len(self.text) - len(plain[-1])

    def in_name(self, dates: list[_Date]) -> list[_Date]:
        return [found for found in dates if found.match.start() >= self.name_start]

    def unix_stamp(self, now: float) -> Stamp | None:
        """Return the date and time of a past Unix time in the file's name, if there is one."""
        found = _UNIX_TIME.search(name := self.text[self.name_start :])
        if not found or int(found[1]) > now:
            return None
        utc, around = datetime.fromtimestamp(int(found[1]), UTC), name.partition(found[0])[::2]
        return Stamp({None: utc.date()}, utc.time(), self._parts[-1], *around, is_unix=True)

    def stamp(self, dates: list[_Date]) -> Stamp | None:
        """Return the first of `dates` that is followed by a time, with that time, or None.

        Raises GenrestreamError if the path is ambiguous, or gives only the recording's end.
        """
        candidates = [candidate for found in dates if (candidate := self._candidate(found, dates))]
        if not candidates:
            return None
        first = _best_candidate(candidates)
        later = [other for other in candidates if other.date.match.start() >= first.clock.end()]
        after = self.text[max(first.clock.end(), self.name_start) :]
        if later:
            after = self.text[first.clock.end() : later[0].date.match.start()]
            _check_range(first, later[0], after)
        before_time = self.text[: first.clock.start("hour")]
        before_date = self.text[: first.date.match.start()]
        if _UNTIL_BEFORE_TIME.search(before_time) or _UNTIL_BEFORE_DATE.search(before_date):
            raise GenrestreamError(f"its name gives the end, but no clear start: {RENAME}")
        if first.clock.end() < self.name_start:
            return self._below_hour_folder(first)
        if _may_not_be_a_time(first, self.text[self.name_start : first.date.match.start()], after):
            return None
        if later:  # a part's number may follow the end time; ~ stands for that time
            return self._as_stamp(first, after + "~" + self.text[later[0].clock.end() :])
        return self._as_stamp(first, after)

    def _candidate(self, found: _Date, dates: list[_Date]) -> _Candidate | None:
        """Return the date `found` with the time that follows it, or None if no time follows."""
        # The time stops where the date of an end begins, as in 28.03.2026_14_00_28.03.2026_15_00.
        ends = [
            other.match.start()
            for other in dates
            if other.match.re is found.match.re
            and other.match.start() > found.match.end()
            and other.match.groupdict().get("s") == found.match.groupdict().get("s")
            and other.clock()
            and any(
                timedelta(0) <= last - first <= LONGEST_RECORDING
                for first, last in product(found.dates.values(), other.dates.values())
            )
        ]
        clock = found.clock(min(ends, default=sys.maxsize))
        if not clock or not found.dates or not (time_of_day := _time_of_day(clock)):
            return None
        if clock.end() <= self.name_start:  # a folder may be named for when it was copied
            rest = self.text[clock.end() :]
            has_own_folder = clock["gap"] == "/" and rest.startswith("/")
            is_repeated = not clock["minute"] and re.match(rf"/{clock['hour']}\D?\d\d", rest)
            if len(clock["hour"]) < 2 or not (has_own_folder or is_repeated):
                return None
        for other in dates:  # the 2026 of a second date is not 20:26
            is_alike = other.match.re is found.match.re or len(other.match["a"]) == 4
            if found.has_century and is_alike and other.match.start() == clock.start("hour"):
                return None
        return _Candidate(found, clock, time_of_day)

    def _below_hour_folder(self, found: _Candidate) -> Stamp | None:
        """Return the start of a file whose folders give the hour, with any minutes from its name.

        Return None if the name has digits of unclear meaning. Raises HourMismatchError if the name
        gives a different hour.
        """
        rest = self.text[found.clock.end() :]
        if not re.search(r"\d", _STATION_NUMBER.sub("", re.sub(r"part.?\d+$", "", rest))):
            return self._as_stamp(found, self.text[self.name_start :])
        clock = _TIME.match(self.text, found.clock.end())
        if not clock or not clock["minute"]:
            return None
        time_of_day = _time_of_day(clock)
        if not time_of_day or time_of_day.hour != found.time.hour:
            raise HourMismatchError(f"its name and its folder give different hours: {RENAME}")
        stamp = self._as_stamp(_Candidate(found.date, clock, time_of_day), self.text[clock.end() :])
        return stamp._replace(repeats_hour=not clock["second"])

    def _as_stamp(self, found: _Candidate, after: str) -> Stamp:
        clock, start = found.clock, found.date.match.start()
        return Stamp(
            found.date.dates,
            found.time,
            name="/".join(self._parts[self.text.count("/", 0, start) :]),
            before=self.text[self.name_start : start],
            after=after,
            shape=re.sub(r"\d+", "#", self.text[start : clock.end()]),
            mark=clock["mark"],
            has_seconds=bool(clock["second"]),
            is_iso=clock["gap"] == "t",
            is_doubtful=_is_doubtful(found),
        )


def _normalise(text: str) -> str:
    """Return lower-case text with plain spaces and dashes. macOS puts a narrow space before PM."""
    text = unicodedata.normalize("NFKC", text).lower().replace("/", " ")
    return re.sub("[\u2010-\u2015\u2212]", "-", text)


def _find_dates(text: str) -> Iterator[_Date]:
    """Yield every valid date in the text, from left to right, including overlapping dates."""
    names = [name[:3] for name in MONTHS.split()]
    for position in range(len(text)):
        for pattern, orders in _DATES:
            if not (match := pattern.match(text, position)):
                continue
            dates: Dates = {}
            for order in orders:
                year, month, day = (match["abc"[order.index(part)]] for part in "ymd")
                number = int(month) if month.isdigit() else names.index(month[:3]) + 1
                with suppress(ValueError):
                    found = date(int(year) + 2000 * (len(year) == 2), number, int(day))
                    if found.year >= FIRST_YEAR:
                        dates[order if len(orders) > 1 else None] = found
            if dates:
                yield _Date(match, dates)
                break


def _in_stated_year(found: _Date) -> _Date:
    """Keep only the readings of a date's two-digit year that match any year earlier in the path."""
    before = found.match.string[: found.match.start()]
    years = re.findall(rf"(?<![^/]){_YEAR}(?=/|-\d\d/)|(?<!\d){_YEAR}(?={_SEP}$)", before)
    dates = {o: day for o, day in found.dates.items() if not years or str(day.year) in years}
    return found._replace(dates=dates)


def _time_of_day(clock: re.Match[str]) -> time | None:
    hour, minute, second = (int(clock[name] or 0) for name in ("hour", "minute", "second"))
    if clock["half"] and hour <= 12:
        hour = hour % 12 + 12 * (clock["half"] == "p")
    with suppress(ValueError):
        return time(hour, minute, second)
    return None


def _best_candidate(candidates: list[_Candidate]) -> _Candidate:
    """Return the first candidate, or the more likely one among those that share its digits.

    Raises GenrestreamError if the same digits can be read as two dates with four-digit years.
    """
    first = candidates[0]
    rivals = [c for c in candidates if c.date.overlaps(first.date) and c.date.has_century]
    rivals = [rival for rival in rivals if rival.clock["minute"]] or rivals
    if len(rivals) > 1:
        raise GenrestreamError(f"its numbers can be read as two different dates: {RENAME}")
    return rivals[0] if rivals else first


def _check_range(start: _Candidate, end: _Candidate, between: str) -> None:
    """Raise GenrestreamError unless a name's second time repeats the start or gives the end."""
    lengths = [later - earlier for earlier in start.readings() for later in end.readings()]
    is_linked = not re.search("[a-z]", re.sub(f"{_UNTIL}|utc|gmt|z", "", between))
    is_range = is_linked and any(timedelta(0) < span <= LONGEST_RECORDING for span in lengths)
    if not (is_range or timedelta(0) in lengths):
        raise GenrestreamError(f"its name holds two times, and either may be its start: {RENAME}")


def _may_not_be_a_time(found: _Candidate, before: str, after: str) -> bool:
    """Return whether the digits that were read as a time may mean something else.

    They may be a count, a station's number, a bit rate, or only a piece of the real time.
    """
    clock = found.clock
    if clock["half"]:
        return False
    halves = "[ap]" if found.time.hour == 12 else "p"
    half = rf"(?<![a-z]){halves}\.?m(?![a-z]|[ _-]?\d{{3}})"
    if found.time.hour <= 12 and re.search(half, f"{clock['gap']} {after}"):
        return True  # 2.00-4.00 PM
    if not clock["mark"] and re.match(r"k(?:b|hz|\b)|hz|[af]m|bit|bpm|inch|p\b", after):
        return True
    if clock["minute"]:  # 1010WINS_1400, Studio 1010_1400
        is_in_words = not clock["mark"] and (clock["words"] or re.match(r"[a-y]", after))
        is_round = found.time.minute % 15 == 0
        return bool(is_in_words and not is_round and re.match(r"[a-z]*[ _]+\d{4}(?![\dk])", after))
    in_a_days_folder = "/" in clock["gap"] and after
    beside_a_time = clock["gap"] and _OTHER_TIME.search(f"{before}/{after}")
    before_a_minute = re.match(r"[-_.: ]?\d(?!\d)|\D*\d\d(?![\dhk])", after)
    return bool(clock["words"] or in_a_days_folder or beside_a_time or before_a_minute)


def _is_doubtful(found: _Candidate) -> bool:
    """Return whether a date and time may be other numbers, so that other files must confirm it."""
    clock, spelling = found.clock, found.date.match
    is_a_count = len(clock["hour"]) == 1 and clock[0][-1].isdigit() and not clock["minute"]
    is_a_year = (  # Best of 2025
        clock["words"] and re.search(r"\D(?:195|20[0-2])\d$", clock[0]) and found.time.minute % 15
    )
    if found.date.has_century or spelling["b"].isalpha() or spelling["s"] != clock["gap"]:
        return bool(is_a_count or is_a_year)
    # 03-28-14-15 may be 14:15 on 28 March, and 2026/03/28-03-26-05 may be 03:26:05 that day.
    lacks_a_year = int(spelling["c"]) < 24 and not clock["second"]
    in_a_months_folder = re.search(rf"{_YEAR}/\d\d/$", spelling.string[: spelling.start()])
    return bool(is_a_count or lacks_a_year or (in_a_months_folder and not clock["minute"]))
