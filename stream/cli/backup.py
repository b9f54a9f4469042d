"""`genrestream backup` and `genrestream restore`."""

import os
import re
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from ..common.files import data_folder
from ..common.text import printable
from ..errors import GenrestreamError
from ..store.backup import TOKENS, summarise, write_backup
from ..store.restore import Restore, folders_set_aside, prepared_restore
from . import options


def backup(
    target: Annotated[Path, Argument(metavar="FILE", help="The file to write, such as b.zip.")],
    config: options.Config = None,
    file: options.File = None,
) -> None:
    """Save the history, clips, stations, taught models and tokens in one file."""
    _handle_signals()
    history = options.history_path(file, config)
    token_folder = _token_folder(history, file)
    summary = write_backup(history, token_folder, target)
    _say(f"Wrote {target} ({target.stat().st_size / 1e6:,.1f} MB): {summary}.")
    if _has_tokens(token_folder):
        _say(f"It also holds the tokens from {token_folder}: keep it private.")


def restore(
    source: Annotated[
        Path, Argument(metavar="FILE", help="A backup, or a plain SQLite copy of a history.")
    ],
    yes: Annotated[bool, Option("--yes", help="Do not ask before moving files aside.")] = False,
    tokens: Annotated[
        bool | None,
        Option(help="Restore the tokens.  [default: yes, unless --file is in another folder]"),
    ] = None,
    config: options.Config = None,
    file: options.File = None,
) -> None:
    """Bring back what `backup` saved, and keep the present files aside."""
    _handle_signals()
    history = options.history_path(file, config)
    token_folder = _token_folder(history, file)
    if tokens is None:  # a history that is restored elsewhere must not break this machine's links
        tokens = not file or token_folder == file.absolute().parent or not _has_tokens(token_folder)
    with prepared_restore(source, history) as job:
        changed_tokens = job.changed_tokens(token_folder) if tokens else {}
        job.places |= changed_tokens
        other_configs, summary = job.adopt_stations(config), summarise(job.folder)
        lacks_tokens = not tokens and any(map(job.has, TOKENS))
        if not yes:
            _confirm(job)
        job.apply()
    made = f" from {job.manifest.made.astimezone():%Y-%m-%d %H:%M %Z}" if job.manifest else ""
    _say(f"Restored {job.history}{made}: {summary}.")
    if not job.manifest:
        _say("That was a plain copy: what it does not hold was left as it is.")
    if changed_tokens:
        _say(f"The tokens in {token_folder} are now those of the backup.")
    if lacks_tokens:
        _say("The backup's tokens were not restored: --tokens restores them.")
    for path in other_configs:
        _say(f"Some added stations belong to {path}, and run only with that configuration.")
    for base in summary.taught_bases:
        _say(f"A taught model is in use for the sources that have {_describe_model(base)}.")
    for folder in folders_set_aside(job.history):
        _say(f"Replaced files are kept in {folder}: delete it when you no longer need them.")


def _confirm(job: Restore) -> None:
    if not (files := job.displaced()):
        return
    names = printable(", ".join(sorted(file.name for file in files)))
    what = f"replace the data of {printable(job.history)}, and move these files aside: {names}"
    if not sys.stdin.isatty():
        raise GenrestreamError(f"this would {what}; add --yes to do it")
    typer.confirm(f"This will {what}. Go on?", abort=True)


def _token_folder(history: Path, file: Path | None) -> Path:
    """The data folder, unless the history lies in another one, such as a service's."""
    if _has_tokens(history.parent) and (file or not _has_tokens(data_folder())):
        return history.absolute().parent
    return data_folder().absolute()


def _has_tokens(folder: Path) -> bool:
    return any(os.path.exists(folder / name) for name in TOKENS)


def _describe_model(base: str) -> str:
    if re.fullmatch(r"[0-9a-f]+", base):
        return f"the model file whose SHA-256 begins with {base}; a backup does not hold that file"
    return f"the model `{base}`"


def _handle_signals() -> None:
    """Delete the scratch folder when told to stop, and never be suspended while holding a lock."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if sys.platform != "win32":
        signal.signal(signal.SIGTSTP, signal.SIG_IGN)


def _say(line: str) -> None:
    print(printable(line))
