"""Reads music libraries: folders, playlists, tables and DJ programs' files. It never writes."""

import os
from pathlib import Path

from ...audio.finding import AUDIO_SUFFIX
from ...errors import GenrestreamError
from . import dj_programs, folders, tables
from .library import Labels, Library, OnProblem, read_bytes

XML_READERS = {
    "DJ_PLAYLISTS": dj_programs.read_rekordbox,
    "NML": dj_programs.read_traktor,
    "plist": dj_programs.read_apple,
}
XML_ATTRIBUTES = dj_programs.REKORDBOX_ATTRIBUTES | dj_programs.TRAKTOR_ATTRIBUTES


def read_library(path: Path, labels: Labels | None, on_problem: OnProblem) -> Library:
    """Read a library of any supported kind, which is detected from the path and the content.

    `labels` says where a folder's labels come from. If it is None, the folder's layout decides.
    Raises GenrestreamError if the library cannot be read.
    """
    if os.path.isdir(path):
        return folders.read_folder(path, labels, on_problem)
    if AUDIO_SUFFIX.search(path.name):
        raise GenrestreamError(f"{path} is one track: give its folder, or a library that lists it")
    if folders.is_playlist(path):
        return folders.read_m3u(path)
    if dj_programs.is_sqlite_file(path):
        return dj_programs.read_mixxx(path)
    if not (data := read_bytes(path)):
        raise GenrestreamError(f"{path} is empty: export it again")
    if not dj_programs.is_xml(data):
        return tables.read_table(path, data)
    root = dj_programs.parse_xml(path, data, XML_ATTRIBUTES)
    if root.tag not in XML_READERS:
        raise GenrestreamError(
            f"{path} is XML, but not from rekordbox, Traktor or Apple Music: export the library"
        )
    return XML_READERS[root.tag](root)
