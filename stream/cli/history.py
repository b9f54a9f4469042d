"""The command `genrestream history`."""

import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from typer import Argument, Option

from ..common.calendars import Calendar, DivisionKind, RequestedPeriod, divide
from ..common.text import format_duration, printable
from ..errors import GenrestreamError
from ..events import with_camelot
from . import console, options
from .console import print_csv, print_json, print_table, printable_label, report

if TYPE_CHECKING:
    from ..store.records import SegmentRow

MOST_TITLES = 10_000
SHOWN_GENRES = 4  # in each line of --by
SAME_NIGHT_S = 6 * 3600  # a notice mentions tracks that played within this time before a set

_SOURCES_HELP = "Show only these sources. Default: all sources."
_DAY_HELP = (
    "Show this day: today, yesterday, or a date such as 2026-03-29. Default: today, or the latest "
    "set for --chapters and --cue."
)


class _SourceHistory(NamedTuple):
    """What one source played: a JSON report for each period, and the segments if they are shown."""

    source: str
    calendar: Calendar
    span: tuple[float, float]
    reports: list[dict[str, Any]]
    segments: "list[SegmentRow] | None"

    def segment_objects(self) -> list[dict[str, Any]]:
        from ..store.reports import segment_object

        return [segment_object(row, self.calendar) for row in self.segments or ()]


def history(
    sources: Annotated[list[str] | None, Argument(metavar="SOURCE", help=_SOURCES_HELP)] = None,
    day: Annotated[str | None, Option(metavar="DATE", help=_DAY_HELP)] = None,
    since: options.Since = None,
    until: options.Until = None,
    timezone: options.Zone = None,
    shares: Annotated[bool, Option("--shares", help="Show only each genre's share.")] = False,
    by: Annotated[
        DivisionKind | None, Option(help="Show the shares for each period of this kind.")
    ] = None,
    titles: Annotated[bool, Option("--titles", help="Show only the most played songs.")] = False,
    json: options.Json = False,
    csv: options.Csv = False,
    chapters: options.Chapters = False,
    cue: options.Cue = False,
    recording: Annotated[
        str | None, Option(metavar="FILE", help="Name this audio file in the cue sheet.")
    ] = None,
    config: options.Config = None,
    file: options.File = None,
) -> None:
    """Show what has played, and each genre's share of the time.

    \b
    Examples:
      genrestream history
      genrestream history jazz --since 7d --by daypart
      genrestream history --since 2026-03-01 --csv > march.csv
      genrestream history booth --chapters
    """
    from ..store import reports, rows
    from ..store.history import History

    form = options.output_format(json=json, csv=csv, chapters=chapters, cue=cue)
    when = RequestedPeriod(day, since, until, time.time())
    if titles and (shares or by):
        raise GenrestreamError("--titles excludes --shares and --by: give one")
    path = options.history_path(file, config)
    calendars = _calendars(path, sources or [], config, timezone)
    when.check([*calendars.values()])
    plays = Counter[str]() if titles else None

    def read() -> Iterator[_SourceHistory]:
        for source, calendar in calendars.items():
            span, segments = when.past(calendar), None
            with History.reading(path) as store:  # closed before printing, which a pager can block
                sheet = reports.compute_report_table(
                    store, source, divide(calendar, *span, by), plays
                )
                if not (shares or by or titles):
                    segments = [
                        row.within(*span) for row in rows.rows_between(store, source, *span)
                    ]
            objects = [reports.report_object(source, *period, calendar) for period in sheet]
            shown_span = (sheet.periods[0].since, sheet.periods[-1].until)
            yield _SourceHistory(source, calendar, shown_span, objects, segments)

    if form in console.TRACKLIST_FORMATS:
        if len(calendars) != 1 or titles or shares or by:
            raise GenrestreamError(f"--{form} takes one source's name, and lists its segments")
        _print_tracklist(path, *calendars.popitem(), when, form, recording)
        return
    if plays is not None:
        list(read())  # this counts the plays
        with History.reading(path) as store:
            songs = reports.most_played(store, plays, MOST_TITLES)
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
    """Return the time zone and dayparts of each source to show, after --config and --timezone."""
    from ..store import rows
    from ..store.history import History

    Calendar.of(timezone, None)  # raises for an unknown time zone
    with History.reading(path) as store:
        known, calendars = rows.source_names(store), rows.stored_calendars(store)
    options.check_sources(sources, known)
    if config:
        from ..service.config import load_calendars

        calendars |= load_calendars(config)
    chosen = {name: calendars.get(name, Calendar()) for name in sources or known}
    return {name: c._replace(timezone=timezone or c.timezone) for name, c in chosen.items()}


