"""Reads the corrections that can speak for a song, each with the sound of its play."""

from sqlite3 import Connection
from typing import NamedTuple

from ..signatures import Sound
from .songs import LEAST_PLAY_S

# Talk, a jingle or a few seconds of an outro may show a song's title, but do not speak for it.
_IS_A_PLAY = f"segments.state = 'music' AND segments.ended - segments.started >= {LEAST_PLAY_S}"
_LATEST_WITH_A_GENRE = f"""
    SELECT number, song, aired, length(descriptors) > 0,
        coalesce(bpm, heard_bpm), coalesce(key, heard_key), coalesce(segments.genre, heard_genre),
        coalesce(segments.signature, own.signature)
    FROM corrections AS own LEFT JOIN segments ON id = segment AND {_IS_A_PLAY}
    WHERE own.genre IS NOT NULL AND NOT EXISTS
        (SELECT 1 FROM corrections WHERE segment = own.segment AND number > own.number)
"""
# The assignments that let a correction outlast its segment.
DETACHED = f"""
    segment = NULL, (heard_bpm, heard_key, heard_genre, signature) = (
        SELECT bpm, key, segments.genre, segments.signature FROM segments
        WHERE id = corrections.segment AND {_IS_A_PLAY}
    )
"""


class SongCorrection(NamedTuple):
    number: int
    song: str | None  # the title, if it names a song
    aired: float
    has_descriptors: bool
    sound: Sound  # empty unless the corrected segment was a play of music


def song_corrections(connection: Connection, title: str | None = None) -> list[SongCorrection]:
    """Return each segment's latest correction, if that gives a genre, newest first."""
    query = f"{_LATEST_WITH_A_GENRE} {'AND song = :title' if title else ''} ORDER BY number DESC"
    return [
        SongCorrection(number, song, aired, bool(has_descriptors), Sound(*sound))
        for number, song, aired, has_descriptors, *sound in connection.execute(
            query, {"title": title}
        )
    ]
