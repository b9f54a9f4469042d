"""`genrestream models` and `genrestream models get`.

Fetches the encoders' weights when a command first needs them.

A daemon runs this module as a process of its own, so that it need not wait for the download.
"""

import asyncio
import logging
import os
import subprocess
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from ..common.files import cache_folder, replacing
from ..encoders import ENCODERS, Encoder, weights
from ..encoders.runner import shared_runner
from ..errors import GenrestreamError
from ..model.catalogue import BEST, BUNDLED, DEFAULTS, required_encoders, resolved
from .console import print_table, report

AGAIN_AFTER_S = 86_400  # so that a machine without a network waits for it only once a day

log = logging.getLogger("genrestream")


def prepare(names: Iterable[str], no_fetch: bool) -> None:
    """Get what these models, recipes or sets need. Only `default` can do without."""
    names = sorted(names)
    for encoder in (encoder for name in names for encoder in required_encoders(name)):
        if not (no_fetch or weights.is_at_hand(encoder)):
            fetch(encoder)
    if "default" in names and resolved("default") != BEST:
        problem = "told not to fetch" if no_fetch else _try_to_fetch()
        if problem:
            advice = f"for `{BEST}`, run `genrestream models get default`"
            report(f"using `{resolved('default')}` ({problem}); {advice}")


async def prepare_default_in_background() -> None:
    """Do what `prepare` does for `default` in another process, and log what it reports."""
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-c", f"from {__name__} import main; main()"),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        start_new_session=True,  # Ctrl-C is for the daemon, which then ends this process
        creationflags=getattr(subprocess, "IDLE_PRIORITY_CLASS", 0),
    )
    assert process.stderr
    try:
        async for line in process.stderr:
            log.warning("%s", line.decode(errors="replace").strip().removeprefix("genrestream: "))
        await process.wait()
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()


def fetch(encoder: Encoder) -> None:
    from rich.console import Console
    from rich.progress import DownloadColumn, Progress

    columns, plain = (*Progress.get_default_columns(), DownloadColumn()), not sys.stderr.isatty()
    bar = Progress(*columns, console=Console(stderr=True), transient=True, disable=plain)
    task = bar.add_task(f"Fetching {encoder.name}", total=encoder.download_bytes)

    def show(size: int) -> None:
        if size and plain and not bar.tasks[task].completed:
            megabytes = encoder.download_bytes / 1e6
            report(f"fetching the weights of {encoder.name} ({megabytes:.0f} MB), once")
        bar.update(task, completed=max(size, bar.tasks[task].completed))

    with bar:
        waiting = (
            f"waiting for another genrestream, which is fetching the weights of {encoder.name}"
        )
        weights.fetch(encoder, show, lambda: report(waiting))
    report(installed(encoder))


def installed(encoder: Encoder) -> str:
    return f"The weights are now in {weights.weights_path(encoder)}. {encoder.credit}"


def _try_to_fetch() -> str | None:
    """Fetch what the best model lacks. Returns what went wrong."""
    failure = cache_folder() / "failed-fetch"
    if os.path.exists(failure) and 0 <= time.time() - failure.stat().st_mtime < AGAIN_AFTER_S:
        return "fetching the weights failed within the last day"
    try:
        for encoder in DEFAULTS[BEST]:
            if not weights.is_at_hand(encoder):
                fetch(encoder)
    except GenrestreamError as error:
        with suppress(GenrestreamError), replacing(failure, make_folder=True):
            pass
        return str(error).partition("; ")[0]  # without its advice
    return None


def main() -> None:
    if sys.platform != "win32":
        os.nice(19)  # live analysis always comes first
    prepare(["default"], no_fetch=False)


models = typer.Typer(rich_markup_mode=None)


@models.callback(invoke_without_command=True)
def show(context: typer.Context) -> None:
    """List the bundled models, or get what one needs."""
    if not context.invoked_subcommand:
        rows = ((name, _readiness(name), use) for name, use in BUNDLED.items())
        print_table(("model", "ready", "good for"), rows)


@models.command()
def get(
    name: Annotated[str, Argument(metavar="MODEL", help="default, deep or neural.")],
    files: Annotated[
        list[Path] | None,
        Option(
            "--from",
            metavar="FILE",
            help="musicnn's wheel or Whisper's model.safetensors, if you have it already.",
        ),
    ] = None,
) -> None:
    """Download the weights that a model needs: 29 MB for `neural`, and 240 MB for `deep`."""
    if not (encoders := DEFAULTS.get(BEST if name == "default" else name)):
        raise GenrestreamError(
            f"there is nothing to get for {name!r}: only default, deep and neural need weights"
        )
    by_suffix = {Path(encoder.source.file_name).suffix: encoder for encoder in ENCODERS.values()}
    for file in files or ():
        if file.suffix == ".onnx":
            folder = weights.weights_path(encoders[0]).parent
            raise GenrestreamError(f"{file.name} is converted already: copy it into {folder}")
        weights.install(encoder := by_suffix.get(file.suffix, encoders[0]), file)
        print(installed(encoder))
    # The weights of `neural` are small, and fetching them again replaces an older conversion.
    missing = [e for e in encoders if (name == "neural" and not files) or not _is_usable(e)]
    if files and missing:
        print(f"`{name}` also needs {' and '.join(e.source.file_name for e in missing)}.")
    elif not (files or missing):
        print(f"The weights of `{name}` are already in {weights.weights_path(encoders[0]).parent}.")
    else:
        for encoder in missing:
            fetch(encoder)


def _readiness(name: str) -> str:
    if not all(map(_is_usable, required_encoders(model := resolved(name)))):
        return f"after `genrestream models get {model}`"
    return f"as `{model}`" if name == "default" else "yes"


def _is_usable(encoder: Encoder) -> bool:
    try:
        shared_runner(encoder)
    except GenrestreamError:
        return False
    return True
