"""Tells people of alerts by mail, chat or push, through Apprise."""

import asyncio
import logging
import time
from functools import cache
from typing import TYPE_CHECKING, Annotated, NamedTuple

from msgspec import Meta

from ..common.calendars import Calendar
from ..defaults import Settings, Text
from ..errors import GenrestreamError
from ..events import Alert
from ..sources.inlet import in_thread
from ..store.records import QueuedMessage
from . import Output
from .live_state import LiveState
from .notices import MOST_SENTENCES, Line, alert_in, heading, notification, packed, sentence
from .outbox import destination

if TYPE_CHECKING:
    from apprise import Apprise

GATHER_S = 5  # stations that fail together make one message
LONGEST_BYTES = 2_000  # Discord's limit; it holds for all, since a relay may pass a message on
MARKUP_BYTES = 16  # that Apprise may put around a title
RETRIES_S = (15, 60, 300, 900, 3600, 3600, 4 * 3600)  # the last is repeated during an outage

log = logging.getLogger("genrestream")


class NotifySettings(Settings, frozen=True):
    url: Text
    after_s: Annotated[float, Meta(ge=0, le=86_400)] = 30.0  # shorter troubles wake nobody

    def __post_init__(self) -> None:
        _service(self.url)

    @property
    def destination(self) -> str:
        return destination("notify", self.url)


class AlertBatch(NamedTuple):
    """The alerts of one notification. Each batch is retried by itself, and holds up no other."""

    lines: list[Line]
    made: float  # by the monotonic clock
    due: float = 0.0  # by the same clock
    failures: int = 0


class Notify(Output):
    def __init__(self, settings: NotifySettings, live_state: LiveState) -> None:
        super().__init__(live_state)
        self._settings, self._service = settings, _service(settings.url)
        self.name = str(self._service[0].service_name)
        self._outbox = live_state.outboxes[settings.destination]
        self._outbox.takes_segments = False
        self._last_taken = 0.0  # when the service took a message, by the monotonic clock

    def notify(self, notice: QueuedMessage) -> None:
        alert = _alert(notice)
        if alert.ended and (alert.ended - alert.started).total_seconds() < self._settings.after_s:
            self._outbox.remove(alert.id)
        else:
            self._outbox.put(notice)

    async def test(self, notice: QueuedMessage) -> None:
        await self._send(self._lines([notice]))

    async def run(self) -> None:
        batches: list[AlertBatch] = []  # oldest first
        while True:
            await self._outbox.filled()
            await asyncio.sleep(GATHER_S)
            batched = {line.id for batch in batches for line in batch.lines}
            unbatched = (m for m in self._outbox.oldest() if m.id not in batched)
            lines = self._lines([m for m in unbatched if self._is_due(_alert(m))])
            batches += (AlertBatch(group, time.monotonic()) for group in packed(lines, self._fits))
            sources = {line.alert.source for line in lines}
            batches = [left for batch in batches for left in await self._attempt(batch, sources)]

    async def _attempt(self, batch: AlertBatch, sources_with_news: set[str]) -> list[AlertBatch]:
        """Send the batch if it is due, and return what is left of it.

        A source's alerts that wait are also tried just before its news, to keep them in order.
        """
        if not (lines := [line for line in batch.lines if self._outbox.get(line.id)]):
            return []
        is_early = time.monotonic() < batch.due
        if is_early and sources_with_news.isdisjoint(line.alert.source for line in lines):
            return [batch]
        try:
            await self._send(lines)
        except GenrestreamError as error:
            if is_early or not self._is_hopeless(batch):
                self.report(f"{error}; alerts wait")
                return [batch] if is_early else _halved(batch._replace(lines=lines))
            log.error("%s; %d alerts are given up", error, len(lines))
            lost = True
        else:
            self.report(None)
            self._last_taken, lost = time.monotonic(), False
        for line in lines:
            self._outbox.remove(line.id, lost=lost)
        return []

    def _is_hopeless(self, batch: AlertBatch) -> bool:
        """Whether to give a batch up. While the service takes nothing at all, it keeps waiting.

        A refusal by one of several recipients looks like an outage, but the others get each
        attempt, so those attempts must end.
        """
        recipients = sum(len(plugin) for plugin in self._service)
        may_be_away = self._last_taken < batch.made and recipients <= 1
        return batch.failures >= len(RETRIES_S) and not may_be_away

    def _is_due(self, alert: Alert) -> bool:
        age_s = time.time() - alert.started.timestamp()
        return bool(alert.ended) or not 0 <= age_s < self._settings.after_s

    def _lines(self, notices: list[QueuedMessage]) -> list[Line]:
        lines: list[Line] = []
        for notice in notices:
            alert, station = _alert(notice), self.live_state.stations.get(notice.source)
            calendar = station.settings.calendar if station else Calendar()
            text = sentence(alert, calendar) if len(lines) < MOST_SENTENCES else heading(alert)
            lines.append(Line(notice.id, alert, text))
        return lines

    def _fits(self, title: str, body: str) -> bool:
        """Whether the service takes that as one message.

        Apprise can split a message too, but does not say which of its parts were taken. The title
        always counts towards the length, and bytes count, since that satisfies every service.
        """
        from apprise import NotifyFormat
        from apprise.conversion import convert_between

        plugin, text = self._service[0], f"{title}\r\n{body}"
        formats = (NotifyFormat.TEXT, plugin.notify_format)
        converted = convert_between(*formats, text)  # type: ignore[no-untyped-call]
        has_title = plugin.title_maxlen > 0
        return (
            len(converted.encode()) + MARKUP_BYTES <= min(plugin.body_maxlen, LONGEST_BYTES)
            and not 0 < plugin.title_maxlen < len(title.encode())
            and not 0 < plugin.body_max_line_count <= (body if has_title else text).count("\n")
        )

    async def _send(self, lines: list[Line]) -> None:
        from apprise import NotifyFormat, NotifyType

        all_well = all(line.alert.recovered for line in lines)
        kind = NotifyType.SUCCESS if all_well else NotifyType.WARNING
        attempt = (
            bool(self._service.notify(body, title, kind, NotifyFormat.TEXT))
            for title, body in [notification(lines, self._fits)]
        )
        if not all([taken async for taken in in_thread(attempt)]):
            raise GenrestreamError(f"{self.name} did not take the message: check its URL")


def _halved(failed: AlertBatch) -> list[AlertBatch]:
    """Apprise does not say why a message failed, so its length or one line may be the cause."""
    due = time.monotonic() + RETRIES_S[min(failed.failures, len(RETRIES_S) - 1)]
    middle = (len(failed.lines) + 1) // 2
    halves = filter(None, (failed.lines[:middle], failed.lines[middle:]))
    return [AlertBatch(half, failed.made, due, failed.failures + 1) for half in halves]


def _alert(message: QueuedMessage) -> Alert:
    alert = alert_in(message)
    assert alert
    return alert


@cache
def _service(url: str) -> "Apprise":
    from apprise import Apprise

    logging.getLogger("apprise").disabled = True  # its lines quote the URL
    if not (service := Apprise()).add(url):
        raise GenrestreamError(
            "expected one of Apprise's URLs, such as mailto://, tgram:// or slack:// "
            "with all of its parts"
        )
    return service
