"""Reads the history: segments with the owner's corrections, outages, alerts and calendars."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cache, partial
from itertools import groupby
from operator import attrgetter
from typing import Any, Literal, NamedTuple

from ..common.calendars import Calendar
from ..events import Alert
from ..signatures import StoredSound, sound_the_same
from ..tracklists import SHORTEST_ENTRY_S, is_listed
from .history import History
from .records import Outage, QueuedMessage, SegmentRow, Span
from .schema import CONTEXT_S, DAY_S, overlapping
from .songs import LEAST_PLAY_S, find_slogans, has_one_sound, names_its_artist, plays_by_title

COMPARED_ROWS = 12  # the latest rows of a title that tell a song from a placeholder
BREAK_S = 30 * 60  # ends a DJ's set; a changeover or a restart after a crash is shorter
LONGEST_SET_S = DAY_S  # the limit for a station, which never takes a break
# The number of a row's own latest correction, and whether any correction has its title.
_CORRECTIONS = """
    (SELECT max(number) FROM corrections WHERE segment = segments.id),
    EXISTS (SELECT 1 FROM corrections WHERE song = segments.title)
"""


_STORED = SegmentRow._fields[: SegmentRow._fields.index("slogan")]
_ROWS = overlapping("segments", ", ".join([*_STORED, _CORRECTIONS]))

# Talk, a jingle or a few seconds of an outro may show a song's title, but are not a play of it.
_IS_A_PLAY = f"segments.state = 'music' AND segments.ended - segments.started >= {LEAST_PLAY_S}"
_LATEST_WITH_A_GENRE = f"""
    SELECT number, song, aired, length(descriptors) > 0,
        coalesce(bpm, heard_bpm), coalesce(key, heard_key), coalesce(segments.genre, heard_genre),
        coalesce(segments.signature, latest.signature)
    FROM corrections AS latest LEFT JOIN segments ON id = segment AND {_IS_A_PLAY}
    WHERE latest.genre IS NOT NULL AND NOT EXISTS
        (SELECT 1 FROM corrections WHERE segment = latest.segment AND number > latest.number)
"""
# SQL assignments that copy a segment's sound into its correction, before the segment is deleted.
DETACH_CORRECTION = f"""
    segment = NULL, (heard_bpm, heard_key, heard_genre, signature) = (
        SELECT bpm, key, segments.genre, segments.signature FROM segments
        WHERE id = corrections.segment AND {_IS_A_PLAY}
    )
"""


def source_names(history: History) -> list[str]:
    """Return the sorted names of the sources that have segments or outages."""
    names = set()
    for table in ("segments", "outages"):
        # Jump from name to name along the index, to avoid reading every row.
        query, name = f"SELECT min(source) FROM {table} WHERE source > ?", ""
        while name := history.execute(query, [name]).fetchone()[0]:
            names.add(name)
    return sorted(names)


def rows_between(history: History, source: str, since: float, until: float) -> Iterator[SegmentRow]:
    """Yield a source's segments that overlap a period, in order and with their full times."""
    unread_since = since
    while (day := next_day_with_rows(history, source, unread_since, until)) is not None:
        opens, unread_since = day * DAY_S, (day + 1) * DAY_S
        for row in rows_of_day(history, source, day):
            from_before = opens <= since and row.ended > since
            if row.started < until and (row.started >= max(opens, since) or from_before):
                yield row


def rows_of_day(history: History, source: str, day: int) -> list[SegmentRow]:
    """Return a source's segments of one UTC day and of the hour before, with corrections applied.

    `day` counts from 1970. These rows alone decide which titles are slogans and not songs, so the
    result does not depend on the period that was asked for.
    """
    period = {"source": source, "since": day * DAY_S - CONTEXT_S, "until": (day + 1) * DAY_S}
    found = history.execute(_ROWS, period).fetchall()
    heard = [SegmentRow(*cells[:-2]).with_advert_state() for cells in found]
    slogans, rows = find_slogans(heard), []
    corrections_of = cache(partial(song_corrections, history))
    names_many_songs = cache(partial(is_placeholder, history))
    for row, cells in zip(heard, found, strict=True):
        if row.title and row.title.casefold() in slogans:
            row = row._replace(slogan=True)
        if correction_number := cells[-2]:
            row = _apply_correction(history, row, correction_number, "owner")
        elif cells[-1] and row.state == "music" and identifies_a_song(row):
            for earlier in corrections_of(row.title):
                if earlier.aired <= row.started and sound_the_same(earlier.sound, row.sound):
                    # Tempo and key alone cannot identify a song under a title that many share.
                    has_signatures = earlier.sound.signature and row.signature
                    if has_signatures or not names_many_songs(row.title):
                        row = _apply_correction(history, row, earlier.number, "song")
                    break
        rows.append(row)
    return rows


