"""What every kind of library gives."""

import json
import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple
from urllib.parse import unquote

from ...audio.finding import SUFFIX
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
