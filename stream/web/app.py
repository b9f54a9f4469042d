"""Builds the web application, with every route behind one access guard.

docs/development.md explains how to add a route. Routes for live data are in `routes`, those for the
history in `desk`, and those that manage the daemon in `api`.

An endpoint needs no access check. A GET needs the read token, and any other method needs the
owner's token. If a route shows only live data, add its path to `LIVE`, and programs on this machine
can then read it without a token. A GET is cancelled when its client disconnects, so it must not
change anything.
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
from ..service.stations import StationManager
from ..service.supervisor import Supervisor
from ..service.teaching import Teacher
from . import api, corrections, desk, metrics, routes
from .access import Access, Refusal
from .endpoints import error_response, handle_genrestream_error, handle_http_error, live_state_of
from .pages import overlay_page
from .sockets import AudioSenders, EventClients

MODULES = (routes, metrics, api, desk, corrections)  # each has a list `ROUTES`
# These paths show only live data. Any other route needs the token, even on loopback.
LIVE = ("/", "/overlay", "/events", "/now", "/healthz", "/metrics", "/monitor", "/map")
STATIC_PREFIX = "/web/"  # public, since a page cannot add a token to its scripts' URLs
SEND_PAGE = "/send"  # public, like the scripts
PUSH = "/push"  # its handler checks the push token
OVERLAY_PATHS = ("/overlay", "/events")  # an overlay cannot show a refusal, so the monitor does
CORS_PATH = "/now"  # other sites' pages may read it if they have the token
HEADERS = {
    "Cache-Control": "no-store",
    # OBS injects the user's CSS as an inline style, which may name fonts and images anywhere.
    "Content-Security-Policy": "default-src 'self'; connect-src 'self' ws: wss:; "
    "style-src * 'unsafe-inline'; font-src * data:; img-src * data:; media-src blob:",
    "Referrer-Policy": "no-referrer",  # an address may hold the token
    "X-Content-Type-Options": "nosniff",
}

log = logging.getLogger("genrestream")


def make_app(supervisor: Supervisor, access: Access, clients: EventClients) -> Starlette:
    """Return the ASGI application, with all routes, middleware and error handlers."""
    table: list[BaseRoute] = [route for module in MODULES for route in module.ROUTES]
    table.append(WebSocketRoute("/events", clients.handle))
    table.append(WebSocketRoute(PUSH, AudioSenders(access).handle))
    app = Starlette(
        routes=table,
        middleware=[Middleware(AccessGuard, access, table), Middleware(CancelOnDisconnect)],
        exception_handlers={
            HTTPException: handle_http_error,
            GenrestreamError: handle_genrestream_error,
            Exception: _handle_unexpected_error,
        },
    )
    app.router.redirect_slashes = False
    app.state.supervisor, app.state.access = supervisor, access
    app.state.station_manager = StationManager(supervisor)
    app.state.teacher = Teacher(supervisor)
    return app


class AccessGuard:
    """Middleware that refuses requests without the right token, and adds security headers."""

    def __init__(self, app: ASGIApp, access: Access, table: list[BaseRoute]) -> None:
        self._app, self._access, self._table = app, access, table
        self._admit_with_cors = CORSMiddleware(
            self._admit, ["*"], allow_headers=["Authorization"], allow_private_network=True
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        admit = self._admit_with_cors if scope["path"] == CORS_PATH else self._admit
        await admit(scope, receive, send_with_headers if scope["type"] == "http" else send)

    async def _admit(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Pass a request on to the application, or answer it with a refusal."""
        request, answer = HTTPConnection(scope), self._app
        try:
            if refusal := self._refusal(request):
                answer = _refusal_response(request, refusal)
        except ValueError:
            answer = error_response(
                request, 400, "The address is malformed", "Check its host name."
            )
        await answer(scope, receive, send)

    def _refusal(self, request: HTTPConnection) -> Refusal | None:
        """Return why a request is refused, going by its method and path, or None to admit it."""
        scope, path = request.scope, request.scope["path"]
        matches = {route.matches(scope)[0] for route in self._table}
        if scope["type"] == "http" and not _is_read_request(scope) and Match.FULL in matches:
            return self._access.check_change(request)
        if path.startswith(STATIC_PREFIX) or path in (SEND_PAGE, PUSH):
            return None
        if path in LIVE or matches == {Match.NONE}:
            return self._access.check_live(request)
        return self._access.check_stored(request)


class CancelOnDisconnect:
    """Middleware that cancels a GET or HEAD request when its client disconnects.

    A request that changes something always runs to its end.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not _is_read_request(scope):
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


def _is_read_request(scope: Scope) -> bool:
    return scope.get("method") in ("GET", "HEAD")


async def _wait_for_disconnect(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


def _refusal_response(request: HTTPConnection, refusal: Refusal) -> Response:
    """Return the response for a refused request, and report a refused overlay in the Live tab."""
    status, heading, _ = refusal.value
    if request.scope["path"] in OVERLAY_PATHS:
        problem = f"an overlay was refused ({heading.lower()}): make its file or URL again"
        live_state_of(request).client_problems.add(problem)
    if request.scope["path"] == "/overlay":  # the page stays blank on the stream, and retries
        return HTMLResponse(overlay_page({}), status)
    return error_response(request, *refusal.value)


def _handle_unexpected_error(request: HTTPConnection, error: Exception) -> Response:
    """Log an unexpected exception's type and traceback, and return a 500 response."""
    frames = "".join(traceback.format_tb(error.__traceback__))  # the message may hold a secret
    log.error("web: unexpected %s\n%s", type(error).__name__, frames)
    return error_response(request, 500, "Something went wrong", "Please report it, with the log.")
