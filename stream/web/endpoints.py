"""What a route may need: the daemon's parts, and the request's body.

Which sources and which period a request asks the history about.

Answers as JSON, and refusals in the form that suits whoever asked.
"""

import html
import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from http import HTTPStatus
from io import StringIO
from string import Template
from typing import NamedTuple, TypeVar

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, HTTPConnection, Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response, StreamingResponse

from ..common.calendars import Calendar, When
from ..common.text import write_csv
from ..common.urls import without_secrets
from ..errors import GenrestreamError
from ..outputs.live_state import LiveState
from ..service.history_reader import BusyError, HistoryReader, NoHistoryError
from ..service.stations import ConflictError
from ..service.supervisor import Supervisor
from ..store import rows
from ..store.history import History
from ..store.schema import DAY_S
from ..store.side_files import StorageError
from .access import Access
from .pages import web_file

LARGEST_BODY_BYTES = 16_384
NO_SOURCE = "There is no such source: see /now."

Body = TypeVar("Body")


def supervisor_of(request: HTTPConnection) -> Supervisor:
    supervisor: Supervisor = request.app.state.supervisor
    return supervisor


def access_of(request: HTTPConnection) -> Access:
    access: Access = request.app.state.access
    return access


def live_state_of(request: HTTPConnection) -> LiveState:
    return supervisor_of(request).live_state


def history_reader_of(request: HTTPConnection) -> HistoryReader:
    return supervisor_of(request).archive


def named_sources(request: HTTPConnection) -> list[str]:
    """Those in the query, which must be running. A name may be in another case."""
    stations, asked = live_state_of(request).stations, request.query_params.getlist("source")
    folded = {name.casefold(): name for name in stations} if asked else {}
    names = [
        name if name in stations else folded.get(name.strip().casefold(), "") for name in asked
    ]
    if not all(names):
        raise HTTPException(404, NO_SOURCE)
    return names


async def body_of(request: Request, kind: type[Body], most_bytes: int = LARGEST_BODY_BYTES) -> Body:
    body = b""
    try:
        async for data in request.stream():
            if len(body := body + data) > most_bytes:
                raise HTTPException(413, f"A request may have up to {most_bytes:,} bytes.")
        return msgspec.json.decode(body.decode("utf-8-sig"), type=kind)
    except msgspec.ValidationError as error:
        raise HTTPException(400, f"that JSON does not fit: {error}") from error
    except (ValueError, RecursionError, ClientDisconnect) as error:
        raise HTTPException(400, "expected a JSON object") from error


class Question(NamedTuple):
    calendars: dict[str, Calendar]  # by source
    when: When

    def span(self, source: str) -> tuple[float, float]:
        return self.when.past(self.calendars[source])


async def known_sources(request: Request) -> dict[str, Calendar]:
    """Those of the history, and those that are about to be."""

    def stored(history: History) -> dict[str, Calendar]:
        calendars = rows.stored_calendars(history)
        return {name: calendars.get(name, Calendar()) for name in rows.sources(history)}

    archive, stations = history_reader_of(request), live_state_of(request).stations
    known = await archive.read(stored) if archive.exists else {}
    known |= {n: s.settings.calendar for n, s in stations.items() if s.on_air and archive.path}
    return dict(sorted(known.items(), key=lambda item: item[0].casefold()))


async def question_of(request: Request, most_days: int) -> Question:
    query, known = request.query_params, await known_sources(request)
    names = query.getlist("source")
    if unknown := {*names} - known.keys():
        raise HTTPException(404, f"the history has no source {min(unknown)[:64]!r}")
    calendars = {name: known[name] for name in names or known}
    when = When(query.get("day"), query.get("since"), query.get("until"), time.time())
    when.check([*calendars.values()])
    for since, until in map(when.whole, {*calendars.values()}):
        if until - since > most_days * DAY_S:
            raise GenrestreamError(f"that period is too long: give up to {most_days} days")
    return Question(calendars, when)


STATUSES: dict[type, int] = {
    ConflictError: 409,
    NoHistoryError: 404,
    BusyError: 503,
    StorageError: 503,
}
RETRY_S = 3  # after a refusal because the history is busy
ADVICE = {
    404: "Try /, /overlay, /now, /healthz, /metrics, /events or /api/sources.",
    405: "This address does not take that method.",
}


def json(content: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(content), status, headers, "application/json")


def csv(batches: Iterable[Iterable[Sequence[object]]], name: str) -> Response:
    """Each batch of rows is made in a thread, when the client is ready for it."""

    def texts() -> Iterator[str]:
        yield "\N{BYTE ORDER MARK}"  # without which Excel garbles every accent
        for batch in batches:
            write_csv(text := StringIO(), batch)
            yield text.getvalue()

    headers = {"Content-Disposition": f'attachment; filename="{name}.csv"'}
    return StreamingResponse(texts(), headers=headers, media_type="text/csv")


def refuse(request: HTTPConnection, status: int, heading: str, advice: str) -> Response:
    """A page for a person, JSON from the API, and else a line of text."""
    headers = {"WWW-Authenticate": "Bearer"} if status == HTTPStatus.UNAUTHORIZED else {}
    if "text/html" in request.headers.get("Accept", ""):
        marked = re.sub("`(.+?)`", r"<code>\1</code>", html.escape(advice))
        page = Template(web_file("refusal.html")).substitute(heading=heading, advice=marked)
        return HTMLResponse(page, status, headers)
    if request.scope["path"].startswith("/api/"):
        return json({"error": heading, "detail": advice}, status, headers)
    return PlainTextResponse(f"{heading}. {advice}\n", status, headers)


async def explain(request: HTTPConnection, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    phrase = HTTPStatus(error.status_code).phrase
    advice = ADVICE.get(error.status_code, "") if error.detail == phrase else error.detail
    response = refuse(request, error.status_code, phrase.capitalize(), advice)
    response.headers.update(error.headers or {})
    return response


async def explain_ours(request: HTTPConnection, error: Exception) -> Response:
    status = STATUSES.get(type(error), 400)
    headers = {"Retry-After": str(RETRY_S)} if isinstance(error, BusyError) else None
    return await explain(request, HTTPException(status, without_secrets(str(error)), headers))
