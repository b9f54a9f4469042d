"""`genrestream history`."""

from datetime import UTC, date, datetime, time, timedelta, tzinfo
from pathlib import Path
from typing import Annotated, NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from typer import Argument, Option

from .. import history as store
from ..errors import GenrestreamError
from ..events import label
from ..text import clock, printable, without_secrets
from . import options
from .console import guess, one_format, print_csv, print_json, print_table, report

SEGMENT_COLUMNS = (
    *("source", "started", "ended", "seconds", "label"),
    *("state", "genre", "confidence", "sure", "title"),
)
SHARE_COLUMNS = ("source", "label", "seconds", "share")


class Period(NamedTuple):
    since: datetime
    until: datetime
    zone: tzinfo | None  # None is this machine's

    def local(self, moment: datetime) -> datetime:
        return moment.astimezone(self.zone)


def history(
    sources: Annotated[
        list[str] | None, Argument(metavar="SOURCE", help="Names; all, if none is given.")
    ] = None,
    day: Annotated[
        str | None, Option(help="today (the default), yesterday, or a date such as 2026-03-29.")
    ] = None,
    since: Annotated[str | None, Option(metavar="WHEN", help="A day, or 2026-03-29T18:00.")] = None,
    until: Annotated[str | None, Option(metavar="WHEN", help="The same; it is left out.")] = None,
    timezone: Annotated[
        str | None, Option(metavar="ZONE", help="Such as Europe/Berlin.  [default: this machine's]")
    ] = None,
    shares: Annotated[
        bool, Option("--shares", help="Only each label's share of the time.")
    ] = False,
    json: options.Json = False,
    csv: options.Csv = False,
    config: options.Config = None,
    file: Annotated[Path | None, Option(help="The history, if it is not the usual one.")] = None,
) -> None:
    """Show what the sources played, and each genre's share."""
    form, period = one_format(json=json, csv=csv), _period(day, since, until, timezone)
    path = file or _configured_path(config)
    known = store.sources(path)
    if unknown := [name for name in sources or () if name not in known]:
        raise GenrestreamError(
            f"the history has no source {without_secrets(unknown[0])!r}: "
            f"it has {', '.join(known[:20]) or 'none yet'}"
        )
    played = (
        (name, store.played(path, name, period.since, period.until)) for name in sources or known
    )
    if form == "csv" and shares:
        print_csv(
            SHARE_COLUMNS, ((n, *share) for n, rows in played for share in _shares(rows, period))
        )
    elif form == "csv":
        print_csv(SEGMENT_COLUMNS, (_cells(row, period) for _, rows in played for row in rows))
    else:
        for name, rows in played:
            (_print_json if form == "json" else _print_tables)(name, rows, period, not shares)
        if not known:
            report("the history is empty so far")


def _print_json(source: str, rows: list[store.Row], period: Period, segments: bool) -> None:
    answer: dict[str, object] = {
        "source": source,
        "since": period.local(period.since).isoformat(timespec="seconds"),
        "until": period.local(period.until).isoformat(timespec="seconds"),
        "shares": {
            name: {"seconds": s, "share": share} for name, s, share in _shares(rows, period)
        },
    }
    if segments:
        answer["segments"] = [
            dict(zip(SEGMENT_COLUMNS, _cells(r, period), strict=True)) for r in rows
        ]
    print_json(answer)


def _print_tables(source: str, rows: list[store.Row], period: Period, segments: bool) -> None:
    since, until = period.local(period.since), period.local(period.until)
    print(f"{printable(source)}, {since:%Y-%m-%d %H:%M} to {until:%Y-%m-%d %H:%M %Z}\n")
    if segments and rows:
        print_table(
            ("started", "length", "label", "confidence", "title"),
            (
                (
                    f"{period.local(r.started):%m-%d %H:%M:%S}",
                    clock(r.seconds),
                    guess(r),
                    f"{r.confidence:.0%}",
                    r.title,
                )
                for r in rows
            ),
        )
        print()
    shares = _shares(rows, period)
    print_table(
        ("label", "time", "share"), ((n, clock(s), f"{share:.1%}") for n, s, share in shares)
    )
    print()


def _cells(row: store.Row, period: Period) -> tuple[object, ...]:
    times = (period.local(t).isoformat(timespec="seconds") for t in (row.started, row.ended))
    return (row.source, *times, round(row.seconds, 1), label(row), *row[3:])


def _shares(rows: list[store.Row], period: Period) -> list[tuple[str, float, float]]:
    seconds = store.seconds_by_label(rows, period.since, period.until)
    total = sum(seconds.values())
    return [(name, round(own, 1), round(own / total, 4)) for name, own in seconds.items()]


def _configured_path(config: Path | None) -> Path:
    if not config:
        return store.default_path()
    from ..daemon.config import Overrides, load_config

    settings = load_config(config, Overrides(history={"enabled": True})).history
    assert settings
    return settings.file


def _period(day: str | None, since: str | None, until: str | None, timezone: str | None) -> Period:
    try:
        zone = ZoneInfo(timezone) if timezone else None
    except (ZoneInfoNotFoundError, ValueError, OSError) as error:
        raise GenrestreamError(
            f"{timezone!r} is no time zone: name one such as Europe/Berlin"
        ) from error
    if (day and (since or until)) or (until and not since):
        raise GenrestreamError("give either --day, or --since and perhaps --until")
    now = datetime.now(UTC)
    start = _moment(since or day or "today", zone)
    # Not always 24 hours later: clocks change.
    end = _moment(until, zone) if until else now if since else _moment(day or "today", zone, 1)
    if not start < min(end, now):
        raise GenrestreamError("that period is empty, or has not begun: give an earlier start")
    return Period(start, min(end, now), zone)


def _moment(text: str, zone: tzinfo | None, days_later: int = 0) -> datetime:
    today = datetime.now(zone).date()
    named: dict[str, date] = {"today": today, "yesterday": today - timedelta(1)}
    try:
        known = named.get(text.lower())
        moment = datetime.combine(known, time()) if known else datetime.fromisoformat(text)
        return (moment.replace(tzinfo=moment.tzinfo or zone) + timedelta(days_later)).astimezone(
            UTC
        )
    except (ValueError, OverflowError) as error:
        raise GenrestreamError(
            f"{text!r} is not a date: write today, yesterday, 2026-03-29 or 2026-03-29T18:00"
        ) from error
