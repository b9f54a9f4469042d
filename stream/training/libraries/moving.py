"""Finds a library's files in their new folder."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote

from ...audio.finding import audio_files
from ...errors import GenrestreamError
from .library import OnProblem

Ending = tuple[str, ...]  # a file's name, its folder's, and so on upwards


def moved_paths(
    paths: Iterable[Path], folder: Path | None, on_problem: OnProblem
) -> dict[Path, Path]:
    """Where the missing ones are. macOS takes accents apart, and a copy may have joined them."""
    missing = {path for path in paths if not os.path.exists(path)}
    joined = {path: Path(unicodedata.normalize("NFC", str(path))) for path in missing}
    found = {path: own for path, own in joined.items() if own != path and os.path.exists(own)}
    return found | (_in_folder(missing - found.keys(), folder, on_problem) if folder else {})


def _in_folder(paths: set[Path], folder: Path, on_problem: OnProblem) -> dict[Path, Path]:
    """For each path, the one file whose own ends most like it. Albums share names."""
    if not os.path.isdir(folder):
        raise GenrestreamError(f"{folder} is not a folder: name the one that now holds the music")
    files: dict[Ending, list[Path]] = defaultdict(list)
    unescaped: dict[Ending, list[Path]] = defaultdict(list)  # as a playlist's missing entries are
    for file in audio_files(folder, on_problem):
        for ending in _endings(file.absolute()):
            files[ending].append(file)
        for ending in _endings(Path(unquote(str(file.absolute())))) if "%" in str(file) else ():
            unescaped[ending].append(file)
    files = unescaped | files
    claims: dict[Path, dict[int, list[Path]]] = defaultdict(lambda: defaultdict(list))
    for path in paths:
        ending = next((own for own in reversed(_endings(path)) if own in files), ())
        if ending and len(files[ending]) == 1:
            claims[files[ending][0]][len(ending)].append(path)
    best = {file: own[max(own)] for file, own in claims.items()}
    return {claimants[0]: file for file, claimants in best.items() if len(claimants) == 1}


def _endings(path: Path) -> list[Ending]:
    """In one spelling, since macOS and Windows ignore case, and macOS takes accents apart."""
    parts = unicodedata.normalize("NFC", path.as_posix()).casefold().replace(":", "/").split("/")
    return [tuple(parts[: -count - 1 : -1]) for count in range(1, min(len(parts), 8) + 1)]
