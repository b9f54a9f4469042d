"""What the desk shows of segments: a station's days, the doubtful ones, and their clips.

Reports, with the figures of `history --by`.
"""

import asyncio
import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ..common.calendars import DIVISIONS, Calendar, divide
from ..events import fields_of, guess, label, sure_style
from ..outputs.live_state import LiveState, SourceState
from ..service.history_reader import ReadQueue
from ..sources.push import Push
from ..store import corrections
from ..store.clips import Clips
from ..store.history import History
from ..store.records import Outage, Row, outside
from ..store.reports import (
    PERIOD_COLUMNS,
    SEGMENT_COLUMNS,
    TITLE_COLUMNS,
    Sheet,
    figures,
    most_played,
    period_rows,
    report_object,
    segment_object,
    tally,
    together,
)
from ..store.rows import outages_between, rows_between
from ..store.schema import DAY_S
from .corrections import known_labels
from .endpoints import (
    NO_SOURCE,
    Question,
    csv,
    history_reader_of,
    json,
    known_sources,
    live_state_of,
    named_sources,
    question_of,
)

SET_S = 12 * 3600  # on the monitor's strip
MOST_DAYS, MOST_REVIEWED_DAYS = 35, 100
LONGEST_LOG_S = 8 * DAY_S  # the log shows a week at most, which may have an extra hour
SHORTEST_GAP_S = 0.5
DOUBTS = 40  # at a time


async def monitor(request: Request) -> Response:
    """The part of the overview that is not stored, for a page without the token."""
    return json(_present(live_state_of(request)))


async def overview(request: Request) -> Response:
    """What every view needs. It is asked for often, and so also shows that the daemon answers."""
    archive, live_state = history_reader_of(request), live_state_of(request)
    known, genres = await known_sources(request), await known_labels(request, ReadQueue.LOOKUP)
    return json(
        {
            **_present(live_state),
            "history": bool(archive.path),
            "made_up": archive.made_up,
            "today": {name: str(own.local(time.time()).date()) for name, own in known.items()},
            "alerts": [fields_of(a) for a in live_state.alerts.values() if not a.ended],
            "genres": genres,
        }
    )


async def timeline(request: Request) -> Response:
    """The set so far, for the monitor."""
    if not (names := named_sources(request)):
        raise HTTPException(404, NO_SOURCE)
    station = live_state_of(request).stations[names[0]]
    rows, outages = await history_reader_of(request).latest(station, SET_S, ReadQueue.LOOKUP)
    calendar, now = station.settings.calendar, station.present
    return json(
        {
            "now": now,
            "since": now - SET_S,
            "offset_s": _offset_s(calendar, now),
            "segments": [_shown(row, calendar) for row in _with_new_track(rows, station)],
            "outages": _gaps(outages, rows, calendar),
        }
    )


async def segments(request: Request) -> Response:
    query, archive = request.query_params, history_reader_of(request)
    question = await question_of(request, MOST_DAYS)
    if len(query.getlist("source")) != 1:
        raise HTTPException(400, "`source`: expected the name of one source")
    ((source, calendar),) = question.calendars.items()
    span, whole = question.span(source), question.when.whole(calendar)
    words, wanted = query.get("q", "").casefold().split(), query.get("label")

    def answer(history: History) -> Response:
        rows = [row.within(*span) for row in rows_between(history, source, *span)]
        matches = [_matches(row, words, wanted) for row in rows]
        if query.get("format") == "csv":
            found = (row for row, match in zip(rows, matches, strict=True) if match)
            lines = [[*segment_object(row, calendar).values()] for row in found]
            return csv([[SEGMENT_COLUMNS, *lines]], "segments")
        shown = _with_clips(rows, question.calendars, history.clips)
        ((_, report),) = tally(history, source, divide(calendar, *span, None))
        return json(
            {
                "now": question.when.now,
                "timezone": calendar.timezone or calendar.local(span[0]).tzname(),
                "days": divide(calendar, *whole, "day").periods,
                "hours": divide(calendar, *whole, "hour").periods,
                "segments": [own | {"match": m} for own, m in zip(shown, matches, strict=True)],
                "outages": _gaps(outages_between(history, source, *span), rows, calendar),
                **figures(report),
            }
        )

    is_long = span[1] - span[0] > LONGEST_LOG_S
    return await archive.read(answer, ReadQueue.REPORT if is_long else ReadQueue.LOG)


async def review(request: Request) -> Response:
    question, archive = await question_of(request, MOST_REVIEWED_DAYS), history_reader_of(request)

    stations = live_state_of(request).stations.items()
    playing = {name: s.open_segment.started.timestamp() for name, s in stations if s.open_segment}

    def answer(history: History) -> Response:
        spans = {source: question.span(source) for source in question.calendars}
        # What still plays may yet become sure, and has no clip.
        spans = {s: (start, min(end, playing.get(s, end))) for s, (start, end) in spans.items()}
        rows = corrections.most_doubtful(history, spans, DOUBTS)
        return json({"segments": _with_clips(rows, question.calendars, history.clips)})

    return await archive.read(answer, ReadQueue.REPORT)


