"""A daemon's hold on the history.

The [history] table.
"""

import os
from collections.abc import Iterator, Set
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from sqlite3 import Connection, Error
from typing import Annotated, Any

from msgspec import Meta

from ..common.timing import GAP_S, JITTER_S
from ..defaults import Settings, Text
from ..errors import GenrestreamError
from ..events import Segment
from . import alerts
from .connections import checkpoint, default_path, explained, open_for_writing, transaction
from .locks import Claims, SharedLock
from .placing import Span, free_start, is_forgotten, part_id, source_hash, unforgotten
from .records import ModelName, Outage, QueuedMessage, RecordBatch
from .schema import DAY_S, overlapping

_WRITTEN = (
    *("source", "started", "ended", "state", "genre", "confidence", "sure", "title"),
    *("id", "model", "model_digest", "style", "style_sure", "bpm", "key", "advert", "signature"),
)
# REPLACE would delete the row first, and its corrections with it.
_SAVE_SEGMENT = f"""
    INSERT INTO segments ({", ".join(_WRITTEN)}) VALUES (:{", :".join(_WRITTEN)})
    ON CONFLICT (id) DO UPDATE SET {", ".join(f"{name} = :{name}" for name in _WRITTEN)}
"""


class Store:
    """For one thread at a time. Every method raises GenrestreamError if the file fails it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with closing(SharedLock(path)):  # from here on, the claims keep a restore away
            self._open()
            with explained("write", path):
                self.claims = Claims(path)

    def claim(self, sources: set[str], optional: Set[str] = frozenset()) -> frozenset[str]:
        """Become the only process that records these sources: all of them, or none.

        Returns those of the `optional` ones that another process has.
        """
        before = set(self.claims.held)
        with explained("write", self.path):
            taken = frozenset(source for source in sources if not self.claims.take(source))
        if taken - optional:
            self.claims.keep_only(before)
            raise GenrestreamError(
                f"another genrestream is recording {min(taken - optional)!r} in {self.path}: "
                f"stop it, give this source another name, or use --no-history"
            )
        with self.transaction() as connection:  # no record of theirs is open any more
            new = [[source_hash(source)] for source in sources - before - taken]
            connection.executemany("DELETE FROM forgotten WHERE source_hash = ?", new)
        return taken

    def save(self, batch: RecordBatch) -> bool:
        """Write all of it or nothing. Returns whether a segment was stored over older ones."""
        with self.transaction() as connection:
            overlaps = [_save_segment(connection, *record) for record in batch.segments.values()]
            for outage in batch.outages.values():
                _save_outage(connection, outage)
            for alert in batch.alerts.values():
                if not is_forgotten(connection, alert.source, alert.started.timestamp()):
                    alerts.save(connection, alert)
            for key, message in batch.messages.items():
                connection.execute("DELETE FROM outbox WHERE destination = ? AND id = ?", key)
                if message:
                    connection.execute("INSERT INTO outbox VALUES (?, ?, ?, ?)", (key[0], *message))
        return any(overlaps)

    def heard_until(self, source: str, now: float) -> float:
        """Where the source's latest segment ends, leaving aside any from a clock that ran ahead."""
        query = "SELECT ended FROM segments WHERE source = ? AND started <= ? ORDER BY started DESC"
        with self.reading() as connection:
            latest = connection.execute(f"{query} LIMIT 1", (source, now)).fetchone()
        return float(latest[0]) if latest else 0.0

    def undelivered(self, destination: str) -> list[QueuedMessage]:
        """What waits for a destination, but for the sources that another process records."""
        query = "SELECT id, source, payload FROM outbox WHERE destination = ? ORDER BY rowid"
        with self.reading() as connection:
            messages = [QueuedMessage(*row) for row in connection.execute(query, [destination])]
        taken = set(filter(self.is_recorded_elsewhere, {message.source for message in messages}))
        return [message for message in messages if message.source not in taken]

    def is_recorded_elsewhere(self, source: str) -> bool:
        with explained("read", self.path):
            before = set(self.claims.held)
            is_free = self.claims.take(source)
            self.claims.keep_only(before)
        return not is_free

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with explained("read", self.path):
            yield self._connection

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        if _identity(self.path) != self._identity:  # writes to a deleted file succeed, for nobody
            with suppress(Error):  # empty the log into the file, wherever that is now
                self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            self._connection.close()
            self._open()
        with transaction(self._connection, self.path):
            yield self._connection
        checkpoint(self._connection, self.path)

    def close(self) -> None:
        self._connection.close()
        self.claims.close()

    def _open(self) -> None:
        self._identity: object = "closed"
        self._connection = open_for_writing(self.path)
        self._identity = _identity(self.path)


