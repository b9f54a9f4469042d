"""The routes that read the history for the desk, which is the daemon's main web page."""

import asyncio
import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ..common.calendars import DIVISIONS, Calendar, RequestedPeriod, divide
from ..errors import GenrestreamError
from ..events import Alert, fields_of, label, label_with_guess, sure_style
from ..outputs.live_state import SourceState
from ..service.history_reader import ReadQueue
from ..store import corrections
from ..store.clips import Clips
from ..store.history import History
from ..store.records import Outage, SegmentRow, outside
from ..store.reports import (
    PERIOD_COLUMNS,
    SEGMENT_COLUMNS,
    TITLE_COLUMNS,
    ReportTable,
    compute_report_table,
    merge_report_tables,
    most_played,
    period_rows,
    report_figures,
    report_object,
    segment_object,
)
from ..store.rows import (
    newest_alerts,
    outages_between,
    rows_between,
    source_names,
    stored_calendars,
)
from ..store.schema import DAY_S
from .corrections import known_labels
from .endpoints import (
    NO_SOURCE,
    csv,
    history_reader_of,
    json,
    live_state_of,
    requested_sources,
    supervisor_of,
)
from .routes import live_overview

TIMELINE_S = 12 * 3600  # the length of the monitor's timeline
MAX_LOG_DAYS, MAX_REVIEW_DAYS, MAX_REPORT_DAYS, MAX_DAYS_BY_HOUR = 35, 100, 750, 62
LONGEST_LOG_S = 8 * DAY_S  # the Log view shows a week at most, which may have an extra hour
SHORTEST_GAP_S = 0.5  # a shorter outage is not shown
REVIEW_SEGMENTS, ALERTS_PER_PAGE = 40, 100
MAX_DETAILED_SOURCES = 12  # a report on more sources divides only their total into periods
SHOWN_TITLES, CSV_TITLES = 50, 10_000


class _HistoryQuery(NamedTuple):
    """The sources and the period that a request asks the history about."""

    calendars: dict[str, Calendar]  # by source
    when: RequestedPeriod

    def span(self, source: str) -> tuple[float, float]:
        """Return the start and end of the period in a source's time zone, up to now at most."""
        return self.when.past(self.calendars[source])


async def overview(request: Request) -> Response:
    """Return what every tab of the main web page needs: sources, open alerts and known genres.

    The page polls this route, and so also learns whether the daemon still answers.
    """
    reader, live_state = history_reader_of(request), live_state_of(request)
    known, genres = await _known_sources(request), await known_labels(request, ReadQueue.LOOKUP)
    return json(
        {
            **live_overview(live_state),
            "history": bool(reader.path),
            "made_up": reader.made_up,
            "today": {name: str(c.local(time.time()).date()) for name, c in known.items()},
            "alerts": [fields_of(a) for a in live_state.alerts.values() if not a.ended],
            "genres": genres,
        }
    )


async def timeline(request: Request) -> Response:
    """Return one source's segments and outages of the last 12 hours, for the page's Live tab."""
    if not (names := requested_sources(request)):
        raise HTTPException(404, NO_SOURCE)
    station = live_state_of(request).stations[names[0]]
    rows, outages = await history_reader_of(request).latest(station, TIMELINE_S, ReadQueue.LOOKUP)
    calendar, now = station.settings.calendar, station.present
    return json(
        {
            "now": now,
            "since": now - TIMELINE_S,
            "offset_s": _offset_s(calendar, now),
            "segments": [_row_object(row, calendar) for row in _with_new_track(rows, station)],
            "outages": _gap_objects(outages, rows, calendar),
        }
    )


async def segments(request: Request) -> Response:
    """Return one source's segments in a period, as JSON or CSV.

    The query parameters `q` (search words) and `label` filter the CSV. The JSON has every segment,
    and marks those that match.
    """
    query, reader = request.query_params, history_reader_of(request)
    scope = await _history_query(request, MAX_LOG_DAYS)
    if len(query.getlist("source")) != 1:
        raise HTTPException(400, "`source`: expected the name of one source")
    ((source, calendar),) = scope.calendars.items()
    span, whole = scope.span(source), scope.when.whole(calendar)
    words, wanted = query.get("q", "").casefold().split(), query.get("label")

    def answer(history: History) -> Response:
        rows = [row.within(*span) for row in rows_between(history, source, *span)]
        matches = [_matches(row, words, wanted) for row in rows]
        if query.get("format") == "csv":
            found = (row for row, match in zip(rows, matches, strict=True) if match)
            lines = [[*segment_object(row, calendar).values()] for row in found]
            return csv([[SEGMENT_COLUMNS, *lines]], "segments")
        shown = _with_clips(rows, scope.calendars, history.clips)
        ((_, report),) = compute_report_table(history, source, divide(calendar, *span, None))
        return json(
            {
                "now": scope.when.now,
                "timezone": calendar.timezone or calendar.local(span[0]).tzname(),
                "days": divide(calendar, *whole, "day").periods,
                "hours": divide(calendar, *whole, "hour").periods,
                "segments": [item | {"match": m} for item, m in zip(shown, matches, strict=True)],
                "outages": _gap_objects(outages_between(history, source, *span), rows, calendar),
                **report_figures(report),
            }
        )

    is_long = span[1] - span[0] > LONGEST_LOG_S
    return await reader.read(answer, ReadQueue.REPORT if is_long else ReadQueue.LOG)


