"""Reports, with the figures of `history --by`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from sqlite3 import Connection

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ..service.read_queues import Lane
from ..store.calendars import DIVISIONS, divide
from ..store.reports import Sheet, most_played, tally, together
from ..store.tables import PERIOD_COLUMNS, TITLE_COLUMNS, figures, period_rows, report_object
from .context import archive_of
from .questions import Question, question_of
from .replies import csv, json

MOST_DAYS, MOST_DAYS_BY_HOUR = 750, 62
MOST_DETAILED_SOURCES = 12  # past this, only all of them together are divided into periods
SHOWN_TITLES, LISTED_TITLES = 50, 10_000


async def report(request: Request) -> Response:
    query = request.query_params
    if (by := query.get("by")) not in (None, *DIVISIONS):
        raise HTTPException(400, f"`by`: expected one of {', '.join(DIVISIONS)}")
    question = await question_of(request, MOST_DAYS_BY_HOUR if by == "hour" else MOST_DAYS)

    def answer(history: Connection) -> Response:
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

    return await archive_of(request).read(answer, Lane.REPORT)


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


ROUTES = [Route("/api/report", report)]
