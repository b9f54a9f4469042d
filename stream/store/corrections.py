"""The owner's word on segments. What the model said is never overwritten."""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

from ..common.timing import new_id
from ..errors import GenrestreamError
from ..events import State, sure_style
from ..signatures import StoredSound, sound_the_same
from .clips import Clips
from .history import History
from .records import Clip, Row
from .rows import Finder, identifies_a_song
from .songs import LEAST_PLAY_S, song_corrections

DOUBTS_PER_ROW = 20  # that are looked at, since many are plays of one song
MOST_EXAMPLES = 20_000  # the newest
MOST_SOUNDS = 20  # that are compared under one title, since a placeholder can have thousands


class Label(NamedTuple):
    state: State
    genre: str | None = None
    style: str | None = None


class Example(NamedTuple):
    """A correction that can teach."""

    number: int
    genre: str
    style: str | None
    song: str | None
    descriptors: bytes  # a Window


def correct(history: History, clips: Clips, ids: Sequence[str], label: Label | None) -> str:
    """Without a label, confirm each as it stands. Returns the name of this change."""
    finder, change = Finder(history), new_id(time.time())
    rows = [finder.find(id) for id in dict.fromkeys(ids)]
    descriptors = clips.descriptors(ids)
    for row in rows:
        if not row:
            raise GenrestreamError("one of those segments is not in the history: reload the list")
        was_music = (row.original or row).state == "music"
        song = row.title if was_music and identifies_a_song(row) else None
        said = label or Label(row.state, row.genre, sure_style(row))
        history.execute(
            "INSERT INTO corrections (change, segment, source, aired, state, genre, style, song, "
            "descriptors) VALUES (?, ?, ?, ?, ?, ?, ?, ?, coalesce(?, "
            "(SELECT max(descriptors) FROM corrections WHERE segment = ?)))",
            (change, row.id, row.source, row.started, *said, song, descriptors.get(row.id), row.id),
        )
    return change


def undo(history: History, change: str, segment: str | None = None) -> int:
    """All of a change, or its part on one segment. Returns how many corrections that was."""
    query = "DELETE FROM corrections WHERE change = ?1 AND (?2 IS NULL OR segment = ?2)"
    return history.execute(query, (change, segment)).rowcount


def keep_descriptors(history: History, clips: Iterable[Clip]) -> None:
    """For a segment that was corrected before its clip came."""
    query = "UPDATE corrections SET descriptors = ? WHERE segment = ? AND descriptors IS NULL"
    history.execute_many(query, [(c.descriptors, c.id) for c in clips if c.descriptors])


def examples(history: History) -> list[Example]:
    """Return the corrections that can teach, oldest first."""
    query = "SELECT number, genre, style, song, descriptors FROM corrections WHERE number = ?"
    numbers = _teaching_numbers(history)[:MOST_EXAMPLES][::-1]
    return [Example(*history.execute(query, [number]).fetchone()) for number in numbers]


def count_examples(history: History) -> int:
    return len(_teaching_numbers(history))


def _teaching_numbers(history: History) -> list[int]:
    """Return the latest correction of each segment and of each song, if it has descriptors."""
    numbers, later = [], defaultdict[str, list[StoredSound]](list)
    for correction in song_corrections(history):
        same_title = later[correction.song.casefold()] if correction.song else []
        if any(sound_the_same(sound, correction.sound) for sound in same_title[:MOST_SOUNDS]):
            continue
        same_title.append(correction.sound)
        if correction.has_descriptors:
            numbers.append(correction.number)
    return numbers


def own_labels(history: History) -> list[tuple[str, str | None]]:
    """Each genre and style that the owner has used."""
    query = "SELECT DISTINCT genre, style FROM corrections WHERE genre IS NOT NULL"
    return history.execute(query).fetchall()


def most_doubtful(history: History, spans: dict[str, tuple[float, float]], count: int) -> list[Row]:
    """Uncorrected music of those sources and periods, with one play of each song."""
    query = """
        SELECT sure, confidence, id FROM segments
        WHERE source = ? AND started >= ? AND started < ? AND state = 'music' AND advert IS NOT 1
            AND ended - started >= ? AND id NOT IN (SELECT coalesce(segment, '') FROM corrections)
        ORDER BY sure, confidence LIMIT ?
    """
    limits = (LEAST_PLAY_S / 2, count * DOUBTS_PER_ROW)
    doubts = sorted(
        doubt
        for source, span in spans.items()
        for doubt in history.execute(query, (source, *span, *limits))
    )
    finder, chosen = Finder(history), list[Row]()
    for _, _, id in islice(doubts, count * DOUBTS_PER_ROW):
        row = finder.find(id)
        if row and not row.corrected and not any(_same_song(row, other) for other in chosen):
            chosen.append(row)
        if len(chosen) == count:
            break
    return chosen


def _same_song(first: Row, second: Row) -> bool:
    same_title = (first.title or "").casefold() == (second.title or "").casefold()
    return same_title and identifies_a_song(first) and sound_the_same(first.sound, second.sound)
