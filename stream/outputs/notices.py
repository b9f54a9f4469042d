"""An alert's start or end, as it is sent.

Alerts in words, packed into notifications that a service can take.
"""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import msgspec

from ..common.calendars import Calendar
from ..common.text import printable
from ..events import Alert, Status, fields_of, timestamp
from ..store.records import QueuedMessage


def notice(alert: Alert, status: Status) -> QueuedMessage:
    """For a source that is down or has dead air, it is the source's status with the alert in it."""
    head: dict[str, object] = {"type": "alert", "source": alert.source}
    if alert.kind in ("down", "dead_air"):
        head = {"type": "status"} | fields_of(status)
    payload = head | {"time": timestamp(datetime.now(UTC)), "alert": fields_of(alert)}
    id = f"{alert.id}-end" if alert.ended else alert.id
    return QueuedMessage(id, alert.source, msgspec.json.encode(payload).decode())


def alert_in(message: QueuedMessage) -> Alert | None:
    return msgspec.json.decode(message.payload, type=_Carrier).alert


class _Carrier(msgspec.Struct):
    alert: Alert | None = None


MOST_SENTENCES = 15  # of the alerts that come together; the others are only named
SHORT_TITLE = "genrestream"
STARTS = {"down": "is down", "dead_air": "has dead air", "off_format": "is off format"}
ENDS = {"down": "is back", "dead_air": "has sound again", "off_format": "is back on format"}


class Line(NamedTuple):
    id: str  # in the outbox
    alert: Alert
    text: str


Fits = Callable[[str, str], bool]  # whether a service takes that title and body as one message


def packed(lines: Sequence[Line], fits: Fits) -> list[list[Line]]:
    """Group the lines, in order, into as few notifications as possible. No line is divided."""
    groups: list[list[Line]] = []
    for line in lines:
        if groups and fits(*_title_and_body([*groups[-1], line])):
            groups[-1].append(line)
        else:
            groups.append([line])
    return groups


def notification(lines: Sequence[Line], fits: Fits) -> tuple[str, str]:
    """Return the title and the body of a group. A line that is too long by itself is cut."""
    title, body = _title_and_body(lines)
    if fits(title, body):
        return title, body
    length, shortened = len(body), body
    while length > 1 and not fits(SHORT_TITLE, shortened):
        length = length * 19 // 20
        shortened = f"{body[:length]}..."  # in ASCII, since any other character shortens an SMS
    return SHORT_TITLE, shortened


def heading(alert: Alert) -> str:
    if alert.kind == "test":
        return "a test"
    if alert.ended and not alert.recovered:
        return f"{alert.source} is no longer watched"
    return f"{alert.source} {(ENDS if alert.ended else STARTS)[alert.kind]}"


def sentence(alert: Alert, calendar: Calendar) -> str:
    if alert.kind == "test":
        return alert.reason
    since = f"{calendar.local(alert.started.timestamp()):%d %b %H:%M %Z}"
    if not alert.ended:
        return printable(f"{heading(alert)} since {since}: {alert.reason}")
    minutes, seconds = divmod(round((alert.ended - alert.started).total_seconds()), 60)
    length = (
        f"{minutes // 60} h {minutes % 60} min" if minutes >= 60 else f"{minutes} min {seconds} s"
    )
    again = f", and came {alert.times} times" * (alert.times > 1)
    return f"{heading(alert)}. The trouble lasted {length} from {since}{again}."


def _title_and_body(lines: Sequence[Line]) -> tuple[str, str]:
    subject = heading(lines[0].alert) if len(lines) == 1 else f"{len(lines)} alerts"
    return f"{SHORT_TITLE}: {subject}", "\n".join(line.text for line in lines)
