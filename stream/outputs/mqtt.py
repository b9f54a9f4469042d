"""Publishes to an MQTT broker, with Home Assistant's discovery."""

import asyncio
import hashlib
import re
import secrets
import socket
from contextlib import suppress
from itertools import count
from typing import Annotated
from urllib.parse import SplitResult, urlsplit

import msgspec

from ..common.settings import Settings, Text
from ..errors import GenrestreamError
from ..events import Event, Segment
from ..service.board import Board, Station
from ..store.records import Message
from .delivery import DeliveryOrder
from .mqtt_link import PORTS, Link
from .notices import alert_in
from .outbox import destination, message_of
from .output import FAREWELL_S, Output, retry_delays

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
    def __init__(self, settings: MqttSettings, board: Board) -> None:
        super().__init__(board)
        self._settings, self._broker = settings, _broker(settings.url)
        self._states: dict[str, dict[str, object]] = {}  # as last published
        self._outbox = board.outboxes[settings.destination]
        self._order = DeliveryOrder(self._outbox)
        self._announcement_failed = False  # on the last connection
        self._link: Link | None = None  # while connected
        self.name = f"MQTT on {self._broker.hostname}"

    async def run(self) -> None:
        configured = [name for name, station in self.board.stations.items() if not station.added]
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
            self._publish_state(event.source, self.board.stations[event.source])

    def notify(self, notice: Message) -> None:
        self._outbox.put(notice)

    async def test(self, notice: Message) -> None:
        if not (link := self._link):
            raise GenrestreamError(f"{self._broker.hostname} is not connected")
        await link.unless_lost(self._forward(link, notice))

    def sources_changed(self) -> None:
        if not self._link:
            return
        for source in self._states.keys() - self.board.stations.keys():
            del self._states[source]
            for topic in (*self._discovery(source), self._topic(source, "state")):
                self._send(topic, b"")
        for source, station in self.board.stations.items():
            for topic, message in self._discovery(source).items():
                self._send(topic, msgspec.json.encode(message))
            self._publish_state(source, station)

    async def _stay_connected(self) -> None:
        # Under one name, a new connection ends the old one, whose will cannot then come late.
        name, delays = f"genrestream{secrets.token_hex(6)}", retry_delays()
        while True:
            link = Link(self._broker, name, will=self._availability, on_message=self._on_message)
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

    async def _use(self, link: Link) -> None:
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

    def _announce(self, link: Link) -> asyncio.Future[None]:
        """Publish all that is retained. The result comes when the broker has the last of it."""
        self._link = link
        link.subscribe(f"{self._settings.discovery_topic}/status")
        self._states = {source: {} for source in self._states}  # the broker may have forgotten
        self.sources_changed()
        return link.publish(self._availability, "online", retain=True)

    async def _deliver(self, link: Link, messages: list[Message]) -> None:
        for id, acknowledged in [(m.id, self._forward(link, m)) for m in messages]:
            try:
                await link.unless_lost(acknowledged)
            except GenrestreamError:
                self._order.failed(id)
                raise
            self._order.finished(id)

    def _forward(self, link: Link, message: Message) -> asyncio.Future[None]:
        topic = self._topic(message.source, "alert" if alert_in(message) else "segment")
        return link.publish(topic, message.payload, retain=False)

    def _on_message(self, payload: bytes) -> None:
        if payload == b"online":  # Home Assistant has started
            self.sources_changed()

    def _publish_state(self, source: str, station: Station) -> None:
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