async def review(request: Request) -> Response:
    """Return the segments whose genre the model was least sure of, for the owner to check."""
    scope, reader = await _history_query(request, MAX_REVIEW_DAYS), history_reader_of(request)
    stations = live_state_of(request).stations.items()
    playing = {name: s.open_segment.started.timestamp() for name, s in stations if s.open_segment}

    def answer(history: History) -> Response:
        spans = {source: scope.span(source) for source in scope.calendars}
        # Leave out what is still playing: its label may yet become sure, and it has no clip.
        spans = {s: (start, min(end, playing.get(s, end))) for s, (start, end) in spans.items()}
        rows = corrections.most_doubtful(history, spans, REVIEW_SEGMENTS)
        return json({"segments": _with_clips(rows, scope.calendars, history.clips)})

    return await reader.read(answer, ReadQueue.REPORT)


async def clip(request: Request) -> Response:
    """Return a segment's audio clip, as Ogg Opus."""
    clips = history_reader_of(request).clips
    if not (audio := await asyncio.to_thread(clips.audio, request.path_params["id"])):
        raise HTTPException(404, "that segment has no clip, or its clip has expired")
    return Response(audio, media_type="audio/ogg; codecs=opus")


async def report(request: Request) -> Response:
    """Return a `genrestream history --by` report as JSON or CSV, or the top titles as CSV."""
    query = request.query_params
    if (by := query.get("by")) not in (None, *DIVISIONS):
        raise HTTPException(400, f"`by`: expected one of {', '.join(DIVISIONS)}")
    scope = await _history_query(request, MAX_DAYS_BY_HOUR if by == "hour" else MAX_REPORT_DAYS)

    def answer(history: History) -> Response:
        plays, sheets = Counter[str](), {}
        for source, calendar in scope.calendars.items():
            division = divide(calendar, *scope.span(source), by)
            sheets[source] = compute_report_table(history, source, division, plays)
        if query.get("format") == "csv":
            return csv(_csv_batches(sheets, scope), "report")
        if query.get("format") == "titles":
            return csv([[TITLE_COLUMNS, *most_played(history, plays, CSV_TITLES)]], "titles")
        titles = most_played(history, plays, SHOWN_TITLES)
        return json(_summary_object(sheets, scope) | {"titles": titles})

    return await history_reader_of(request).read(answer, ReadQueue.REPORT)


async def list_alerts(request: Request) -> Response:
    """Return a page of alerts, newest first, that are older than the alert id `before`.

    The first page also includes every alert that has not ended.
    """
    query, reader = request.query_params, history_reader_of(request)
    source, before = query.get("source"), query.get("before", "g")  # "g" sorts after every id
    calendars, limit, stored = await _known_sources(request), ALERTS_PER_PAGE + 1, []
    if reader.exists:
        stored = await reader.read(lambda history: newest_alerts(history, source, before, limit))
    recent = live_state_of(request).alerts
    in_memory = {id: a for id, a in recent.items() if source in (None, a.source)}
    merged = {alert.id: alert for alert in stored} | in_memory
    older = sorted((id for id in merged if id < before), reverse=True)
    still_open = [id for id in in_memory if not in_memory[id].ended and "before" not in query]
    page = sorted({*still_open, *older[:ALERTS_PER_PAGE]}, reverse=True)

    def alert_object(alert: Alert) -> dict[str, object]:
        local = calendars.get(alert.source, Calendar()).local(alert.started.timestamp())
        return fields_of(alert) | {
            "local": local.isoformat(),
            "zone": local.tzname(),
            "watched": alert.id in in_memory,
        }

    return json(
        {
            "alerts": [alert_object(merged[id]) for id in page],
            "before": older[ALERTS_PER_PAGE - 1] if len(older) > ALERTS_PER_PAGE else None,
            "outputs": sum(bool(output.name) for output in supervisor_of(request).outputs),
        }
    )


async def _known_sources(request: Request) -> dict[str, Calendar]:
    """Return the time zone and dayparts of each source in the history or being recorded."""

    def stored(history: History) -> dict[str, Calendar]:
        calendars = stored_calendars(history)
        return {name: calendars.get(name, Calendar()) for name in source_names(history)}

    reader, stations = history_reader_of(request), live_state_of(request).stations
    known = await reader.read(stored) if reader.exists else {}
    known |= {n: s.settings.calendar for n, s in stations.items() if s.on_air and reader.path}
    return dict(sorted(known.items(), key=lambda item: item[0].casefold()))


