"""Publishes states, segments and alerts to an MQTT broker, with Home Assistant's discovery."""

import asyncio
import hashlib
import re
import secrets
import socket
import ssl
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import count
from selectors import EVENT_READ, EVENT_WRITE, DefaultSelector
from typing import Annotated, Any, TypeVar, cast
from urllib.parse import SplitResult, unquote, urlsplit

import msgspec
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from ..common.tls import tls_context, tls_failure
from ..defaults import Settings, Text
from ..errors import GenrestreamError
from ..events import Event, Segment
from ..store.records import QueuedMessage
from . import SHUTDOWN_GRACE_S, Output, retry_delays
from .live_state import LiveState, SourceState
from .notices import alert_in
from .outbox import DeliveryOrder, destination, segment_message

PORTS = {"mqtt": 1883, "mqtts": 8883}
KEEPALIVE_S = 20  # a connection that drops silently is noticed within twice this time

T = TypeVar("T")

MOST_IN_FLIGHT = 20  # messages that are sent before waiting for an acknowledgement
Topic = Annotated[str, msgspec.Meta(pattern=r"^[\w./-]{1,200}\Z")]
PROBLEM_TEMPLATE = "{{ 'ON' if value_json.status in ['stalled', 'dead_air'] else 'OFF' }}"
# A source's Home Assistant entities: the component, and the rest of the discovery message.
ENTITIES: dict[str, tuple[str, dict[str, str]]] = {
    "genre": ("sensor", {"value_template": "{{ value_json.label }}", "icon": "mdi:music"}),
    "style": ("sensor", {"value_template": "{{ value_json.style or '' }}", "icon": "mdi:tag"}),
    "title": ("sensor", {"value_template": "{{ (value_json.title or '')[:255] }}"}),
    "problem": ("binary_sensor", {"value_template": PROBLEM_TEMPLATE, "device_class": "problem"}),
}


class BrokerConnection:
    """One connection to an MQTT broker. Its methods must be called on the event loop.

    It never reconnects. A paho client that reconnects sends its unacknowledged messages again,
    perhaps after newer ones, and the broker would then retain an old state.

    A thread does the network I/O, through paho's API for external event loops. paho's own loop
    uses `select.select`, which fails on file descriptors above 1,023, as in a service with many
    clients. asyncio's loop cannot do it either: on Windows, it has no `add_reader`.
    """

    def __init__(
        self, broker: SplitResult, name: str, *, will: str, on_message: Callable[[bytes], None]
    ) -> None:
        """Start connecting with the client id `name`.

        If the connection breaks, the broker publishes and retains `offline` on the topic `will`.
        """
        self._loop = asyncio.get_running_loop()
        self._accepted: asyncio.Future[None] = self._loop.create_future()
        self._lost: asyncio.Future[str] = self._loop.create_future()
        self._unacknowledged: dict[int, asyncio.Future[None]] = {}
        self._host, self._port = broker.hostname or "", broker.port or PORTS[broker.scheme]

        def on_loop(method: Callable[..., None]) -> Any:
            return lambda _client, _data, *arguments: self._call_on_loop(method, *arguments)

        client = Client(CallbackAPIVersion.VERSION2, name, reconnect_on_failure=False)
        client.on_connect, client.on_publish = on_loop(self._on_connect), on_loop(self._on_publish)
        client.on_message = on_loop(lambda message: on_message(message.payload))
        client.on_socket_register_write = lambda *_: None  # so paho writes only in `loop_write`
        if broker.username is not None:
            client.username_pw_set(unquote(broker.username), unquote(broker.password or ""))
        if broker.scheme == "mqtts":
            client.tls_set_context(tls_context())
        client.will_set(will, "offline", qos=1, retain=True)
        self._client = client
        self._wake_writer, wake_reader = socket.socketpair()
        self._wake_writer.setblocking(False)
        threading.Thread(target=self._run, args=[wake_reader], name="mqtt", daemon=True).start()

    async def connected(self) -> None:
        """Wait until the broker accepts the connection. Raises GenrestreamError if it does not."""
        await self.unless_lost(self._accepted)

    async def unless_lost(self, awaitable: Awaitable[T]) -> T:
        """Return the awaitable's result. Raises GenrestreamError if the connection ends first."""
        waiting = asyncio.ensure_future(awaitable)
        try:
            either: list[asyncio.Future[Any]] = [waiting, self._lost]
            await asyncio.wait(either, return_when="FIRST_COMPLETED")
        finally:
            unfinished = waiting.cancel()
        if unfinished:
            raise GenrestreamError(self._lost.result())
        return waiting.result()

    def subscribe(self, topic: str) -> None:
        self._client.subscribe(topic)
        self._wake_thread()

    def publish(self, topic: str, payload: str | bytes, *, retain: bool) -> asyncio.Future[None]:
        """Send a message, and return a future that is done when the broker acknowledges it."""
        message_id = self._client.publish(topic, payload, qos=1, retain=retain).mid
        self._wake_thread()
        self._unacknowledged[message_id] = self._loop.create_future()
        return self._unacknowledged[message_id]

    def close(self) -> None:
        """Tell the network thread to disconnect and end. This does not wait for it."""
        self._wake_writer.close()

    def _wake_thread(self) -> None:
        with suppress(OSError):  # the thread has ended, or has many wake-ups waiting
            self._wake_writer.send(b"\0")

    def _run(self, wake_reader: socket.socket) -> None:
        """Connect, and exchange packets until the connection ends. Runs in the network thread."""
        reason = f"the connection to {self._host} broke off"
        try:
            self._client.connect(self._host, self._port, KEEPALIVE_S)
            self._exchange_packets(wake_reader)
        except ssl.SSLError as error:
            reason = tls_failure(self._host, error, plain_scheme="mqtt")
        except OSError as error:
            reason = f"cannot reach {self._host}: {error.strerror or 'it does not answer'}"
        finally:
            wake_reader.close()
            self._call_on_loop(self._lose, reason)

    def _exchange_packets(self, wake_reader: socket.socket) -> None:
        client, stream = self._client, cast(socket.socket, self._client.socket())
        with DefaultSelector() as selector:
            selector.register(wake_reader, EVENT_READ)
            selector.register(stream, EVENT_READ)
            while client.socket():
                selector.modify(stream, EVENT_READ | (EVENT_WRITE if client.want_write() else 0))
                # The selector cannot see bytes that TLS has already decrypted.
                has_buffered = isinstance(stream, ssl.SSLSocket) and stream.pending()
                for key, _ in selector.select(0 if has_buffered else 1):
                    if key.fileobj is wake_reader and not wake_reader.recv(4096):  # see `close`
                        selector.unregister(wake_reader)
                        client.disconnect()
                client.loop_read()
                client.loop_write()
                client.loop_misc()  # sends and checks keep-alive pings

    def _call_on_loop(self, method: Callable[..., None], *arguments: object) -> None:
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(method, *arguments)

    def _on_connect(self, _flags: object, reason: Any, _properties: object) -> None:
        if reason.is_failure:
            self._lose(f"{self._host} refuses the connection: {reason}")
        elif not self._accepted.done():
            self._accepted.set_result(None)

    def _on_publish(self, message_id: int, *_: object) -> None:
        if (waiting := self._unacknowledged.pop(message_id, None)) and not waiting.done():
            waiting.set_result(None)

    def _lose(self, reason: str) -> None:
        if not self._lost.done():
            self._lost.set_result(reason)


