"""What every kind of library gives.

Finds a library's files in their new folder.

Genre tags, in files and as DJ programs copy them.
"""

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

from ...audio.finding import SUFFIX, audio_files
from ...common.text import printable
from ...errors import GenrestreamError

LARGEST_BYTES = 200_000_000
MOST_ENTRIES = 200_000  # tracks in one library, and as many again in all of its playlists
LONGEST_PATH_CHARACTERS = 4_096  # Linux's limit, and more than that of macOS
DEEPEST_PATH_FOLDERS = 100
LONGEST_TAG_CHARACTERS = 1_000  # only so much of a genre, an artist or a playlist's name is read
# Such as rekordbox's file://localhostapple-music:tracks:1, or VirtualDJ's netsearch://dz1.
SERVICE = re.compile(r"(?:file://localhost/?)?(?!file:)[a-z][\w+.-]{1,30}(?::|%3A)\S", re.I)
BEATPORT = re.compile(r"(?:file://localhost)?/v\d/catalog/")

Labels = Literal["tags", "playlists", "folders"]
OnProblem = Callable[[str], None]


@dataclass(frozen=True)
class Track:
    path: Path
    label: str
    artist: str = ""  # where the library does not say, the file's tags may
    style: str = ""
    era: str = ""


class Playlist(NamedTuple):
    name: str
    tracks: list[Track]
    folder: str = ""  # of playlists, in which it stands


class Library(NamedTuple):
    tracks: list[Track]
    playlists: Sequence[Playlist] = ()
    labels: Labels = "tags"  # what the tracks' own labels are
    unread: bool = False  # the tracks' tags, which are only in their files


def content(path: Path) -> bytes:
    try:
        if path.stat().st_size <= LARGEST_BYTES:
            with path.open("rb") as file:
                if len(data := file.read(LARGEST_BYTES + 1)) <= LARGEST_BYTES:
                    return data
    except OSError as error:
        raise GenrestreamError(f"cannot read {path}: {error.strerror}; check the path") from error
    raise GenrestreamError(f"{path} is over {LARGEST_BYTES:,} bytes: is it a library?")


def text_of(data: bytes, errors: str = "strict") -> str:
    """From UTF-8 or UTF-16."""
    return data.decode(json.detect_encoding(data), errors)


def check_count(count: int) -> None:
    if count > MOST_ENTRIES:
        raise GenrestreamError(f"it lists more than {MOST_ENTRIES:,} tracks: export fewer")


def is_streamed(location: str) -> bool:
    """Whether an entry is a station or a track of a streaming service, and so has no file."""
    if re.match("https?:", location, re.I) or BEATPORT.match(location):
        return True
    return bool(SERVICE.match(location)) and not SUFFIX.search(location[-8:])


def check_path(location: str) -> None:
    if len(location) > LONGEST_PATH_CHARACTERS or (
        location.count("/") + location.count("\\") > DEEPEST_PATH_FOLDERS
    ):
        raise GenrestreamError(
            f"the path that starts {location[:40]!r} has over {LONGEST_PATH_CHARACTERS:,} "
            f"characters or {DEEPEST_PATH_FOLDERS} folders: is the file a library?"
        )


def path_of(location: str, folder: Path = Path()) -> Path:
    """A path or a `file:` URL, as any system writes it."""
    check_path(location)
    if url := re.match(r"file:(?://(?:localhost)?(?=/)|//(?=[a-z]:))?(.*)", location, re.I):
        location = re.sub(r"^/(?=[A-Za-z]:)", "", unquote(url[1]))
        check_path(location)  # its slashes may have been escaped
    on_a_drive = re.match(r"[A-Za-z]:[/\\]", location)
    return (Path() if on_a_drive else folder) / location.replace("\\", "/")


