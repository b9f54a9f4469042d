"""Publishes to an MQTT broker, with Home Assistant's discovery."""

import asyncio
import hashlib
import re
import socket
from collections import deque
from contextlib import suppress
from typing import Annotated, Any
from urllib.parse import SplitResult, unquote, urlsplit

import msgspec
from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion

from ..errors import GenrestreamError
from ..events import Event, Segment, to_json
from ..http_client import tls_context
from ..settings import Settings, Text
from .board import Board, Station
from .output import Output

PORTS = {"mqtt": 1883, "mqtts": 8883}
MOST_WAITING = 5_000  # segments, while the broker is away; beyond this, the oldest is dropped
Topic = Annotated[str, msgspec.Meta(pattern=r"^[\w./-]{1,200}\Z")]
# Each of a source's entities: its component, and the rest of its discovery message.
ENTITIES: dict[str, tuple[str, dict[str, str]]] = {
    "genre": ("sensor", {"value_template": "{{ value_json.label }}", "icon": "mdi:music"}),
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


class Mqtt(Output):
    def __init__(self, settings: MqttSettings, board: Board) -> None:
        super().__init__(board)
        self._settings, self._broker = settings, _broker(settings.url)
        self._states: dict[str, dict[str, object]] = {}  # as last published
        self._client = Client(CallbackAPIVersion.VERSION2)
        self._segments: deque[Segment] = deque(maxlen=MOST_WAITING)
        self._connected = False

    async def run(self) -> None:
        client, broker, loop = self._client, self._broker, asyncio.get_running_loop()
        node = self._settings.node or _identifier(
            f"{socket.gethostname()} {[*self.board.stations]}"
        )
        self._availability = f"{self._settings.topic}/{node}/availability"

        def on_loop(method: Any) -> Any:
            return lambda _client, _data, *arguments: loop.call_soon_threadsafe(method, *arguments)

        client.on_connect, client.on_message = on_loop(self._on_connect), on_loop(self._on_message)
        client.on_disconnect = client.on_connect_fail = on_loop(self._on_loss)
        client.suppress_exceptions = True  # the loop may have closed
        if broker.username is not None:
            client.username_pw_set(unquote(broker.username), unquote(broker.password or ""))
        if broker.scheme == "mqtts":
            client.tls_set_context(tls_context())
        client.will_set(self._availability, "offline", qos=1, retain=True)
        client.reconnect_delay_set(1, 30)
        client.connect_async(broker.hostname or "", broker.port or PORTS[broker.scheme])
        client.loop_start()
        try:
            await super().run()
        finally:
            client.on_disconnect = None
            farewell = client.publish(self._availability, "offline", qos=1, retain=True)
            with suppress(RuntimeError, ValueError):  # not connected: the will has spoken
                await asyncio.to_thread(farewell.wait_for_publish, 2)
            client.disconnect()

    def publish(self, event: Event) -> None:
        if isinstance(event, Segment):
            self.board.losses["mqtt"] += len(self._segments) == MOST_WAITING
            self._segments.append(event)
            self._send_segments()
        elif self._connected:
            self._publish_state(event.source, self.board.stations[event.source])

    def sources_changed(self) -> None:
        if not self._connected:
            return
        for source in self._states.keys() - self.board.stations.keys():
            del self._states[source]
            for topic in (*self._discovery(source), self._topic(source, "state")):
                self._send(topic, b"")
        for source, station in self.board.stations.items():
            for topic, message in self._discovery(source).items():
                self._send(topic, msgspec.json.encode(message))
            self._publish_state(source, station)

    def _on_connect(self, _flags: object, reason: Any, _properties: object) -> None:
        if reason.is_failure:
            return self.report(f"MQTT: {self._broker.hostname} refuses the connection: {reason}")
        self.report(None)
        self._connected = True
        self._client.subscribe(f"{self._settings.discovery_topic}/status")
        self._send(self._availability, "online")
        self._send_segments()
        self._states = {source: {} for source in self._states}  # the broker may have forgotten
        return self.sources_changed()

    def _on_loss(self, *_: object) -> None:
        if self._connected or not self._trouble:
            self.report(f"MQTT: cannot reach {self._broker.hostname}; trying again")
        self._connected = False

    def _on_message(self, message: MQTTMessage) -> None:
        if message.payload == b"online":  # Home Assistant has started
            self.sources_changed()

    def _send_segments(self) -> None:
        while self._connected and self._segments:
            segment = self._segments.popleft()
            self._send(self._topic(segment.source, "segment"), to_json(segment), retain=False)

    def _publish_state(self, source: str, station: Station) -> None:
        prediction = station.prediction
        state: dict[str, object] = {
            "label": station.label,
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

    def _send(self, topic: str, payload: str | bytes, *, retain: bool = True) -> None:
        self._client.publish(topic, payload, qos=1, retain=retain)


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
    raise GenrestreamError("expected a URL such as mqtt://user:password@host:1883, or mqtts://...")
