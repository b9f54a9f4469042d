"""The WebSocket's clients, each with a bounded queue.

Takes audio over a WebSocket: one sender for each source, at the pace of real time.
"""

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
from ..sources.push import Piece, Push
from .access import Access
from .endpoints import live_state_of, named_sources, supervisor_of

PROTOCOL = 1
# A client that leaves more than this unread is cut off.
QUEUE_BYTES = 131_072
QUEUE_BYTES_PER_SOURCE = 4_096
KERNEL_BUFFER_BYTES = 65_536  # left alone, the kernel would hide megabytes more
LARGEST_MESSAGE_BYTES = 1_024  # clients have nothing to say
MOST_MESSAGES_PER_S = 20
FRESH_S = 1.5  # an older prediction is from before a stall that is not yet declared


class EventClient:
    def __init__(self, websocket: WebSocket, sources: list[str]) -> None:
        self._websocket, self._sources = websocket, frozenset(sources)
        self.transport: asyncio.Transport = websocket.state.transport
        self._queue: deque[str | int] = deque()  # messages, and at last the code to close with
        self._queued = 0
        self._filled = asyncio.Event()

    def wants(self, source: str) -> bool:
        return not self._sources or source in self._sources

    @property
    def unread_bytes(self) -> int:
        return self._queued + self.transport.get_write_buffer_size()

    def send(self, message: str) -> None:
        self._queue.append(message)
        self._queued += len(message)
        self._filled.set()

    def close(self, code: int) -> None:
        self._queue.append(code)
        self._filled.set()

    async def run(self) -> None:
        """Until either side closes."""
        with suppress(OSError):
            own_socket = self.transport.get_extra_info("socket")
            own_socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, KERNEL_BUFFER_BYTES)
        await self._websocket.accept()
        delivering = asyncio.create_task(self._deliver())
        try:
            await self._ignore_messages()
        finally:
            delivering.cancel()
            if self.transport.get_write_buffer_size():  # closing politely would wait for it to read
                self.transport.abort()

    async def _deliver(self) -> None:
        with suppress(WebSocketDisconnect, RuntimeError):  # it has closed meanwhile
            while True:
                if not self._queue:
                    self._filled.clear()
                    await self._filled.wait()
                if isinstance(message := self._queue.popleft(), int):
                    return await self._websocket.close(message)
                self._queued -= len(message)
                await self._websocket.send_text(message)

    async def _ignore_messages(self) -> None:
        second, count = 0, 0
        while (message := await self._websocket.receive())["type"] != "websocket.disconnect":
            now = int(time.monotonic())
            second, count = now, count + 1 if now == second else 1
            with suppress(WebSocketDisconnect, RuntimeError):
                if len(message.get("text") or message.get("bytes") or "") > LARGEST_MESSAGE_BYTES:
                    return await self._websocket.close(status.WS_1009_MESSAGE_TOO_BIG)
                if count > MOST_MESSAGES_PER_S:
                    code = status.WS_1008_POLICY_VIOLATION
                    return await self._websocket.close(code, "too many messages")
        return None


class EventClients:
    def __init__(self, live_state: LiveState, most: int) -> None:
        self._live_state, self._most = live_state, most
        self._clients: set[EventClient] = set()

    async def attend(self, websocket: WebSocket) -> None:
        try:
            client = EventClient(websocket, named_sources(websocket))
        except HTTPException:
            asked = ", ".join(websocket.query_params.getlist("source"))[:64]
            known = ", ".join([*self._live_state.stations][:10]) or "none"
            self._live_state.complaints.add(
                f"an overlay asks for the source {asked!r}; there are: {known}"
            )
            raise
        if len(self._clients) >= self._most:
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
        if clients := [client for client in self._clients if client.wants(event.source)]:
            message = event.to_json()
            for client in clients:
                self._send(client, message)

    def greet_again(self) -> None:
        for client in list(self._clients):
            self._greet(client)

    def close(self) -> None:
        """Once they have all that waits for them."""
        for client in self._clients:
            client.close(status.WS_1001_GOING_AWAY)

    def _send(self, client: EventClient, message: str) -> None:
        client.send(message)
        if client.unread_bytes > QUEUE_BYTES + QUEUE_BYTES_PER_SOURCE * len(
            self._live_state.stations
        ):
            client.transport.abort()
            self._clients.discard(client)
            self._live_state.losses["websocket"] += 1

    def _greet(self, client: EventClient) -> None:
        models = {n: s.model for n, s in self._live_state.stations.items() if client.wants(n)}
        hello = {
            "type": "hello",
            "protocol": PROTOCOL,
            "genres": [*dict.fromkeys(g for model in models.values() for g in model.genres)],
            "sources": [*models],
            "models": {source: model.name.name for source, model in models.items()},
        }
        self._send(client, msgspec.json.encode(hello).decode())


