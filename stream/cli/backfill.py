"""`genrestream backfill`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from . import options
from .options import given


class DateOrder(StrEnum):
    ymd = "ymd"
    dmy = "dmy"
    mdy = "mdy"


def backfill(
    name: Annotated[str, Argument(metavar="NAME", help="The source to store them under.")],
    paths: Annotated[
        list[Path],
        Argument(metavar="PATH...", help="Recordings named like 2026-03-29_14-00.mp3, or folders."),
    ],
    timezone: options.Zone = None,
    date_order: Annotated[
        DateOrder | None, Option(help="For dates such as 03-04-2026, which could be two.")
    ] = None,
    model: Annotated[str | None, Option(metavar="M", help=options.MODEL_HELP)] = None,
    silence_db: options.SilenceDb = None,
    config: options.Config = None,
    file: options.File = None,
    no_fetch: options.NoFetch = False,
) -> None:
    """Store a logger's recordings in the history, at the times in their names."""
    from .. import backfill as backfilling

    overrides = given(model=model, silence_db=silence_db, timezone=timezone)
    backfilling.run(name, paths, overrides, date_order, config, file, no_fetch=no_fetch)
