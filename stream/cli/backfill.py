"""The command `genrestream backfill`."""

import sys
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from msgspec.structs import replace
from typer import Argument, Exit, Option

from ..common.text import format_duration
from ..errors import GenrestreamError
from . import options
from .batch import files_in
from .console import announce_compilation, progress_bars, report

if TYPE_CHECKING:
    from ..backfill import Backfill

_ORDER_HELP = "Give the order of year, month and day, for unclear dates such as 03-04-2026."


def backfill(
    name: Annotated[
        str, Argument(metavar="SOURCE_NAME", help="Store the results under this source.")
    ],
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="Give audio files or folders.")],
    timezone: options.Zone = None,
    date_order: Annotated[Literal["ymd", "dmy", "mdy"] | None, Option(help=_ORDER_HELP)] = None,
    model: options.OptionalModel = None,
    silence_db: options.SilenceDb = None,
    config: options.Config = None,
    file: options.File = None,
    no_fetch: options.NoFetch = False,
) -> None:
    """Add a station's old recordings to the history.

    The name of each file must give the date and time when the recording started, such as
    2026-03-29_14-00.mp3. You can stop this command and run it again: nothing is stored twice.

    \b
    Example:
      genrestream backfill jazz /srv/logger/jazz --timezone Europe/Berlin
    """
    from ..backfill import Backfill
    from ..model.catalogue import read_model_bytes
    from ..model.genre_model import Model
    from ..service.config import SOURCE_NAME, load_history_settings, load_source_settings
    from ..service.models import model_name
    from ..store.history import History, HistorySettings
    from .downloads import prepare_weights

    if not SOURCE_NAME.fullmatch(name):
        raise GenrestreamError(
            "give the source's name first: up to 64 letters, digits, spaces, dots and dashes"
        )
    overrides = options.without_none(model=model, silence_db=silence_db, timezone=timezone)
    settings = load_source_settings(config, name, overrides)
    storage = load_history_settings(config) if config else HistorySettings()
    storage = replace(storage, path=str(file)) if file else storage
    problems: list[str] = []
    audio_paths = [found for path in paths for found in files_in(path, problems.append)]
    announce_compilation()
    prepare_weights([settings.model], no_fetch)
    stored_model = model_name(settings.model, read_model_bytes(settings.model))
    Model.load(settings.model)  # refuse a damaged model before the history is opened
    with closing(History.writer(storage.file.resolve())) as history:
        job = Backfill(history, storage, name, settings, stored_model)
        job.prepare(audio_paths, date_order, problems.append)
        for problem in problems:
            report(problem)
        if not _run_with_progress(job) or problems:
            raise Exit(1)


def _run_with_progress(job: "Backfill") -> bool:
    """Run a prepared backfill. Return whether every file was readable and overlapped no other."""
    if job.files:  # the user can notice a wrong time zone here, in time to press Ctrl-C
        first, last = (job.calendar.local(job.files[index].started) for index in (0, -1))
        period = f"{first:%Y-%m-%d %H:%M %Z} to {last:%Y-%m-%d %H:%M %Z}"
        print(f"{job.name}: files from {period}", flush=True)
    failures = 0
    with progress_bars(shown=bool(job.pending) and sys.stderr.isatty()) as bars:
        task = bars.add_task("Files", total=len(job.pending))
        for file_count, problems in job.run():
            failures += len(problems)
            for problem in problems:
                report(problem)
            bars.advance(task, file_count)
    conflicts = job.finish()
    for conflict in conflicts:
        report(conflict)
    print(
        f"{job.name}: stored {format_duration(job.stored_s)} "
        f"from {len(job.pending) - failures:,} files; "
        f"{len(job.files) - len(job.pending):,} were in the history already"
    )
    return not (failures or conflicts)
