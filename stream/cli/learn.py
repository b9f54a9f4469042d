"""`genrestream learn`."""

import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..common.calendars import UNITS_S
from ..errors import GenrestreamError
from . import options

UNITS = UNITS_S | {"s": 1}
PART = r"(\d{1,6}(?:\.\d+)?) ?(s|m|h|d|w)(?:ec|in|ours?|r|ays?)?s? ?"


def learn(
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The file to write.")],
    stations: Annotated[
        list[str] | None,
        Argument(metavar="GENRE=URL...", help="Two or more stations of each genre are best."),
    ] = None,
    tags: Annotated[
        list[str] | None,
        Option("--tag", metavar="TAG", help="Find stations of this genre in Radio Browser."),
    ] = None,
    duration: Annotated[
        str, Option("--for", metavar="6h", help="How long to listen in all, earlier runs included.")
    ] = "6h",
    extend: options.Extend = None,
    recipe: Annotated[
        str | None, Option(metavar="R", help="default, deep, neural or light.")
    ] = None,
    json: options.Json = False,
    no_fetch: options.NoFetch = False,
) -> None:
    """Make a model from what stations play."""
    if not (stations or tags):
        raise GenrestreamError("name some stations as GENRE=URL, or a genre with --tag")
    seconds = _seconds(duration)
    from .learning import run

    run(stations or [], tags or [], seconds, output, extend, recipe, json=json, no_fetch=no_fetch)


def _seconds(text: str) -> float:
    if not re.fullmatch(f"0|(?:{PART})+", text := text.strip().lower()):
        raise GenrestreamError("--for takes a length of time, such as 6h, 90m or 1h30m")
    return sum(float(number) * UNITS[unit] for number, unit in re.findall(PART, text))
