"""`genrestream forget`."""

import sys
import time
from typing import Annotated

import typer
from typer import Argument, Option

from ..common.calendars import Calendar, moment
from ..common.text import printable
from ..errors import GenrestreamError
from ..store import deleting, rows
from ..store.history import History
from ..store.model_versions import ModelVersions
from ..store.restore import folders_set_aside
from ..store.schema import FOR_EVER
from . import options


def forget(
    sources: Annotated[
        list[str] | None, Argument(metavar="SOURCE", help="Names; with a period, all by default.")
    ] = None,
    day: Annotated[str | None, Option(help="today, yesterday, or a date.")] = None,
    since: options.Since = None,
    until: options.Until = None,
    timezone: options.Zone = None,
    yes: Annotated[bool, Option("--yes", help="Do not ask first.")] = False,
    config: options.Config = None,
    file: options.File = None,
) -> None:
    """Delete a source, or a period, from the history."""
    if sources is None and day is None and since is None and until is None:
        raise GenrestreamError("say what to delete: a source, --day, --since or --until")
    path = options.history_path(file, config).resolve()
    _period(day, since, until, timezone)  # a mistake comes first, also in an empty history
    with History.reading(path) as history:
        calendars = rows.stored_calendars(history)
        known = sorted({*rows.sources(history), *calendars, *history.clips.sources()})
        options.check_sources(
            [name for name in sources or [] if not deleting.has_source(history, name)], known
        )
        zones = {n: timezone or calendars.get(n, Calendar()).timezone for n in sources or known}
        spans = {name: _period(day, since, until, zone) for name, zone in zones.items()}
        counts = {name: deleting.count_segments(history, name, spans[name]) for name in spans}
        corrections = {
            number
            for name, span in spans.items()
            for number in deleting.correction_numbers(history, name, span)
        }
    listed = ", ".join(f"{printable(name)} ({count:,})" for name, count in counts.items() if count)
    what = f"{sum(counts.values()):,} segments" + f": {listed}" * bool(listed)
    if not (yes or sys.stdin.isatty()):
        raise GenrestreamError(f"this would delete {what}; add --yes to do it")
    _mention_taught_models(history.model_versions, corrections)
    if not yes:
        typer.confirm(f"Delete {what}?", abort=True)
    remaining = deleting.forget(path, spans)
    print(f"Deleted {what}.")
    for folder in folders_set_aside(path):
        print(f"`restore` has kept an earlier copy of the history in {folder}: delete that too.")
    if remaining:
        raise GenrestreamError(f"{remaining}, and run this again to erase every trace")


def _mention_taught_models(versions: ModelVersions, corrections: set[int]) -> None:
    if count := versions.count_taught_by(corrections) if corrections else 0:
        print(
            f"{count} of the taught models learned from corrections that this deletes, and will "
            f"keep what they learned. To be rid of that, stop the daemon, delete {versions.path}, "
            f"and teach the model again."
        )


def _period(
    day: str | None, since: str | None, until: str | None, timezone: str | None
) -> tuple[float, float]:
    """An empty option, as from a variable that is not set, is a mistake and not all of time."""
    zone, now = Calendar(timezone).zone, time.time()
    if day is not None:
        if since or until:
            raise GenrestreamError("give either --day, or --since and --until")
        return moment(day, zone, now), moment(day, zone, now, days_later=1)
    start = -FOR_EVER if since is None else moment(since, zone, now)
    end = FOR_EVER if until is None else moment(until, zone, now)
    if start >= end:
        raise GenrestreamError("that period is empty: give an earlier start")
    return start, end
