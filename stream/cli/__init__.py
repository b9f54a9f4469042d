"""The `genrestream` command: one thin module for each subcommand.

A subcommand imports what is slow to load (numba, scikit-learn) inside its function.
"""

import os
import sys

import typer

from ..errors import GenrestreamError
from .console import report

app = typer.Typer(
    help="Name the genre of live or recorded audio.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

for command in ():
    app.command()(command)


def main() -> None:
    # Our matrices are small: BLAS threads would only spin, at the cost of a core and of memory.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        app(prog_name="genrestream")
    except GenrestreamError as error:
        report(error)
        sys.exit(1)
