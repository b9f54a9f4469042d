"""What a route may need: the daemon's parts, and the request's body."""

from typing import TypeVar

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, HTTPConnection, Request

from ..service.archive import Archive
from ..service.board import Board
from ..service.supervisor import Supervisor
from .access import Access

LARGEST_BODY_BYTES = 16_384
NO_SOURCE = "There is no such source: see /now."

Body = TypeVar("Body")


def supervisor_of(request: HTTPConnection) -> Supervisor:
    supervisor: Supervisor = request.app.state.supervisor
    return supervisor


def access_of(request: HTTPConnection) -> Access:
    access: Access = request.app.state.access
    return access


def board_of(request: HTTPConnection) -> Board:
    return supervisor_of(request).board


def archive_of(request: HTTPConnection) -> Archive:
    return supervisor_of(request).archive


def named_sources(request: HTTPConnection) -> list[str]:
    """Those in the query, which must be running. A name may be in another case."""
    stations, asked = board_of(request).stations, request.query_params.getlist("source")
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
