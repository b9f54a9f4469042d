"""Genre tags, in files and as DJ programs copy them."""

import html
import re
import unicodedata
from dataclasses import replace
from functools import cache
from io import BytesIO

from tinytag import TinyTag, TinyTagException

from ...common.text import printable
from .library import LONGEST_TAG_CHARACTERS, Track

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
