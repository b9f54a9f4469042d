"""Finds a DJ's set in the history: tracks and talk that follow each other without a long break."""

from sqlite3 import Connection

from ..tracklists import SHORTEST_ENTRY_S, is_listed
from .placing import Span
from .rows import Row, rows_between
from .schema import DAY_S

BREAK_S = 30 * 60  # longer than a changeover, or than a restart after a crash
LONGEST_SET_S = DAY_S  # a station never takes a break


def latest_set(connection: Connection, source: str, now: float) -> Span | None:
    """Return the time of the last set that holds music, or of its last `LONGEST_SET_S`."""
    query = """
        SELECT started FROM segments
        WHERE source = ? AND started < ? AND state = 'music' AND ended - started >= ?
        ORDER BY started DESC LIMIT 1
    """
    if not (last := connection.execute(query, (source, now, SHORTEST_ENTRY_S)).fetchone()):
        return None
    period = (last[0] - LONGEST_SET_S, min(last[0] + LONGEST_SET_S, now))
    rows = list(rows_between(connection, source, *period))
    sets = [own for own in _split(_listed(rows)) if any(r.state == "music" for r in own)]
    if not sets:
        return None
    start, end = sets[-1][0].started, min(max(row.ended for row in sets[-1]), now)
    # Someone who starts to listen shortly before the first track starts the recording then too.
    listening_since = _split([row for row in rows if row.started <= start])[-1][0].started
    if start - listening_since <= BREAK_S:
        start = listening_since
    return max(start, end - LONGEST_SET_S), end


def has_tracks(connection: Connection, source: str, since: float, until: float) -> bool:
    rows = [row.within(since, until) for row in rows_between(connection, source, since, until)]
    return any(row.state == "music" for row in _listed(rows))


def _listed(rows: list[Row]) -> list[Row]:
    return [row for row in rows if is_listed(row, row.seconds)]


def _split(rows: list[Row]) -> list[list[Row]]:
    """Divide rows, which may overlap, wherever none covers a time of over `BREAK_S`."""
    groups: list[list[Row]] = []
    end = float("-inf")
    for row in rows:
        if row.started - end > BREAK_S:
            groups.append([])
        groups[-1].append(row)
        end = max(end, row.ended)
    return groups
