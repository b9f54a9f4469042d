"""Posts segments and alerts to a URL."""

import asyncio
from contextlib import suppress

from ..errors import GenrestreamError
from ..events import Event, Segment, Status, to_json
from ..http_client import request, split_url
from ..settings import Settings, Text
from .board import Board
from .output import Output

TIMEOUT_S = 10
RETRY_DELAYS_S = (1, 5, 25)
MOST_WAITING = 1_000  # beyond this, the oldest is dropped
FAREWELL_S = 2  # for what still waits when the daemon stops
ALERTS = ("stalled", "dead_air")


class WebhookSettings(Settings, frozen=True):
    url: Text
    segments: bool = True
    alerts: bool = True

    def __post_init__(self) -> None:
        split_url(self.url)


class Webhook(Output):
    def __init__(self, settings: WebhookSettings, board: Board) -> None:
        super().__init__(board)
        self._settings = settings
        self._host = split_url(settings.url).hostname
        self._waiting = asyncio.Queue[Event](MOST_WAITING)
        self._alerts: dict[str, str] = {}  # those that stand, by source

    def publish(self, event: Event) -> None:
        if isinstance(event, Segment):
            wanted = self._settings.segments
        else:
            wanted = isinstance(event, Status) and self._settings.alerts and self._is_news(event)
        if wanted:
            if self._waiting.full():
                self._waiting.get_nowait()
                self.board.losses["webhook"] += 1
            self._waiting.put_nowait(event)

    def _is_news(self, event: Status) -> bool:
        """Whether an alert starts or ends."""
        standing = self._alerts.pop(event.source, None)
        if event.status in ALERTS:
            self._alerts[event.source] = event.status
        return standing != self._alerts.get(event.source)

    async def run(self) -> None:
        delivering = None
        try:
            while True:
                delivering = asyncio.create_task(self._deliver(await self._waiting.get()))
                await asyncio.shield(delivering)
        finally:
            with suppress(TimeoutError):
                async with asyncio.timeout(FAREWELL_S):
                    if delivering:
                        await delivering
                    while not self._waiting.empty():
                        await self._post(self._waiting.get_nowait())

    async def _deliver(self, event: Event) -> None:
        for delay in RETRY_DELAYS_S:
            if await self._post(event):
                return
            await asyncio.sleep(delay)
        self.board.losses["webhook"] += not await self._post(event)

    async def _post(self, event: Event) -> bool:
        """Post once; False if it is worth trying again."""
        headers, body = {"Content-Type": "application/json"}, to_json(event).encode()
        try:
            async with (
                asyncio.timeout(TIMEOUT_S),
                request("POST", self._settings.url, headers, body) as reply,
            ):
                status = reply.status
        except (GenrestreamError, TimeoutError) as error:
            self.report(f"webhook: {str(error) or f'{self._host} does not answer'}")
            return False
        self.report(None if status < 300 else f"webhook: {self._host} answered HTTP {status}")
        if status >= 500 or status in (408, 429):
            return False
        self.board.losses["webhook"] += status >= 300
        return True