class RowFinder:
    """A lookup of segments by id, which reads each day of the history only once."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._days: dict[tuple[str, int], dict[str | None, SegmentRow]] = {}

    def find(self, id: str) -> SegmentRow | None:
        """Return the segment with this id, with corrections applied, or None if there is none."""
        query = "SELECT source, started FROM segments WHERE id = ?"
        if not (place := self._history.execute(query, [id]).fetchone()):
            return None
        if (day := (place[0], int(place[1] // DAY_S))) not in self._days:
            self._days[day] = {row.id: row for row in rows_of_day(self._history, *day)}
        return self._days[day][id]


class SongCorrection(NamedTuple):
    """A correction that gives a genre, with the corrected segment's title, tempo, key and so on."""

    number: int
    song: str | None  # the title, if it names a song
    aired: float
    has_descriptors: bool
    sound: StoredSound  # empty unless the corrected segment was a play of music


def song_corrections(history: History, title: str | None = None) -> list[SongCorrection]:
    """Return the latest correction of each segment if it gives a genre, newest first.

    With `title`, return only the corrections of songs that have that title.
    """
    query = f"{_LATEST_WITH_A_GENRE} {'AND song = :title' if title else ''} ORDER BY number DESC"
    return [
        SongCorrection(number, song, aired, bool(has_descriptors), StoredSound(*sound))
        for number, song, aired, has_descriptors, *sound in history.execute(query, {"title": title})
    ]


def is_placeholder(history: History, title: str) -> bool:
    """Return whether the latest plays of a title, on any station, sound like different songs."""
    query = f"""
        SELECT {", ".join(_STORED)} FROM segments
        WHERE title = ? COLLATE NOCASE AND state = 'music' AND advert IS NOT 1
            AND ended - started >= {LEAST_PLAY_S}
        ORDER BY started DESC LIMIT {COMPARED_ROWS}
    """
    rows = sorted(
        (SegmentRow(*cells) for cells in history.execute(query, [title])),
        key=attrgetter("source", "started"),
    )
    by_source = (plays_by_title(group) for _, group in groupby(rows, key=attrgetter("source")))
    return not has_one_sound([play for plays in by_source for play in plays[title.casefold()]])


def identifies_a_song(row: SegmentRow) -> bool:
    """Return whether the row's title names an artist and a song, and is not a station's slogan."""
    return not row.slogan and names_its_artist(row.title or "")


def latest_set(history: History, source: str, now: float) -> Span | None:
    """Return the start and end of a source's latest DJ set, or None if it has played no track.

    A set is music and talk without a break of over 30 minutes. Only its last 24 hours count.
    """
    query = """
        SELECT started FROM segments
        WHERE source = ? AND started < ? AND state = 'music' AND ended - started >= ?
        ORDER BY started DESC LIMIT 1
    """
    if not (last := history.execute(query, (source, now, SHORTEST_ENTRY_S)).fetchone()):
        return None
    period = (last[0] - LONGEST_SET_S, min(last[0] + LONGEST_SET_S, now))
    rows = list(rows_between(history, source, *period))
    sets = [
        group
        for group in _split_at_breaks(_tracklist_rows(rows))
        if any(r.state == "music" for r in group)
    ]
    if not sets:
        return None
    start, end = sets[-1][0].started, min(max(row.ended for row in sets[-1]), now)
    # If listening began shortly before the first track, the DJ's group recording began then too.
    listening_since = _split_at_breaks([row for row in rows if row.started <= start])[-1][0].started
    if start - listening_since <= BREAK_S:
        start = listening_since
    return max(start, end - LONGEST_SET_S), end


def has_tracks(history: History, source: str, since: float, until: float) -> bool:
    """Return whether a tracklist of the period would have any music in it."""
    rows = [row.within(since, until) for row in rows_between(history, source, since, until)]
    return any(row.state == "music" for row in _tracklist_rows(rows))


def outages_between(history: History, source: str, since: float, until: float) -> list[Outage]:
    """Return a source's outages that overlap a period, in order and with their full times."""
    period = {"source": source, "since": since, "until": until}
    query = overlapping("outages", ", ".join(Outage._fields))
    return [Outage(*cells) for cells in history.execute(query, period)]


