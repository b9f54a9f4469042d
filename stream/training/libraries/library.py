"""The types that every library reader returns, and the helpers for their paths, names and tags."""

import html
import json
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from io import BytesIO
from pathlib import Path
from typing import Literal, NamedTuple
from urllib.parse import unquote

from tinytag import TinyTag, TinyTagException

from ...audio.finding import AUDIO_SUFFIX, find_audio_files
from ...common.text import printable
from ...errors import GenrestreamError

LARGEST_BYTES = 200_000_000
MOST_ENTRIES = 200_000  # the limit for a library's tracks, and also for all its playlist entries
LONGEST_PATH_CHARACTERS = 4_096  # Linux's limit, and more than that of macOS
DEEPEST_PATH_FOLDERS = 100
LONGEST_TAG_CHARACTERS = 1_000  # the rest of a genre, artist or playlist name is ignored
LONGEST_NAME_CHARACTERS = 64
ID3V1_NUMBER = re.compile(r"\((\d{1,3})\)(.*)|(\d{1,3})")
# A streaming service's track, such as file://localhostapple-music:tracks:1 or netsearch://dz1.
SERVICE = re.compile(r"(?:file://localhost/?)?(?!file:)[a-z][\w+.-]{1,30}(?::|%3A)\S", re.I)
BEATPORT = re.compile(r"(?:file://localhost)?/v\d/catalog/")

Labels = Literal["tags", "playlists", "folders"]
OnProblem = Callable[[str], None]
Ending = tuple[str, ...]  # the end of a path, reversed: the file name, its folder, and so on


@dataclass(frozen=True)
class Track:
    """An audio file with its genre label. If `artist` is empty, the file's tags may supply it."""

    path: Path
    label: str
    artist: str = ""
    style: str = ""
    era: str = ""


class Playlist(NamedTuple):
    """A named list of tracks. `folder` is the playlist folder that holds it in a DJ program."""

    name: str
    tracks: list[Track]
    folder: str = ""


class Library(NamedTuple):
    """The tracks and playlists that were read from one library.

    Attributes:
        labels: Where the tracks' labels came from.
        unread: Whether the tracks' tags have yet to be read from their files.
    """

    tracks: list[Track]
    playlists: Sequence[Playlist] = ()
    labels: Labels = "tags"
    unread: bool = False


def read_bytes(path: Path) -> bytes:
    """Return a library file's bytes. Raises GenrestreamError if it is unreadable or too large."""
    try:
        if path.stat().st_size <= LARGEST_BYTES:
            with path.open("rb") as file:
                if len(data := file.read(LARGEST_BYTES + 1)) <= LARGEST_BYTES:
                    return data
    except OSError as error:
        raise GenrestreamError(f"cannot read {path}: {error.strerror}; check the path") from error
    raise GenrestreamError(f"{path} is over {LARGEST_BYTES:,} bytes: is it a library?")


def decode_text(data: bytes, errors: str = "strict") -> str:
    """Decode bytes as UTF-8, UTF-16 or UTF-32, whichever they appear to be."""
    return data.decode(json.detect_encoding(data), errors)


def check_count(count: int) -> None:
    """Raise GenrestreamError if a library with this many entries is too large."""
    if count > MOST_ENTRIES:
        raise GenrestreamError(f"it lists more than {MOST_ENTRIES:,} tracks: export fewer")


def is_streamed(location: str) -> bool:
    """Return whether a library entry is a station or a streaming service's track, not a file."""
    if re.match("https?:", location, re.I) or BEATPORT.match(location):
        return True
    return bool(SERVICE.match(location)) and not AUDIO_SUFFIX.search(location[-8:])


def check_path(location: str) -> None:
    """Raise GenrestreamError if a path is too long, or too deeply nested, to be real."""
    if len(location) > LONGEST_PATH_CHARACTERS or (
        location.count("/") + location.count("\\") > DEEPEST_PATH_FOLDERS
    ):
        raise GenrestreamError(
            f"the path that starts {location[:40]!r} has over {LONGEST_PATH_CHARACTERS:,} "
            f"characters or {DEEPEST_PATH_FOLDERS} folders: is the file a library?"
        )


def parse_location(location: str, folder: Path = Path()) -> Path:
    """Convert a path or `file:` URL from any operating system. Relative paths start at `folder`."""
    check_path(location)
    if url := re.match(r"file:(?://(?:localhost)?(?=/)|//(?=[a-z]:))?(.*)", location, re.I):
        location = re.sub(r"^/(?=[A-Za-z]:)", "", unquote(url[1]))
        check_path(location)  # its slashes may have been escaped
    on_a_drive = re.match(r"[A-Za-z]:[/\\]", location)
    return (Path() if on_a_drive else folder) / location.replace("\\", "/")


