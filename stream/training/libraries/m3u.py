"""An M3U playlist, as which Serato and most others export a crate."""

import os
import re
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

import ftfy

from .library import Library, Playlist, Track, check_count, content, is_streamed, path_of
from .tags import tidy

# An entry, or else all the comments and blank lines up to the next one.
ENTRY = re.compile(r"([^\s#][^\r\n]*)|(?:#[^\r\n]*+|\s++)++")


def is_playlist(path: Path) -> bool:
    return path.suffix.lower() in (".m3u", ".m3u8")


def read(path: Path) -> Library:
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