def exact_name(text: str, place: str) -> str:
    """One spelling for a name that someone typed, whichever system or spreadsheet wrote it."""
    if len(text) > LONGEST_TAG_CHARACTERS:
        raise GenrestreamError(f"{place}: a name has over {LONGEST_TAG_CHARACTERS:,} characters")
    name = unicodedata.normalize("NFC", " ".join(text.replace("\0", " ").split()))
    if not name or printable(name) != name:  # shown with stand-ins, two such would look alike
        raise GenrestreamError(
            f"{place}: the name {repr(text.encode(errors='surrogateescape'))[1:]} "
            f"is not UTF-8 text, or is blank or holds control characters: rename it"
        )
    return name


Ending = tuple[str, ...]  # a file's name, its folder's, and so on upwards


def moved_paths(
    paths: Iterable[Path], folder: Path | None, on_problem: OnProblem
) -> dict[Path, Path]:
    """Where the missing ones are. macOS takes accents apart, and a copy may have joined them."""
    missing = {path for path in paths if not os.path.exists(path)}
    joined = {path: Path(unicodedata.normalize("NFC", str(path))) for path in missing}
    found = {path: own for path, own in joined.items() if own != path and os.path.exists(own)}
    return found | (_in_folder(missing - found.keys(), folder, on_problem) if folder else {})


def _in_folder(paths: set[Path], folder: Path, on_problem: OnProblem) -> dict[Path, Path]:
    """For each path, the one file whose own ends most like it. Albums share names."""
    if not os.path.isdir(folder):
        raise GenrestreamError(f"{folder} is not a folder: name the one that now holds the music")
    files: dict[Ending, list[Path]] = defaultdict(list)
    unescaped: dict[Ending, list[Path]] = defaultdict(list)  # as a playlist's missing entries are
    for file in audio_files(folder, on_problem):
        for ending in _endings(file.absolute()):
            files[ending].append(file)
        for ending in _endings(Path(unquote(str(file.absolute())))) if "%" in str(file) else ():
            unescaped[ending].append(file)
    files = unescaped | files
    claims: dict[Path, dict[int, list[Path]]] = defaultdict(lambda: defaultdict(list))
    for path in paths:
        ending = next((own for own in reversed(_endings(path)) if own in files), ())
        if ending and len(files[ending]) == 1:
            claims[files[ending][0]][len(ending)].append(path)
    best = {file: own[max(own)] for file, own in claims.items()}
    return {claimants[0]: file for file, claimants in best.items() if len(claimants) == 1}


def _endings(path: Path) -> list[Ending]:
    """In one spelling, since macOS and Windows ignore case, and macOS takes accents apart."""
    parts = unicodedata.normalize("NFC", path.as_posix()).casefold().replace(":", "/").split("/")
    return [tuple(parts[: -count - 1 : -1]) for count in range(1, min(len(parts), 8) + 1)]


LONGEST_NAME = 64
NUMBER = re.compile(r"\((\d{1,3})\)(.*)|(\d{1,3})")


def tagged(track: Track) -> Track:
    """With its file's genre and artist. Decoding explains a file that cannot be read."""
    try:
        tags = TinyTag.get(track.path, duration=False) if track.path.is_file() else None
    except (TinyTagException, OSError, ValueError):
        tags = None
    if not tags:
        return track
    return replace(track, label=first_genre(tags.genre or ""), artist=tags.artist or "")


@cache
def first_genre(tag: str) -> str:
    """`House; Deep House` is House, and `(17)` is Rock."""
    text = html.unescape(tag[:LONGEST_TAG_CHARACTERS])
    first = re.split(r"[;,|\\\0]", text.lstrip(";, "), maxsplit=1)[0].strip()
    if number := NUMBER.fullmatch(first):
        first = number[2] or _numbered(int(number[1] or number[3])) or first
    return tidy(first)


def tidy(name: str) -> str:
    words = name[:LONGEST_TAG_CHARACTERS].split()
    return unicodedata.normalize("NFC", printable(" ".join(words))[:LONGEST_NAME])


def _numbered(number: int) -> str | None:
    """ID3v1's name for it."""
    tag = bytes(1_000) + b"TAG" + bytes(124) + bytes([min(number, 255)])
    return TinyTag.get("a.mp3", BytesIO(tag), duration=False).genre
