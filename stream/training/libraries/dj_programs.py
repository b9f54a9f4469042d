"""Reads the libraries of rekordbox, Traktor, Apple Music and Mixxx.

The first three are XML files, which `parse_xml` parses within limits on their size. Every reader
raises GenrestreamError for a library that is damaged or too large.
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
    decode_text,
    first_genre,
    is_streamed,
    parse_location,
    tidy_name,
)

MOST_DEPTH = 100
MOST_ELEMENTS = 5_000_000
MOST_NAMES = 1_000  # of elements and attributes; a library uses about a hundred
LONGEST_ELEMENT_BYTES = 1_000_000  # from one element's start to the next one's
# A piece of the file to parse, which never ends inside a character or a character reference.
PIECE = re.compile(rb"(?s).{1,%d}[#\w;\x80-\xbf]{0,20}" % LONGEST_ELEMENT_BYTES)
# XML forbids these characters, but programs copy them from tags into their exports. A long run of
# zeros does not match, because it means that part of the file was never written.
FORBIDDEN = re.compile(
    rb"[\x01-\x08\x0b\x0c\x0e-\x1f]+|\0(?<!\0\0)\0{0,7}(?!\0)|\xef\xbf[\xbe\xbf]"
)
REFERENCE = re.compile(rb"&#(?:(\d{1,10})|x([\da-fA-F]{1,8}));")

PLAYLIST, BY_LOCATION = "1", "1"  # values of a rekordbox node's Type and KeyType
REKORDBOX_ATTRIBUTES = {"Location", "Genre", "Artist", "TrackID", "Type", "KeyType", "Key", "Name"}
TRAKTOR_ATTRIBUTES = {"VOLUME", "DIR", "FILE", "GENRE", "ARTIST", "TYPE", "KEY", "NAME"}
TRAKTOR_BUILT_IN_PLAYLISTS = ("_LOOPS", "_RECORDINGS")
APPLE_NOT_MUSIC = {"Podcast", "Movie", "TV Show", "Audiobook"}
APPLE_BUILT_IN_PLAYLISTS = {"Master", "Distinguished Kind", "Folder"}  # keys that mark them


def is_xml(data: bytes) -> bool:
    return decode_text(data[:1024], "ignore").lstrip().startswith("<")


def parse_xml(path: Path, data: bytes, used_attributes: Set[str]) -> Element:
    """Parse an XML library and return its root element.

    Only `used_attributes` are kept, which saves most of the memory. `path` is used in messages.
    Raises GenrestreamError if the XML is damaged, or exceeds a limit.
    """
    is_utf8 = json.detect_encoding(data).startswith("utf-8")  # or declared in the file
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
        for piece in PIECE.finditer((data if is_utf8 else decode_text(data).encode()).lstrip()):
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
    def keep_if_allowed(reference: re.Match[bytes]) -> bytes:
        code = int(reference[1]) if reference[1] else int(reference[2], 16)
        allowed = 0x20 <= code < 0xD800 or 0xE000 <= code < 0xFFFE or 0x10000 <= code < 0x110000
        return reference[0] if allowed or code in (0x9, 0xA, 0xD) else b""

    return REFERENCE.sub(keep_if_allowed, FORBIDDEN.sub(b"", xml))


def read_rekordbox(root: Element) -> Library:
    """Read the file that rekordbox's “Export Collection in xml format” writes."""
    by_id, by_location = {}, {}
    for entry in root.iterfind("COLLECTION/TRACK[@Location]"):
        location, genre = entry.attrib["Location"], first_genre(entry.get("Genre", ""))
        if is_streamed(location):
            continue
        track = Track(parse_location(location), genre, entry.get("Artist", ""))
        by_id[entry.get("TrackID")] = by_location[location] = track
        check_count(len(by_location))
    playlists = []
    for folder in root.iterfind("PLAYLISTS//NODE"):
        for node in folder.iterfind(f"NODE[@Type='{PLAYLIST}']"):
            known = by_location if node.get("KeyType") == BY_LOCATION else by_id
            keys = (entry.get("Key", "") for entry in node.iterfind("TRACK"))
            name, within = (tidy_name(each.get("Name", "")) for each in (node, folder))
            playlists.append(Playlist(name, [known[k] for k in keys if k in known], within))
            check_count(len(playlists))
    return Library([*by_location.values()], playlists)


