"""The commands `genrestream devices` and `genrestream stations`, which find audio sources."""

from typing import Annotated

from typer import Argument, Option

from ..errors import GenrestreamError
from . import options
from .console import print_json, print_table

SHOWN_TAGS = 4


def devices(json: options.Json = False) -> None:
    """List this computer's microphones and sound cards.

    To listen to one of them, run `genrestream listen mic:NAME`. A part of the name is enough.
    """
    from ..sources.microphone import query_capture

    found = query_capture("list")["devices"]
    if json:
        return print_json(found)
    if not found:
        raise GenrestreamError("there are no input devices: plug one in, or try `genrestream demo`")
    rows = (
        (d["name"], d["channels"], d["rate"], d["system"], "default" * d["default"]) for d in found
    )
    return print_table(("name", "channels", "rate", "system", ""), rows)


def stations(
    words: Annotated[list[str], Argument(metavar="WORDS", help="Give a genre, or part of a name.")],
    limit: Annotated[int, Option(min=1, max=1_000, metavar="N", help="Show N stations.")] = 20,
    json: options.Json = False,
) -> None:
    """Search for radio stations in the Radio Browser directory.

    \b
    Example:
      genrestream stations smooth jazz
    """
    import asyncio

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
