"""Reads dates in a station's time zone, and divides time into hours, dayparts and days."""

import re
from collections.abc import Iterator, Mapping
from datetime import date, datetime, time, timedelta, tzinfo
from functools import lru_cache
from typing import Literal, NamedTuple, get_args
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from ..errors import GenrestreamError

DivisionKind = Literal["hour", "hour-of-day", "daypart", "weekday", "day"]
DIVISIONS: tuple[DivisionKind, ...] = get_args(DivisionKind)
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
DAYPARTS = (
    *(("overnight", "00:00"), ("morning", "06:00"), ("midday", "10:00")),
    *(("afternoon", "15:00"), ("evening", "19:00")),
)
MOST_DAYPARTS = 48
UNITS_S = {"m": 60, "h": 3600, "d": 86_400, "w": 604_800}
FIRST_YEAR, LAST_YEAR = 1970, 9000


class Calendar(NamedTuple):
    """A station's time zone and its dayparts, which are named parts of the day."""

    timezone: str | None = None  # None means this machine's time zone
    dayparts: tuple[tuple[str, str], ...] = DAYPARTS  # each name and its start, in order of time

    @classmethod
    def of(cls, timezone: str | None, dayparts: Mapping[str, str] | None) -> "Calendar":
        """Make a calendar from configured values. Raises GenrestreamError if either is invalid."""
        _find_zone(timezone)
        starts = {_time_of_day(start): name for name, start in (dayparts or {}).items()}
        if dayparts and not len(starts) == len(dayparts) <= MOST_DAYPARTS:
            raise GenrestreamError(
                f"`dayparts`: expected up to {MOST_DAYPARTS}, each with a different start"
            )
        return cls(timezone, tuple((starts[start], start) for start in sorted(starts)) or DAYPARTS)

    @property
    def zone(self) -> tzinfo | None:
        return _find_zone(self.timezone)

    def local(self, unix_time: float) -> datetime:
        """Return a Unix time as a date and time in this calendar's time zone."""
        return datetime.fromtimestamp(unix_time, self.zone).astimezone(self.zone)

    def iso(self, unix_time: float) -> str:
        """Return a Unix time as ISO 8601 text in this calendar's time zone, to the second."""
        return self.local(unix_time).isoformat(timespec="seconds")


class RequestedPeriod(NamedTuple):
    """A period as the user wrote it with `day`, `since` and `until`, in no time zone yet."""

    day: str | None
    since: str | None
    until: str | None
    now: float

    def whole(self, calendar: Calendar) -> tuple[float, float]:
        """Return the period's start and end in Unix time, including any part in the future.

        Raises GenrestreamError if a date is invalid, or if the options conflict.
        """
        day, since, until, now = self
        if (day and (since or until)) or (until and not since):
            raise GenrestreamError("give either --day, or --since and perhaps --until")
        start = parse_moment(since or day or "today", calendar.zone, now)
        if since:
            return start, parse_moment(until, calendar.zone, now) if until else now
        return start, parse_moment(day or "today", calendar.zone, now, days_later=1)

    def past(self, calendar: Calendar) -> tuple[float, float]:
        """Return the period's start and end in Unix time, without any part in the future."""
        start, end = self.whole(calendar)
        return start, max(min(end, self.now), start)

    def check(self, calendars: list[Calendar]) -> None:
        """Raise GenrestreamError unless the period has begun in some calendar's time zone."""
        if not any(start < end for start, end in map(self.past, {*calendars} or [Calendar()])):
            raise GenrestreamError("that period is empty, or has not begun: give an earlier start")


class Period(NamedTuple):
    """A named period of a report, such as one day, or all mornings."""

    name: str
    since: float  # for a recurring period, these two are the limits of the whole report
    until: float


class Division(NamedTuple):
    """A report's time cut into consecutive pieces, each of which belongs to one period."""

    periods: list[Period]
    starts: list[float]  # the start of each piece
    places: list[int]  # for each piece, the index in `periods` of the period that it belongs to