async def _history_query(request: Request, max_days: int) -> _HistoryQuery:
    """Read the `source`, `day`, `since` and `until` parameters. The default is every source.

    Raises HTTPException for an unknown source, and GenrestreamError for a bad or too long period.
    """
    query, known = request.query_params, await _known_sources(request)
    names = query.getlist("source")
    if unknown := {*names} - known.keys():
        raise HTTPException(404, f"the history has no source {min(unknown)[:64]!r}")
    calendars = {name: known[name] for name in names or known}
    when = RequestedPeriod(query.get("day"), query.get("since"), query.get("until"), time.time())
    when.check([*calendars.values()])
    for since, until in map(when.whole, {*calendars.values()}):
        if until - since > max_days * DAY_S:
            raise GenrestreamError(f"that period is too long: give up to {max_days} days")
    return _HistoryQuery(calendars, when)


def _with_new_track(rows: list[SegmentRow], station: SourceState) -> list[SegmentRow]:
    """Split the row of the segment that is still playing, where a new track seems to have begun.

    The page's Live tab already shows that track's genre, although the track has no segment yet.
    """
    now, unfinished = station.prediction, station.open_segment
    if not (station.turn and now and unfinished and rows and rows[-1].id == unfinished.id):
        return rows
    turn, last = station.turn.timestamp(), rows[-1]
    tags = {name: getattr(now, name) for name in SegmentRow._fields if hasattr(now, name)}
    return [
        *rows[:-1],
        last._replace(ended=turn),
        SegmentRow(started=turn, ended=last.ended, **tags),
    ]


def _matches(row: SegmentRow, words: list[str], wanted: str | None) -> bool:
    """Return whether a row has the label `wanted`, if one is given, and all the search words."""
    names = (label(row), sure_style(row), row.state, "corrected" if row.corrected else None)
    text = (
        f"{row.title or ''} {label_with_guess(row)} {'talk' * (row.state == 'speech')}".casefold()
    )
    return (not wanted or wanted in names) and all(word in text for word in words)


def _with_clips(
    rows: Sequence[SegmentRow], calendars: dict[str, Calendar], clips: Clips
) -> list[dict[str, Any]]:
    """Return the rows as JSON objects that also say whether the segment has an audio clip."""
    audible = clips.ids_with_clips(row.id for row in rows)
    return [_row_object(row, calendars[row.source]) | {"clip": row.id in audible} for row in rows]


def _row_object(row: SegmentRow, calendar: Calendar) -> dict[str, Any]:
    """Return a segment's JSON object, with its Unix times and the id of its correction."""
    more = {"from": row.started, "to": row.ended, "change": row.change}
    return segment_object(row, calendar) | more


def _gap_objects(
    outages: list[Outage], rows: list[SegmentRow], calendar: Calendar
) -> list[dict[str, object]]:
    """Return the outages as JSON objects, without the times that `backfill` has since filled in."""
    gaps, starts = [], [row.started for row in rows]
    for outage in outages:
        parts = [(outage.started, outage.ended)]
        first, last = (bisect_left(starts, time) for time in parts[0])
        for row in rows[max(first - 1, 0) : last]:
            parts[-1:] = [p for part in parts[-1:] for p in outside(part, (row.started, row.ended))]
        gaps += [(*part, outage.reason) for part in parts if part[1] - part[0] >= SHORTEST_GAP_S]
    return [
        {"from": start, "to": end, "started": calendar.iso(start), "reason": reason}
        for start, end, reason in gaps
    ]


def _offset_s(calendar: Calendar, now: float) -> float:
    """Return the offset from UTC of the calendar's time zone at the time `now`, in seconds."""
    offset = calendar.local(now).utcoffset()
    return offset.total_seconds() if offset else 0.0


def _summary_object(sheets: dict[str, ReportTable], scope: _HistoryQuery) -> dict[str, object]:
    """Return a report's JSON object, with figures for each source and for all together."""

    def sheet_object(sheet: ReportTable, *, wanted: bool = True) -> dict[str, object]:
        periods = (
            [{"period": p.name, **report_figures(part)} for p, part in sheet] if wanted else None
        )
        return report_figures(sheet.total()) | {"periods": periods}

    detailed = len(sheets) <= MAX_DETAILED_SOURCES
    reports = []
    for source, sheet in sheets.items():
        calendar, (since, until) = scope.calendars[source], scope.span(source)
        head = {"source": source, "since": calendar.iso(since), "until": calendar.iso(until)}
        clock = {"timezone": calendar.timezone, "dayparts": dict(calendar.dayparts)}
        reports.append(head | clock | sheet_object(sheet, wanted=detailed))
    return {"sources": reports, "together": sheet_object(merge_report_tables(sheets.values()))}


def _csv_batches(
    sheets: dict[str, ReportTable], scope: _HistoryQuery
) -> Iterator[list[Sequence[object]]]:
    """Yield a report's CSV rows in batches: the header, and then one batch for each source."""
    yield [PERIOD_COLUMNS]
    for source, sheet in sheets.items():
        reports = (report_object(source, *entry, scope.calendars[source]) for entry in sheet)
        yield [row for report in reports for row in period_rows(report)]


ROUTES = [
    Route("/timeline", timeline),
    Route("/api/alerts", list_alerts),
    Route("/api/overview", overview),
    Route("/api/segments", segments),
    Route("/api/review", review),
    Route("/api/clips/{id}", clip),
    Route("/api/report", report),
]
