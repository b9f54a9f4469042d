"""Prints the commands' output: results on standard output, and messages on standard error."""

import errno
import json
import sys
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from functools import cache
from itertools import chain
from typing import TYPE_CHECKING

from .. import events, tracklists
from ..common.text import printable, write_csv
from ..errors import GenrestreamError

if TYPE_CHECKING:
    from rich.progress import Progress

TRACKLIST_FORMATS = ("chapters", "cue")


def report(message: Exception | str) -> None:
    """Print a problem or a notice as one line on standard error, with secrets in URLs hidden."""
    from ..common.urls import without_secrets

    print(f"genrestream: {without_secrets(printable(message))}", file=sys.stderr)


def is_closed_pipe(error: OSError) -> bool:
    """Return whether a write failed because the reader has exited, as with `| head`."""
    on_windows = sys.platform == "win32" and error.errno == errno.EINVAL and not error.filename
    return on_windows or isinstance(error, BrokenPipeError)


@cache
def announce_compilation() -> None:
    """Arrange for a notice to be printed if numba has to compile the analysis, which is slow."""
    from ..common.jit import on_first_compilation

    on_first_compilation(report)


def progress_bars(*, shown: bool = True) -> "Progress":
    """Return progress bars for standard error. Other output to the terminal appears above them."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    return Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=Console(stderr=True, soft_wrap=True),
        redirect_stdout=sys.stdout.isatty(),
        disable=not shown,
    )


def spinner(text: str) -> AbstractContextManager[object]:
    """Return a context that shows a spinner and this text, for work of unknown length."""
    from rich.console import Console

    return Console(stderr=True).status(text)


def printable_label(answer: events.Labelled) -> str:
    """Return the label of a segment or an answer for a table, with an unsure genre marked."""
    return printable(events.label_with_guess(answer))


def print_json(content: object) -> None:
    print(json.dumps(content), flush=True)


def print_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    sys.stdout.reconfigure(encoding="utf-8", newline="")  # type: ignore[union-attr]
    write_csv(sys.stdout, chain([header], rows))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print plain aligned columns, which are never cut or wrapped to fit the terminal."""
    from rich.cells import cell_len, set_cell_size

    lines = [["" if cell is None else printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(set_cell_size, line, widths)).rstrip())


def print_tracklist(
    segments: Iterable[tuple[float, float, tracklists.PlayedTrack]],
    form: str,
    title: str,
    file: str,
) -> None:
    """Print segments as YouTube chapters, or as a cue sheet with this title and audio file.

    Each entry of `segments` is (start, end, segment), with times in seconds. `form` is `chapters`
    or `cue`. Raises GenrestreamError if no track is long enough to be listed.
    """
    if not (entries := tracklists.tracklist_entries(segments)):
        raise GenrestreamError(
            f"there is no track of over {tracklists.SHORTEST_CHAPTER_S} s to list"
        )
    text, notice = (
        tracklists.cue_sheet(entries, title, file)
        if form == "cue"
        else tracklists.chapters(entries)
    )
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    print(text, end="")
    if notice:
        report(notice)
