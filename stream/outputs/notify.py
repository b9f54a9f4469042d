"""Sends alerts to people by mail, chat or push notification, through Apprise."""

import asyncio
import logging
import time
from functools import cache
from typing import TYPE_CHECKING, Annotated, NamedTuple

from msgspec import Meta

from ..common.background import iterate_in_thread
from ..common.calendars import Calendar
from ..defaults import Settings, Text
from ..errors import GenrestreamError
from ..events import Alert
from ..store.records import QueuedMessage
from . import Output, notices
from .live_state import LiveState
from .notices import MOST_SENTENCES, AlertLine, alert_heading, alert_in, alert_sentence
from .outbox import destination

if TYPE_CHECKING:
    from apprise import Apprise

GATHER_S = 5  # alerts within this time are sent as one notification
LONGEST_BYTES = 2_000  # Discord's limit, used for every service, since one may relay to another
MARKUP_BYTES = 16  # room for the markup that Apprise may put around a title
RETRIES_S = (15, 60, 300, 900, 3600, 3600, 4 * 3600)  # the last is repeated during an outage

log = logging.getLogger("genrestream")


class NotifySettings(Settings, frozen=True):
    """The configuration of one `[[notify]]` table. `url` is an Apprise URL."""

    url: Text
    after_s: Annotated[float, Meta(ge=0, le=86_400)] = 30.0  # shorter alerts are not sent

    def __post_init__(self) -> None:
        _service(self.url)

    @property
    def destination(self) -> str:
        return destination("notify", self.url)


class _AlertBatch(NamedTuple):
    """The alerts of one notification. Each batch is retried separately, and blocks no other."""

    lines: list[AlertLine]
    created: float  # by the monotonic clock
    due: float = 0.0  # the time of the next attempt, by the same clock
    failures: int = 0


class Notify(Output):
    """An output that sends alerts to one Apprise service, in batches and with retries."""

    def __init__(self, settings: NotifySettings, live_state: LiveState) -> None:
        super().__init__(live_state)
        self._settings, self._service = settings, _service(settings.url)
        self.name = str(self._service[0].service_name)
        self._outbox = live_state.outboxes[settings.destination]
        self._outbox.takes_segments = False
        self._last_delivery = 0.0  # the last successful delivery, by the monotonic clock

    def notify(self, notice: QueuedMessage) -> None:
        alert = _alert(notice)
        if alert.ended and (alert.ended - alert.started).total_seconds() < self._settings.after_s:
            self._outbox.remove(alert.id)
        else:
            self._outbox.put(notice)

    async def test(self, notice: QueuedMessage) -> None:
        await self._send(self._lines([notice]))

    async def run(self) -> None:
        batches: list[_AlertBatch] = []  # oldest first
        while True:
            await self._outbox.filled()
            await asyncio.sleep(GATHER_S)
            batched = {line.id for batch in batches for line in batch.lines}
            unbatched = (m for m in self._outbox.oldest() if m.id not in batched)
            lines = self._lines([m for m in unbatched if self._is_due(_alert(m))])
            groups = notices.group_lines(lines, self._fits)
            batches += (_AlertBatch(group, time.monotonic()) for group in groups)
            sources = {line.alert.source for line in lines}
            batches = [left for batch in batches for left in await self._attempt(batch, sources)]

    async def _attempt(self, batch: _AlertBatch, new_sources: set[str]) -> list[_AlertBatch]:
        """Send the batch if it is due, and return the batches that remain to be retried.

        A batch is also tried early if one of its sources is in `new_sources`, which have newer
        alerts to send. That keeps each source's alerts in order.
        """
        if not (lines := [line for line in batch.lines if self._outbox.get(line.id)]):
            return []
        is_early = time.monotonic() < batch.due
        if is_early and new_sources.isdisjoint(line.alert.source for line in lines):
            return [batch]
        try:
            await self._send(lines)
        except GenrestreamError as error:
            if is_early or not self._should_give_up(batch):
                self.report(f"{error}; alerts wait")
                return [batch] if is_early else _split_for_retry(batch._replace(lines=lines))
            log.error("%s; %d alerts are given up", error, len(lines))
            lost = True
        else:
            self.report(None)
            self._last_delivery, lost = time.monotonic(), False
        for line in lines:
            self._outbox.remove(line.id, lost=lost)
        return []

    def _should_give_up(self, batch: _AlertBatch) -> bool:
        """Return whether to give up on a batch that has failed again.

        While the remote service accepts nothing, it may be down, so the batch keeps waiting. That
        does not apply with several recipients: one recipient's refusal looks like an outage, but
        the others would get a copy at every retry.
        """
        recipients = sum(len(plugin) for plugin in self._service)
        may_be_away = self._last_delivery < batch.created and recipients <= 1
        return batch.failures >= len(RETRIES_S) and not may_be_away

    def _is_due(self, alert: Alert) -> bool:
        """Return whether an alert has ended, or has lasted long enough to be sent."""
        age_s = time.time() - alert.started.timestamp()
        return bool(alert.ended) or not 0 <= age_s < self._settings.after_s

    def _lines(self, messages: list[QueuedMessage]) -> list[AlertLine]:
        lines: list[AlertLine] = []
        for message in messages:
            alert, station = _alert(message), self.live_state.stations.get(message.source)
            calendar = station.settings.calendar if station else Calendar()
            is_brief = len(lines) >= MOST_SENTENCES
            text = alert_heading(alert) if is_brief else alert_sentence(alert, calendar)
            lines.append(AlertLine(message.id, alert, text))
        return lines

    def _fits(self, title: str, body: str) -> bool:
        """Return whether the service accepts this title and body as a single message.

        Apprise can split a message itself, but does not report which parts were delivered. Services
        measure length differently, so this uses the strictest way: bytes, including the title.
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

    async def _send(self, lines: list[AlertLine]) -> None:
        from apprise import NotifyFormat, NotifyType

        all_well = all(line.alert.recovered for line in lines)
        kind = NotifyType.SUCCESS if all_well else NotifyType.WARNING
        title, body = notices.format_notification(lines, self._fits)
        # A generator, so that the blocking call happens in the thread.
        attempt = (bool(self._service.notify(body, title, kind, NotifyFormat.TEXT)) for _ in [0])
        if not all([delivered async for delivered in iterate_in_thread(attempt)]):
            raise GenrestreamError(f"{self.name} did not take the message: check its URL")


def _split_for_retry(failed: _AlertBatch) -> list[_AlertBatch]:
    """Split a failed batch in two, and schedule the retry of both halves.

    Apprise does not say why a message failed, so its length or one of its lines may be the cause.
    """
    due = time.monotonic() + RETRIES_S[min(failed.failures, len(RETRIES_S) - 1)]
    middle = (len(failed.lines) + 1) // 2
    halves = filter(None, (failed.lines[:middle], failed.lines[middle:]))
    return [_AlertBatch(half, failed.created, due, failed.failures + 1) for half in halves]


def _alert(message: QueuedMessage) -> Alert:
    alert = alert_in(message)
    assert alert
    return alert


@cache
def _service(url: str) -> "Apprise":
    """Return the Apprise object for a URL. Raises GenrestreamError if the URL is invalid."""
    from apprise import Apprise

    logging.getLogger("apprise").disabled = True  # its log lines would reveal the URL
    if not (service := Apprise()).add(url):
        raise GenrestreamError(
            "expected one of Apprise's URLs, such as mailto://, tgram:// or slack:// "
            "with all of its parts"
        )
    return service
