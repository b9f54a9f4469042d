"""Serves the web application with uvicorn, on the daemon's own event loop."""

import asyncio
import errno
from functools import partial
from typing import Any
from urllib.parse import urlencode

import uvicorn
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.server import ServerState

from .. import defaults
from ..errors import GenrestreamError
from ..events import Event
from ..outputs import SHUTDOWN_GRACE_S, Output
from ..service.config import ServerSettings
from ..service.supervisor import Supervisor
from .access import Access, KeyPlace, reachable_host
from .app import make_app
from .sockets import MAX_AUDIO_MESSAGE_BYTES, EventClients

CLIENT_TIMEOUT_S = 5  # for a client to send its request, or to read more of the response
BACKLOG = 1024  # connections: after a restart, every client comes back within a second


class WebServer(Output):
    """An output that serves the pages and the API, and sends events to WebSocket clients."""

    def __init__(self, settings: ServerSettings, supervisor: Supervisor) -> None:
        super().__init__(supervisor.live_state)
        self._settings = settings
        self._access = Access(settings.host)
        self._clients = EventClients(self.live_state, settings.max_clients)
        self._listener = HttpListener(make_app(supervisor, self._access, self._clients))

    async def open(self) -> None:
        """Start listening. Raises GenrestreamError if the host or the port cannot be used."""
        host, port = self._settings.host, self._settings.port
        try:
            self._port = await self._listener.open(host, port)
        except (OSError, ValueError) as error:
            if getattr(error, "errno", None) == errno.EADDRINUSE:
                problem = f"port {port} is in use: stop what uses it, or choose another with --port"
            else:
                problem = f"cannot listen on {host} port {port}: check --host and --port"
            raise GenrestreamError(problem) from error

    def url(self, path: str = "/", *, scheme: str = "http", with_token: bool = True) -> str:
        """Return the URL of `path` for clients, with the read token if live data needs it."""
        query = self._query(self._access.token) if with_token else ""
        return f"{scheme}://{reachable_host(self._settings.host)}:{self._port}{path}{query}"

    def sign_in_url(self, place: KeyPlace) -> str:
        """Return a link that signs the owner in, with a new sign-in key.

        `place` is where the link will be shown, which decides whether the key works only once. The
        key is in the URL's fragment, so it reaches no proxy's log.
        """
        key = self._access.new_key(place)
        # Other users can see a browser's arguments, so there the key replaces the read token.
        query = self._query(key if place is KeyPlace.ARGUMENT else self._access.token)
        return f"{self.url(with_token=False)}{query}#owner={key}"

    def _query(self, token: str) -> str:
        return f"?{urlencode({'token': token})}" if self._access.exposed else ""

    def sending_url(self, source: str, *, with_token: bool) -> str:
        """Return the URL of the page that sends a browser's audio to this source.

        The URL uses loopback if it can, because elsewhere browsers capture sound only over TLS.
        """
        anywhere = self._settings.host in ("0.0.0.0", "::")
        host = defaults.HOST if anywhere else reachable_host(self._settings.host)
        token = f"#token={self._access.push_token}" if with_token else ""
        return f"http://{host}:{self._port}/send?{urlencode({'source': source})}{token}"

    async def run(self) -> None:
        try:
            await super().run()
        finally:
            self._clients.close()
            await self._listener.close()

    def publish(self, event: Event) -> None:
        self._clients.publish(event)

    def sources_changed(self) -> None:
        self._clients.greet_again()


class HttpListener:
    """A listening port that serves an ASGI application, and drops clients that stall.

    `uvicorn.Server` is not used, because it takes over the signal handlers and exits the process
    if the port is in use. uvicorn's log is off, because it would hold URLs with tokens in them and
    a warning for every port scan.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._requests: set[asyncio.Task[Any]] = set()

    async def open(self, host: str, port: int) -> int:
        """Start listening, and return the port, which the system chooses if `port` is 0."""
        config = uvicorn.Config(
            self._handle,
            interface="asgi3",
            ws="websockets-sansio",
            ws_max_size=MAX_AUDIO_MESSAGE_BYTES,
            ws_per_message_deflate=False,
            proxy_headers=False,
            log_config=None,
            log_level="critical",
            access_log=False,
        )
        address = None if host == "::" else host  # asyncio would take :: as IPv6 alone
        self._server = await asyncio.get_running_loop().create_server(
            partial(_Connection, config), address, port, backlog=BACKLOG
        )
        return int(self._server.sockets[0].getsockname()[1])

    async def close(self) -> None:
        """Stop listening, and give the running requests a short time to finish."""
        self._server.close()
        if self._requests:
            await asyncio.wait(self._requests, timeout=SHUTDOWN_GRACE_S)

    async def _handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        if task := asyncio.current_task():
            self._requests.add(task)
            task.add_done_callback(self._requests.discard)
        await scope["state"]["connection"].serve(self._app, scope, receive, send)


class _Connection(asyncio.Protocol):
    """One client's TCP connection, which is aborted if the client stops sending or reading."""

    def __init__(self, config: uvicorn.Config) -> None:
        self._config = config
        self._working = 0  # requests that the application is working on

    def connection_made(self, transport: Any) -> None:
        """Hand the connection to uvicorn, and start the timeout.

        This is the only use of uvicorn's internals, and the reason for its version cap in
        pyproject.toml. uvicorn has no timeout for receiving a request or for sending a response,
        and no public way to reach the transport, which those timeouts and `/events` need.
        """
        self._transport: asyncio.Transport = transport
        state = {"connection": self, "transport": transport}  # becomes `scope["state"]`
        protocol = H11Protocol(self._config, ServerState(), state)  # uvicorn's internals
        transport.set_protocol(protocol)
        protocol.connection_made(transport)
        self._schedule_check()

    async def serve(self, app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
        """Run one request, noting whether the application is working or waits for the body."""
        if scope["type"] == "websocket":  # the WebSocket routes have their own limits
            self._timer.cancel()
            return await app(scope, receive, send)
        more_body = True

        async def receive_body() -> Message:
            nonlocal more_body
            waits_for_client = more_body
            self._working -= waits_for_client
            try:
                message = await receive()
            finally:
                self._working += waits_for_client
            more_body = message.get("more_body", False)
            return message

        self._working += 1
        try:
            return await app(scope, receive_body, send)
        except asyncio.CancelledError:
            self._transport.abort()  # the daemon is stopping, which uvicorn would answer with 500
            raise
        finally:
            self._working -= 1
            self._timer.cancel()
            self._schedule_check()

    def _schedule_check(self, unread: int = 0) -> None:
        self._timer = asyncio.get_running_loop().call_later(CLIENT_TIMEOUT_S, self._check, unread)

    def _check(self, unread_before: int, is_final: bool = False) -> None:
        """Abort the connection unless the response is still being made or read.

        `unread_before` is the size of the write buffer at the last check, in bytes.
        """
        unread = self._transport.get_write_buffer_size()
        if self._transport.is_closing() and not unread:
            return
        if unread != unread_before or (self._working and not unread):
            self._schedule_check(unread)
        elif is_final:
            self._transport.abort()
        else:  # a request that has only just been parsed starts in the loop's next iteration
            self._timer = asyncio.get_running_loop().call_later(0, self._check, unread_before, True)
