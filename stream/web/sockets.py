"""The two WebSocket routes: `/events` sends events to clients, and `/push` receives audio."""

import asyncio
import socket
import time
from collections import defaultdict, deque
from contextlib import suppress

import msgspec
from starlette import status
from starlette.exceptions import HTTPException
from starlette.websockets import WebSocket, WebSocketDisconnect

from ..errors import GenrestreamError
from ..events import Event
from ..outputs.live_state import LiveState, SourceState
from ..sources.files import Pcm
from ..sources.push import Push, PushedAudio
from .access import Access
from .endpoints import live_state_of, requested_sources, supervisor_of

PROTOCOL = 1
QUEUE_BYTES, QUEUE_BYTES_PER_SOURCE = 131_072, 4_096  # a client with more unread is disconnected
KERNEL_BUFFER_BYTES = 65_536  # by default, the kernel would buffer megabytes that we cannot count
MAX_CLIENT_MESSAGE_BYTES, MAX_MESSAGES_PER_S = 1_024, 20  # `/events` expects no messages at all
FRESH_S = 1.5  # an older prediction is from before a stall that is not yet declared

MAX_AUDIO_MESSAGE_BYTES = 1_048_576
MAX_AUDIO_BYTES_PER_S = 2_000_000
MAX_LEAD_S = 10.0  # how far a sender may be ahead of real time, as after a network pause
MAX_SPEED = 1.05  # times real time
MIN_MESSAGE_S = 0.002  # even an empty message counts as this much audio
DEFAULT_PCM = "s16le:48000:2"
MAX_REASON_BYTES = 123  # the limit in a WebSocket close frame
# The close codes of `/push`: 4000 plus the matching HTTP status.
BAD_REQUEST, UNAUTHORIZED, NO_SOURCE, SILENT, TAKEN, TOO_FAST = 4400, 4401, 4404, 4408, 4409, 4429


class _EventClient:
    """One client of `/events`, with its queue of messages to send."""

    def __init__(self, websocket: WebSocket, sources: list[str]) -> None:
        self._websocket, self._sources = websocket, frozenset(sources)
        self.transport: asyncio.Transport = websocket.state.transport
        self._queue: deque[str | int] = deque()  # messages, and finally a close code
        self._queued_bytes = 0
        self._filled = asyncio.Event()

    def wants(self, source: str) -> bool:
        """Return whether the client has asked for this source's events."""
        return not self._sources or source in self._sources

    @property
    def unread_bytes(self) -> int:
        return self._queued_bytes + self.transport.get_write_buffer_size()

    def send(self, message: str) -> None:
        """Queue a message without waiting."""
        self._queue.append(message)
        self._queued_bytes += len(message)
        self._filled.set()

    def close(self, code: int) -> None:
        """Close the connection with this code, after the queued messages have been sent."""
        self._queue.append(code)
        self._filled.set()

    async def run(self) -> None:
        """Accept the connection, and send queued messages until either side closes it."""
        with suppress(OSError):
            tcp_socket = self.transport.get_extra_info("socket")
            tcp_socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, KERNEL_BUFFER_BYTES)
        await self._websocket.accept()
        delivering = asyncio.create_task(self._deliver())
        try:
            await self._ignore_messages()
        finally:
            delivering.cancel()
            if self.transport.get_write_buffer_size():  # a normal close would wait for the client
                self.transport.abort()

    async def _deliver(self) -> None:
        with suppress(WebSocketDisconnect, RuntimeError):  # the connection has closed
            while True:
                if not self._queue:
                    self._filled.clear()
                    await self._filled.wait()
                if isinstance(message := self._queue.popleft(), int):
                    return await self._websocket.close(message)
                self._queued_bytes -= len(message)
                await self._websocket.send_text(message)

    async def _ignore_messages(self) -> None:
        """Discard what the client sends until it leaves. Disconnect it if it sends too much."""
        second, count = 0, 0
        while (message := await self._websocket.receive())["type"] != "websocket.disconnect":
            now = int(time.monotonic())
            second, count = now, count + 1 if now == second else 1
            size = len(message.get("text") or message.get("bytes") or "")
            with suppress(WebSocketDisconnect, RuntimeError):
                if size > MAX_CLIENT_MESSAGE_BYTES:
                    return await self._websocket.close(status.WS_1009_MESSAGE_TOO_BIG)
                if count > MAX_MESSAGES_PER_S:
                    code = status.WS_1008_POLICY_VIOLATION
                    return await self._websocket.close(code, "too many messages")
        return None


