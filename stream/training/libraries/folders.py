"""A folder: of one folder for each genre, of tagged files, or of playlists."""

from pathlib import Path

from ...audio.finding import audio_files
from ...errors import GenrestreamError
from ..grouping import lead_artist
from . import m3u
from .library import Labels, Library, OnProblem, Playlist, Track, check_count, exact_name
from .tags import tagged, tidy

MOST_GENRE_FOLDERS = 50


def read(folder: Path, labels: Labels | None, on_problem: OnProblem) -> Library:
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
    files = sorted(p for p in folder.glob("[!.]*") if m3u.is_playlist(p) and p.is_file())
    if not files:
        raise GenrestreamError(f"{folder} holds no audio files, or no playlists: check the folder")
    tracks, playlists = list[Track](), list[Playlist]()
    for library in map(m3u.read, files):
        tracks += library.tracks
        playlists += library.playlists
        check_count(len(tracks))
    return Library(tracks, playlists, unread=True)
