"""`genrestream history`."""

import time
from collections import Counter
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, NamedTuple, cast

from typer import Argument, Option

from ..common.calendars import By, Calendar, When, divide
from ..common.text import clock, printable
from ..errors import GenrestreamError
from ..events import with_camelot
from ..store import reports, rows
from ..store.history import History
from ..store.records import Row
from ..store.reports import NOT_MONITORED, OFF_AIR, Sheet, most_played, tally
from . import console, options
from .console import guess, one_format, print_csv, print_json, print_table, report

TITLES = 10_000
SHOWN_GENRES = 4  # in a period's line
SAME_NIGHT_S = 6 * 3600  # tracks this long before the latest set are worth a notice


class ByOption(StrEnum):
    hour = "hour"
    hour_of_day = "hour-of-day"
    daypart = "daypart"
    weekday = "weekday"
    day = "day"


class SourceHistory(NamedTuple):
    """One source."""

    source: str
    calendar: Calendar
    sheet: Sheet
    segments: list[Row] | None

    def reports(self) -> list[dict[str, Any]]:
        return [reports.report_object(self.source, *own, self.calendar) for own in self.sheet]

    def segment_objects(self) -> list[dict[str, Any]]:
        return [reports.segment_object(row, self.calendar) for row in self.segments or ()]


def history(
    sources: Annotated[
        list[str] | None, Argument(metavar="SOURCE", help="Names; all, if none is given.")
    ] = None,
    day: Annotated[
        str | None,
        Option(
            help="today, yesterday, or a date such as 2026-03-29.  "
            "[default: today; for --chapters and --cue, the latest set]"
        ),
    ] = None,
    since: options.Since = None,
    until: options.Until = None,
    timezone: options.Zone = None,
    shares: Annotated[
        bool, Option("--shares", help="Only each label's share of the time.")
    ] = False,
    by: Annotated[ByOption | None, Option(help="The shares of each such period.")] = None,
    titles: Annotated[bool, Option("--titles", help="Only the most played songs.")] = False,
    json: options.Json = False,
    csv: options.Csv = False,
    chapters: console.Chapters = False,
    cue: console.Cue = False,
    recording: Annotated[
        str | None, Option(metavar="FILE", help="The audio that a cue sheet names.")
    ] = None,
    config: options.Config = None,
    file: options.File = None,
) -> None:
    """Show what the sources played, and each genre's share."""
    form = one_format(json=json, csv=csv, chapters=chapters, cue=cue)
    when = When(day, since, until, time.time())
    if titles and (shares or by):
        raise GenrestreamError("--titles excludes --shares and --by: give one")
    path = options.history_path(file, config)
    calendars = _calendars(path, sources or [], config, timezone)
    when.check([*calendars.values()])
    plays = Counter[str]() if titles else None

    def read() -> Iterator[SourceHistory]:
        for source, calendar in calendars.items():
            span = when.past(calendar)
            with History.reading(path) as store:  # not while a pager holds up the printing
                sheet = tally(store, source, divide(calendar, *span, cast(By | None, by)), plays)
                listed = (
                    None if shares or by or titles else [*rows.rows_between(store, source, *span)]
                )
            yield SourceHistory(
                source, calendar, sheet, listed and [row.within(*span) for row in listed]
            )

    if form in console.FORMS:
        if len(calendars) != 1 or titles or shares or by:
            raise GenrestreamError(f"--{form} takes one source's name, and lists its segments")
        _print_tracklist(path, *calendars.popitem(), when, form, recording)
        return
    if plays is not None:
        list(read())
        with History.reading(path) as store:
            songs = most_played(store, plays, TITLES)
        _print_titles(songs, form)
    elif form == "csv":
        _print_csv(read(), by_period=bool(by), shares=shares)
    else:
        for played in read():
            (_print_json if form == "json" else _print_periods if by else _print_tables)(played)
    if not calendars and form != "csv":
        report("the history is empty so far")


def _calendars(
    path: Path, sources: list[str], config: Path | None, timezone: str | None
) -> dict[str, Calendar]:
    Calendar.of(timezone, None)
    with History.reading(path) as store:
        known, calendars = rows.sources(store), rows.stored_calendars(store)
    options.check_sources(sources, known)
    if config:
        from ..service.config import load_calendars

        calendars |= load_calendars(config)
    own = {name: calendars.get(name, Calendar()) for name in sources or known}
    return {name: c._replace(timezone=timezone or c.timezone) for name, c in own.items()}


