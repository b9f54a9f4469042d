"""One connection to an MQTT broker.

A client that reconnects sends its unacknowledged messages again, perhaps after newer ones, and
the broker would retain the old. So each connection has a client of its own.
"""

import asyncio
import ssl
import sys
from collections.abc import Awaitable, Callable
from selectors import EVENT_READ, EVENT_WRITE, DefaultSelector
from types import SimpleNamespace
from typing import Any, TypeVar
from urllib.parse import SplitResult, unquote

import paho.mqtt.client
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from ..common.tls import tls_context, tls_failure
from ..errors import GenrestreamError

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


class Link:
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
