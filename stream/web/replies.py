"""Answers as JSON, and refusals in the form that suits whoever asked."""

import html
import re
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from http import HTTPStatus
from io import StringIO
from string import Template

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, PlainTextResponse, Response, StreamingResponse

from ..common.redaction import without_secrets
from ..common.spreadsheets import write_csv
from ..service.additions import ConflictError
from ..service.archive import NoHistoryError
from ..service.read_queues import BusyError
from .pages import web_file

STATUSES: dict[type, int] = {ConflictError: 409, NoHistoryError: 404, BusyError: 503}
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
        for rows in batches:
            write_csv(text := StringIO(), rows)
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
    if status == 400 and isinstance(error.__cause__, sqlite3.Error):
        status = 503
    headers = {"Retry-After": str(RETRY_S)} if isinstance(error, BusyError) else None
    return await explain(request, HTTPException(status, without_secrets(str(error)), headers))
