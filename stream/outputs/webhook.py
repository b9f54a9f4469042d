"""Posts segments and alerts to a URL, as JSON."""

import asyncio
import logging

from ..common.urls import split_url
from ..defaults import Settings, Text
from ..errors import GenrestreamError
from ..events import Event, Segment
from ..store.records import QueuedMessage
from . import SHUTDOWN_GRACE_S, Output, retry_delays
from .live_state import LiveState
from .outbox import DeliveryOrder, destination, segment_message

TIMEOUT_S = 10
REFUSALS = (400, 409, 413, 415, 422)  # HTTP statuses that reject one event permanently
UNAVAILABLE = (401, 404, 429, 503)  # HTTP statuses that would be the same for any event

log = logging.getLogger("genrestream")


class WebhookSettings(Settings, frozen=True):
    """The configuration of one `[[webhook]]` table."""

    url: Text
    segments: bool = True
    alerts: bool = True
    name: Text | None = None  # identifies its outbox; by default, the URL does

    def __post_init__(self) -> None:
        split_url(self.url)

    @property
    def destination(self) -> str:
        url = split_url(self.url)  # a new password or token keeps the same outbox
        return destination("webhook", self.name or (url.hostname, url.port, url.path))


class Webhook(Output):
    """An output that posts each segment and alert, and retries until the receiver accepts it."""

    def __init__(self, settings: WebhookSettings, live_state: LiveState) -> None:
        super().__init__(live_state)
        self._settings = settings
        self._host = split_url(settings.url).hostname
        self._outbox = live_state.outboxes[settings.destination]
        self._outbox.takes_segments = settings.segments
        self.name = f"Webhook on {self._host}" if settings.alerts else None

    def publish(self, event: Event) -> None:
        if isinstance(event, Segment) and self._settings.segments:
            self._outbox.put(segment_message(event))

    def notify(self, notice: QueuedMessage) -> None:
        if self._settings.alerts:
            self._outbox.put(notice)

    async def test(self, notice: QueuedMessage) -> None:
        if (status := await self._post(notice.payload)) >= 300:
            raise GenrestreamError(f"{self._host} answered HTTP {status}")

    async def run(self) -> None:
        delivering = asyncio.create_task(self._deliver())
        try:
            await asyncio.shield(delivering)
        finally:
            await self._outbox.drain(SHUTDOWN_GRACE_S)
            delivering.cancel()

    async def _deliver(self) -> None:
        order, delays = DeliveryOrder(self._outbox), retry_delays()
        while True:
            (message,) = await order.wait()
            status = await self._attempt(message.payload)
            if status in REFUSALS:
                log.warning("webhook: %s refused an event with HTTP %s", self._host, status)
            if status and (status < 300 or status in REFUSALS):
                order.finished(message.id, lost=status in REFUSALS)
                delays = retry_delays()
            else:
                order.failed(message.id, away=status in UNAVAILABLE)
                if not order.is_probing:
                    await asyncio.sleep(next(delays))

    async def _attempt(self, payload: str) -> int | None:
        """Post a message and log any problem. Return the HTTP status, or None without a reply."""
        try:
            status = await self._post(payload)
        except GenrestreamError as error:
            self.report(f"webhook: {error}; events wait")
            return None
        waits = status >= 300 and status not in REFUSALS
        self.report(f"webhook: {self._host} answered HTTP {status}; events wait" if waits else None)
        return status

    async def _post(self, payload: str) -> int:
        from ..common.http_client import HttpClient  # slow to load, and many daemons post nothing

        headers = {"Content-Type": "application/json"}
        try:
            async with (
                asyncio.timeout(TIMEOUT_S),
                HttpClient() as client,
                client.request("POST", self._settings.url, headers, payload.encode()) as reply,
            ):
                return reply.status
        except TimeoutError as error:
            raise GenrestreamError(f"{self._host} does not answer") from error
