"""Publishes to an MQTT broker, with Home Assistant's discovery.

One connection to an MQTT broker.

A client that reconnects sends its unacknowledged messages again, perhaps after newer ones, and
the broker would retain the old. So each connection has a client of its own.
"""

import asyncio
import hashlib
import re
import secrets
import socket
import ssl
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import count
from selectors import EVENT_READ, EVENT_WRITE, DefaultSelector
from types import SimpleNamespace
from typing import Annotated, Any, TypeVar
from urllib.parse import SplitResult, unquote, urlsplit

import msgspec
import paho.mqtt.client
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from ..common.http_client import tls_context, tls_failure
from ..defaults import Settings, Text
from ..errors import GenrestreamError
from ..events import Event, Segment
from ..store.records import QueuedMessage
from . import FAREWELL_S, Output, retry_delays
from .live_state import LiveState, SourceState
from .notices import alert_in
from .outbox import DeliveryOrder, destination, message_of

PORTS = {"mqtt": 1883, "mqtts": 8883}
KEEPALIVE_S = 20  # a link that is dropped silently is noticed within twice this

T = TypeVar("T")


def _select(readers: list[Any], writers: list[Any], _: object, seconds: float) -> list[list[Any]]:
    """Unlike `select.select`, it takes sockets whose numbers are past 1,023."""
    with DefaultSelector() as selector:
        for own in readers:  # every writer is among them
            selector.register(own, EVENT_READ | EVENT_WRITE * (own in writers))
        ready = selector.select(seconds)
    kinds = (EVENT_READ, EVENT_WRITE)
    return [[key.fileobj for key, events in ready if events & kind] for kind in kinds]


# Or a daemon with a thousand clients could not reach its broker.
vars(paho.mqtt.client)["select"] = SimpleNamespace(select=_select)


class BrokerConnection:
    """It belongs to the event loop's thread."""

    def __init__(
        self, broker: SplitResult, name: str, *, will: str, on_message: Callable[[bytes], None]
    ) -> None:
        """The broker will retain `offline` in the topic `will` if the link breaks."""
        self._loop = loop = asyncio.get_running_loop()
        self._accepted: asyncio.Future[None] = loop.create_future()
        self._lost: asyncio.Future[str] = loop.create_future()
        self._unacknowledged: dict[int, asyncio.Future[None]] = {}
        self._host = broker.hostname or ""

        def on_loop(method: Callable[..., None]) -> Any:
            return lambda _client, _data, *arguments: loop.call_soon_threadsafe(method, *arguments)

        self._client = client = Client(
            CallbackAPIVersion.VERSION2, name, reconnect_on_failure=False
        )
        client.on_connect, client.on_publish = on_loop(self._on_connect), on_loop(self._on_publish)
        client.on_message = on_loop(lambda message: on_message(message.payload))
        client.on_disconnect = on_loop(
            lambda *_: self._lose(f"the connection to {self._host} broke off")
        )
        # paho passes no error to this callback, but calls it while it handles the error.
        client.on_connect_fail = lambda *_: on_loop(self._on_connect_fail)(*_, sys.exception())
        client.suppress_exceptions = True  # the loop may have closed
        if broker.username is not None:
            client.username_pw_set(unquote(broker.username), unquote(broker.password or ""))
        if broker.scheme == "mqtts":
            client.tls_set_context(tls_context())
        client.will_set(will, "offline", qos=1, retain=True)
        client.connect_async(self._host, broker.port or PORTS[broker.scheme], KEEPALIVE_S)
        client.loop_start()

    async def connected(self) -> None:
        await self.unless_lost(self._accepted)

    async def unless_lost(self, awaitable: Awaitable[T]) -> T:
        """Wait for something. Raises GenrestreamError if the connection ends first."""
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

    def publish(self, topic: str, payload: str | bytes, *, retain: bool) -> asyncio.Future[None]:
        """The result comes when the broker has the message."""
        number = self._client.publish(topic, payload, qos=1, retain=retain).mid
        self._unacknowledged[number] = self._loop.create_future()
        return self._unacknowledged[number]

    def close(self) -> None:
        self._client.disconnect()
        del self._client  # in a cycle with us, it would keep its sockets until a full collection

    def _on_connect(self, _flags: object, reason: Any, _properties: object) -> None:
        if reason.is_failure:
            self._lose(f"{self._host} refuses the connection: {reason}")
        elif not self._accepted.done():
            self._accepted.set_result(None)

    def _on_connect_fail(self, error: OSError) -> None:
        if isinstance(error, ssl.SSLError):
            self._lose(tls_failure(self._host, error, plain_scheme="mqtt"))
        else:
            self._lose(f"cannot reach {self._host}: {error.strerror or 'it does not answer'}")

    def _on_publish(self, number: int, *_: object) -> None:
        if (waiting := self._unacknowledged.pop(number, None)) and not waiting.done():
            waiting.set_result(None)

    def _lose(self, why: str) -> None:
        if not self._lost.done():
            self._lost.set_result(why)


MOST_IN_FLIGHT = 20  # segments
Topic = Annotated[str, msgspec.Meta(pattern=r"^[\w./-]{1,200}\Z")]
# Each of a source's entities: its component, and the rest of its discovery message.
ENTITIES: dict[str, tuple[str, dict[str, str]]] = {
    "genre": ("sensor", {"value_template": "{{ value_json.label }}", "icon": "mdi:music"}),
    "style": ("sensor", {"value_template": "{{ value_json.style or '' }}", "icon": "mdi:tag"}),
    "title": ("sensor", {"value_template": "{{ (value_json.title or '')[:255] }}"}),
    "problem": (
        "binary_sensor",
        {
            "value_template": (
                "{{ 'ON' if value_json.status in ['stalled', 'dead_air'] else 'OFF' }}"
            ),
            "device_class": "problem",
        },
    ),
}


