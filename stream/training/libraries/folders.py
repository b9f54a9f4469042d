"""A folder: of one folder for each genre, of tagged files, or of playlists.

An M3U playlist, as which Serato and most others export a crate.
"""

import os
import re
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

import ftfy

from ...audio.finding import audio_files
from ...errors import GenrestreamError
from ..grouping import lead_artist
from .library import (
    Labels,
    Library,
    OnProblem,
    Playlist,
    Track,
    check_count,
    content,
    exact_name,
    is_streamed,
    path_of,
    tagged,
    tidy,
)

# An entry, or else all the comments and blank lines up to the next one.
ENTRY = re.compile(r"([^\s#][^\r\n]*)|(?:#[^\r\n]*+|\s++)++")


def is_playlist(path: Path) -> bool:
    return path.suffix.lower() in (".m3u", ".m3u8")


def read_m3u(path: Path) -> Library:
    tracks, (text, _) = [], ftfy.guess_bytes(content(path))
    matches = ENTRY.finditer(text.lstrip("\N{BYTE ORDER MARK}"))
    for count, line in enumerate((match[1] for match in matches if match[1]), 1):
        check_count(count)
        if (location := line.strip().strip('"')) and not is_streamed(location):
            tracks.append(Track(_file_at(location, path.parent), ""))
    return Library(tracks, [Playlist(tidy(path.stem), tracks)], unread=True)


def _file_at(location: str, folder: Path) -> Path:
    """VLC writes `a b.mp3` as `a%20b.mp3`, which may also be a file's real name."""
    literal = path_of(location, folder)
    if "%" in location and not (location.lower().startswith("file:") or os.path.exists(literal)):
        with suppress(UnicodeDecodeError):
            return path_of(unquote(location, errors="strict"), folder)
    return literal


MOST_GENRE_FOLDERS = 50


def read_folder(folder: Path, labels: Labels | None, on_problem: OnProblem) -> Library:
    tracks = []
    for path in audio_files(folder, on_problem) if labels != "playlists" else ():
        tracks.append(Track(path, ""))
        check_count(len(tracks))
    if not tracks:
        return _playlists_in(folder)
    depth, below = len(folder.parts), dict[str, list[Track]]()
    for track in (track for track in tracks if len(track.path.parts) > depth + 1):
        below.setdefault(track.path.parts[depth], []).append(track)
    if not below or labels == "tags" or not (labels or _are_genres(below, len(tracks))):
        whole = [] if below else [Playlist(tidy(folder.resolve().name), tracks)]
        return Library(tracks, whole, unread=True)
    for track in (track for track in tracks if len(track.path.parts) == depth + 1):
        on_problem(f"{track.path} is left out: it is in no genre's folder")
    names = {name: exact_name(name, str(folder)) for name in below}
    labelled = [Track(track.path, names[name]) for name, own in below.items() for track in own]
    return Library(labelled, labels="folders")


def _are_genres(below: dict[str, list[Track]], count: int) -> bool:
    """Rather than artists or albums, or a stray folder among loose tracks."""
    if len(below) > MOST_GENRE_FOLDERS or (len(below) == 1 and 2 * len(*below.values()) < count):
        return False
    artists = {name: lead_artist(tagged(own[0]).artist) for name, own in below.items()}
    named = [name for name, artist in artists.items() if artist]
    theirs = sum(f"{lead_artist(name)} ".startswith(f"{artists[name]} ") for name in named)
    return 2 * theirs <= len(below)


def _playlists_in(folder: Path) -> Library:
    files = sorted(p for p in folder.glob("[!.]*") if is_playlist(p) and p.is_file())
    if not files:
        raise GenrestreamError(f"{folder} holds no audio files, or no playlists: check the folder")
    tracks, playlists = list[Track](), list[Playlist]()
    for library in map(read_m3u, files):
        tracks += library.tracks
        playlists += library.playlists
        check_count(len(tracks))
    return Library(tracks, playlists, unread=True)
