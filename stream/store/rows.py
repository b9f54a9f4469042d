"""A source's segments as people see them: with the owner's corrections.

Finds a DJ's set in the history: tracks and talk that follow each other without a long break.
"""

from collections.abc import Iterator
from functools import cache, partial
from itertools import groupby
from operator import attrgetter
from sqlite3 import Connection
from typing import Literal, NamedTuple, cast

from ..events import ADVERT, State
from ..signatures import StoredSound, sound_the_same
from ..tracklists import SHORTEST_ENTRY_S, is_listed
from .placing import Span
from .records import Outage
from .schema import CONTEXT_S, DAY_S, overlapping
from .songs import LEAST_PLAY_S, has_one_sound, names_its_artist, plays, slogans, song_corrections

COMPARED_ROWS = 12  # of one title, to tell a song from a placeholder
# The number of a row's own latest correction, and whether any correction has its title.
_CORRECTIONS = """
    (SELECT max(number) FROM corrections WHERE segment = segments.id),
    EXISTS (SELECT 1 FROM corrections WHERE song = segments.title)
"""


class Row(NamedTuple):
    source: str
    started: float  # Unix time
    ended: float
    state: State
    genre: str | None
    confidence: float
    sure: bool
    title: str | None
    id: str | None = None
    model: str | None = None
    style: str | None = None
    style_sure: bool = False
    bpm: float | None = None
    key: str | None = None
    advert: bool = False
    signature: bytes | None = None
    superseded: bool = False  # the clock was set back, and a newer row has its time too
    slogan: bool = False  # its title names no song
    corrected: Literal["owner", "song"] | None = None  # itself, or an earlier play of its song
    change: str | None = None  # of that correction
    original: "Row | None" = None  # as the model labelled it

    @property
    def seconds(self) -> float:
        return self.ended - self.started

    @property
    def sound(self) -> StoredSound:
        return StoredSound(self.bpm, self.key, (self.original or self).genre, self.signature)

    def as_marked(self) -> "Row":
        """An advert counts as neither music nor talk, whatever it sounded like."""
        if not self.advert:
            return self
        marked = Row(
            self.source, self.started, self.ended, cast(State, ADVERT), None, 1, True, None
        )
        return marked._replace(
            id=self.id, model=self.model, advert=True, superseded=self.superseded
        )

    def within(self, since: float, until: float) -> "Row":
        start = max(self.started, since)
        # Version 1 could end a row before its start.
        return self._replace(started=start, ended=max(min(self.ended, until), start))


_STORED = Row._fields[: Row._fields.index("slogan")]
_ROWS = overlapping("segments", ", ".join([*_STORED, _CORRECTIONS]))


def sources(connection: Connection) -> list[str]:
    names = set()
    for table in ("segments", "outages"):
        # Hopping from name to name along the key spares reading every row.
        query, name = f"SELECT min(source) FROM {table} WHERE source > ?", ""
        while name := connection.execute(query, [name]).fetchone()[0]:
            names.add(name)
    return sorted(names)


def rows_between(connection: Connection, source: str, since: float, until: float) -> Iterator[Row]:
    """Those that reach into the period, in order and uncut."""
    for day in days_with_rows(connection, source, since, until):
        opens = day * DAY_S
        for row in rows_of_day(connection, source, day):
            from_before = opens <= since and row.ended > since
            if row.started < until and (row.started >= max(opens, since) or from_before):
                yield row


def rows_of_day(connection: Connection, source: str, day: int) -> list[Row]:
    """Of a UTC day and the hour before, so that no period changes what counts as a song."""
    period = {"source": source, "since": day * DAY_S - CONTEXT_S, "until": (day + 1) * DAY_S}
    found = connection.execute(_ROWS, period).fetchall()
    heard = [Row(*cells[:-2]).as_marked() for cells in found]
    no_songs, rows = slogans(heard), []
    corrections_of = cache(partial(song_corrections, connection))
    names_many_songs = cache(partial(is_placeholder, connection))
    for row, cells in zip(heard, found, strict=True):
        if row.title and row.title.casefold() in no_songs:
            row = row._replace(slogan=True)
        if own := cells[-2]:
            row = _corrected(connection, row, own, "owner")
        elif cells[-1] and row.state == "music" and identifies_a_song(row):
            for earlier in corrections_of(row.title):
                if earlier.aired <= row.started and sound_the_same(earlier.sound, row.sound):
                    # Tempo and key alone are too little under a title that many songs share.
                    has_signatures = earlier.sound.signature and row.signature
                    if has_signatures or not names_many_songs(row.title):
                        row = _corrected(connection, row, earlier.number, "song")
                    break
        rows.append(row)
    return rows


def is_placeholder(connection: Connection, title: str) -> bool:
    """Return whether the latest plays of a title, on any station, sound like different songs."""
    query = f"""
        SELECT {", ".join(_STORED)} FROM segments
        WHERE title = ? COLLATE NOCASE AND state = 'music' AND advert IS NOT 1
            AND ended - started >= {LEAST_PLAY_S}
        ORDER BY started DESC LIMIT {COMPARED_ROWS}
    """
    rows = sorted(
        (Row(*cells) for cells in connection.execute(query, [title])),
        key=attrgetter("source", "started"),
    )
    by_source = groupby(rows, key=attrgetter("source"))
    return not has_one_sound([p for _, own in by_source for p in plays(own)[title.casefold()]])


def identifies_a_song(row: Row) -> bool:
    """Return whether the row's title names a song well enough to look for it on any station."""
    return not row.slogan and names_its_artist(row.title or "")


class Finder:
    """Looks rows up by their ids, reading each day only once."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._days: dict[tuple[str, int], dict[str | None, Row]] = {}

    def find(self, id: str) -> Row | None:
        query = "SELECT source, started FROM segments WHERE id = ?"
        if not (place := self._connection.execute(query, [id]).fetchone()):
            return None
        if (day := (place[0], int(place[1] // DAY_S))) not in self._days:
            self._days[day] = {row.id: row for row in rows_of_day(self._connection, *day)}
        return self._days[day][id]


def outages_between(
    connection: Connection, source: str, since: float, until: float
) -> list[Outage]:
    period = {"source": source, "since": since, "until": until}
    query = overlapping("outages", ", ".join(Outage._fields))
    return [Outage(*cells) for cells in connection.execute(query, period)]


def days_with_rows(
    connection: Connection, source: str, since: float, until: float
) -> Iterator[int]:
    while (day := next_day_with_rows(connection, source, since, until)) is not None:
        yield day
        since = (day + 1) * DAY_S


def next_day_with_rows(
    connection: Connection, source: str, since: float, until: float
) -> int | None:
    """Segments or outages. Empty years are passed over at once."""
    period = {"source": source, "since": since, "until": until}
    starts = [
        started
        for table in ("segments", "outages")
        for (started,) in connection.execute(f"{overlapping(table, 'started')} LIMIT 1", period)
    ]
    return int(max(min(starts), since) // DAY_S) if starts and since < until else None


def _corrected(connection: Connection, row: Row, number: int, by: Literal["owner", "song"]) -> Row:
    query = "SELECT state, genre, style, change FROM corrections WHERE number = ?"
    state, genre, style, change = connection.execute(query, [number]).fetchone()
    return row._replace(
        state=state,
        genre=genre,
        confidence=1.0,
        sure=True,
        style=style,
        style_sure=bool(style),
        corrected=by,
        change=change,
        original=row,
    )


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
