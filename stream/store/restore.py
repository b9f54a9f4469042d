"""Restores a backup, or a plain SQLite copy of a history.

Everything is unpacked and checked in a scratch folder before anything changes. Then the present
files are moved aside, and the new ones take their places. No present file is ever deleted.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from itertools import count
from pathlib import Path

from ..common.files import TOKEN_FILES, give_to_owner, make_folders
from ..errors import GenrestreamError
from .backup import (
    HISTORY,
    STATIONS,
    BackupManifest,
    DamagedError,
    check_copy,
    database_paths,
    flush_file,
    flush_folder,
    is_backup,
    require_space,
    scratch_folder,
    snapshot_sizes,
    take_snapshot,
    unpack,
)
from .locks import exclusive_lock, require_unused, unfinished_restore
from .stations import reassign_stations

SQLITE_SIGNATURE = b"SQLite format 3\0"
SMALLEST_PAGE_BYTES = 512  # the size of a complete database is a multiple of this
# SQLite applies these logs to any file with the database's name, so they must move with it.
LOG_SUFFIXES = ("-wal", "-shm", "-journal")


@dataclass
class PreparedRestore:
    """A backup that has been unpacked and checked, and the paths to which its files will move."""

    folder: Path  # holds the files, under their names in a backup
    manifest: BackupManifest | None  # a plain copy has none
    history: Path
    places: dict[str, Path]  # by those names; a place without a new file is only cleared

    def changed_tokens(self, token_folder: Path) -> dict[str, Path]:
        """Return the token files in `token_folder` that a restore would add or change, by name."""
        places = {name: token_folder / name for name in TOKEN_FILES if self.has(name)}
        return {
            name: place
            for name, place in places.items()
            if not os.path.isfile(place) or place.read_bytes() != (self.folder / name).read_bytes()
        }

    def has(self, name: str) -> bool:
        """Return whether the backup has the member `name`."""
        return os.path.exists(self.folder / name)

    def displaced(self) -> list[Path]:
        """Return the present files that `apply` will move aside, each database after its logs."""
        suffixes = (*LOG_SUFFIXES, "")
        files = (Path(f"{place}{suffix}") for place in self.places.values() for suffix in suffixes)
        return [file for file in files if os.path.lexists(file)]

    def adopt_stations(self, config: Path | None) -> list[Path]:
        """Assign the stations that were added through the API to the configuration file `config`.

        Without `config`, they go to any daemon if the history's path has changed since the backup.
        Returns the other configuration files on this machine that still own some of the stations.
        """
        has_moved = not self.manifest or self.manifest.history != os.fsencode(self.history)
        if self.has(STATIONS) and (config or has_moved):
            return reassign_stations(self.folder / STATIONS, config)
        return []

    def apply(self) -> None:
        """Move the present files aside, and put the backup's files in their places.

        If this is interrupted, a later restore continues from there.
        """
        new = {self.folder / name: place for name, place in self.places.items() if self.has(name)}
        for file, place in new.items():
            file.chmod(0o600)
            flush_file(file)
            give_to_owner(file, place if file.name in TOKEN_FILES else self.history)
        with exclusive_lock(self.history):
            unfinished = unfinished_restore(self.history)
            _make_private(unfinished)
            flush_folder(unfinished.parent)
            self._move_aside(unfinished / "present")
            for file, place in new.items():
                make_folders(place.parent)
                _move(file, place)
                flush_folder(place.parent)
            shutil.rmtree(unfinished)
            flush_folder(unfinished.parent)

    def _move_aside(self, folder: Path) -> None:
        """Move the present files into `folder`, and then give the folder its final name.

        The folder is renamed last, so that an interruption cannot separate a database from its log.
        """
        for file in self.displaced():
            _make_private(folder)
            _move(file, _free_name(folder / file.name))
            flush_folder(file.parent)
        if os.path.exists(folder):
            flush_folder(folder)
            now = f"{datetime.now():%Y%m%d-%H%M%S}"
            folder.rename(_free_name(Path(f"{_aside_prefix(self.history)}{now}")))


@contextmanager
def prepared_restore(backup: Path, history: Path) -> Iterator[PreparedRestore]:
    """Unpack and check a backup without changing anything, and yield a `PreparedRestore`.

    Raises GenrestreamError, also for an OSError inside the `with` block.
    """
    places = database_paths(history)
    real = places[HISTORY]
    try:
        _check_files(backup, real)
        require_unused(real)
        # The scratch folder is on the history's disk, so that its files need only be renamed.
        with scratch_folder(next(filter(os.path.exists, real.parents))) as folder:
            if is_backup(backup):
                manifest = unpack(backup, folder)
                for name in places.keys() & manifest.members:
                    check_copy(folder / name, f"{name} in the backup {backup}")
                yield PreparedRestore(folder, manifest, real, places)
            else:
                _copy_plain(backup, folder)
                # If a plain copy lacks the clips, stations or models, the present file stays.
                places = {n: place for n, place in places.items() if os.path.exists(folder / n)}
                yield PreparedRestore(folder, None, real, places)
    except DamagedError as error:
        raise GenrestreamError(f"{error}: use another backup") from error
    except OSError as error:
        raise GenrestreamError(
            f"cannot restore {backup}: {error}; check the path, the permissions and the free "
            f"space, and restore again"
        ) from error


def folders_set_aside(history: Path) -> list[Path]:
    """Return the folders that hold the files which restores have replaced, oldest first."""
    prefix = _aside_prefix(history)
    return sorted(path for path in history.parent.iterdir() if str(path).startswith(prefix))


def _aside_prefix(history: Path) -> str:
    return f"{history}-replaced-"


def _check_files(backup: Path, history: Path) -> None:
    if not os.path.isfile(backup):
        raise GenrestreamError(f"there is no file {backup}: name the file that `backup` wrote")
    if os.path.exists(history) and not os.path.isfile(history):
        raise GenrestreamError(f"{history} is not a file: name the history's own file")
    if os.path.exists(history) and backup.samefile(history):
        raise GenrestreamError(f"{backup} is the history itself: name a backup of it")


def _copy_plain(copy: Path, folder: Path) -> None:
    """Copy a plain SQLite history into `folder`, with any log and other databases of its own."""
    with copy.open("rb") as file:
        if file.read(len(SQLITE_SIGNATURE)) != SQLITE_SIGNATURE:
            raise GenrestreamError(
                f"{copy} is not a genrestream backup, nor a copy of a history: name another file"
            )
    if copy.stat().st_size % SMALLEST_PAGE_BYTES:
        raise DamagedError(f"{copy} is damaged or incomplete")
    require_space(folder.parent, sum(snapshot_sizes(copy)), "free some space, and restore again")
    take_snapshot(copy, folder)


def _make_private(folder: Path) -> None:
    folder.mkdir(0o700, exist_ok=True)
    give_to_owner(folder, folder)


def _free_name(path: Path) -> Path:
    """Return `path`, or `path` with a number added if that name is taken."""
    names = (Path(f"{path}.{number}") if number else path for number in count())
    return next(name for name in names if not os.path.lexists(name))


def _move(source: Path, target: Path) -> None:
    """Rename a file, or copy it privately if it goes to another disk, as a token may."""

    def copy(*_: str) -> None:
        target.touch(0o600, exist_ok=False)
        shutil.copyfile(source, target)
        flush_file(target)
        give_to_owner(target, target)

    shutil.move(source, target, copy)
