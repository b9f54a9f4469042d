"""The property list that Apple Music and iTunes export."""

from xml.etree.ElementTree import Element

from .library import Library, Playlist, Track, check_count, is_streamed, path_of
from .tags import first_genre, tidy

NOT_MUSIC = {"Podcast", "Movie", "TV Show", "Audiobook"}
OWN_PLAYLISTS = {"Master", "Distinguished Kind", "Folder"}  # keys that mark one


def read(root: Element) -> Library:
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
    for facts in (facts for facts in lists if not OWN_PLAYLISTS & facts.keys()):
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
