"""Parses a library's XML, within limits."""

import json
import re
from collections.abc import Set
from pathlib import Path
from typing import NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from ...errors import GenrestreamError
from .library import text_of

MOST_DEPTH = 100
MOST_ELEMENTS = 5_000_000
MOST_NAMES = 1_000  # of elements and attributes; a library uses about a hundred
LONGEST_ELEMENT_BYTES = 1_000_000  # from one element's start to the next one's
# A piece of the file, which does not end within a character or a reference to one.
PIECE = re.compile(rb"(?s).{1,%d}[#\w;\x80-\xbf]{0,20}" % LONGEST_ELEMENT_BYTES)
# Programs copy these from tags into their exports, though XML forbids them. A long run of zeros
# is not among them, since it is a part of the file that was never written.
FORBIDDEN = re.compile(
    rb"[\x01-\x08\x0b\x0c\x0e-\x1f]+|\0(?<!\0\0)\0{0,7}(?!\0)|\xef\xbf[\xbe\xbf]"
)
REFERENCE = re.compile(rb"&#(?:(\d{1,10})|x([\da-fA-F]{1,8}));")


def is_xml(data: bytes) -> bool:
    return text_of(data[:1024], "ignore").lstrip().startswith("<")


def parse(path: Path, data: bytes, used_attributes: Set[str]) -> Element:
    """Return the root. Other attributes are dropped, since they are most of a DJ's library."""
    is_utf8 = json.detect_encoding(data).startswith("utf-8")  # or what its declaration names
    builder, parser = TreeBuilder(), expat.ParserCreate(None if is_utf8 else "utf-8")
    depth, count = 0, 0

    def refuse(reason: str) -> NoReturn:
        raise GenrestreamError(f"{path} {reason}: export the library again")

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal depth, count
        if (depth := depth + 1) > MOST_DEPTH:
            refuse(f"is nested more than {MOST_DEPTH} deep")
        if (count := count + 1) > MOST_ELEMENTS:
            raise GenrestreamError(f"{path} has over {MOST_ELEMENTS:,} elements: export a part")
        builder.start(tag, {name: attributes[name] for name in attributes.keys() & used_attributes})

    def end(tag: str) -> None:
        nonlocal depth
        depth -= 1
        builder.end(tag)

    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.buffer_text, parser.CharacterDataHandler = True, builder.data
    parser.EntityDeclHandler = lambda *_: refuse("defines entities")
    parser.AttlistDeclHandler = lambda *_: refuse("defines attributes")  # for every element
    try:
        for piece in PIECE.finditer((data if is_utf8 else text_of(data).encode()).lstrip()):
            count_before = count
            parser.Parse(_without_forbidden_characters(piece[0]))
            if count == count_before and len(piece[0]) >= LONGEST_ELEMENT_BYTES:
                refuse(f"has an element or a text of over {LONGEST_ELEMENT_BYTES:,} bytes")
            if len(parser.intern) > MOST_NAMES:
                refuse(f"has over {MOST_NAMES:,} kinds of elements and attributes")
        parser.Parse(b"", True)
    except (expat.ExpatError, ValueError, LookupError) as error:
        refuse(f"is damaged or cut short ({error})")
    return builder.close()


def _without_forbidden_characters(xml: bytes) -> bytes:
    def if_allowed(reference: re.Match[bytes]) -> bytes:
        code = int(reference[1]) if reference[1] else int(reference[2], 16)
        allowed = 0x20 <= code < 0xD800 or 0xE000 <= code < 0xFFFE or 0x10000 <= code < 0x110000
        return reference[0] if allowed or code in (0x9, 0xA, 0xD) else b""

    return REFERENCE.sub(if_allowed, FORBIDDEN.sub(b"", xml))
