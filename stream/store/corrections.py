"""Stores the owner's corrections of segments. The model's own label is never overwritten."""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

from ..common.timing import new_id
from ..errors import GenrestreamError
from ..events import State, sure_style
from ..signatures import StoredSound, sound_the_same
from .history import History
from .records import Clip, SegmentRow
from .rows import RowFinder, identifies_a_song, song_corrections
from .songs import LEAST_PLAY_S

DOUBTS_PER_ROW = 20  # candidates for each row that is wanted, since many are the same song
MOST_EXAMPLES = 20_000  # only the newest corrections are used in training
MOST_SOUNDS = 20  # compared for each title, since a placeholder title can have thousands


class OwnerLabel(NamedTuple):
    """What the owner says that a segment is: its state and, for music, its genre and style."""

    state: State
    genre: str | None = None
    style: str | None = None


class CorrectionExample(NamedTuple):
    """A correction with the segment's descriptors, from which a model can learn."""

    number: int
    genre: str
    style: str | None
    song: str | None
    descriptors: bytes  # a StoredWindow, in MessagePack


def correct(history: History, ids: Sequence[str], label: OwnerLabel | None) -> str:
    """Give the segments `ids` a new label, or with None confirm each segment's present label.

    Returns the id of this change, which `undo` takes. Raises GenrestreamError for an unknown id.
    """
    finder, change = RowFinder(history), new_id(time.time())
    rows = [finder.find(id) for id in dict.fromkeys(ids)]
    descriptors = history.clips.descriptors(ids)
    for row in rows:
        if not row:
            raise GenrestreamError("one of those segments is not in the history: reload the list")
        was_music = (row.original or row).state == "music"
        song = row.title if was_music and identifies_a_song(row) else None
        new_label = label or OwnerLabel(row.state, row.genre, sure_style(row))
        history.execute(
            "INSERT INTO corrections (change, segment, source, aired, state, genre, style, song, "
            "descriptors) VALUES (?, ?, ?, ?, ?, ?, ?, ?, coalesce(?, "
            "(SELECT max(descriptors) FROM corrections WHERE segment = ?)))",
            (
                change,
                row.id,
                row.source,
                row.started,
                *new_label,
                song,
                descriptors.get(row.id),
                row.id,
            ),
        )
    return change


def undo(history: History, change: str, segment: str | None = None) -> int:
    """Delete the corrections that one call of `correct` made, and return their number.

    `change` is the id that `correct` returned. With `segment`, delete only that segment's.
    """
    query = "DELETE FROM corrections WHERE change = ?1 AND (?2 IS NULL OR segment = ?2)"
    return history.execute(query, (change, segment)).rowcount


def keep_descriptors(history: History, clips: Iterable[Clip]) -> None:
    """Copy each clip's descriptors into any corrections that were made before the clip arrived."""
    query = "UPDATE corrections SET descriptors = ? WHERE segment = ? AND descriptors IS NULL"
    history.execute_many(query, [(c.descriptors, c.id) for c in clips if c.descriptors])


def teaching_examples(history: History) -> list[CorrectionExample]:
    """Return the corrections from which a model can learn, oldest first."""
    query = "SELECT number, genre, style, song, descriptors FROM corrections WHERE number = ?"
    numbers = _teaching_numbers(history)[:MOST_EXAMPLES][::-1]
    return [CorrectionExample(*history.execute(query, [number]).fetchone()) for number in numbers]


def count_examples(history: History) -> int:
    """Return the number of corrections from which a model can learn."""
    return len(_teaching_numbers(history))


def _teaching_numbers(history: History) -> list[int]:
    """Return the row numbers of the corrections from which a model can learn, newest first.

    Only the latest correction of each segment and of each song counts, and it needs descriptors.
    """
    numbers, later = [], defaultdict[str, list[StoredSound]](list)
    for correction in song_corrections(history):
        same_title = later[correction.song.casefold()] if correction.song else []
        if any(sound_the_same(sound, correction.sound) for sound in same_title[:MOST_SOUNDS]):
            continue
        same_title.append(correction.sound)
        if correction.has_descriptors:
            numbers.append(correction.number)
    return numbers


def owner_labels(history: History) -> list[tuple[str, str | None]]:
    """Return each pair of genre and style that the owner has used in a correction."""
    query = "SELECT DISTINCT genre, style FROM corrections WHERE genre IS NOT NULL"
    return history.execute(query).fetchall()


def most_doubtful(
    history: History, spans: dict[str, tuple[float, float]], count: int
) -> list[SegmentRow]:
    """Return the `count` uncorrected music segments of which the model was least sure.

    `spans` gives the period to search for each source. Each song is returned only once.
    """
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
    finder, chosen = RowFinder(history), list[SegmentRow]()
    for _, _, id in islice(doubts, count * DOUBTS_PER_ROW):
        row = finder.find(id)
        if row and not row.corrected and not any(_same_song(row, other) for other in chosen):
            chosen.append(row)
        if len(chosen) == count:
            break
    return chosen


def _same_song(first: SegmentRow, second: SegmentRow) -> bool:
    same_title = (first.title or "").casefold() == (second.title or "").casefold()
    return same_title and identifies_a_song(first) and sound_the_same(first.sound, second.sound)
