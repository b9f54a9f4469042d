"""Alerts, past and standing."""

from datetime import UTC, datetime
from sqlite3 import Connection
from typing import Any

from ..events import Alert


def save(connection: Connection, alert: Alert) -> None:
    times = {"started": alert.started.timestamp(), "ended": alert.ended and alert.ended.timestamp()}
    connection.execute(
        f"REPLACE INTO alerts VALUES (:{', :'.join(vars(alert))})",
        vars(alert) | times,
    )


def recent(connection: Connection, source: str, since: float) -> list[Alert]:
    """Those that stand, or have ended since then; oldest first."""
    query = "SELECT * FROM alerts WHERE source = ? AND coalesce(ended > ?, 1) ORDER BY started"
    return list(map(_alert, connection.execute(query, (source, since))))


def newest(connection: Connection, source: str | None, before: str, count: int) -> list[Alert]:
    """Those with an id below `before`."""
    query = "SELECT * FROM alerts WHERE id < ?1 AND (?2 IS NULL OR source = ?2) ORDER BY id DESC"
    return list(map(_alert, connection.execute(f"{query} LIMIT ?3", (before, source, count))))


def abandoned(connection: Connection, before: float) -> list[Alert]:
    """Return the standing alerts of sources that nobody has watched since then.

    Each is given the end that it should have: the last moment at which its source was watched.
    """
    query = """
        SELECT id, source, kind, started, max(
            started,
            ifnull((SELECT ended FROM segments WHERE source = own.source ORDER BY started DESC), 0),
            ifnull((SELECT ended FROM outages WHERE source = own.source ORDER BY started DESC), 0)
        ) AS watched_until, reason, times, 0
        FROM alerts AS own WHERE ended IS NULL AND watched_until < ?
    """
    return list(map(_alert, connection.execute(query, [before])))


def _alert(row: tuple[Any, ...]) -> Alert:
    id, source, kind, started, ended, reason, times, recovered = row
    end = datetime.fromtimestamp(ended, UTC) if ended else None
    start = datetime.fromtimestamp(started, UTC)
    return Alert(id, source, kind, start, end, reason, times, bool(recovered))
