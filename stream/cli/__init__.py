"""The `genrestream` program, with one thin module for each command.

`--help` imports every command's module. A command therefore imports anything slow to load (numpy,
numba, FFmpeg, asyncio, the store) inside its functions. The docstring of a command's function is
its help text. There, a line that holds only `\\b` stops the next paragraph from being wrapped.
"""

import os
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from .. import __version__
from ..errors import GenrestreamError
from .backfill import backfill
from .backup import backup, restore
from .classify import classify
from .compile import compile
from .console import is_closed_pipe, report
from .daemon_control import health, reload
from .describe import describe
from .evaluate import evaluate
from .forget import forget
from .history import history
from .learn import learn
from .listen import demo, listen
from .models import models
from .overlay import overlay
from .sources import devices, stations
from .timeline import timeline
from .train import train


class _RedactingGroup(TyperGroup):
    """A group of commands that hides secrets in usage errors, which quote the wrong argument."""

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except Exception as error:
            if hasattr(error, "message"):
                from ..common.urls import without_secrets

                error.message = without_secrets(error.message)
            raise


app = typer.Typer(
    cls=_RedactingGroup,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"genrestream {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Name the genre of live or recorded audio.

    \b
    Examples:
      genrestream demo --open        # see how it works, without any audio
      genrestream listen --open      # listen to the microphone
      genrestream classify song.mp3  # name the genre of a file
      genrestream listen --help      # read the help of one command
    """


for command in (
    listen,
    demo,
    devices,
    classify,
    timeline,
    history,
    backfill,
    forget,
    backup,
    restore,
    overlay,
    train,
    learn,
    stations,
    evaluate,
    describe,
    reload,
    health,
    compile,
):
    app.command()(command)
app.add_typer(models, name="models")


def run() -> None:
    """Run the command in `sys.argv`, and report an expected error in one line."""
    # On Windows, a pipe would get a legacy code page, which cannot write most alphabets.
    encoding = "utf-8" if sys.platform == "win32" else None
    # A title that the terminal cannot show is no reason to stop.
    for stream, errors in ((sys.stdout, "replace"), (sys.stderr, "backslashreplace")):
        stream.reconfigure(encoding=encoding, errors=errors)  # type: ignore[union-attr]
    try:
        try:
            app(prog_name="genrestream")
        finally:
            sys.stdout.flush()
    except GenrestreamError as error:
        report(error)
        sys.exit(1)
    except OSError as error:
        if not is_closed_pipe(error):
            report(f"cannot use {error.filename or 'standard output'}: {error.strerror}")
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python's last flush would fail too
        sys.exit(1)