async def clip(request: Request) -> Response:
    audio = await asyncio.to_thread(
        history_reader_of(request).clips.audio, request.path_params["id"]
    )
    if not audio:
        raise HTTPException(404, "that segment has no clip, or its clip has expired")
    return Response(audio, media_type="audio/ogg; codecs=opus")


def _present(live_state: LiveState) -> dict[str, object]:
    troubled = {
        name: s.troubled_since for name, s in live_state.stations.items() if s.troubled_since
    }
    return {
        "now": time.time(),
        "troubled_since": {name: since.timestamp() for name, since in troubled.items()},
        "complaints": live_state.complaints.current,
        "sources": [*live_state.stations],
        "pushed": [n for n, s in live_state.stations.items() if Push.accepts(s.settings.input)],
    }


def _with_new_track(rows: list[Row], station: SourceState) -> list[Row]:
    """The headline already speaks of a track that is too young to have a segment."""
    now, unfinished = station.prediction, station.open_segment
    if not (station.turn and now and unfinished and rows and rows[-1].id == unfinished.id):
        return rows
    turn, last = station.turn.timestamp(), rows[-1]
    tags = {name: getattr(now, name) for name in Row._fields if hasattr(now, name)}
    return [*rows[:-1], last._replace(ended=turn), Row(started=turn, ended=last.ended, **tags)]


def _matches(row: Row, words: list[str], wanted: str | None) -> bool:
    names = (label(row), sure_style(row), row.state, "corrected" if row.corrected else None)
    text = f"{row.title or ''} {guess(row)} {'talk' * (row.state == 'speech')}".casefold()
    return (not wanted or wanted in names) and all(word in text for word in words)


def _with_clips(
    rows: Sequence[Row], calendars: dict[str, Calendar], clips: Clips
) -> list[dict[str, Any]]:
    audible = clips.having(row.id for row in rows)
    return [_shown(row, calendars[row.source]) | {"clip": row.id in audible} for row in rows]


def _shown(row: Row, calendar: Calendar) -> dict[str, Any]:
    more = {"from": row.started, "to": row.ended, "change": row.change}
    return segment_object(row, calendar) | more


def _gaps(outages: list[Outage], rows: list[Row], calendar: Calendar) -> list[dict[str, object]]:
    """What is left of outages, where a recording has filled some in."""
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
    offset = calendar.local(now).utcoffset()
    return offset.total_seconds() if offset else 0.0


MOST_REPORT_DAYS, MOST_DAYS_BY_HOUR = 750, 62
MOST_DETAILED_SOURCES = 12  # past this, only all of them together are divided into periods
SHOWN_TITLES, LISTED_TITLES = 50, 10_000


async def report(request: Request) -> Response:
    query = request.query_params
    if (by := query.get("by")) not in (None, *DIVISIONS):
        raise HTTPException(400, f"`by`: expected one of {', '.join(DIVISIONS)}")
    question = await question_of(request, MOST_DAYS_BY_HOUR if by == "hour" else MOST_REPORT_DAYS)

    def answer(history: History) -> Response:
        plays, sheets = Counter[str](), {}
        for source, calendar in question.calendars.items():
            division = divide(calendar, *question.span(source), by)
            sheets[source] = tally(history, source, division, plays)
        if query.get("format") == "csv":
            return csv(_lines(sheets, question), "report")
        if query.get("format") == "titles":
            return csv([[TITLE_COLUMNS, *most_played(history, plays, LISTED_TITLES)]], "titles")
        titles = most_played(history, plays, SHOWN_TITLES)
        return json(_summary(sheets, question) | {"titles": titles})

    return await history_reader_of(request).read(answer, ReadQueue.REPORT)


def _summary(sheets: dict[str, Sheet], question: Question) -> dict[str, object]:
    def divided(sheet: Sheet, *, wanted: bool = True) -> dict[str, object]:
        periods = [{"period": p.name, **figures(own)} for p, own in sheet] if wanted else None
        return figures(sheet.total()) | {"periods": periods}

    detailed = len(sheets) <= MOST_DETAILED_SOURCES
    sources = []
    for source, sheet in sheets.items():
        calendar, (since, until) = question.calendars[source], question.span(source)
        head = {"source": source, "since": calendar.iso(since), "until": calendar.iso(until)}
        clock = {"timezone": calendar.timezone, "dayparts": dict(calendar.dayparts)}
        sources.append(head | clock | divided(sheet, wanted=detailed))
    return {"sources": sources, "together": divided(together(sheets.values()))}


def _lines(sheets: dict[str, Sheet], question: Question) -> Iterator[list[Sequence[object]]]:
    yield [PERIOD_COLUMNS]
    for source, sheet in sheets.items():
        reports = (report_object(source, *own, question.calendars[source]) for own in sheet)
        yield [row for report in reports for row in period_rows(report)]


ROUTES = [
    Route("/monitor", monitor),
    Route("/timeline", timeline),
    Route("/api/overview", overview),
    Route("/api/segments", segments),
    Route("/api/review", review),
    Route("/api/clips/{id}", clip),
    Route("/api/report", report),
]