def validate_name(text: str, place: str) -> str:
    """Return a name that the user typed, with its spaces and Unicode form normalised.

    Raises GenrestreamError if the name is blank, too long or not printable. The message starts with
    `place`, which says where the name was found.
    """
    if len(text) > LONGEST_TAG_CHARACTERS:
        raise GenrestreamError(f"{place}: a name has over {LONGEST_TAG_CHARACTERS:,} characters")
    name = unicodedata.normalize("NFC", " ".join(text.replace("\0", " ").split()))
    if not name or printable(name) != name:  # two such names could look alike when printed
        raise GenrestreamError(
            f"{place}: the name {repr(text.encode(errors='surrogateescape'))[1:]} "
            f"is not UTF-8 text, or is blank or holds control characters: rename it"
        )
    return name


def find_moved_files(
    paths: Iterable[Path], folder: Path | None, on_problem: OnProblem
) -> dict[Path, Path]:
    """Map each missing path to the file's new path, where one can be found.

    The path is first tried with composed accents, because macOS decomposes them and copying may
    compose them again. Then `folder` is searched, if it is given.
    """
    missing = {path for path in paths if not os.path.exists(path)}
    composed = {path: Path(unicodedata.normalize("NFC", str(path))) for path in missing}
    found = {path: new for path, new in composed.items() if new != path and os.path.exists(new)}
    return found | (_match_in_folder(missing - found.keys(), folder, on_problem) if folder else {})


def _match_in_folder(paths: set[Path], folder: Path, on_problem: OnProblem) -> dict[Path, Path]:
    """Map each path to the file in `folder` whose path has the longest ending in common with it.

    Ambiguous matches are left out, because different albums often use the same file names.
    """
    if not os.path.isdir(folder):
        raise GenrestreamError(f"{folder} is not a folder: name the one that now holds the music")
    files: dict[Ending, list[Path]] = defaultdict(list)
    unescaped: dict[Ending, list[Path]] = defaultdict(list)  # playlist entries may be decoded
    for file in find_audio_files(folder, on_problem):
        for ending in _endings(file.absolute()):
            files[ending].append(file)
        for ending in _endings(Path(unquote(str(file.absolute())))) if "%" in str(file) else ():
            unescaped[ending].append(file)
    files = unescaped | files
    claims: dict[Path, dict[int, list[Path]]] = defaultdict(lambda: defaultdict(list))
    for path in paths:
        ending = next((end for end in reversed(_endings(path)) if end in files), ())
        if ending and len(files[ending]) == 1:
            claims[files[ending][0]][len(ending)].append(path)
    best = {file: by_length[max(by_length)] for file, by_length in claims.items()}
    return {claimants[0]: file for file, claimants in best.items() if len(claimants) == 1}


def _endings(path: Path) -> list[Ending]:
    """Return a path's endings of one to eight parts, shortest first.

    They are normalised, because macOS and Windows ignore case, and macOS decomposes accents.
    """
    parts = unicodedata.normalize("NFC", path.as_posix()).casefold().replace(":", "/").split("/")
    return [tuple(parts[: -count - 1 : -1]) for count in range(1, min(len(parts), 8) + 1)]


def with_file_tags(track: Track) -> Track:
    """Return the track with the genre and the artist from its file's tags.

    If the tags cannot be read, the track is returned unchanged. Decoding reports the damage later.
    """
    try:
        tags = TinyTag.get(track.path, duration=False) if track.path.is_file() else None
    except (TinyTagException, OSError, ValueError):
        tags = None
    if not tags:
        return track
    return replace(track, label=first_genre(tags.genre or ""), artist=tags.artist or "")


@cache
def first_genre(tag: str) -> str:
    """Return the first genre in a tag: `House; Deep House` gives House, and `(17)` gives Rock."""
    text = html.unescape(tag[:LONGEST_TAG_CHARACTERS])
    first = re.split(r"[;,|\\\0]", text.lstrip(";, "), maxsplit=1)[0].strip()
    if number := ID3V1_NUMBER.fullmatch(first):
        first = number[2] or _id3v1_genre(int(number[1] or number[3])) or first
    return tidy_name(first)


def tidy_name(name: str) -> str:
    """Return a name as printable, normalised text with single spaces, cut to 64 characters."""
    words = name[:LONGEST_TAG_CHARACTERS].split()
    return unicodedata.normalize("NFC", printable(" ".join(words))[:LONGEST_NAME_CHARACTERS])


def _id3v1_genre(number: int) -> str | None:
    """Return the name of an ID3v1 genre number, by having TinyTag parse a made-up tag."""
    tag = bytes(1_000) + b"TAG" + bytes(124) + bytes([min(number, 255)])
    return TinyTag.get("a.mp3", BytesIO(tag), duration=False).genre
