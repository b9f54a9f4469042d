"""The commands `genrestream backup` and `genrestream restore`."""

import os
import re
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from ..common.files import TOKEN_FILES, data_folder
from ..common.text import printable
from ..errors import GenrestreamError
from . import options

_FILE_HELP = "Read this backup, or this plain SQLite copy of a history."
_TOKEN_FILES_HELP = (
    "Restore the access tokens too. Default: yes, unless --file is in another folder."
)


def backup(
    target: Annotated[Path, Argument(metavar="FILE", help="Write the backup to this file.")],
    config: options.Config = None,
    file: options.File = None,
) -> None:
    """Save the history and all other stored data in one file.

    The file holds the history, audio clips, added stations, taught models and access tokens, so
    keep it private. The daemon can keep running.

    \b
    Example:
      genrestream backup backup.zip
    """
    from ..store.backup import write_backup

    _handle_signals()
    history = options.history_path(file, config)
    token_folder = _token_folder(history, file)
    summary = write_backup(history, token_folder, target)
    _print_line(f"Wrote {target} ({target.stat().st_size / 1e6:,.1f} MB): {summary}.")
    if _has_tokens(token_folder):
        _print_line(f"It also holds the tokens from {token_folder}: keep it private.")


def restore(
    source: Annotated[Path, Argument(metavar="FILE", help=_FILE_HELP)],
    yes: Annotated[bool, Option("--yes", help="Do not ask for confirmation.")] = False,
    tokens: Annotated[bool | None, Option(help=_TOKEN_FILES_HELP)] = None,
    config: options.Config = None,
    file: options.File = None,
) -> None:
    """Restore the data from a backup.

    Stop the daemon first. Your current files are not deleted: they are moved to a new folder.

    \b
    Example:
      genrestream restore backup.zip
    """
    from ..store.backup import summarise
    from ..store.restore import folders_set_aside, prepared_restore

    _handle_signals()
    history = options.history_path(file, config)
    token_folder = _token_folder(history, file)
    if tokens is None:  # restoring to another folder must not replace this machine's tokens
        tokens = not file or token_folder == file.absolute().parent or not _has_tokens(token_folder)
    with prepared_restore(source, history) as job:
        changed_tokens = job.changed_tokens(token_folder) if tokens else {}
        job.places |= changed_tokens
        other_configs, summary = job.adopt_stations(config), summarise(job.folder)
        lacks_tokens = not tokens and any(map(job.has, TOKEN_FILES))
        if not yes:
            _confirm_replacing(job.history, job.displaced())
        job.apply()
    made = f" from {job.manifest.made.astimezone():%Y-%m-%d %H:%M %Z}" if job.manifest else ""
    _print_line(f"Restored {job.history}{made}: {summary}.")
    if not job.manifest:
        _print_line("That was a plain copy: what it does not hold was left as it is.")
    if changed_tokens:
        _print_line(f"The tokens in {token_folder} are now those of the backup.")
    if lacks_tokens:
        _print_line("The backup's tokens were not restored: --tokens restores them.")
    for path in other_configs:
        _print_line(f"Some added stations belong to {path}, and run only with that configuration.")
    for base in summary.taught_bases:
        _print_line(f"A taught model is in use for the sources that have {_describe_model(base)}.")
    for folder in folders_set_aside(job.history):
        _print_line(f"Replaced files are kept in {folder}: delete it when you no longer need them.")


def _confirm_replacing(history: Path, files: list[Path]) -> None:
    """Ask the user before existing files are replaced, and raise unless the answer is yes."""
    if not files:
        return
    names = printable(", ".join(sorted(file.name for file in files)))
    what = f"replace the data of {printable(history)}, and move these files aside: {names}"
    if not sys.stdin.isatty():
        raise GenrestreamError(f"this would {what}; add --yes to do it")
    typer.confirm(f"This will {what}. Go on?", abort=True)


def _token_folder(history: Path, file: Path | None) -> Path:
    """Return the folder with the access tokens that belong to this history.

    This is the user's data folder, unless the tokens lie beside the history, as for a service.
    `file` is the value of --file.
    """
    if _has_tokens(history.parent) and (file or not _has_tokens(data_folder())):
        return history.absolute().parent
    return data_folder().absolute()


def _has_tokens(folder: Path) -> bool:
    return any(os.path.exists(folder / name) for name in TOKEN_FILES)


def _describe_model(base: str) -> str:
    if re.fullmatch(r"[0-9a-f]+", base):
        return f"the model file whose SHA-256 begins with {base}; a backup does not hold that file"
    return f"the model `{base}`"


def _handle_signals() -> None:
    """Treat SIGTERM like Ctrl-C, so that temporary files are deleted, and ignore Ctrl-Z.

    A suspended process would keep its lock on the history.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if sys.platform != "win32":
        signal.signal(signal.SIGTSTP, signal.SIG_IGN)


def _print_line(line: str) -> None:
    print(printable(line))