@lru_cache(8)
def divide(calendar: Calendar, since: float, until: float, by: DivisionKind | None) -> Division:
    """Divide the time from `since` to `until` into periods. Without `by`, it is one period."""
    if not by or since >= until:
        return Division([Period("", since, until)], [since], [0])
    starts, names = zip(*_pieces(calendar, since, until, by), strict=True)
    if by in ("hour", "day"):
        periods = list(map(Period, names, starts, [*starts[1:], until]))
        return Division(periods, [*starts], list(range(len(names))))
    order = {"weekday": WEEKDAYS, "daypart": [name for name, _ in calendar.dayparts]}
    present = [name for name in order.get(by) or sorted({*names}) if name in names]
    places = [*map(present.index, names)]
    return Division([Period(name, since, until) for name in present], [*starts], places)


def parse_moment(text: str, zone: tzinfo | None, now: float, days_later: int = 0) -> float:
    """Return the Unix time of text such as `today`, `7d` or `2026-03-29T18:00`.

    `days_later` adds calendar days, which are not always 24 hours long, since clocks change. Raises
    GenrestreamError if the text is not a date.
    """
    today = datetime.fromtimestamp(now, zone).date()
    named: dict[str, date] = {"today": today, "yesterday": today - timedelta(1)}
    if ago := re.fullmatch(r"(\d{1,5}) ?([mhdw])", text):
        return max(now - int(ago[1]) * UNITS_S[ago[2]], 0) + days_later * UNITS_S["d"]
    try:
        known = named.get(text.lower())
        local = datetime.combine(known, time()) if known else datetime.fromisoformat(text)
        if not FIRST_YEAR <= local.year <= LAST_YEAR:
            local = local.replace(min(max(local.year, FIRST_YEAR), LAST_YEAR), 1, 1)
        return (local.replace(tzinfo=local.tzinfo or zone) + timedelta(days_later)).timestamp()
    except (ValueError, OverflowError, OSError) as error:
        raise GenrestreamError(
            f"{text!r} is not a date: write today, yesterday, 7d, 2026-03-29 or 2026-03-29T18:00"
        ) from error


def _find_zone(name: str | None) -> tzinfo | None:
    """Return the time zone with this name, or None for this machine's. Raises GenrestreamError."""
    try:
        return ZoneInfo(name) if name else None
    except (ZoneInfoNotFoundError, ValueError, OSError) as error:
        raise GenrestreamError(
            f"{name!r} is not a time zone: name one such as Europe/Berlin"
        ) from error


def _time_of_day(text: str) -> str:
    """Return a time such as `6:00` as `06:00`. Raises GenrestreamError if it is not a time."""
    if not (match := re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)", text)):
        raise GenrestreamError('`dayparts`: expected a start time for each, such as "06:00"')
    return f"{match[1]:0>2}:{match[2]}"


def _pieces(
    calendar: Calendar, since: float, until: float, by: DivisionKind
) -> Iterator[tuple[float, str]]:
    """Yield the start and name of each hour, daypart or day from `since` to `until`.

    The names follow local time, which may skip or repeat an hour.
    """
    zone, start, last = calendar.zone, since, None
    marks = [time.fromisoformat(mark) for _, mark in calendar.dayparts] if by == "daypart" else []
    while start < until:
        local = datetime.fromtimestamp(start, zone)
        if (name := _period_name(calendar, local, by)) != last:
            yield start, (last := name)
        minutes = [mark.minute for mark in marks if mark.minute > local.minute]
        start = (start - local.second) // 1 + 60 * (min(minutes, default=60) - local.minute)


def _period_name(calendar: Calendar, local: datetime, by: DivisionKind) -> str:
    if by == "daypart":
        begun = [name for name, start in calendar.dayparts if start <= f"{local:%H:%M}"]
        return begun[-1] if begun else calendar.dayparts[-1][0]
    if by == "hour":
        return f"{local:%Y-%m-%d %H}:00" + " again" * local.fold
    if by == "hour-of-day":
        return f"{local.hour:02}:00"
    return WEEKDAYS[local.weekday()] if by == "weekday" else local.date().isoformat()
