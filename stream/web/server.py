"""The one port, served by uvicorn on the service's own event loop."""

import asyncio
import errno
from functools import partial
from typing import Any
from urllib.parse import urlencode

import h11
import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.server import ServerState

from .. import defaults
from ..errors import GenrestreamError
from ..events import Event
from ..outputs import FAREWELL_S, Output
from ..service.config import ServerSettings
from ..service.supervisor import Supervisor
from .access import Access, KeyPlace, reachable
from .app import make_app
from .sockets import LARGEST_AUDIO_MESSAGE_BYTES, EventClients

REQUEST_S = 5  # to send one
BACKLOG = 1024  # connections: after a restart, every client comes back within a second


class Server(Output):
    def __init__(self, settings: ServerSettings, supervisor: Supervisor) -> None:
        super().__init__(supervisor.live_state)
        self._settings = settings
        self._access = Access(settings.host)
        self._clients = EventClients(self.live_state, settings.max_clients)
        self._app = make_app(supervisor, self._access, self._clients)
        self._state = ServerState()

    async def open(self) -> None:
        host, port = self._settings.host, self._settings.port
        config = uvicorn.Config(
            self._app,
            ws="websockets-sansio",
            ws_max_size=LARGEST_AUDIO_MESSAGE_BYTES,
            ws_per_message_deflate=False,
            proxy_headers=False,
            # Its lines would hold addresses with tokens in them, and a warning for every port scan.
            log_config=None,
            log_level="critical",
            access_log=False,
        )
        try:
            self._listener = await asyncio.get_running_loop().create_server(
                partial(_Connection, config, self._state, {}),
                None if host == "::" else host,  # asyncio would take :: as IPv6 alone
                port,
                backlog=BACKLOG,
            )
        except (OSError, ValueError) as error:
            if getattr(error, "errno", None) == errno.EADDRINUSE:
                problem = f"port {port} is in use: stop what uses it, or choose another with --port"
            else:
                problem = f"cannot listen on {host} port {port}: check --host and --port"
            raise GenrestreamError(problem) from error
        self._port: int = self._listener.sockets[0].getsockname()[1]

    def url(self, path: str = "/", *, scheme: str = "http", with_token: bool = True) -> str:
        """An address for live data that works from wherever clients may connect."""
        query = self._query(self._access.token) if with_token else ""
        return f"{scheme}://{reachable(self._settings.host)}:{self._port}{path}{query}"

    def sign_in_url(self, kind: KeyPlace) -> str:
        """The key stands in the fragment, which reaches no proxy's log."""
        key = self._access.new_key(kind)
        # A browser's arguments must hold no lasting token, so there the key also opens the page.
        query = self._query(key if kind is KeyPlace.ARGUMENT else self._access.token)
        return f"{self.url(with_token=False)}{query}#owner={key}"

    def _query(self, token: str) -> str:
        return f"?{urlencode({'token': token})}" if self._access.exposed else ""

    def sending_url(self, source: str, *, with_token: bool) -> str:
        """Browsers capture sound on loopback, but elsewhere only over TLS."""
        anywhere = self._settings.host in ("0.0.0.0", "::")
        host = defaults.HOST if anywhere else reachable(self._settings.host)
        token = f"#token={self._access.push_token}" if with_token else ""
        return f"http://{host}:{self._port}/send?{urlencode({'source': source})}{token}"

    async def run(self) -> None:
        try:
            await super().run()
        finally:
            self._listener.close()
            self._clients.close()
            if self._state.tasks:
                await asyncio.wait(self._state.tasks, timeout=FAREWELL_S)

    def publish(self, event: Event) -> None:
        self._clients.publish(event)

    def sources_changed(self) -> None:
        self._clients.greet_again()


class _Connection(H11Protocol):
    """uvicorn waits for ever for a request, or for a client to read, and hides the socket."""

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self.app_state = {"transport": transport}
        self._deadline = self.loop.call_later(REQUEST_S, self._check_progress, 0)

    def on_response_complete(self) -> None:
        self._deadline.cancel()
        self._deadline = self.loop.call_later(REQUEST_S, self._check_progress, 0)
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._deadline.cancel()
        super().connection_lost(exc)

    def _check_progress(self, unread_before: int) -> None:
        if self.transport.get_protocol() is not self:  # it is a WebSocket now
            return
        unread = self.transport.get_write_buffer_size()
        answering = (
            self.conn.their_state is not h11.SEND_BODY and self.conn.our_state is h11.SEND_RESPONSE
        )
        if unread != unread_before or (answering and not unread):
            self._deadline = self.loop.call_later(REQUEST_S, self._check_progress, unread)
        else:
            self.transport.abort()
