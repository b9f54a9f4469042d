"""Parses a library's XML, within limits.

What rekordbox's “Export Collection in xml format” writes.

Traktor's `collection.nml`, or a playlist that it has exported.

The property list that Apple Music and iTunes export.

Mixxx's `mixxxdb.sqlite`.
"""

import json
import os
import re
from collections.abc import Set
from contextlib import suppress
from pathlib import Path
from typing import NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from ...errors import GenrestreamError
from ...store.mixxx import read_mixxx_rows
from .library import (
    LARGEST_BYTES,
    MOST_ENTRIES,
    Library,
    Playlist,
    Track,
    check_count,
    check_path,
    first_genre,
    is_streamed,
    path_of,
    text_of,
    tidy,
)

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


def parse_xml(path: Path, data: bytes, used_attributes: Set[str]) -> Element:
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


PLAYLIST, BY_LOCATION = "1", "1"  # values of a node's Type and KeyType
REKORDBOX_ATTRIBUTES = {"Location", "Genre", "Artist", "TrackID", "Type", "KeyType", "Key", "Name"}


def read_rekordbox(root: Element) -> Library:
    by_id, by_location = {}, {}
    for entry in root.iterfind("COLLECTION/TRACK[@Location]"):
        location, genre = entry.attrib["Location"], first_genre(entry.get("Genre", ""))
        if is_streamed(location):
            continue
        track = Track(path_of(location), genre, entry.get("Artist", ""))
        by_id[entry.get("TrackID")] = by_location[location] = track
        check_count(len(by_location))
    playlists = []
    for folder in root.iterfind("PLAYLISTS//NODE"):
        for node in folder.iterfind(f"NODE[@Type='{PLAYLIST}']"):
            known = by_location if node.get("KeyType") == BY_LOCATION else by_id
            keys = (entry.get("Key", "") for entry in node.iterfind("TRACK"))
            name, within = (tidy(own.get("Name", "")) for own in (node, folder))
            playlists.append(Playlist(name, [known[k] for k in keys if k in known], within))
            check_count(len(playlists))
    return Library([*by_location.values()], playlists)


TRAKTOR_BUILT_IN_PLAYLISTS = ("_LOOPS", "_RECORDINGS")
TRAKTOR_ATTRIBUTES = {"VOLUME", "DIR", "FILE", "GENRE", "ARTIST", "TYPE", "KEY", "NAME"}


def read_traktor(root: Element) -> Library:
    tracks = {}
    for entry in root.iterfind("COLLECTION/ENTRY"):
        if (location := entry.find("LOCATION")) is not None:
            volume, folder, file = (location.get(part, "") for part in ("VOLUME", "DIR", "FILE"))
            genre = next((info.get("GENRE", "") for info in entry.iterfind("INFO")), "")
            path = _path(volume, folder.replace("/:", "/") + file)
            tracks[volume + folder + file] = Track(
                path, first_genre(genre), entry.get("ARTIST", "")
            )
            check_count(len(tracks))
    playlists = []
    for parent in root.iterfind("PLAYLISTS//NODE"):
        for node in parent.iterfind("SUBNODES/NODE[@TYPE='PLAYLIST']"):
            keys = (key.get("KEY", "") for key in node.iterfind("PLAYLIST/ENTRY/PRIMARYKEY"))
            name, within = (tidy(own.get("NAME", "")) for own in (node, parent))
            if name not in TRAKTOR_BUILT_IN_PLAYLISTS:
                playlists.append(Playlist(name, [tracks[k] for k in keys if k in tracks], within))
                check_count(len(playlists))
    return Library([*tracks.values()], playlists)


def _path(volume: str, rest: str) -> Path:
    """A volume is a Windows drive, or the name of a Mac's disk, which may be its root."""
    check_path(volume + rest)
    if volume.endswith(":"):
        return Path(volume + rest)
    mounted = f"/Volumes/{volume}{rest}"
    return Path(mounted if os.path.exists(mounted) else rest)


NOT_MUSIC = {"Podcast", "Movie", "TV Show", "Audiobook"}
APPLE_BUILT_IN_PLAYLISTS = {"Master", "Distinguished Kind", "Folder"}  # keys that mark one


def read_apple(root: Element) -> Library:
    library = next(map(_items, root), {})
    tracks = {}
    for id, entry in _items(library.get("Tracks", root)).items():
        facts = _items(entry)
        location, genre, artist = (_text(facts, key) for key in ("Location", "Genre", "Artist"))
        if location and not is_streamed(location) and not NOT_MUSIC & facts.keys():
            tracks[id] = Track(path_of(location), first_genre(genre), artist)
            check_count(len(tracks))
    check_count(len(library.get("Playlists", ())))
    playlists, lists = [], [*map(_items, library.get("Playlists", ()))]
    names = {_text(facts, "Playlist Persistent ID"): _text(facts, "Name") for facts in lists}
    for facts in (facts for facts in lists if not APPLE_BUILT_IN_PLAYLISTS & facts.keys()):
        ids = (_text(_items(item), "Track ID") for item in facts.get("Playlist Items", ()))
        own, parent = (
            [tracks[id] for id in ids if id in tracks],
            _text(facts, "Parent Persistent ID"),
        )
        playlists.append(
            Playlist(tidy(_text(facts, "Name")), own, tidy(parent and names.get(parent, "")))
        )
    return Library([*tracks.values()], playlists)


def _items(dictionary: Element) -> dict[str, Element]:
    pairs = zip(dictionary[::2], dictionary[1::2], strict=False)
    return {key.text or "": value for key, value in pairs}


def _text(items: dict[str, Element], key: str) -> str:
    return (items[key].text or "") if key in items else ""


def is_database(path: Path) -> bool:
    if os.path.isfile(path):
        with suppress(OSError), path.open("rb") as file:
            return file.read(16) == b"SQLite format 3\0"
    return False


def read_mixxx(path: Path) -> Library:
    rows, members = read_mixxx_rows(path, MOST_ENTRIES + 1, LARGEST_BYTES)
    check_count(max(len(rows), len(members)))
    tracks = {
        id: Track(path_of(str(location)), first_genre(str(genre)), str(artist))
        for id, location, genre, artist in rows
    }
    playlists: dict[str, list[Track]] = {}
    for name, id in (member for member in members if member[1] in tracks):
        playlists.setdefault(tidy(str(name)), []).append(tracks[id])
    return Library([*tracks.values()], [Playlist(name, own) for name, own in playlists.items()])