def _print_tracklist(
    path: Path,
    source: str,
    calendar: Calendar,
    when: RequestedPeriod,
    form: str,
    recording: str | None,
) -> None:
    """Print the tracks of the requested period, or of the latest DJ set if none was requested."""
    from ..store import rows
    from ..store.history import History

    has_period, has_time = bool(when.day or when.since), ":" in (when.since or "")
    with History.reading(path) as store:
        latest = None if has_period else rows.latest_set(store, source, when.now)
        since, until = latest or when.past(calendar)
        segments = [r.within(since, until) for r in rows.rows_between(store, source, since, until)]
        start = segments[0].started if segments and not has_time else since
        end = max((row.ended for row in segments), default=until)
        # Only the user knows whether tracks beyond a long break belong to the same set.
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
    from ..store.reports import TITLE_COLUMNS

    if form == "json":
        for title in titles:
            print_json(dict(zip(TITLE_COLUMNS, title, strict=True)))
    elif form == "csv":
        print_csv(TITLE_COLUMNS, titles)
    elif not titles:
        print("No song titles were stored in this period.")
    else:
        print_table(TITLE_COLUMNS[::-1], (title[::-1] for title in titles))


def _print_csv(played: Iterator[_SourceHistory], *, by_period: bool, shares: bool) -> None:
    from ..store import reports

    if by_period or shares:
        lines = reports.period_rows if by_period else reports.share_rows
        print_csv(
            reports.PERIOD_COLUMNS if by_period else reports.SHARE_COLUMNS,
            (line for source in played for answer in source.reports for line in lines(answer)),
        )
    else:
        segments = (segment for source in played for segment in source.segment_objects())
        print_csv(reports.SEGMENT_COLUMNS, ([*segment.values()] for segment in segments))


def _print_json(played: _SourceHistory) -> None:
    listed = {} if played.segments is None else {"segments": played.segment_objects()}
    for answer in played.reports:
        print_json(answer | listed)


def _print_tables(played: _SourceHistory) -> None:
    from ..store.reports import NOT_MONITORED

    _print_heading(played)
    if played.segments:
        print_table(
            ("started", "length", "label", "confidence", "BPM", "key", "title"),
            (
                (
                    f"{played.calendar.local(r.started):%m-%d %H:%M:%S}",
                    format_duration(r.seconds),
                    printable_label(r),
                    "corrected" if r.corrected else f"{r.confidence:.0%}",
                    r.bpm and round(r.bpm),
                    with_camelot(r.key),
                    r.title,
                )
                for r in played.segments
            ),
        )
        print()
    (answer,) = played.reports
    lines = [
        (n, format_duration(s["seconds"]), f"{s['share']:.1%}") for n, s in answer["shares"].items()
    ]
    if answer["not_monitored_seconds"] >= 0.5:
        lines.append((NOT_MONITORED, format_duration(answer["not_monitored_seconds"]), ""))
    print_table(("label", "time", "share"), lines)
    print()


def _print_periods(played: _SourceHistory) -> None:
    from ..store.reports import OFF_AIR

    def line(answer: dict[str, Any]) -> list[str]:
        shares = {name: entry["share"] for name, entry in answer["shares"].items()}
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
    print_table(header, (line(answer) for answer in played.reports if "period" in answer))
    print()


def _print_heading(played: _SourceHistory) -> None:
    since, until = map(played.calendar.local, played.span)
    print(f"{printable(played.source)}, {since:%Y-%m-%d %H:%M} to {until:%Y-%m-%d %H:%M %Z}\n")