class MqttSettings(Settings, frozen=True):
    """The configuration of one `[[mqtt]]` table."""

    url: Text
    topic: Topic = "genrestream"
    node: Topic | None = None  # tells services apart; by default, from the host and sources
    discovery: bool = True
    discovery_topic: Topic = "homeassistant"

    def __post_init__(self) -> None:
        _broker(self.url)

    @property
    def destination(self) -> str:
        broker = _broker(self.url)
        return destination("mqtt", broker.hostname, broker.port, self.topic)


class Mqtt(Output):
    """An output that publishes to one MQTT broker, and reconnects when the connection is lost.

    Each source's state and discovery messages are retained, and are sent again on every connection.
    Segments and alerts wait in a queue until the broker acknowledges them.
    """

    def __init__(self, settings: MqttSettings, live_state: LiveState) -> None:
        super().__init__(live_state)
        self._settings, self._broker = settings, _broker(settings.url)
        self._states: dict[str, dict[str, object]] = {}  # as last published
        self._outbox = live_state.outboxes[settings.destination]
        self._order = DeliveryOrder(self._outbox)
        self._announcement_failed = False  # on the last connection
        self._connection: BrokerConnection | None = None  # while connected
        self.name = f"MQTT on {self._broker.hostname}"

    async def run(self) -> None:
        configured = [name for name, state in self.live_state.stations.items() if not state.added]
        node = self._settings.node or _identifier(f"{socket.gethostname()} {configured}")
        self._availability = f"{self._settings.topic}/{node}/availability"
        connecting = asyncio.create_task(self._stay_connected())
        try:
            await asyncio.shield(connecting)
        finally:
            await self._outbox.drain(SHUTDOWN_GRACE_S)
            if self._connection:  # otherwise the broker has published our will
                offline = self._connection.publish(self._availability, "offline", retain=True)
                await asyncio.wait([offline], timeout=SHUTDOWN_GRACE_S)
            connecting.cancel()
            await asyncio.wait([connecting])

    def publish(self, event: Event) -> None:
        if isinstance(event, Segment):
            self._outbox.put(segment_message(event))
        elif self._connection:
            self._publish_state(event.source, self.live_state.stations[event.source])

    def notify(self, notice: QueuedMessage) -> None:
        self._outbox.put(notice)

    async def test(self, notice: QueuedMessage) -> None:
        if not (connection := self._connection):
            raise GenrestreamError(f"{self._broker.hostname} is not connected")
        await connection.unless_lost(self._forward(connection, notice))

    def sources_changed(self) -> None:
        if not self._connection:
            return
        for source in self._states.keys() - self.live_state.stations.keys():
            del self._states[source]
            for topic in (*self._discovery(source), self._topic(source, "state")):
                self._send(topic, b"")
        for source, station in self.live_state.stations.items():
            for topic, message in self._discovery(source).items():
                self._send(topic, msgspec.json.encode(message))
            self._publish_state(source, station)

    async def _stay_connected(self) -> None:
        # Reusing the client id ends any old connection at once, so its will cannot arrive late.
        name, delays = f"genrestream{secrets.token_hex(6)}", retry_delays()
        while True:
            connection = BrokerConnection(
                self._broker, name, will=self._availability, on_message=self._on_message
            )
            try:
                await connection.connected()
                delays = retry_delays()
                await self._publish_until_lost(connection)
            except GenrestreamError as error:
                self.report(f"MQTT: {error}; events wait")
            finally:
                self._connection = None
                connection.close()
            await asyncio.sleep(next(delays))

    async def _publish_until_lost(self, connection: BrokerConnection) -> None:
        """Publish until the connection is lost, and then raise GenrestreamError.

        A broker rejects a message by disconnecting. So the first messages are sent one at a time,
        to find out which of them ended the last connection.
        """
        if self._announcement_failed:  # it may fail again, so send the queued messages first
            while messages := self._order.due():
                await self._deliver(connection, messages)
        self._announcement_failed = True
        await connection.unless_lost(self._announce(connection))
        self._announcement_failed = False
        self.report(None)
        for turn in count():
            waiting = self._order.wait(1 if turn < MOST_IN_FLIGHT else MOST_IN_FLIGHT)
            await self._deliver(connection, await connection.unless_lost(waiting))

    def _announce(self, connection: BrokerConnection) -> asyncio.Future[None]:
        """Publish all retained messages. Return a future for the last one's acknowledgement."""
        self._connection = connection
        connection.subscribe(f"{self._settings.discovery_topic}/status")
        self._states = {source: {} for source in self._states}  # the broker may have lost them
        self.sources_changed()
        return connection.publish(self._availability, "online", retain=True)

    async def _deliver(self, connection: BrokerConnection, messages: list[QueuedMessage]) -> None:
        for id, acknowledged in [(m.id, self._forward(connection, m)) for m in messages]:
            try:
                await connection.unless_lost(acknowledged)
            except GenrestreamError:
                self._order.failed(id)
                raise
            self._order.finished(id)

    def _forward(self, connection: BrokerConnection, message: QueuedMessage) -> Awaitable[None]:
        topic = self._topic(message.source, "alert" if alert_in(message) else "segment")
        return connection.publish(topic, message.payload, retain=False)

    def _on_message(self, payload: bytes) -> None:
        if payload == b"online":  # Home Assistant has started
            self.sources_changed()

    def _publish_state(self, source: str, station: SourceState) -> None:
        prediction = station.prediction
        state: dict[str, object] = {
            "label": station.label,
            "style": station.style,
            "status": station.status.status,
            "title": prediction and prediction.title,
        }
        if state != self._states.get(source):
            self._states[source] = state
            self._send(self._topic(source, "state"), msgspec.json.encode(state))

    def _discovery(self, source: str) -> dict[str, dict[str, object]]:
        settings, device = self._settings, _identifier(f"{self._settings.topic} {source}")
        return {
            f"{settings.discovery_topic}/{component}/{device}/{entity}/config": {
                "name": entity.capitalize(),
                "unique_id": f"{device}_{entity}",
                "state_topic": self._topic(source, "state"),
                "availability_topic": self._availability,
                "device": {"identifiers": [device], "name": source, "model": "genrestream"},
                **details,
            }
            for entity, (component, details) in ENTITIES.items()
            if settings.discovery
        }

    def _topic(self, source: str, leaf: str) -> str:
        return f"{self._settings.topic}/{source}/{leaf}"

    def _send(self, topic: str, payload: str | bytes) -> None:
        if self._connection:
            self._connection.publish(topic, payload, retain=True)


def _identifier(text: str) -> str:
    """Return an id made of the text's ASCII letters and digits, and a hash to keep it unique."""
    letters = "_".join(re.findall("[a-z0-9]+", text.lower()))[:40]
    return f"{letters}_{hashlib.sha256(text.encode()).hexdigest()[:6]}"


def _broker(url: str) -> SplitResult:
    """Split a broker's URL into its parts. Raises GenrestreamError if it is invalid."""
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in PORTS and (parts.hostname or "").encode("idna") and parts.port != 0:
            return parts
    raise GenrestreamError("expected a URL such as mqtt:// or mqtts:// and then the broker")