class EventClients:
    """All clients of `/events`. A client that reads too slowly is disconnected."""

    def __init__(self, live_state: LiveState, max_clients: int) -> None:
        self._live_state, self._max_clients = live_state, max_clients
        self._clients: set[_EventClient] = set()

    async def handle(self, websocket: WebSocket) -> None:
        """Serve one client: send `hello` and the present state, and then every new event."""
        try:
            client = _EventClient(websocket, requested_sources(websocket))
        except HTTPException:
            asked = ", ".join(websocket.query_params.getlist("source"))[:64]
            known = ", ".join([*self._live_state.stations][:10]) or "none"
            problem = f"an overlay asks for the source {asked!r}; there are: {known}"
            self._live_state.client_problems.add(problem)
            raise
        if len(self._clients) >= self._max_clients:
            raise HTTPException(503, "There are too many clients.")
        self._greet(client)
        for name, station in self._live_state.stations.items():
            fresh = time.time() - station.predicted_at < FRESH_S
            for event in (station.status, station.prediction if fresh else None):
                if event and client.wants(name):
                    client.send(event.to_json())
        self._clients.add(client)
        self._live_state.clients += 1
        try:
            await client.run()
        finally:
            self._clients.discard(client)
            self._live_state.clients -= 1

    def publish(self, event: Event) -> None:
        """Queue an event for each client that has asked for its source."""
        if clients := [client for client in self._clients if client.wants(event.source)]:
            message = event.to_json()
            for client in clients:
                self._send(client, message)

    def greet_again(self) -> None:
        """Send every client a new `hello` message, after the sources or models have changed."""
        for client in list(self._clients):
            self._greet(client)

    def close(self) -> None:
        """Close every connection, after its queued messages have been sent."""
        for client in self._clients:
            client.close(status.WS_1001_GOING_AWAY)

    def _send(self, client: _EventClient, message: str) -> None:
        """Queue a message for a client, and disconnect the client if it has too much unread."""
        client.send(message)
        limit = QUEUE_BYTES + QUEUE_BYTES_PER_SOURCE * len(self._live_state.stations)
        if client.unread_bytes > limit:
            client.transport.abort()
            self._clients.discard(client)
            self._live_state.losses["websocket"] += 1

    def _greet(self, client: _EventClient) -> None:
        models = {n: s.model for n, s in self._live_state.stations.items() if client.wants(n)}
        hello = {
            "type": "hello",
            "protocol": PROTOCOL,
            "genres": [*dict.fromkeys(g for model in models.values() for g in model.genres)],
            "sources": [*models],
            "models": {source: model.name.name for source, model in models.items()},
        }
        self._send(client, msgspec.json.encode(hello).decode())


class _CloseError(Exception):
    """A reason to close a sender's WebSocket, with the close code to use."""

    def __init__(self, code: int, reason: str) -> None:
        self.code, self.reason = code, reason


class AudioSenders:
    """All clients of `/push`. A source takes audio from one client, no faster than real time."""

    def __init__(self, access: Access) -> None:
        self._access = access
        self._taken: set[str] = set()
        self._played_at = defaultdict[str, float](float)  # when each source's audio so far runs out

    async def handle(self, websocket: WebSocket) -> None:
        """Serve one sender: check it, and then forward its audio until it leaves.

        Every connection is accepted first, because a browser can read why a WebSocket was closed
        but not why it was refused.
        """
        await websocket.accept()
        try:
            station, pcm = self._admit(websocket)
            self._taken.add(station.name)
            try:
                await self._forward_audio(websocket, station, pcm)
            finally:
                self._taken.remove(station.name)
        except _CloseError as error:
            reason = error.reason.encode()[:MAX_REASON_BYTES].decode(errors="ignore")
            with suppress(WebSocketDisconnect, RuntimeError):
                await websocket.close(error.code, reason)

    def _admit(self, websocket: WebSocket) -> tuple[SourceState, str]:
        """Return the sender's source and PCM format. Raises _CloseError if it may not send."""
        live_state, query = live_state_of(websocket), websocket.query_params
        if not self._access.may_push(websocket):
            reason = "this needs the link that genrestream printed for sending"
            raise _CloseError(UNAUTHORIZED, reason)
        pushed = {n: s for n, s in live_state.stations.items() if Push.accepts(s.settings.input)}
        station = pushed.get(query.get("source") or next(iter(pushed), ""))
        if not station or station.settings.paused:
            raise _CloseError(NO_SOURCE, "no such source takes audio: start `listen NAME=push`")
        if station.name in self._taken:
            live_state.client_problems.add(f"{station.name}: a second sender was turned away")
            raise _CloseError(TAKEN, "another sender has this source: stop that one first")
        pcm = query.get("pcm") or station.settings.pcm or DEFAULT_PCM
        with suppress(GenrestreamError):
            if Pcm(pcm).bytes_per_s <= MAX_AUDIO_BYTES_PER_S:
                return station, pcm
        raise _CloseError(BAD_REQUEST, f"`pcm` must be like {DEFAULT_PCM}, up to 2 MB a second")

    async def _forward_audio(self, websocket: WebSocket, station: SourceState, pcm: str) -> None:
        """Pass a sender's audio to the source's worker, and then report why the audio ended."""
        name, push, ending = station.name, supervisor_of(websocket).push, "the sender has left"
        bytes_per_s = Pcm(pcm).bytes_per_s
        try:
            await websocket.send_json({"type": "ready", "source": name})
            while (data := await _receive_audio(websocket, station.settings.stall_s)) is not None:
                now, cost_s = time.monotonic(), max(len(data) / bytes_per_s, MIN_MESSAGE_S)
                if (due := max(self._played_at[name], now) + cost_s / MAX_SPEED) > now + MAX_LEAD_S:
                    raise _CloseError(TOO_FAST, "the sender is faster than real time: check `pcm`")
                self._played_at[name] = due
                if data:
                    push(name, PushedAudio(pcm, data))
        except _CloseError as error:
            ending = error.reason
            raise
        except WebSocketDisconnect:
            pass
        finally:
            push(name, PushedAudio(pcm, b"", ending))


async def _receive_audio(websocket: WebSocket, timeout_s: float) -> bytes | None:
    """Return the sender's next block of audio, or None once the sender has left.

    Raises _CloseError if the sender sends text, or nothing for `timeout_s` seconds.
    """
    try:
        async with asyncio.timeout(timeout_s):
            message = await websocket.receive()
    except TimeoutError:
        raise _CloseError(SILENT, f"the sender has sent nothing for {timeout_s:g} s") from None
    if message.get("text") is not None:
        raise _CloseError(BAD_REQUEST, "the sender sent text: send samples as binary messages")
    data: bytes | None = message.get("bytes")
    return data
