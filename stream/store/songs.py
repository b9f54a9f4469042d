"""Tells song titles from slogans and names of shows, by how a station uses each title in a day."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial

from ..signatures import sound_different, sound_the_same
from .records import SegmentRow

LEAST_PLAY_S = 30  # less music than this does not count as a play of a song
OTHER_SONG_S = 90  # this much other music ends a play
LONGEST_PAUSE_S = 600  # this long without the title also ends a play
LONGEST_SONG_S = 720  # a longer play is a show, unless it was heard as a single track
SOONEST_REPEAT_S = 1200  # after a play's end; even the tightest rotations take an hour
MOST_GENRES = 2  # sure genres, over all the plays of one song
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
    """A run of segments that a source played under one title."""

    title: str
    started: float
    ended: float
    all_music_s: float  # all music that the source had played by the end of this play
    music_s: float = 0.0
    other_s: float = 0.0
    tracks: int = 0
    genres: set[str | None] = field(default_factory=set)
    longest: SegmentRow | None = None  # the longest segment of music


def plays_by_title(rows: Iterable[SegmentRow]) -> dict[str, list[TitledPlay]]:
    """Group one source's rows, which are in order of time, into plays by casefolded title."""
    found: dict[str, list[TitledPlay]] = defaultdict(list)
    all_music_s = 0.0
    for row in rows:
        seconds, is_music = row.ended - row.started, row.state == "music"
        before_s, all_music_s = all_music_s, all_music_s + seconds * is_music
        if not row.title:
            continue
        title_plays = found[row.title.casefold()]
        if (
            not title_plays
            or before_s - title_plays[-1].all_music_s >= OTHER_SONG_S
            or row.started - title_plays[-1].ended >= LONGEST_PAUSE_S
        ):
            title_plays.append(TitledPlay(row.title, row.started, row.ended, all_music_s))
        play = title_plays[-1]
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


def find_slogans(rows: Iterable[SegmentRow]) -> set[str]:
    """Return the casefolded titles in one source's rows that do not behave like songs' titles."""
    return {
        title
        for title, title_plays in plays_by_title(rows).items()
        if _is_slogan(title, title_plays)
    }


def has_one_sound(title_plays: list[TitledPlay]) -> bool:
    """Return whether most of a title's plays sound like the same recording."""
    sounds = [play.longest.sound for play in title_plays if play.longest]
    # Among several plays, one key or tempo that was misread is outvoted.
    differ = partial(sound_different, either_suffices=len(sounds) > 2)
    return not sounds or any(
        2 * sum(differ(sound, other) for other in sounds) < len(sounds) for sound in sounds
    )


def names_its_artist(title: str) -> bool:
    """Return whether a title has two parts, as in `Artist - Song` or `Song by Artist`."""
    return bool(ARTIST_AND_TITLE.search(title))


def artist_in(title: str | None) -> str:
    """Return the artist of a title of the form `Artist - Song`, and "" for any other title."""
    artist, *song = re.split(" [-–—] ", title or "", maxsplit=1)
    return artist if song else ""


def _is_slogan(title: str, title_plays: list[TitledPlay]) -> bool:
    """Return whether a title's words, or the lengths, gaps or genres of its plays, fit no song."""
    if (words := set(re.findall(r"n/a|[^\W\d_]+", title))) and words <= PLACEHOLDER_WORDS:
        return True
    last, genres, music_s, other_s = None, set[str | None](), 0.0, 0.0
    for play in title_plays:
        if play.tracks > 1 and play.music_s > LONGEST_SONG_S:
            return True
        if last and play.started - last.ended < SOONEST_REPEAT_S and not _is_replay(last, play):
            return True
        last, genres = play, genres | play.genres
        # A song's title often stays up through the news, but not twice as long as the song.
        music_s, other_s = music_s + play.music_s, other_s + min(play.other_s, LONGEST_PAUSE_S / 2)
    return len(genres) > MOST_GENRES or other_s > 2 * music_s or bool(WEB_ADDRESS.search(title))


def _is_replay(first: TitledPlay, second: TitledPlay) -> bool:
    """Return whether two plays sound the same, and the first is too long to be a jingle."""
    if not (first.longest and second.longest and first.music_s >= OTHER_SONG_S):
        return False
    return sound_the_same(first.longest.sound, second.longest.sound)
