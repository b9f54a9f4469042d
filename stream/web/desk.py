"""What the desk shows of segments: a station's days, the doubtful ones, and their clips."""

import asyncio
import time
from bisect import bisect_left
from collections.abc import Sequence
from sqlite3 import Connection
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ..events import fields_of, guess, label, sure_style
from ..service.board import Board, Station
from ..service.read_queues import Lane
from ..sources.push import Push
from ..store import corrections
from ..store.calendars import Calendar, divide
from ..store.clips import Clips
from ..store.placing import outside
from ..store.records import Outage
from ..store.reports import tally
from ..store.rows import Row, outages_between, rows_between
from ..store.schema import DAY_S
from ..store.tables import SEGMENT_COLUMNS, figures, segment_object
from .context import NO_SOURCE, archive_of, board_of, named_sources
from .questions import known_sources, question_of
from .replies import csv, json
from .vocabulary import known_labels

SET_S = 12 * 3600  # on the monitor's strip
MOST_DAYS, MOST_REVIEWED_DAYS = 35, 100
LONGEST_LOG_S = 8 * DAY_S  # the log shows a week at most, which may have an extra hour
SHORTEST_GAP_S = 0.5
DOUBTS = 40  # at a time


async def monitor(request: Request) -> Response:
    """The part of the overview that is not stored, for a page without the token."""
    return json(_present(board_of(request)))


async def overview(request: Request) -> Response:
    """What every view needs. It is asked for often, and so also shows that the daemon answers."""
    archive, board = archive_of(request), board_of(request)
    known, genres = await known_sources(request), await known_labels(request, Lane.LOOKUP)
    return json(
        {
            **_present(board),
            "history": bool(archive.path),
            "made_up": archive.made_up,
            "today": {name: str(own.local(time.time()).date()) for name, own in known.items()},
            "alerts": [fields_of(a) for a in board.alerts.values() if not a.ended],
            "genres": genres,
        }
    )


async def timeline(request: Request) -> Response:
    """The set so far, for the monitor."""
    if not (names := named_sources(request)):
        raise HTTPException(404, NO_SOURCE)
    station = board_of(request).stations[names[0]]
    rows, outages = await archive_of(request).latest(station, SET_S, Lane.LOOKUP)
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
    query, archive = request.query_params, archive_of(request)
    question = await question_of(request, MOST_DAYS)
    if len(query.getlist("source")) != 1:
        raise HTTPException(400, "`source`: expected the name of one source")
    ((source, calendar),) = question.calendars.items()
    span, whole = question.span(source), question.when.whole(calendar)
    words, wanted = query.get("q", "").casefold().split(), query.get("label")

    def answer(history: Connection) -> Response:
        rows = [row.within(*span) for row in rows_between(history, source, *span)]
        matches = [_matches(row, words, wanted) for row in rows]
        if query.get("format") == "csv":
            found = (row for row, match in zip(rows, matches, strict=True) if match)
            lines = [[*segment_object(row, calendar).values()] for row in found]
            return csv([[SEGMENT_COLUMNS, *lines]], "segments")
        shown = _with_clips(rows, question.calendars, archive.clips)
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
    return await archive.read(answer, Lane.REPORT if is_long else Lane.LOG)


async def review(request: Request) -> Response:
    question, archive = await question_of(request, MOST_REVIEWED_DAYS), archive_of(request)

    stations = board_of(request).stations.items()
    playing = {name: s.open_segment.started.timestamp() for name, s in stations if s.open_segment}

    def answer(history: Connection) -> Response:
        spans = {source: question.span(source) for source in question.calendars}
        # What still plays may yet become sure, and has no clip.
        spans = {s: (start, min(end, playing.get(s, end))) for s, (start, end) in spans.items()}
        rows = corrections.most_doubtful(history, spans, DOUBTS)
        return json({"segments": _with_clips(rows, question.calendars, archive.clips)})

    return await archive.read(answer, Lane.REPORT)


async def clip(request: Request) -> Response:
    audio = await asyncio.to_thread(archive_of(request).clips.audio, request.path_params["id"])
    if not audio:
        raise HTTPException(404, "that segment has no clip, or its clip has expired")
    return Response(audio, media_type="audio/ogg; codecs=opus")


def _present(board: Board) -> dict[str, object]:
    troubled = {name: s.troubled_since for name, s in board.stations.items() if s.troubled_since}
    return {
        "now": time.time(),
        "troubled_since": {name: since.timestamp() for name, since in troubled.items()},
        "complaints": board.complaints.current,
        "sources": [*board.stations],
        "pushed": [n for n, s in board.stations.items() if Push.accepts(s.settings.input)],
    }


def _with_new_track(rows: list[Row], station: Station) -> list[Row]:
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


ROUTES = [
    Route("/monitor", monitor),
    Route("/timeline", timeline),
    Route("/api/overview", overview),
    Route("/api/segments", segments),
    Route("/api/review", review),
    Route("/api/clips/{id}", clip),
]
