"""`genrestream devices`.

`genrestream stations`.
"""

import asyncio
from typing import Annotated

from typer import Argument, Option

from ..errors import GenrestreamError
from ..sources.microphone import ask
from . import options
from .console import print_json, print_table


def devices(json: options.Json = False) -> None:
    """List the sound inputs, for `listen mic:NAME`."""
    found = ask("list")["devices"]
    if json:
        return print_json(found)
    if not found:
        raise GenrestreamError("there are no input devices: plug one in, or try `genrestream demo`")
    return print_table(
        ("name", "channels", "rate", "system", ""),
        (
            (d["name"], d["channels"], d["rate"], d["system"], "default" * d["default"])
            for d in found
        ),
    )


SHOWN_TAGS = 4


def stations(
    words: Annotated[list[str], Argument(metavar="WORDS", help="A genre, or part of a name.")],
    limit: Annotated[int, Option(min=1, max=1_000, metavar="N", help="How many to show.")] = 20,
    json: options.Json = False,
) -> None:
    """Search the Radio Browser directory for stations."""
    from ..sources.directory import Directory

    found = asyncio.run(Directory().search(" ".join(words), limit))
    if json:
        return print_json([station._asdict() for station in found])
    if not found:
        raise GenrestreamError("the directory has no working station for that: try fewer words")
    rows = (
        (s.name[:40], s.country, s.votes, ", ".join(s.tags[:SHOWN_TAGS])[:40], s.url) for s in found
    )
    return print_table(("name", "country", "votes", "tags", "url"), rows)
