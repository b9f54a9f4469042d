"""The store of segments, in SQLite, and the questions that it answers."""

import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from .errors import GenrestreamError
from .events import Segment, State, label
from .files import data_folder

VERSION = 1
APPLICATION_ID = 0x47535452  # "GSTR"
OFF_AIR = "off air"
SCHEMA = """
CREATE TABLE segments (
    source TEXT NOT NULL,
    started REAL NOT NULL,  -- Unix time
    ended REAL NOT NULL,
    state TEXT NOT NULL,
    genre TEXT,
    confidence REAL NOT NULL,
    sure INTEGER NOT NULL,
    title TEXT,
    PRIMARY KEY (source, started)
) WITHOUT ROWID
"""


class Row(NamedTuple):
    source: str
    started: datetime
    ended: datetime
    state: State
    genre: str | None
    confidence: float
    sure: bool
    title: str | None

    @property
    def seconds(self) -> float:
        return (self.ended - self.started).total_seconds()


def default_path() -> Path:
    return data_folder() / "history.sqlite"


def save(path: Path, segments: Iterable[Segment], *, forget: dict[str, datetime]) -> None:
    """Write segments in one transaction, and delete each source's that ended before its date.

    A segment takes the place of what was stored of it while it was open.
    """
    rows = [
        (
            s.source,
            s.started.timestamp(),
            s.ended.timestamp(),
            s.state,
            s.genre,
            s.confidence,
            s.sure,
            s.title,
        )
        for s in segments
    ]
    with _connected(path, writing=True) as store:
        store.executemany("REPLACE INTO segments VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows)
        store.executemany(
            "DELETE FROM segments WHERE source = :source AND started < :date AND ended < :date",
            [{"source": source, "date": date.timestamp()} for source, date in forget.items()],
        )


def sources(path: Path) -> list[str]:
    names = [""]
    with _connected(path, writing=False) as store:
        # Hopping from name to name along the key spares reading every row.
        query = "SELECT min(source) FROM segments WHERE source > ?"
        while name := store.execute(query, names[-1:]).fetchone()[0]:
            names.append(name)
    return names[1:]


def played(path: Path, source: str, since: datetime, until: datetime) -> list[Row]:
    """A source's segments within a period, cut to fit it."""
    period = {"source": source, "since": since.timestamp(), "until": until.timestamp()}
    query = """
        SELECT max(started, :since), min(ended, :until), state, genre, confidence, sure, title
        FROM segments
        WHERE source = :source AND started < :until AND ended > :since AND started >= coalesce(
            (SELECT max(started) FROM segments WHERE source = :source AND started <= :since), :since
        )
        ORDER BY started
    """
    with _connected(path, writing=False) as store:
        return [
            Row(source, _time(started), _time(ended), state, genre, confidence, bool(sure), title)
            for started, ended, state, genre, confidence, sure, title in store.execute(
                query, period
            )
        ]


def seconds_by_label(rows: list[Row], since: datetime, until: datetime) -> dict[str, float]:
    """How a period divides into genres, `unsure`, the other states and OFF_AIR, longest first."""
    seconds: dict[str, float] = Counter()  # type: ignore[assignment]
    covered = since.timestamp()
    for row in rows:
        started, ended = max(row.started.timestamp(), covered), max(row.ended.timestamp(), covered)
        seconds[OFF_AIR] += started - covered
        seconds[label(row)] += ended - started
        covered = ended
    seconds[OFF_AIR] += until.timestamp() - covered
    return {name: s for name, s in sorted(seconds.items(), key=lambda item: -item[1]) if s > 1e-3}


@contextmanager
def _connected(path: Path, *, writing: bool) -> Iterator[sqlite3.Connection]:
    try:
        if writing:
            path.parent.mkdir(parents=True, exist_ok=True)
        elif not path.exists():
            raise GenrestreamError(
                f"there is no history in {path}: `listen` writes it, or name one with --file"
            )
        with closing(sqlite3.connect(path, timeout=10)) as store, store:
            store.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
            _check_schema(store, path, writing=writing)
            yield store
    except (sqlite3.Error, OSError) as error:
        raise GenrestreamError(
            f"cannot {'write' if writing else 'read'} the history in {path}: "
            f"{getattr(error, 'strerror', error)}"
        ) from error


def _check_schema(store: sqlite3.Connection, path: Path, *, writing: bool) -> None:
    if writing and not store.execute("SELECT 1 FROM sqlite_master").fetchone():
        store.execute(SCHEMA)
        store.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        store.execute(f"PRAGMA user_version = {VERSION}")
    if store.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
        raise GenrestreamError(f"{path} is not a genrestream history: name another file")
    if (version := store.execute("PRAGMA user_version").fetchone()[0]) != VERSION:
        raise GenrestreamError(
            f"the history in {path} has version {version}, which is unknown here: "
            f"upgrade genrestream"
        )


def _time(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
