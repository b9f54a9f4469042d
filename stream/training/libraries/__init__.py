"""Reads people's collections as they are, and never writes to one."""

import os
from pathlib import Path

from ...audio.finding import SUFFIX
from ...errors import GenrestreamError
from . import apple, folders, m3u, markup, mixxx, rekordbox, tables, traktor
from .library import Labels, Library, OnProblem, content

XML_READERS = {"DJ_PLAYLISTS": rekordbox.read, "NML": traktor.read, "plist": apple.read}
XML_ATTRIBUTES = rekordbox.ATTRIBUTES | traktor.ATTRIBUTES


def read_library(path: Path, labels: Labels | None, on_problem: OnProblem) -> Library:
    """Without `labels`, a folder has those that its layout suggests. Raises GenrestreamError."""
    if os.path.isdir(path):
        return folders.read(path, labels, on_problem)
    if SUFFIX.search(path.name):
        raise GenrestreamError(f"{path} is one track: give its folder, or a library that lists it")
    if m3u.is_playlist(path):
        return m3u.read(path)
    if mixxx.is_database(path):
        return mixxx.read(path)
    if not (data := content(path)):
        raise GenrestreamError(f"{path} is empty: export it again")
    if not markup.is_xml(data):
        return tables.read(path, data)
    root = markup.parse(path, data, XML_ATTRIBUTES)
    if root.tag not in XML_READERS:
        raise GenrestreamError(
            f"{path} is XML, but not from rekordbox, Traktor or Apple Music: export the library"
        )
    return XML_READERS[root.tag](root)
