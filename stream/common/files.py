"""Where our own files live, and how to write one so that it is never seen half-written.

Gives the files that root makes beside a history to the user whose history it is.
"""

import os
import secrets
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import platformdirs

from ..errors import GenrestreamError


def data_folder() -> Path:
    """Holds the history, the token and the network's weights."""
    return Path(os.environ.get("GENRESTREAM_DATA") or platformdirs.user_data_dir("genrestream"))


def cache_folder() -> Path:
    """Holds the descriptors of training tracks. It may be deleted at any time."""
    return Path(os.environ.get("GENRESTREAM_CACHE") or platformdirs.user_cache_dir("genrestream"))


@contextmanager
def replacing(
    path: Path, *, mode: int = 0o666, make_folder: bool = False, durable: bool = True
) -> Iterator[BinaryIO]:
    """Write a new file that takes the place of `path` once it is whole.

    `durable` makes that hold through a power cut too, at the cost of waiting for the disk.
    """
    target = Path(os.path.realpath(path))  # a link stays a link
    draft = target.parent / f".genrestream-{secrets.token_hex(6)}.part"
    try:
        if make_folder:
            target.parent.mkdir(parents=True, exist_ok=True)
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise GenrestreamError(
            f"cannot write {path}: {error.strerror}; check the folder and its free space"
        ) from error
    finally:
        with suppress(OSError):
            draft.unlink()


def check_replaceable(path: Path, kind: str, signature: bytes) -> None:
    """Refuse now what could only fail after all the work, or would replace another kind of file."""
    folder = Path(os.path.realpath(path)).parent
    try:
        with tempfile.TemporaryFile(dir=folder), suppress(FileNotFoundError):
            if path.stat().st_size and signature not in _start_of(path):
                raise GenrestreamError(f"{path} exists and is not {kind}: choose another name")
    except OSError as error:
        raise GenrestreamError(f"cannot write {path}: {error.strerror}; check the path") from error


def _start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(256)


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
