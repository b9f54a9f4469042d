"""Reads libraries that are plain files: folders of audio, and M3U playlists.

A folder can hold one subfolder for each genre, or tagged files, or playlists. M3U is the format in
which Serato and most other programs export a crate.
"""

import os
import re
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

import ftfy

from ...audio.finding import find_audio_files
from ...errors import GenrestreamError
from ..grouping import lead_artist
from .library import (
    Labels,
    Library,
    OnProblem,
    Playlist,
    Track,
    check_count,
    is_streamed,
    parse_location,
    read_bytes,
    tidy_name,
    validate_name,
    with_file_tags,
)

# Matches one M3U entry, or all the comments and blank lines before the next entry.
ENTRY = re.compile(r"([^\s#][^\r\n]*)|(?:#[^\r\n]*+|\s++)++")

MOST_GENRE_FOLDERS = 50


def is_playlist(path: Path) -> bool:
    return path.suffix.lower() in (".m3u", ".m3u8")


def read_m3u(path: Path) -> Library:
    """Read an M3U playlist as a library with one playlist. Streamed entries are left out."""
    tracks, (text, _) = [], ftfy.guess_bytes(read_bytes(path))
    matches = ENTRY.finditer(text.lstrip("\N{BYTE ORDER MARK}"))
    for count, line in enumerate((match[1] for match in matches if match[1]), 1):
        check_count(count)
        if (location := line.strip().strip('"')) and not is_streamed(location):
            tracks.append(Track(_file_at(location, path.parent), ""))
    return Library(tracks, [Playlist(tidy_name(path.stem), tracks)], unread=True)


def _file_at(location: str, folder: Path) -> Path:
    """Return the path of a playlist entry, decoding URL escapes unless the literal file exists.

    VLC writes `a b.mp3` as `a%20b.mp3`, but that can also be a file's real name.
    """
    literal = parse_location(location, folder)
    if "%" in location and not (location.lower().startswith("file:") or os.path.exists(literal)):
        with suppress(UnicodeDecodeError):
            return parse_location(unquote(location, errors="strict"), folder)
    return literal


def read_folder(folder: Path, labels: Labels | None, on_problem: OnProblem) -> Library:
    """Read a folder of audio files, or of playlists, as a library.

    If `labels` is None, the subfolders' names are the labels when they look like genres. Otherwise
    the files' tags are. Raises GenrestreamError if the folder has no audio and no playlists.
    """
    tracks = []
    for path in find_audio_files(folder, on_problem) if labels != "playlists" else ():
        tracks.append(Track(path, ""))
        check_count(len(tracks))
    if not tracks:
        return _read_playlist_folder(folder)
    depth, subfolders = len(folder.parts), dict[str, list[Track]]()
    for track in (track for track in tracks if len(track.path.parts) > depth + 1):
        subfolders.setdefault(track.path.parts[depth], []).append(track)
    if (
        not subfolders
        or labels == "tags"
        or not (labels or _are_genre_folders(subfolders, len(tracks)))
    ):
        whole = [] if subfolders else [Playlist(tidy_name(folder.resolve().name), tracks)]
        return Library(tracks, whole, unread=True)
    for track in (track for track in tracks if len(track.path.parts) == depth + 1):
        on_problem(f"{track.path} is left out: it is in no genre's folder")
    names = {name: validate_name(name, str(folder)) for name in subfolders}
    labelled = [Track(t.path, names[name]) for name, inside in subfolders.items() for t in inside]
    return Library(labelled, labels="folders")


def _are_genre_folders(folders: dict[str, list[Track]], count: int) -> bool:
    """Guess whether subfolders are genres, and not artists, albums or one stray folder.

    `count` is the number of all tracks, including those that are in no subfolder.
    """
    if len(folders) > MOST_GENRE_FOLDERS or (
        len(folders) == 1 and 2 * len(*folders.values()) < count
    ):
        return False
    artists = {
        name: lead_artist(with_file_tags(tracks[0]).artist) for name, tracks in folders.items()
    }
    named = [name for name, artist in artists.items() if artist]
    artist_folders = sum(f"{lead_artist(name)} ".startswith(f"{artists[name]} ") for name in named)
    return 2 * artist_folders <= len(folders)


def _read_playlist_folder(folder: Path) -> Library:
    files = sorted(p for p in folder.glob("[!.]*") if is_playlist(p) and p.is_file())
    if not files:
        raise GenrestreamError(f"{folder} holds no audio files, or no playlists: check the folder")
    tracks, playlists = list[Track](), list[Playlist]()
    for library in map(read_m3u, files):
        tracks += library.tracks
        playlists += library.playlists
        check_count(len(tracks))
    return Library(tracks, playlists, unread=True)
