"""`genrestream models` and `genrestream models get`."""

import tempfile
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from ..errors import GenrestreamError
from .console import print_table

models = typer.Typer(rich_markup_mode=None)


@models.callback(invoke_without_command=True)
def show(context: typer.Context) -> None:
    """List the bundled models, or get what one needs."""
    if context.invoked_subcommand:
        return
    from ..manifold.model import BUNDLED

    print_table(
        ("model", "ready", "good for"), ((n, _readiness(n), use) for n, use in BUNDLED.items())
    )


@models.command()
def get(
    name: Annotated[str, Argument(metavar="MODEL", help="Only `neural` needs anything.")],
    wheel: Annotated[
        Path | None,
        Option("--from", metavar="FILE", help="musicnn's wheel, if you have it already."),
    ] = None,
) -> None:
    """Download the network that `neural` needs (29 MB)."""
    from ..neural import weights
    from ..neural.download import download

    if name != "neural":
        raise GenrestreamError(f"there is nothing to get for {name!r}: only `neural` needs it")
    print(weights.CREDIT, flush=True)
    with tempfile.TemporaryDirectory() as folder:
        path = weights.install(wheel or download(Path(folder)))
    print(f"Its weights are in {path}. Use them with --model neural.")


def _readiness(name: str) -> str:
    from ..neural.network import shared_network

    try:
        if name == "neural":
            shared_network()
    except GenrestreamError:
        return "after `genrestream models get neural`"
    return "yes"