def _print_tracklist(
    path: Path, source: str, calendar: Calendar, when: When, form: str, recording: str | None
) -> None:
    """List the period that was asked for, or else the latest set."""
    has_period, has_time = bool(when.day or when.since), ":" in (when.since or "")
    with History.reading(path) as store:
        latest = None if has_period else rows.latest_set(store, source, when.now)
        since, until = latest or when.past(calendar)
        segments = [r.within(since, until) for r in rows.rows_between(store, source, since, until)]
        start = segments[0].started if segments and not has_time else since
        end = max((row.ended for row in segments), default=until)
        # A longer break may have been part of the same night, which only the user can know.
        margin_s = rows.BREAK_S if has_period else SAME_NIGHT_S
        cut_before = not has_time and rows.has_tracks(store, source, start - margin_s, since)
        cut_after = bool(when.day) and rows.has_tracks(store, source, until, end + margin_s)
    timed = ((row.started - start, row.ended - start, row) for row in segments)
    title = f"{source}, {calendar.local(start):%Y-%m-%d %H:%M:%S}"
    console.print_tracklist(timed, form, title, recording or f"{source}.wav")
    if cut_before or cut_after:
        side, edge = ("before", start) if cut_before else ("after", end)
        report(
            f"the tracks {side} {calendar.local(edge):%Y-%m-%d %H:%M} are left out: "
            f"to list them too, give the times of the whole set with --since and --until"
        )


def _print_titles(titles: list[tuple[str, int]], form: str) -> None:
    if form == "json":
        for title in titles:
            print_json(dict(zip(reports.TITLE_COLUMNS, title, strict=True)))
    elif form == "csv":
        print_csv(reports.TITLE_COLUMNS, titles)
    else:
        print_table(reports.TITLE_COLUMNS[::-1], (title[::-1] for title in titles))


def _print_csv(played: Iterator[SourceHistory], *, by_period: bool, shares: bool) -> None:
    if by_period or shares:
        lines = reports.period_rows if by_period else reports.share_rows
        print_csv(
            reports.PERIOD_COLUMNS if by_period else reports.SHARE_COLUMNS,
            (line for own in played for answer in own.reports() for line in lines(answer)),
        )
    else:
        segments = (segment for own in played for segment in own.segment_objects())
        print_csv(reports.SEGMENT_COLUMNS, ([*segment.values()] for segment in segments))


def _print_json(played: SourceHistory) -> None:
    listed = {} if played.segments is None else {"segments": played.segment_objects()}
    for answer in played.reports():
        print_json(answer | listed)


def _print_tables(played: SourceHistory) -> None:
    _print_heading(played)
    if played.segments:
        print_table(
            ("started", "length", "label", "confidence", "BPM", "key", "title"),
            (
                (
                    f"{played.calendar.local(r.started):%m-%d %H:%M:%S}",
                    clock(r.seconds),
                    guess(r),
                    "corrected" if r.corrected else f"{r.confidence:.0%}",
                    r.bpm and round(r.bpm),
                    with_camelot(r.key),
                    r.title,
                )
                for r in played.segments
            ),
        )
        print()
    (answer,) = played.reports()
    lines = [(n, clock(s["seconds"]), f"{s['share']:.1%}") for n, s in answer["shares"].items()]
    if answer["not_monitored_seconds"] >= 0.5:
        lines.append((NOT_MONITORED, clock(answer["not_monitored_seconds"]), ""))
    print_table(("label", "time", "share"), lines)
    print()


def _print_periods(played: SourceHistory) -> None:
    def line(answer: dict[str, Any]) -> list[str]:
        shares = {name: own["share"] for name, own in answer["shares"].items()}
        parts = (answer["music"]["share"], answer["talk"]["share"], shares.pop(OFF_AIR, 0))
        mix = [f"{name} {share:.0%}" for name, share in shares.items() if name != "speech"]
        known = [*(f"{part:.1%}" for part in parts), ", ".join(mix[:SHOWN_GENRES])]
        return [
            answer["period"],
            f"{answer['monitored']:.1%}",
            *(known if answer["shares"] else [""] * 4),
        ]

    _print_heading(played)
    header = ("period", "monitored", "music", "talk", OFF_AIR, "mostly")
    print_table(header, (line(answer) for answer in played.reports() if "period" in answer))
    print()


def _print_heading(played: SourceHistory) -> None:
    all_periods = played.sheet.periods
    since, until = map(played.calendar.local, (all_periods[0].since, all_periods[-1].until))
    print(f"{printable(played.source)}, {since:%Y-%m-%d %H:%M} to {until:%Y-%m-%d %H:%M %Z}\n")