LARGEST_AUDIO_MESSAGE_BYTES = 1_048_576
MOST_BYTES_PER_S = 2_000_000
LEAD_S = 10.0  # that a sender may be ahead, as after a pause of the network
FASTEST = 1.05  # times real time
LEAST_COST_S = 0.002  # of a message, however little it holds
USUAL_PCM = "s16le:48000:2"
LONGEST_REASON_BYTES = 123  # of a WebSocket's close
MISTAKE, NO_RIGHT, NO_SOURCE, SILENT, TAKEN, TOO_FAST = 4400, 4401, 4404, 4408, 4409, 4429


class SentAwayError(Exception):
    def __init__(self, code: int, reason: str) -> None:
        self.code, self.reason = code, reason


class Senders:
    def __init__(self, access: Access) -> None:
        self._access = access
        self._taken: set[str] = set()
        self._due = defaultdict[str, float](float)  # when what a source was sent will have played

    async def attend(self, websocket: WebSocket) -> None:
        """A browser can read why it was closed, but not why it was refused: so all are let in."""
        await websocket.accept()
        try:
            station, pcm = self._admitted(websocket)
            self._taken.add(station.name)
            try:
                await self._pass_on(websocket, station, pcm)
            finally:
                self._taken.remove(station.name)
        except SentAwayError as error:
            reason = error.reason.encode()[:LONGEST_REASON_BYTES].decode(errors="ignore")
            with suppress(WebSocketDisconnect, RuntimeError):
                await websocket.close(error.code, reason)

    def _admitted(self, websocket: WebSocket) -> tuple[SourceState, str]:
        live_state, query = live_state_of(websocket), websocket.query_params
        if not self._access.may_push(websocket):
            raise SentAwayError(
                NO_RIGHT, "this needs the link that genrestream printed for sending"
            )
        pushed = {n: s for n, s in live_state.stations.items() if Push.accepts(s.settings.input)}
        station = pushed.get(query.get("source") or next(iter(pushed), ""))
        if not station or station.settings.paused:
            raise SentAwayError(NO_SOURCE, "no such source takes audio: start `listen NAME=push`")
        if station.name in self._taken:
            live_state.complaints.add(f"{station.name}: a second sender was turned away")
            raise SentAwayError(TAKEN, "another sender has this source: stop that one first")
        pcm = query.get("pcm") or station.settings.pcm or USUAL_PCM
        with suppress(GenrestreamError):
            if Pcm(pcm).bytes_per_s <= MOST_BYTES_PER_S:
                return station, pcm
        raise SentAwayError(MISTAKE, f"`pcm` is such as {USUAL_PCM}, of up to 2 MB a second")

    async def _pass_on(self, websocket: WebSocket, station: SourceState, pcm: str) -> None:
        name, push, ending = station.name, supervisor_of(websocket).push, "the sender has left"
        bytes_per_s = Pcm(pcm).bytes_per_s
        try:
            await websocket.send_json({"type": "ready", "source": name})
            while (data := await _receive(websocket, station.settings.stall_s)) is not None:
                now, cost_s = time.monotonic(), max(len(data) / bytes_per_s, LEAST_COST_S)
                if (due := max(self._due[name], now) + cost_s / FASTEST) > now + LEAD_S:
                    raise SentAwayError(
                        TOO_FAST, "the sender is faster than real time: check `pcm`"
                    )
                self._due[name] = due
                if data:
                    push(name, Piece(pcm, data))
        except SentAwayError as error:
            ending = error.reason
            raise
        except WebSocketDisconnect:
            pass
        finally:
            push(name, Piece(pcm, b"", ending))


async def _receive(websocket: WebSocket, patience_s: float) -> bytes | None:
    """None once the sender has left."""
    try:
        async with asyncio.timeout(patience_s):
            message = await websocket.receive()
    except TimeoutError:
        raise SentAwayError(SILENT, f"the sender has sent nothing for {patience_s:g} s") from None
    if message.get("text") is not None:
        raise SentAwayError(MISTAKE, "the sender sent text: send samples as binary messages")
    data: bytes | None = message.get("bytes")
    return data
