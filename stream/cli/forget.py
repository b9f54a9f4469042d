"""The command `genrestream forget`."""

import sys
import time
from typing import Annotated

import typer
from typer import Argument, Option

from ..common.calendars import Calendar, parse_moment
from ..common.text import printable
from ..errors import GenrestreamError
from . import options

_SOURCES_HELP = "Delete from these sources. If you give only a period, all sources are affected."
_DAY_HELP = "Delete this day: today, yesterday, or a date such as 2026-03-29."


def forget(
    sources: Annotated[list[str] | None, Argument(metavar="SOURCE", help=_SOURCES_HELP)] = None,
    day: Annotated[str | None, Option(metavar="DATE", help=_DAY_HELP)] = None,
    since: options.Since = None,
    until: options.Until = None,
    timezone: options.Zone = None,
    yes: Annotated[bool, Option("--yes", help="Do not ask for confirmation.")] = False,
    config: options.Config = None,
    file: options.File = None,
) -> None:
    """Delete a source, or a period, from the history.

    This shows how many segments will be deleted, and asks you first.

    \b
    Examples:
      genrestream forget jazz --day 2026-03-29
      genrestream forget --until 2025-01-01
    """
    from ..store import deleting, rows
    from ..store.history import History
    from ..store.restore import folders_set_aside

    if sources is None and day is None and since is None and until is None:
        raise GenrestreamError("say what to delete: a source, --day, --since or --until")
    path = options.history_path(file, config).resolve()
    _period(day, since, until, timezone)  # refuse a wrong period even if the history is empty
    with History.reading(path) as history:
        calendars = rows.stored_calendars(history)
        known = sorted({*rows.source_names(history), *calendars, *history.clips.sources()})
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
    versions = history.model_versions
    if corrections and (taught := versions.count_taught_by(corrections)):
        print(
            f"{taught} of the taught models learned from corrections that this deletes, and will "
            f"keep what they learned. To remove that too, stop the daemon, delete {versions.path}, "
            f"and teach the model again."
        )
    if not yes:
        typer.confirm(f"Delete {what}?", abort=True)
    remaining = deleting.forget(path, spans)
    print(f"Deleted {what}.")
    for folder in folders_set_aside(path):
        print(f"`restore` has kept an earlier copy of the history in {folder}: delete that too.")
    if remaining:
        raise GenrestreamError(f"{remaining}, and run this again to erase every trace")


def _period(
    day: str | None, since: str | None, until: str | None, timezone: str | None
) -> tuple[float, float]:
    """Return the start and the end of the period to delete, in Unix time.

    A missing --since or --until means no limit. An empty one, as from a shell variable that is not
    set, raises GenrestreamError, so that it cannot delete everything.
    """
    from ..store.schema import FOR_EVER

    zone, now = Calendar(timezone).zone, time.time()
    if day is not None:
        if since or until:
            raise GenrestreamError("give either --day, or --since and --until")
        return parse_moment(day, zone, now), parse_moment(day, zone, now, days_later=1)
    start = -FOR_EVER if since is None else parse_moment(since, zone, now)
    end = FOR_EVER if until is None else parse_moment(until, zone, now)
    if start >= end:
        raise GenrestreamError("that period is empty: give an earlier start")
    return start, end
