"""Helpers for writing an endpoint, which is an `async def name(request) -> Response`.

- Reach the daemon with `live_state_of`, `history_reader_of` and `supervisor_of`.
- Read the request with `requested_sources` and `read_json`.
- Answer with `json` or `csv`.
- Refuse by raising `HTTPException(status, advice)` or a GenrestreamError. `STATUSES` gives the
  latter's HTTP status. The handlers at the end of this module turn both into responses.

Endpoints run on the daemon's event loop, so they must not block. Query the history with `await
history_reader_of(request).read(work)`, which calls `work(history)` in a thread. For a query that
may take seconds, also pass `ReadQueue.REPORT`, so that short queries do not wait for it. See `app`
for how to register the endpoint.
"""

import html
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from http import HTTPStatus
from io import StringIO
from string import Template
from typing import TypeVar

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, HTTPConnection, Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response, StreamingResponse

from ..common.text import write_csv
from ..common.urls import without_secrets
from ..outputs.live_state import LiveState
from ..service.history_reader import BusyError, HistoryReader, NoHistoryError
from ..service.stations import ConflictError
from ..service.supervisor import Supervisor
from ..store.side_files import StorageError
from .access import Access
from .pages import read_static

MAX_BODY_BYTES = 16_384
NO_SOURCE = "There is no such source: see /now."
STATUSES: dict[type, int] = {  # any other GenrestreamError is a 400
    ConflictError: 409,
    NoHistoryError: 404,
    BusyError: 503,
    StorageError: 503,
}
RETRY_S = 3  # after a refusal because the history is busy
ADVICE = {  # for an HTTPException that has no message
    404: "Try /, /overlay, /now, /healthz, /metrics, /events or /api/sources.",
    405: "This address does not take that method.",
}

Body = TypeVar("Body")


def supervisor_of(request: HTTPConnection) -> Supervisor:
    """Return the supervisor of the daemon that received the request."""
    supervisor: Supervisor = request.app.state.supervisor
    return supervisor


def access_of(request: HTTPConnection) -> Access:
    """Return the daemon's tokens and access checks."""
    access: Access = request.app.state.access
    return access


def live_state_of(request: HTTPConnection) -> LiveState:
    """Return the daemon's live state, which holds the present state of every source."""
    return supervisor_of(request).live_state


def history_reader_of(request: HTTPConnection) -> HistoryReader:
    """Return the object through which endpoints query and correct the history."""
    return supervisor_of(request).history_reader


def requested_sources(request: HTTPConnection) -> list[str]:
    """Return the names of the running sources that the request's `source` parameters select.

    Names match in any letter case. The list is empty if there is no such parameter. Raises
    HTTPException 404 for an unknown name.
    """
    stations, asked = live_state_of(request).stations, request.query_params.getlist("source")
    folded = {name.casefold(): name for name in stations} if asked else {}
    names = [
        name if name in stations else folded.get(name.strip().casefold(), "") for name in asked
    ]
    if not all(names):
        raise HTTPException(404, NO_SOURCE)
    return names


async def read_json(request: Request, kind: type[Body], max_bytes: int = MAX_BODY_BYTES) -> Body:
    """Decode the request's JSON body as `kind`, which is usually a `msgspec.Struct`.

    Raises HTTPException: 413 if the body is too large, and 400 if it is not valid.
    """
    body = b""
    try:
        async for data in request.stream():
            if len(body := body + data) > max_bytes:
                raise HTTPException(413, f"A request may have up to {max_bytes:,} bytes.")
        return msgspec.json.decode(body.decode("utf-8-sig"), type=kind)
    except msgspec.ValidationError as error:
        raise HTTPException(400, f"the JSON body is not valid: {error}") from error
    except (ValueError, RecursionError, ClientDisconnect) as error:
        raise HTTPException(400, "expected a JSON object") from error


def json(content: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    """Return a JSON response."""
    return Response(msgspec.json.encode(content), status, headers, "application/json")


def csv(batches: Iterable[Iterable[Sequence[object]]], name: str) -> Response:
    """Return a response that downloads batches of rows as the file `name`.csv.

    Each batch is produced in a thread, when the client is ready for it.
    """

    def texts() -> Iterator[str]:
        yield "\N{BYTE ORDER MARK}"  # without which Excel garbles every accent
        for batch in batches:
            write_csv(text := StringIO(), batch)
            yield text.getvalue()

    headers = {"Content-Disposition": f'attachment; filename="{name}.csv"'}
    return StreamingResponse(texts(), headers=headers, media_type="text/csv")


def error_response(request: HTTPConnection, status: int, heading: str, advice: str) -> Response:
    """Return an error as HTML for a browser, as JSON under /api/, and otherwise as plain text."""
    headers = {"WWW-Authenticate": "Bearer"} if status == HTTPStatus.UNAUTHORIZED else {}
    if "text/html" in request.headers.get("Accept", ""):
        marked = re.sub("`(.+?)`", r"<code>\1</code>", html.escape(advice))
        page = Template(read_static("refusal.html")).substitute(heading=heading, advice=marked)
        return HTMLResponse(page, status, headers)
    if request.scope["path"].startswith("/api/"):
        return json({"error": heading, "detail": advice}, status, headers)
    return PlainTextResponse(f"{heading}. {advice}\n", status, headers)


async def handle_http_error(request: HTTPConnection, error: Exception) -> Response:
    """Turn an HTTPException into an error response."""
    assert isinstance(error, HTTPException)
    phrase = HTTPStatus(error.status_code).phrase
    advice = ADVICE.get(error.status_code, "") if error.detail == phrase else error.detail
    response = error_response(request, error.status_code, phrase.capitalize(), advice)
    response.headers.update(error.headers or {})
    return response


async def handle_genrestream_error(request: HTTPConnection, error: Exception) -> Response:
    """Turn a GenrestreamError into an error response, with any secrets removed from its text."""
    status = STATUSES.get(type(error), 400)
    headers = {"Retry-After": str(RETRY_S)} if isinstance(error, BusyError) else None
    http_error = HTTPException(status, without_secrets(str(error)), headers)
    return await handle_http_error(request, http_error)
