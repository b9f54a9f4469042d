"""Tells songs from slogans and names of shows, by how a station uses each title in a day.

Reads the corrections that can speak for a song, each with the sound of its play.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from ..signatures import StoredSound, sound_different, sound_the_same
from .history import History
from .records import Row

LEAST_PLAY_S = 30
OTHER_SONG_S = 90  # of other music, or
LONGEST_PAUSE_S = 600  # this long without the title, ends a play
LONGEST_SONG_S = 720  # but for one that was heard as a single track
SOONEST_REPEAT_S = 1200  # from a play's end; the tightest rotations take an hour
MOST_GENRES = 2  # that the model is sure of, over all the plays of one song
WEB_ADDRESS = re.compile(r"www\.|https?://|\w\.(com|net|org|fm)\b")
# A title made only of these words is a placeholder. Others are found by `has_one_sound`.
PLACEHOLDER_WORDS = {
    *("air", "artist", "artists", "audio", "auto", "autodj", "default", "dj", "empty", "live"),
    *("n/a", "name", "no", "none", "null", "on", "song", "stream", "title", "track"),
    *("undefined", "unknown", "untitled", "va", "various"),
}
ARTIST_AND_TITLE = re.compile(r"\w.*( [-–—/|·] |: | by ).*\w")


@dataclass(slots=True)
class TitledPlay:
    """The segments that follow each other under one title."""

    title: str
    started: float
    ended: float
    all_music_s: float  # that the station had played by its end
    music_s: float = 0.0
    other_s: float = 0.0
    tracks: int = 0
    genres: set[str | None] = field(default_factory=set)
    longest: Row | None = None  # of its music


def plays(rows: Iterable[Row]) -> dict[str, list[TitledPlay]]:
    """By title, whatever its case."""
    found: dict[str, list[TitledPlay]] = defaultdict(list)
    all_music_s = 0.0
    for row in rows:
        seconds, is_music = row.ended - row.started, row.state == "music"
        before_s, all_music_s = all_music_s, all_music_s + seconds * is_music
        if not row.title:
            continue
        own = found[row.title.casefold()]
        if (
            not own
            or before_s - own[-1].all_music_s >= OTHER_SONG_S
            or row.started - own[-1].ended >= LONGEST_PAUSE_S
        ):
            own.append(TitledPlay(row.title, row.started, row.ended, all_music_s))
        play = own[-1]
        play.ended, play.all_music_s = row.ended, all_music_s
        if is_music:
            play.music_s, play.tracks = play.music_s + seconds, play.tracks + 1
            play.genres.update([row.genre] * row.sure)
            play.longest = (
                row if not play.longest or seconds > play.longest.seconds else play.longest
            )
        else:
            play.other_s += seconds
    return found


def slogans(rows: Iterable[Row]) -> set[str]:
    """In lower case."""
    return {title for title, own in plays(rows).items() if _is_slogan(title, own)}


def has_one_sound(plays_of_title: list[TitledPlay]) -> bool:
    """Return whether most of a title's plays could be one recording, as a song's plays are."""
    sounds = [play.longest.sound for play in plays_of_title if play.longest]
    # Among several plays, one key or tempo that was misread is outvoted.
    differ = partial(sound_different, on_a_hint=len(sounds) > 2)
    return not sounds or any(
        2 * sum(differ(sound, other) for other in sounds) < len(sounds) for sound in sounds
    )


def names_its_artist(title: str) -> bool:
    return bool(ARTIST_AND_TITLE.search(title))


def artist_in(title: str | None) -> str:
    """Of `Artist - Song`; empty for any other form."""
    artist, *song = re.split(" [-–—] ", title or "", maxsplit=1)
    return artist if song else ""


def _is_slogan(title: str, own: list[TitledPlay]) -> bool:
    if (words := set(re.findall(r"n/a|[^\W\d_]+", title))) and words <= PLACEHOLDER_WORDS:
        return True
    last, genres, music_s, other_s = None, set[str | None](), 0.0, 0.0
    for play in own:
        if play.tracks > 1 and play.music_s > LONGEST_SONG_S:
            return True
        if last and play.started - last.ended < SOONEST_REPEAT_S and not _is_replay(last, play):
            return True
        last, genres = play, genres | play.genres
        # A song's title often stays up through the news, but not twice as long as the song.
        music_s, other_s = music_s + play.music_s, other_s + min(play.other_s, LONGEST_PAUSE_S / 2)
    return len(genres) > MOST_GENRES or other_s > 2 * music_s or bool(WEB_ADDRESS.search(title))


def _is_replay(first: TitledPlay, second: TitledPlay) -> bool:
    """Return whether both are one song, which is longer than a jingle under a slogan."""
    if not (first.longest and second.longest and first.music_s >= OTHER_SONG_S):
        return False
    return sound_the_same(first.longest.sound, second.longest.sound)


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
    sound: StoredSound  # empty unless the corrected segment was a play of music


def song_corrections(history: History, title: str | None = None) -> list[SongCorrection]:
    """Return each segment's latest correction, if that gives a genre, newest first."""
    query = f"{_LATEST_WITH_A_GENRE} {'AND song = :title' if title else ''} ORDER BY number DESC"
    return [
        SongCorrection(number, song, aired, bool(has_descriptors), StoredSound(*sound))
        for number, song, aired, has_descriptors, *sound in history.execute(query, {"title": title})
    ]
