"""Locates the program's folders, and creates files safely and with the right owner.

A command that runs as root must not leave files that the service's user cannot write. So new files
are given to the user who owns their folder.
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

TOKEN_FILES = ("token", "owner-token", "push-token")  # their names in the data folder


def data_folder() -> Path:
    """Return the folder for the history, the access tokens and the encoders' weights."""
    return Path(os.environ.get("GENRESTREAM_DATA") or platformdirs.user_data_dir("genrestream"))


def cache_folder() -> Path:
    """Return the folder for cached descriptors of training tracks, which is safe to delete."""
    return Path(os.environ.get("GENRESTREAM_CACHE") or platformdirs.user_cache_dir("genrestream"))


@contextmanager
def atomic_write(
    path: Path, *, mode: int = 0o666, make_folder: bool = False, durable: bool = True
) -> Iterator[BinaryIO]:
    """Open a temporary file for writing, and rename it to `path` if the block succeeds.

    Readers never see a half-written file. With `durable`, the data is flushed to the disk first, so
    that this also holds after a power cut. Raises GenrestreamError if writing fails.
    """
    target = Path(os.path.realpath(path))  # write through a symbolic link, and keep the link
    temporary = target.parent / f".genrestream-{secrets.token_hex(6)}.part"
    try:
        if make_folder:
            target.parent.mkdir(parents=True, exist_ok=True)
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        temporary.replace(target)
    except OSError as error:
        raise GenrestreamError(
            f"cannot write {path}: {error.strerror}; check the folder and its free space"
        ) from error
    finally:
        with suppress(OSError):
            temporary.unlink()


def check_replaceable(path: Path, kind: str, signature: bytes) -> None:
    """Raise GenrestreamError if `path` cannot be written, or holds another kind of file.

    Call this before long work whose result goes to `path`. An existing file may be replaced if it
    is empty or has `signature` in its first 256 bytes. `kind` describes the expected file in the
    error.
    """
    folder = Path(os.path.realpath(path)).parent
    try:
        with tempfile.TemporaryFile(dir=folder), suppress(FileNotFoundError):
            if path.stat().st_size and signature not in _first_bytes(path):
                raise GenrestreamError(f"{path} exists and is not {kind}: choose another name")
    except OSError as error:
        raise GenrestreamError(f"cannot write {path}: {error.strerror}; check the path") from error


def _first_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(256)


def give_to_owner(path: Path, reference: Path) -> None:
    """When running as root, give `path` to the user who owns the folder that holds `reference`.

    If root owns that folder, use the owner of `reference` itself. The folder decides first, because
    root may have copied an earlier file into a service's folder. Raises OSError.
    """
    if sys.platform == "win32" or os.geteuid() != 0:
        return
    folder = next(parent for parent in reference.absolute().parents if os.path.exists(parent))
    for status in (place.stat() for place in (folder, reference) if os.path.exists(place)):
        if status.st_uid != 0:
            if status.st_uid != path.lstat().st_uid:
                os.chown(path, status.st_uid, status.st_gid, follow_symlinks=False)
            return


def try_give_to_owner(path: Path, reference: Path) -> None:
    """Call `give_to_owner` and ignore a failure, as when a container forbids `chown`."""
    with suppress(OSError):
        give_to_owner(path, reference)


def make_folders(folder: Path) -> None:
    """Create a folder and its missing parents. As root, give each to the owner of its parent."""
    for missing in reversed([folder, *folder.parents]):
        if not os.path.exists(missing):
            missing.mkdir(exist_ok=True)
            try_give_to_owner(missing, missing)


def open_lock_file(path: Path, history: Path) -> int:
    """Open or create a lock file, and return its file descriptor.

    If root creates the file, it is given to the user who owns the folder of the `history` database.
    """
    try:
        file = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666)
    except FileExistsError:
        return os.open(path, os.O_RDWR)
    try_give_to_owner(path, history)
    return file