def next_day_with_rows(history: History, source: str, since: float, until: float) -> int | None:
    """Return the first UTC day of a period on which the source has a segment or an outage.

    Days count from 1970. Returns None if the period has neither.
    """
    period = {"source": source, "since": since, "until": until}
    starts = [
        started
        for table in ("segments", "outages")
        for (started,) in history.execute(f"{overlapping(table, 'started')} LIMIT 1", period)
    ]
    return int(max(min(starts), since) // DAY_S) if starts and since < until else None


def stored_calendars(history: History) -> dict[str, Calendar]:
    """Return the time zone and the dayparts with which each source was last configured."""
    rows = history.execute("SELECT * FROM calendars")
    return {source: Calendar.of(zone, json.loads(parts)) for source, zone, parts in rows}


def latest_end(history: History, source: str, now: float) -> float:
    """Return when the source's latest segment ends, or 0. Ignores segments dated after `now`."""
    query = "SELECT ended FROM segments WHERE source = ? AND started <= ? ORDER BY started DESC"
    latest = history.query(f"{query} LIMIT 1", (source, now))
    return float(latest[0][0]) if latest else 0.0


def undelivered_messages(history: History, destination: str) -> list[QueuedMessage]:
    """Return the events queued for a webhook or broker, except those of other daemons' sources."""
    query = "SELECT id, source, payload FROM outbox WHERE destination = ? ORDER BY rowid"
    messages = [QueuedMessage(*row) for row in history.query(query, [destination])]
    taken = set(filter(history.is_recorded_elsewhere, {message.source for message in messages}))
    return [message for message in messages if message.source not in taken]


def recent_alerts(history: History, source: str, since: float) -> list[Alert]:
    """Return a source's alerts that are still active or ended after `since`, oldest first."""
    query = "SELECT * FROM alerts WHERE source = ? AND coalesce(ended > ?, 1) ORDER BY started"
    return list(map(_alert_from_row, history.execute(query, (source, since))))


def newest_alerts(history: History, source: str | None, before: str, count: int) -> list[Alert]:
    """Return the newest `count` alerts whose ids sort below `before`, of one source or of all."""
    query = "SELECT * FROM alerts WHERE id < ?1 AND (?2 IS NULL OR source = ?2) ORDER BY id DESC"
    return list(map(_alert_from_row, history.execute(f"{query} LIMIT ?3", (before, source, count))))


def abandoned_alerts(history: History, before: float) -> list[Alert]:
    """Return the active alerts of sources that no daemon has monitored since the time `before`.

    Each alert's end is set to the last moment at which its source was monitored.
    """
    query = """
        SELECT id, source, kind, started, max(
            started,
            ifnull((SELECT ended FROM segments WHERE source = a.source ORDER BY started DESC), 0),
            ifnull((SELECT ended FROM outages WHERE source = a.source ORDER BY started DESC), 0)
        ) AS watched_until, reason, times, 0
        FROM alerts AS a WHERE ended IS NULL AND watched_until < ?
    """
    return list(map(_alert_from_row, history.execute(query, [before])))


def _apply_correction(
    history: History, row: SegmentRow, number: int, by: Literal["owner", "song"]
) -> SegmentRow:
    query = "SELECT state, genre, style, change FROM corrections WHERE number = ?"
    state, genre, style, change = history.execute(query, [number]).fetchone()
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


def _tracklist_rows(rows: list[SegmentRow]) -> list[SegmentRow]:
    """Return the rows that a tracklist would show."""
    return [row for row in rows if is_listed(row, row.seconds)]


def _split_at_breaks(rows: list[SegmentRow]) -> list[list[SegmentRow]]:
    """Split rows into groups at each gap of over BREAK_S (30 minutes). Rows may overlap."""
    groups: list[list[SegmentRow]] = []
    end = float("-inf")
    for row in rows:
        if row.started - end > BREAK_S:
            groups.append([])
        groups[-1].append(row)
        end = max(end, row.ended)
    return groups


def _alert_from_row(row: tuple[Any, ...]) -> Alert:
    id, source, kind, started, ended, reason, times, recovered = row
    end = datetime.fromtimestamp(ended, UTC) if ended else None
    start = datetime.fromtimestamp(started, UTC)
    return Alert(id, source, kind, start, end, reason, times, bool(recovered))