def read_traktor(root: Element) -> Library:
    """Read Traktor's `collection.nml`, or a playlist that Traktor has exported."""
    tracks = {}
    for entry in root.iterfind("COLLECTION/ENTRY"):
        if (location := entry.find("LOCATION")) is not None:
            volume, folder, file = (location.get(part, "") for part in ("VOLUME", "DIR", "FILE"))
            genre = next((info.get("GENRE", "") for info in entry.iterfind("INFO")), "")
            path = _traktor_path(volume, folder.replace("/:", "/") + file)
            artist = entry.get("ARTIST", "")
            tracks[volume + folder + file] = Track(path, first_genre(genre), artist)
            check_count(len(tracks))
    playlists = []
    for parent in root.iterfind("PLAYLISTS//NODE"):
        for node in parent.iterfind("SUBNODES/NODE[@TYPE='PLAYLIST']"):
            keys = (key.get("KEY", "") for key in node.iterfind("PLAYLIST/ENTRY/PRIMARYKEY"))
            name, within = (tidy_name(each.get("NAME", "")) for each in (node, parent))
            if name not in TRAKTOR_BUILT_IN_PLAYLISTS:
                playlists.append(Playlist(name, [tracks[k] for k in keys if k in tracks], within))
                check_count(len(playlists))
    return Library([*tracks.values()], playlists)


def _traktor_path(volume: str, rest: str) -> Path:
    """Return the path of a Traktor track from its volume and the rest of its location.

    The volume is a Windows drive, or the name of a Mac's disk. A Mac's disk is mounted either under
    /Volumes or as the root folder.
    """
    check_path(volume + rest)
    if volume.endswith(":"):
        return Path(volume + rest)
    mounted = f"/Volumes/{volume}{rest}"
    return Path(mounted if os.path.exists(mounted) else rest)


def read_apple(root: Element) -> Library:
    """Read the XML property list that Apple Music and iTunes export."""
    library = next(map(_plist_dict, root), {})
    tracks = {}
    for id, entry in _plist_dict(library.get("Tracks", root)).items():
        facts = _plist_dict(entry)
        location, genre, artist = (_text(facts, key) for key in ("Location", "Genre", "Artist"))
        if location and not is_streamed(location) and not APPLE_NOT_MUSIC & facts.keys():
            tracks[id] = Track(parse_location(location), first_genre(genre), artist)
            check_count(len(tracks))
    check_count(len(library.get("Playlists", ())))
    playlists, lists = [], [*map(_plist_dict, library.get("Playlists", ()))]
    names = {_text(facts, "Playlist Persistent ID"): _text(facts, "Name") for facts in lists}
    for facts in (facts for facts in lists if not APPLE_BUILT_IN_PLAYLISTS & facts.keys()):
        ids = (_text(_plist_dict(item), "Track ID") for item in facts.get("Playlist Items", ()))
        members = [tracks[id] for id in ids if id in tracks]
        parent = _text(facts, "Parent Persistent ID")
        within = tidy_name(parent and names.get(parent, ""))
        playlists.append(Playlist(tidy_name(_text(facts, "Name")), members, within))
    return Library([*tracks.values()], playlists)


def _plist_dict(dictionary: Element) -> dict[str, Element]:
    """Return a property list's `<dict>`, whose children alternate between key and value."""
    pairs = zip(dictionary[::2], dictionary[1::2], strict=False)
    return {key.text or "": value for key, value in pairs}


def _text(items: dict[str, Element], key: str) -> str:
    return (items[key].text or "") if key in items else ""


def is_sqlite_file(path: Path) -> bool:
    """Return whether the path is a readable SQLite file."""
    if os.path.isfile(path):
        with suppress(OSError), path.open("rb") as file:
            return file.read(16) == b"SQLite format 3\0"
    return False


def read_mixxx(path: Path) -> Library:
    """Read Mixxx's database, `mixxxdb.sqlite`."""
    rows, members = read_mixxx_rows(path, MOST_ENTRIES + 1, LARGEST_BYTES)
    check_count(max(len(rows), len(members)))
    tracks = {
        id: Track(parse_location(str(location)), first_genre(str(genre)), str(artist))
        for id, location, genre, artist in rows
    }
    playlists: dict[str, list[Track]] = {}
    for name, id in (member for member in members if member[1] in tracks):
        playlists.setdefault(tidy_name(str(name)), []).append(tracks[id])
    return Library([*tracks.values()], [Playlist(*pair) for pair in playlists.items()])