def _identity(path: Path) -> int | None:
    return path.stat().st_ino if os.path.exists(path) else None


def insert_segment(
    connection: Connection, segment: Segment, model: ModelName, part: dict[str, object]
) -> None:
    """`part` gives the row's id and times."""
    row = vars(segment) | {"model": model.name, "model_digest": model.digest}
    connection.execute(_SAVE_SEGMENT, row | part)


def _save_segment(connection: Connection, segment: Segment, model: ModelName) -> bool:
    """Store a segment at the time that the clock gave it. Returns whether it overlaps older rows.

    That happens after the clock is set back. The older rows stay as they are, but are marked as
    superseded, so that reports count the newer ones for that time.
    """
    source, started, ended = segment.source, segment.started.timestamp(), segment.ended.timestamp()
    period = {"source": source, "since": started, "until": ended}
    query = overlapping("segments", "id, started, ended, superseded")
    older = []
    for id, other_start, other_end, superseded in connection.execute(query, period).fetchall():
        if str(id).partition(".")[0] == segment.id:
            continue
        if not superseded and other_start < started < other_end < min(started + GAP_S, ended):
            started = other_end  # two runs dated the same moment a little differently
        elif min(other_end, ended) - max(other_start, started) > JITTER_S:
            older.append([id])
    mark = "UPDATE segments SET superseded = 1 WHERE id = ? AND superseded IS NULL"
    connection.executemany(mark, older)
    for part in _parts(connection, "segments", source, segment.id, [(started, ended)]):
        part["started"] = free_start(connection, source, part["id"], part["started"])
        insert_segment(connection, segment, model, part)
    return bool(older)


def _save_outage(connection: Connection, outage: Outage) -> None:
    spans = [(outage.started, outage.ended)] * (outage.ended > outage.started)  # audio may fill it
    for part in _parts(connection, "outages", outage.source, outage.id, spans):
        connection.execute(
            "REPLACE INTO outages VALUES (:id, :source, :started, :ended, :reason)",
            outage._asdict() | part,
        )


def _parts(
    connection: Connection, table: str, source: str, id: str, spans: list[Span]
) -> list[dict[str, Any]]:
    """The id and times of each row to write for a record, once its other rows are cleared away."""
    spans = unforgotten(connection, source, spans)
    first = f"{id}." if spans else id  # "/" follows "."
    connection.execute(f"DELETE FROM {table} WHERE id >= ? AND id < ?", (first, f"{id}/"))
    return [
        {"id": part_id(id, number), "started": started, "ended": ended}
        for number, (started, ended) in enumerate(spans)
    ]


class HistorySettings(Settings, frozen=True):
    enabled: bool = True
    path: Text | None = None
    keep_days: Annotated[int, Meta(ge=0, le=36_500)] = 0  # for ever
    clips_mb: Annotated[float, Meta(ge=0, le=1e7)] = 2_000
    clips_days: Annotated[float, Meta(gt=0, le=36_500)] = 30

    @property
    def file(self) -> Path:
        return Path(self.path) if self.path else default_path()

    @property
    def clips_bytes(self) -> float:
        return self.clips_mb * 1e6

    @property
    def clips_s(self) -> float:
        """No clip outlasts its segment."""
        return DAY_S * min(self.clips_days, self.keep_days or self.clips_days)