class MqttSettings(Settings, frozen=True):
    url: Text
    topic: Topic = "genrestream"
    node: Topic | None = None  # this daemon among several; by default from its host and sources
    discovery: bool = True
    discovery_topic: Topic = "homeassistant"

    def __post_init__(self) -> None:
        _broker(self.url)

    @property
    def destination(self) -> str:
        broker = _broker(self.url)
        return destination("mqtt", broker.hostname, broker.port, self.topic)


class Mqtt(Output):
    def __init__(self, settings: MqttSettings, live_state: LiveState) -> None:
        super().__init__(live_state)
        self._settings, self._broker = settings, _broker(settings.url)
        self._states: dict[str, dict[str, object]] = {}  # as last published
        self._outbox = live_state.outboxes[settings.destination]
        self._order = DeliveryOrder(self._outbox)
        self._announcement_failed = False  # on the last connection
        self._link: BrokerConnection | None = None  # while connected
        self.name = f"MQTT on {self._broker.hostname}"

    async def run(self) -> None:
        configured = [
            name for name, station in self.live_state.stations.items() if not station.added
        ]
        node = self._settings.node or _identifier(f"{socket.gethostname()} {configured}")
        self._availability = f"{self._settings.topic}/{node}/availability"
        connecting = asyncio.create_task(self._stay_connected())
        try:
            await asyncio.shield(connecting)
        finally:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._outbox.emptied(), FAREWELL_S)
            if self._link:  # otherwise the will has spoken
                farewell = self._link.publish(self._availability, "offline", retain=True)
                await asyncio.wait([farewell], timeout=FAREWELL_S)
            connecting.cancel()
            await asyncio.wait([connecting])

    def publish(self, event: Event) -> None:
        if isinstance(event, Segment):
            self._outbox.put(message_of(event))
        elif self._link:
            self._publish_state(event.source, self.live_state.stations[event.source])

    def notify(self, notice: QueuedMessage) -> None:
        self._outbox.put(notice)

    async def test(self, notice: QueuedMessage) -> None:
        if not (link := self._link):
            raise GenrestreamError(f"{self._broker.hostname} is not connected")
        await link.unless_lost(self._forward(link, notice))

    def sources_changed(self) -> None:
        if not self._link:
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
        # Under one name, a new connection ends the old one, whose will cannot then come late.
        name, delays = f"genrestream{secrets.token_hex(6)}", retry_delays()
        while True:
            link = BrokerConnection(
                self._broker, name, will=self._availability, on_message=self._on_message
            )
            try:
                await link.connected()
                delays = retry_delays()
                await self._use(link)
            except GenrestreamError as error:
                self.report(f"MQTT: {error}; events wait")
            finally:
                self._link = None
                link.close()
            await asyncio.sleep(next(delays))

    async def _use(self, link: BrokerConnection) -> None:
        """Publish until the connection is lost. Brokers hang up on a message that they refuse."""
        if self._announcement_failed:  # it may fail again, so the events that wait go first
            while messages := self._order.due():
                await self._deliver(link, messages)
        self._announcement_failed = True
        await link.unless_lost(self._announce(link))
        self._announcement_failed = False
        self.report(None)
        for turn in count():
            # The first events go singly, to tell which of them ended the last connection.
            waiting = self._order.wait(1 if turn < MOST_IN_FLIGHT else MOST_IN_FLIGHT)
            await self._deliver(link, await link.unless_lost(waiting))

    def _announce(self, link: BrokerConnection) -> asyncio.Future[None]:
        """Publish all that is retained. The result comes when the broker has the last of it."""
        self._link = link
        link.subscribe(f"{self._settings.discovery_topic}/status")
        self._states = {source: {} for source in self._states}  # the broker may have forgotten
        self.sources_changed()
        return link.publish(self._availability, "online", retain=True)

    async def _deliver(self, link: BrokerConnection, messages: list[QueuedMessage]) -> None:
        for id, acknowledged in [(m.id, self._forward(link, m)) for m in messages]:
            try:
                await link.unless_lost(acknowledged)
            except GenrestreamError:
                self._order.failed(id)
                raise
            self._order.finished(id)

    def _forward(self, link: BrokerConnection, message: QueuedMessage) -> asyncio.Future[None]:
        topic = self._topic(message.source, "alert" if alert_in(message) else "segment")
        return link.publish(topic, message.payload, retain=False)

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
        if self._link:
            self._link.publish(topic, payload, retain=True)


def _identifier(text: str) -> str:
    """Letters that any system accepts, and a hash for what they leave out."""
    letters = "_".join(re.findall("[a-z0-9]+", text.lower()))[:40]
    return f"{letters}_{hashlib.sha256(text.encode()).hexdigest()[:6]}"


def _broker(url: str) -> SplitResult:
    with suppress(ValueError):
        parts = urlsplit(url)
        if (
            parts.scheme in PORTS
            and parts.hostname
            and parts.hostname.encode("idna")
            and parts.port != 0
        ):
            return parts
    raise GenrestreamError("expected a URL such as mqtt:// or mqtts:// and then the broker")
