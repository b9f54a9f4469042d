"""Checks the path of an output file before a command starts its work.

A command may replace only an earlier result of the same kind. Each check raises GenrestreamError
if the path holds anything else, or cannot be written.
"""

import filecmp
import os
from collections.abc import Iterable
from pathlib import Path

from ..common.files import check_replaceable
from ..errors import GenrestreamError


def check_model_path(path: Path, genres: Iterable[str]) -> None:
    """Refuse the path unless it is free, or holds a user's model with exactly these genres."""
    from ..model.catalogue import bundled_path
    from ..model.genre_model import Model

    if not _holds_earlier_result(path, "a model", b"header.npy"):
        return
    shipped = bundled_path("gate").parent.glob("*.npz")
    if any(filecmp.cmp(path, other, shallow=False) for other in shipped):
        raise GenrestreamError(f"{path} is a model that genrestream ships: choose another name")
    try:
        stored = Model.load(path).genres
    except GenrestreamError as error:
        raise GenrestreamError(
            f"{path} exists and is not a model that loads: choose another name, or delete it"
        ) from error
    if set(map(str.casefold, stored)) != set(map(str.casefold, genres)):
        raise GenrestreamError(
            f"{path} is a model of other genres ({', '.join(stored)}): "
            f"choose another name, or delete it"
        )


def check_report_path(path: Path) -> None:
    """Refuse the path unless it is free, or holds an earlier evaluation report."""
    _holds_earlier_result(path, "a report", b"<title>genrestream evaluation</title><style>")


def check_overlay_path(path: Path) -> None:
    """Refuse the path unless it is free, or holds a page that the `overlay` command wrote."""
    has_title = _holds_earlier_result(path, "an overlay", b"<title>genrestream overlay</title>")
    # The page that `listen` serves has the same title, and so has a user's edited copy of it.
    if has_title and b"<body data-address=" not in path.read_bytes():
        raise GenrestreamError(
            f"{path} is not an overlay that `overlay` wrote: choose another name"
        )


def _holds_earlier_result(path: Path, kind: str, signature: bytes) -> bool:
    """Return True if the file has `signature` near its start, and False if it is missing or empty.

    Raises GenrestreamError in any other case.
    """
    if os.path.exists(path) and not os.path.isfile(path):
        raise GenrestreamError(f"{path} is a folder, a pipe or a device: name a file")
    check_replaceable(path, kind, signature)  # this also refuses a loop of symbolic links
    return path.exists() and path.stat().st_size > 0
