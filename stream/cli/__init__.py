"""The `genrestream` command: one thin module for each subcommand.

A subcommand imports what is slow to load (numba, scikit-learn) inside its function.
"""

import os
import sys

import typer

from ..errors import GenrestreamError
from .classify import classify
from .console import report
from .describe import describe
from .devices import devices
from .evaluate import evaluate
from .history import history
from .listen import demo, listen
from .models import models
from .overlay import overlay
from .timeline import timeline
from .train import train

app = typer.Typer(
    help="Name the genre of live or recorded audio.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

for command in (
    listen,
    demo,
    devices,
    classify,
    timeline,
    history,
    overlay,
    train,
    evaluate,
    describe,
):
    app.command()(command)
app.add_typer(models, name="models")


def main() -> None:
    # Our matrices are small: BLAS threads would only spin, at the cost of a core and of memory.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # A title that the terminal cannot show is no reason to stop.
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        app(prog_name="genrestream")
    except GenrestreamError as error:
        report(error)
        sys.exit(1)
