"""Private folders in which a backup is put together or taken apart."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..errors import GenrestreamError
from .locks import is_locked, try_lock

PREFIX = ".genrestream-scratch-"


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A folder that only its owner can enter, and that is deleted afterwards.

    The folders that killed commands have left in `parent` are deleted first.
    """
    for lock in [*parent.glob(f"{PREFIX}*/lock")]:
        with suppress(OSError):  # it may be another user's
            if not is_locked(lock):
                shutil.rmtree(lock.parent)
    with (
        tempfile.TemporaryDirectory(prefix=PREFIX, dir=parent) as folder,
        Path(folder, "lock").open("wb") as file,
    ):
        try_lock(file.fileno())
        yield Path(folder)


def require_space(folder: Path, needed_bytes: float, remedy: str) -> None:
    """Refuse at once, since filling the disk would harm every other program that writes to it."""
    free_bytes = shutil.disk_usage(folder).free
    if needed_bytes > free_bytes:
        raise GenrestreamError(
            f"not enough free space in {folder}: {needed_bytes / 1e6:,.1f} MB are needed and "
            f"{free_bytes / 1e6:,.1f} MB are free; {remedy}"
        )


def flush_file(path: Path) -> None:
    """Wait until a file's content would survive a power cut."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())


def flush_folder(folder: Path) -> None:
    """Wait until the names in a folder would survive a power cut, where the system can tell."""
    if sys.platform != "win32":
        with suppress(OSError):
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
