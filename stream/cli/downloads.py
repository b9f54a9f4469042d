"""Downloads the neural networks' weights when a command first needs them, showing the progress."""

import logging
import os
import subprocess
import sys
import time
from collections.abc import Iterable
from contextlib import suppress

from ..common.background import background_python
from ..common.files import atomic_write, cache_folder
from ..encoders import Encoder, weights
from ..errors import GenrestreamError
from ..model.catalogue import BEST_DEFAULT, DEFAULT_MODELS, required_encoders, resolve_default
from .console import report

RETRY_AFTER_S = 86_400  # a machine without a network waits for the download only once a day

log = logging.getLogger("genrestream")


def prepare_weights(names: Iterable[str], no_fetch: bool) -> None:
    """Download any missing weights that these models, recipes or descriptor sets need.

    With `no_fetch`, download nothing. Raises GenrestreamError if a download fails, except for the
    model `default`, which falls back to a smaller model with a notice.
    """
    names = sorted(names)
    for encoder in (encoder for name in names for encoder in required_encoders(name)):
        if not (no_fetch or weights.is_installed(encoder)):
            download(encoder)
    if "default" in names and resolve_default("default") != BEST_DEFAULT:
        problem = "told not to fetch" if no_fetch else _try_download_best()
        if problem:
            advice = f"for `{BEST_DEFAULT}`, run `genrestream models get default`"
            report(f"using `{resolve_default('default')}` ({problem}); {advice}")


async def prepare_default_in_background() -> None:
    """Download the default model's weights in a child process, and log that process's messages.

    A daemon uses this so that its sources can start before the download has finished.
    """
    async with background_python(
        *("-c", f"from {__name__} import _child_main; _child_main()"),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        start_new_session=True,  # Ctrl-C reaches only the daemon, which then ends this process
    ) as process:
        assert process.stderr
        async for line in process.stderr:
            log.warning("%s", line.decode(errors="replace").strip().removeprefix("genrestream: "))
        await process.wait()


def download(encoder: Encoder) -> None:
    """Download and install an encoder's weights. Raises GenrestreamError if that fails."""
    from rich.console import Console
    from rich.progress import DownloadColumn, Progress

    columns, plain = (*Progress.get_default_columns(), DownloadColumn()), not sys.stderr.isatty()
    bar = Progress(*columns, console=Console(stderr=True), transient=True, disable=plain)
    task = bar.add_task(f"Fetching {encoder.name}", total=encoder.download_bytes)
    subject = f"the weights of {encoder.name}"

    def show_progress(size: int) -> None:
        if size and plain and not bar.tasks[task].completed:
            report(f"fetching {subject} ({encoder.download_bytes / 1e6:.0f} MB), once")
        bar.update(task, completed=max(size, bar.tasks[task].completed))

    waiting = f"waiting for another genrestream, which is fetching {subject}"
    with bar:
        weights.fetch(encoder, show_progress, lambda: report(waiting))
    report(installed_message(encoder))


def installed_message(encoder: Encoder) -> str:
    return f"The weights are now in {weights.weights_path(encoder)}. {encoder.credit}"


def _try_download_best() -> str | None:
    """Download the missing weights of the best model. Return the reason if that fails."""
    marker = cache_folder() / "failed-fetch"
    if os.path.exists(marker) and 0 <= time.time() - marker.stat().st_mtime < RETRY_AFTER_S:
        return "fetching the weights failed within the last day"
    try:
        for encoder in DEFAULT_MODELS[BEST_DEFAULT]:
            if not weights.is_installed(encoder):
                download(encoder)
    except GenrestreamError as error:
        with suppress(GenrestreamError), atomic_write(marker, make_folder=True):
            pass
        return str(error).partition("; ")[0]  # drop the advice, since the caller adds its own
    return None


def _child_main() -> None:
    if sys.platform != "win32":
        os.nice(19)  # live analysis always comes first
    prepare_weights(["default"], no_fetch=False)
