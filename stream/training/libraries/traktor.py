"""Traktor's `collection.nml`, or a playlist that it has exported."""

import os
from pathlib import Path
from xml.etree.ElementTree import Element

from .library import Library, Playlist, Track, check_count, check_path
from .tags import first_genre, tidy

OWN_PLAYLISTS = ("_LOOPS", "_RECORDINGS")
ATTRIBUTES = {"VOLUME", "DIR", "FILE", "GENRE", "ARTIST", "TYPE", "KEY", "NAME"}


def read(root: Element) -> Library:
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
            if name not in OWN_PLAYLISTS:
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
