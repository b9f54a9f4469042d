"""Gives the files that root makes beside a history to the user whose history it is."""

import os
import sys
from contextlib import suppress
from pathlib import Path


def give_to_owner(path: Path, model: Path) -> None:
    """As root, give `path` to the owner of the folder of `model`, or else of `model` itself.

    The folder comes first, since root may have copied an earlier file into a service's folder.
    """
    if sys.platform == "win32" or os.geteuid() != 0:
        return
    folder = next(parent for parent in model.absolute().parents if os.path.exists(parent))
    for status in (place.stat() for place in (folder, model) if os.path.exists(place)):
        if status.st_uid != 0:
            if status.st_uid != path.lstat().st_uid:
                os.chown(path, status.st_uid, status.st_gid, follow_symlinks=False)
            return


def try_giving_to_owner(path: Path, model: Path) -> None:
    """The same for a file that root goes on using. In a container, root may lack that right."""
    with suppress(OSError):
        give_to_owner(path, model)


def make_folders(folder: Path) -> None:
    """Make a folder and its missing parents, for the owner of the folder that they are made in."""
    for missing in reversed([folder, *folder.parents]):
        if not os.path.exists(missing):
            missing.mkdir(exist_ok=True)
            try_giving_to_owner(missing, missing)


def open_lock_file(path: Path, history: Path) -> int:
    """Open a file beside the history for locking, and make it if it is missing."""
    try:
        file = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666)
    except FileExistsError:
        return os.open(path, os.O_RDWR)
    try_giving_to_owner(path, history)
    return file
