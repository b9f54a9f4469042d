"""Writes a backup."""

import os
import shutil
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from ..errors import GenrestreamError
from . import backup_format
from .backup_format import HISTORY, TOKENS, database_paths, is_backup
from .clips import SPARED_BYTES, SPARED_SHARE
from .connecting import require
from .locks import SharedLock, is_open_elsewhere
from .scratch import flush_folder, require_space, scratch_folder
from .snapshots import DamagedError, snapshot_sizes, take_snapshot
from .summary import Summary, summarise


def write_backup(history: Path, token_folder: Path, backup: Path) -> Summary:
    """Write all stored state to `backup`, which appears only once it is whole and checked.

    Raises GenrestreamError, and then any earlier backup of that name is unchanged.
    """
    require(history)
    target = Path(os.path.realpath(backup))  # a link stays a link
    real = database_paths(history)[HISTORY]
    try:
        _check_name(target, history, token_folder)
        has_daemon = is_open_elsewhere(real)
        with closing(SharedLock(real)), scratch_folder(target.parent) as folder:
            _check_space(history, target.parent, has_daemon=has_daemon)
            made = datetime.now(UTC)
            take_snapshot(history, folder)
            for name in TOKENS:
                if os.path.lexists(token_folder / name):
                    shutil.copyfile(token_folder / name, folder / name)
            summary = summarise(folder)
            draft = backup_format.pack(folder, real, made)
            _check_name(target, history, token_folder)  # minutes may have passed
            draft.replace(target)
            flush_folder(target.parent)
    except DamagedError as error:
        raise GenrestreamError(
            f"{error}, so no backup was written: restore an earlier backup, or move that file away"
        ) from error
    except OSError as error:
        raise GenrestreamError(
            f"cannot write the backup {backup}: {error}; check the path, the permissions and the "
            f"free space"
        ) from error
    return summary


def _check_name(target: Path, history: Path, token_folder: Path) -> None:
    real = database_paths(history)[HISTORY]
    suffixes = ("wal", "shm", "journal", "claims", "lock", "restoring")
    ours = {token_folder.resolve() / name for name in TOKENS}
    for path in database_paths(history).values():
        ours |= {path, *(Path(f"{path}-{suffix}") for suffix in suffixes)}
    if target in ours:
        raise GenrestreamError(f"{target} belongs to the history in {real}: choose another name")
    if os.path.isdir(target):
        raise GenrestreamError(f"{target} is a folder: name a file in it, such as backup.zip")
    if not os.path.isdir(target.parent):
        raise GenrestreamError(f"there is no folder {target.parent}: make it, or mount its disk")
    is_empty = os.path.isfile(target) and not target.stat().st_size
    if os.path.exists(target) and not (is_empty or is_backup(target)):
        raise GenrestreamError(
            f"{target} exists and is not a backup that `backup` wrote: choose another name"
        )


def _check_space(history: Path, folder: Path, *, has_daemon: bool) -> None:
    sizes = snapshot_sizes(history)
    needed_bytes: float = sum(sizes) + max(sizes)  # each copy is deleted once it is packed
    remedy = "free some space, or write the backup to another disk"
    if has_daemon and folder.stat().st_dev == history.stat().st_dev:
        # With less than this left, the daemon would delete old clips to make room for new ones.
        needed_bytes += min(SPARED_BYTES, SPARED_SHARE * shutil.disk_usage(folder).total)
        remedy = f"that includes the running daemon's reserve, so {remedy}"
    require_space(folder, needed_bytes, remedy)
