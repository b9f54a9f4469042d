"""Puts the routes behind one guard, so that a new route is safe by default.

Stops working on a request that only reads, once its client has gone.
"""

import asyncio
import logging
import traceback

from starlette.applications import Starlette
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, Response
from starlette.routing import BaseRoute, Match, WebSocketRoute
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..errors import GenrestreamError
from ..service.stations import AddedStations
from ..service.supervisor import Supervisor
from ..service.teaching import Teaching
from . import alerts, api, corrections, desk, routes
from .access import Access, Refusal
from .endpoints import explain, explain_ours, live_state_of, refuse
from .pages import overlay_page
from .sockets import EventClients, Senders


def is_reading(scope: Scope) -> bool:
    return scope.get("method") in ("GET", "HEAD")


class DropAbandoned:
    """Middleware that cancels the endpoint. A change always runs to its end."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not is_reading(scope):
            await self._app(scope, receive, send)
            return
        answering = asyncio.ensure_future(self._app(scope, receive, send))
        leaving = asyncio.create_task(_wait_for_disconnect(receive))
        try:
            await asyncio.wait((answering, leaving), return_when=asyncio.FIRST_COMPLETED)
            if answering.done():
                answering.result()  # raises the endpoint's error, if there is one
        finally:
            answering.cancel()
            leaving.cancel()


async def _wait_for_disconnect(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


MODULES = (routes, api, desk, corrections, alerts)
HEADERS = {
    "Cache-Control": "no-store",
    # OBS injects the user's CSS as an inline style, which may name fonts and images anywhere.
    "Content-Security-Policy": "default-src 'self'; connect-src 'self' ws: wss:; "
    "style-src * 'unsafe-inline'; font-src * data:; img-src * data:; media-src blob:",
    "Referrer-Policy": "no-referrer",  # an address may hold the token
    "X-Content-Type-Options": "nosniff",
}
PUBLIC = "/web/"  # the same for everyone, and a page cannot sign its own scripts' addresses
SENDING = "/send"  # as public as its scripts
PUSH = "/push"  # it checks a right of its own
# These show only the present. Any other route needs the token, also on loopback.
LIVE = ("/", "/overlay", "/events", "/now", "/healthz", "/metrics", "/monitor", "/map")
UNSEEN = ("/overlay", "/events")  # nobody reads their refusals, or else everybody
SHARED = "/now"  # with other sites' pages that hold the token

log = logging.getLogger("genrestream")


def make_app(supervisor: Supervisor, access: Access, clients: EventClients) -> Starlette:
    table: list[BaseRoute] = [route for module in MODULES for route in module.ROUTES]
    table.append(WebSocketRoute("/events", clients.attend))
    table.append(WebSocketRoute(PUSH, Senders(access).attend))
    app = Starlette(
        routes=table,
        middleware=[Middleware(Guard, access, table), Middleware(DropAbandoned)],
        exception_handlers={
            HTTPException: explain,
            GenrestreamError: explain_ours,
            Exception: _apologise,
        },
    )
    app.router.redirect_slashes = False
    app.state.supervisor, app.state.access = supervisor, access
    app.state.additions = AddedStations(supervisor)
    app.state.teaching = Teaching(supervisor)
    return app


class Guard:
    def __init__(self, app: ASGIApp, access: Access, table: list[BaseRoute]) -> None:
        self._app, self._access, self._table = app, access, table
        self._shared = CORSMiddleware(
            self._admit, ["*"], allow_headers=["Authorization"], allow_private_network=True
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        admit = self._shared if scope["path"] == SHARED else self._admit
        await admit(scope, receive, send_with_headers if scope["type"] == "http" else send)

    async def _admit(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, answer = HTTPConnection(scope), self._app
        try:
            refusal = self._refusal(request)
            answer = _refused(request, refusal) if refusal else answer
        except ValueError:
            answer = refuse(request, 400, "The address is malformed", "Check its host name.")
        await answer(scope, receive, send)

    def _refusal(self, request: HTTPConnection) -> Refusal | None:
        scope, path = request.scope, request.scope["path"]
        matches = {route.matches(scope)[0] for route in self._table}
        if scope["type"] == "http" and not is_reading(scope) and Match.FULL in matches:
            return self._access.may_change(request)
        if path.startswith(PUBLIC) or path in (SENDING, PUSH):
            return None
        if path in LIVE or matches == {Match.NONE}:
            return self._access.may_watch(request)
        return self._access.may_read(request)


def _refused(request: HTTPConnection, refusal: Refusal) -> Response:
    status, heading, _ = refusal.value
    if request.scope["path"] in UNSEEN:
        words = f"an overlay was refused ({heading.lower()}): make its file or URL again"
        live_state_of(request).complaints.add(words)
    if request.scope["path"] == "/overlay":  # it stays blank on the stream, and keeps complaining
        return HTMLResponse(overlay_page({}), status)
    return refuse(request, *refusal.value)


def _apologise(request: HTTPConnection, error: Exception) -> Response:
    frames = "".join(traceback.format_tb(error.__traceback__))  # its text may hold a URL
    log.error("web: unexpected %s\n%s", type(error).__name__, frames)
    return refuse(request, 500, "Something went wrong", "Please report it, with the log.")
