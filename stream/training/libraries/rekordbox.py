"""What rekordbox's “Export Collection in xml format” writes."""

from xml.etree.ElementTree import Element

from .library import Library, Playlist, Track, check_count, is_streamed, path_of
from .tags import first_genre, tidy

PLAYLIST, BY_LOCATION = "1", "1"  # values of a node's Type and KeyType
ATTRIBUTES = {"Location", "Genre", "Artist", "TrackID", "Type", "KeyType", "Key", "Name"}


def read(root: Element) -> Library:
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
