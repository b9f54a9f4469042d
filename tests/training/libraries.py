"""Libraries as each program writes them, from (path, genre, artist, playlist) rows."""

import plistlib
import sqlite3
from contextlib import closing
from urllib.parse import quote
from xml.sax.saxutils import quoteattr as q

XML = '<?xml version="1.0" encoding="UTF-8"?>\n'


def _url(path):
    return "file://localhost/" + quote(str(path).lstrip("/"), "/:&")


def _playlists(rows):
    playlists = {}
    for number, (*_, name) in enumerate(rows):
        playlists.setdefault(name, []).append(number)
    return playlists.items()


def rekordbox(file, rows):
    tracks = (
        f'<TRACK TrackID="{n}" Name="x" Artist={q(artist)} Genre={q(genre)} Label="A Company" '
        f'Location={q(_url(path))}><TEMPO Inizio="0.1" Bpm="124.00"/></TRACK>'
        for n, (path, genre, artist, _) in enumerate(rows)
    )
    nodes = (
        f'<NODE Name={q(name)} Type="1" KeyType="0">'
        + "".join(f'<TRACK Key="{n}"/>' for n in members)
        + "</NODE>"
        for name, members in _playlists(rows)
    )
    file.write_text(
        f'{XML}<DJ_PLAYLISTS Version="1.0.0"><PRODUCT Name="rekordbox"/>'
        f"<COLLECTION>{''.join(tracks)}</COLLECTION>"
        f'<PLAYLISTS><NODE Type="0" Name="ROOT"><NODE Type="0" Name="Sets">{"".join(nodes)}'
        f"</NODE></NODE></PLAYLISTS></DJ_PLAYLISTS>",
        "utf-8",
    )


def traktor(file, rows):
    def place(path):
        first, *folders, name = str(path).split("/")
        return first or "Macintosh HD", "/:".join(["", *folders, ""]), name

    entries = (
        f"<ENTRY ARTIST={q(artist)}><LOCATION DIR={q(folder)} FILE={q(name)} VOLUME={q(volume)}/>"
        f'<INFO GENRE={q(genre)}/><CUE_V2 NAME="AutoGrid"/></ENTRY>'
        for path, genre, artist, _ in rows
        for volume, folder, name in [place(path)]
    )
    nodes = (
        f'<NODE TYPE="PLAYLIST" NAME={q(name)}><PLAYLIST TYPE="LIST">'
        + "".join(
            f'<ENTRY><PRIMARYKEY TYPE="TRACK" KEY={q("".join(place(rows[n][0])))}/></ENTRY>'
            for n in members
        )
        + "</PLAYLIST></NODE>"
        for name, members in [*_playlists(rows), ("_RECORDINGS", [0])]
    )
    file.write_text(
        f'{XML}<NML VERSION="19"><COLLECTION>{"".join(entries)}</COLLECTION><PLAYLISTS>'
        f'<NODE TYPE="FOLDER" NAME="$ROOT"><SUBNODES>{"".join(nodes)}</SUBNODES></NODE>'
        f"</PLAYLISTS></NML>",
        "utf-8",
    )


def apple(file, rows):
    def playlist(name, members, **marks):
        return {"Name": name, "Playlist Items": [{"Track ID": n} for n in members], **marks}

    tracks = {
        str(n): {"Track ID": n, "Artist": artist, "Genre": genre, "Location": _url(path)}
        for n, (path, genre, artist, _) in enumerate(rows)
    }
    tracks["-1"] = {"Genre": "Pop", "Track Type": "Remote"}
    tracks["-2"] = {"Genre": "News", "Podcast": True, "Location": _url("/news.mp3")}
    everything = playlist("Library", range(-2, len(rows)), Master=True)
    playlists = [everything, *(playlist(*item) for item in _playlists(rows))]
    file.write_bytes(plistlib.dumps({"Tracks": tracks, "Playlists": playlists}))


def mixxx(file, rows):
    with closing(sqlite3.connect(file)) as database, database:
        database.executescript("""
            CREATE TABLE track_locations (id INTEGER PRIMARY KEY, location TEXT);
            CREATE TABLE library (id INTEGER PRIMARY KEY, artist, genre, location, mixxx_deleted);
            CREATE TABLE crates (id INTEGER PRIMARY KEY, name);
            CREATE TABLE crate_tracks (crate_id, track_id);
            CREATE TABLE Playlists (id INTEGER PRIMARY KEY, name, hidden);
            CREATE TABLE PlaylistTracks (playlist_id, track_id);
            INSERT INTO Playlists VALUES (1, 'Auto DJ', 1);
            INSERT INTO PlaylistTracks VALUES (1, 0);
        """)
        for n, (path, genre, artist, name) in enumerate([*rows, ("/gone.mp3", "Pop", "", None)]):
            database.execute("INSERT INTO track_locations VALUES (?, ?)", (n + 7, str(path)))
            track = (n, artist, genre or None, n + 7, name is None)
            database.execute("INSERT INTO library VALUES (?, ?, ?, ?, ?)", track)
        for number, (name, members) in enumerate(_playlists(rows)):
            database.execute("INSERT INTO crates VALUES (?, ?)", (number, name))
            database.executemany(
                "INSERT INTO crate_tracks VALUES (?, ?)", [(number, n) for n in members]
            )


def export(file, rows):
    """A playlist as text, from rekordbox."""
    lines = [
        f'{n}\t"Open quote\t{artist}\tA Company\t{genre}\t{path}'
        for n, (path, genre, artist, _) in enumerate(rows)
    ]
    header = "#\tTrack Title\tArtist\tLabel\tGenre\tLocation"
    file.write_bytes("\r\n".join([header, *lines]).encode("utf-16"))


def table(file, rows):
    lines = [f'"{artist}","{genre}","{path}"' for path, genre, artist, _ in rows]
    file.write_text("\n".join(["Artist,Genre,Location", *lines]), "utf-8")


def playlist(file, rows):
    file.write_text("\n".join(str(path) for path, *_ in rows), "utf-8")
