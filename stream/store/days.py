"""A source's day, packed into one value: a month of hundreds of stations has millions of rows."""

import time
from collections.abc import Iterator
from sqlite3 import Connection
from typing import NamedTuple

import msgspec
import numpy as np

from ..events import label, sure_style
from .rows import next_day_with_rows, outages_between, rows_of_day
from .schema import DAY_S
from .songs import LEAST_PLAY_S, plays

OFF_AIR = "off air"
NOT_MONITORED = "not monitored"
TIME, CODE = np.dtype("<f8"), np.dtype("<u4")

Kind = tuple[str, str, str | None]  # a state, a label and any style that is sure
UNSEEN: Kind = (NOT_MONITORED, NOT_MONITORED, None)
DOWN: Kind = (OFF_AIR, OFF_AIR, None)


class Day(NamedTuple):
    """Stretches that follow each other without a gap. The last is UNSEEN, and never ends."""

    starts: bytes  # of TIME
    codes: bytes  # of CODE: each stretch's place in `kinds`
    kinds: list[Kind]
    play_times: bytes  # of TIME
    titles: list[str]


_decode = msgspec.msgpack.Decoder(Day).decode


def days_between(connection: Connection, source: str, since: float, until: float) -> Iterator[Day]:
    query = "SELECT packed FROM days WHERE source = ? AND day = ? AND packed IS NOT NULL"
    day = int(since // DAY_S)
    while day * DAY_S < until:
        if packed := connection.execute(query, (source, day)).fetchone():
            yield _decode(packed[0])
        elif (filled := next_day_with_rows(connection, source, day * DAY_S, until)) == day:
            yield _summarise(connection, source, day)
        elif filled is None:
            return
        else:
            day = filled - 1
        day += 1


def pack_days(connection: Connection, now: float, budget_s: float) -> bool:
    """Pack the newest of the finished days that need it. Returns whether any are left."""
    deadline = time.monotonic() + budget_s
    query = "SELECT source, day FROM days WHERE packed IS NULL AND day < ? ORDER BY day DESC"
    while stale := connection.execute(f"{query} LIMIT 1", [now // DAY_S]).fetchone():
        if time.monotonic() > deadline:
            return True
        if any((day := _summarise(connection, *stale)).codes):
            packed = msgspec.msgpack.encode(day)
            connection.execute("REPLACE INTO days VALUES (?, ?, ?)", (*stale, packed))
        else:
            connection.execute("DELETE FROM days WHERE source = ? AND day = ?", stale)
    return False


def _summarise(connection: Connection, source: str, day: int) -> Day:
    opens, closes = day * DAY_S, (day + 1) * DAY_S
    rows = rows_of_day(connection, source, day)
    # Each span is painted over those before it. Audio covers an outage, a row covers one that it
    # has superseded, and otherwise the first of two overlapping rows covers the second.
    painted = sorted(rows, key=lambda row: (not row.superseded, -row.started))
    spans = [(o.started, o.ended, DOWN) for o in outages_between(connection, source, opens, closes)]
    spans += [(r.started, r.ended, (r.state, label(r), sure_style(r))) for r in painted]
    times = np.array([span[:2] for span in spans], TIME).clip(opens, closes)
    starts = np.unique(np.append(times, [opens, closes]))
    codes, kinds = np.zeros(len(starts), CODE), {UNSEEN: 0}
    for (first, last), (_, _, kind) in zip(starts.searchsorted(times).tolist(), spans, strict=True):
        codes[first:last] = kinds.setdefault(kind, len(kinds))
    played = [
        play
        for own in plays(row._replace(title=None) if row.slogan else row for row in rows).values()
        for play in own
        if play.started >= opens and play.music_s >= LEAST_PLAY_S
    ]
    play_times = np.array([play.started for play in played], TIME).tobytes()
    return Day(starts.tobytes(), codes.tobytes(), [*kinds], play_times, [p.title for p in played])
