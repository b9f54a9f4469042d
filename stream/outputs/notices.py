"""Turns alerts into messages: JSON for programs, and sentences for people."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import msgspec

from ..common.calendars import Calendar
from ..common.text import printable
from ..events import Alert, Status, fields_of, timestamp
from ..store.records import QueuedMessage

MOST_SENTENCES = 15  # when more alerts come together, the rest get only a heading
SHORT_TITLE = "genrestream"
STARTS = {"down": "is down", "dead_air": "has dead air", "off_format": "is off format"}
ENDS = {"down": "is back", "dead_air": "has sound again", "off_format": "is back on format"}

Fits = Callable[[str, str], bool]  # whether a title and a body fit in one notification


def alert_message(alert: Alert, status: Status) -> QueuedMessage:
    """Return the JSON message that announces the start or the end of an alert.

    For a source that is down or has dead air, the message is a `status` event with an `alert`
    field. For other alerts, its type is `alert`.
    """
    head: dict[str, object] = {"type": "alert", "source": alert.source}
    if alert.kind in ("down", "dead_air"):
        head = {"type": "status"} | fields_of(status)
    payload = head | {"time": timestamp(datetime.now(UTC)), "alert": fields_of(alert)}
    id = f"{alert.id}-end" if alert.ended else alert.id
    return QueuedMessage(id, alert.source, msgspec.json.encode(payload).decode())


def alert_in(message: QueuedMessage) -> Alert | None:
    """Return the alert that a queued message carries, or None if the message is a segment."""
    return msgspec.json.decode(message.payload, type=_AlertField).alert


class _AlertField(msgspec.Struct):
    alert: Alert | None = None


class AlertLine(NamedTuple):
    """One alert, as a line of text in a notification."""

    id: str  # of its message in the outbox
    alert: Alert
    text: str


def group_lines(lines: Sequence[AlertLine], fits: Fits) -> list[list[AlertLine]]:
    """Group the lines, in order, into as few notifications as possible. No line is split."""
    groups: list[list[AlertLine]] = []
    for line in lines:
        if groups and fits(*_title_and_body([*groups[-1], line])):
            groups[-1].append(line)
        else:
            groups.append([line])
    return groups


def format_notification(lines: Sequence[AlertLine], fits: Fits) -> tuple[str, str]:
    """Return the title and body of a notification, shortening a body that does not fit."""
    title, body = _title_and_body(lines)
    if fits(title, body):
        return title, body
    length, shortened = len(body), body
    while length > 1 and not fits(SHORT_TITLE, shortened):
        length = length * 19 // 20
        shortened = f"{body[:length]}..."  # not "…": non-ASCII text lowers the limit of an SMS
    return SHORT_TITLE, shortened


def alert_heading(alert: Alert) -> str:
    """Return a short summary of an alert, such as "fm is down"."""
    if alert.kind == "test":
        return "a test"
    if alert.ended and not alert.recovered:
        return f"{alert.source} is no longer watched"
    return f"{alert.source} {(ENDS if alert.ended else STARTS)[alert.kind]}"


def alert_sentence(alert: Alert, calendar: Calendar) -> str:
    """Describe an alert in full, with its start in the calendar's time zone."""
    if alert.kind == "test":
        return alert.reason
    since = f"{calendar.local(alert.started.timestamp()):%d %b %H:%M %Z}"
    if not alert.ended:
        return printable(f"{alert_heading(alert)} since {since}: {alert.reason}")
    minutes, seconds = divmod(round((alert.ended - alert.started).total_seconds()), 60)
    length = (
        f"{minutes // 60} h {minutes % 60} min" if minutes >= 60 else f"{minutes} min {seconds} s"
    )
    again = f", and came {alert.times} times" * (alert.times > 1)
    return f"{alert_heading(alert)}. The trouble lasted {length} from {since}{again}."


def _title_and_body(lines: Sequence[AlertLine]) -> tuple[str, str]:
    subject = alert_heading(lines[0].alert) if len(lines) == 1 else f"{len(lines)} alerts"
    return f"{SHORT_TITLE}: {subject}", "\n".join(line.text for line in lines)
