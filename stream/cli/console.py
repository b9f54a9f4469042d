"""How commands speak to people, and to programs.

The daemon's log, on standard error.

What `timeline` and `history` share for printing a set's tracks.
"""

import errno
import json
import logging
import os
import queue
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from itertools import chain
from typing import TYPE_CHECKING, Annotated

from rich.cells import cell_len, set_cell_size
from typer import Option

from .. import events, tracklists
from ..common.text import printable, write_csv
from ..common.urls import without_secrets
from ..errors import GenrestreamError

if TYPE_CHECKING:
    from rich.progress import Progress


def report(problem: Exception | str) -> None:
    """Tell the user of a problem, in one line on standard error."""
    print(f"genrestream: {without_secrets(printable(problem))}", file=sys.stderr)


def is_closed_pipe(error: OSError) -> bool:
    """As after `| head`."""
    on_windows = sys.platform == "win32" and error.errno == errno.EINVAL and not error.filename
    return on_windows or isinstance(error, BrokenPipeError)


@cache
def announce_compilation() -> None:
    from ..common.jit import on_first_compilation

    on_first_compilation(report)


def progress(*, shown: bool = True) -> "Progress":
    """Bars on standard error. What is printed to the same terminal appears above them."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    return Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=Console(stderr=True, soft_wrap=True),
        redirect_stdout=sys.stdout.isatty(),
        disable=not shown,
    )


@contextmanager
def waiting(words: str) -> Iterator[None]:
    """A spinner, for work whose end cannot be foretold."""
    from rich.console import Console

    with Console(stderr=True).status(words):
        yield


def guess(answer: events.Labelled) -> str:
    return printable(events.guess(answer))


def one_format(**flags: bool) -> str:
    """Which of --json, --csv and the like was given; `table` if none."""
    chosen = [name for name, given in flags.items() if given]
    if len(chosen) > 1:
        raise GenrestreamError(f"--{chosen[0]} and --{chosen[1]} exclude each other: give one")
    return chosen[0] if chosen else "table"


def print_json(content: object) -> None:
    print(json.dumps(content), flush=True)


def print_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    sys.stdout.reconfigure(encoding="utf-8", newline="")  # type: ignore[union-attr]
    write_csv(sys.stdout, chain([header], rows))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Plain aligned columns, which are never cut or wrapped to fit a terminal."""
    lines = [["" if cell is None else printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(set_cell_size, line, widths)).rstrip())


MOST_WAITING = 2_000  # lines; beyond this, new ones are dropped
PATIENCE_S = 1.0  # at the end, with a reader that takes nothing
SYSLOG_PRIORITIES = {logging.WARNING: 4, logging.INFO: 6}


class LogHandler(logging.Handler):
    """One line a record, written from a thread: a log that nobody reads must hold nothing up."""

    def __init__(self, *, journal: bool) -> None:
        """journald adds the time itself, and reads a priority before each line."""
        super().__init__()
        self._journal = journal
        self.formatter = logging.Formatter("%(asctime)s " * (not journal) + "%(message)s", "%F %T")
        self._waiting = queue.SimpleQueue[str]()
        self._writer = threading.Thread(target=self._write, name="log", daemon=True)
        self._writer.start()

    def emit(self, record: logging.LogRecord) -> None:
        prefix = f"<{SYSLOG_PRIORITIES.get(record.levelno, 3)}>" if self._journal else ""
        if self._waiting.qsize() < MOST_WAITING:
            self._waiting.put(f"{prefix}{self.format(record)}\n")

    def close(self) -> None:
        self._waiting.put("")
        self._writer.join(PATIENCE_S)
        super().close()

    def _write(self) -> None:
        while line := self._waiting.get():
            with suppress(OSError):
                if sys.stderr is sys.__stderr__:  # its buffer's lock would hang the exit
                    os.write(2, line.encode(errors="replace"))
                else:  # the live view has taken it over
                    sys.stderr.write(line)


Chapters = Annotated[bool, Option("--chapters", help="Print YouTube chapters.")]
Cue = Annotated[bool, Option("--cue", help="Print a cue sheet.")]
FORMS = ("chapters", "cue")


def print_tracklist(
    segments: Iterable[tuple[float, float, tracklists.PlayedTrack]],
    form: str,
    title: str,
    file: str,
) -> None:
    if not (entries := tracklists.entries_of(segments)):
        raise GenrestreamError(f"there is no track of over {tracklists.LEAST_S} s to list")
    cue = form == "cue"
    text, notice = (
        tracklists.cue_sheet(entries, title, file) if cue else tracklists.chapters(entries)
    )
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    print(text, end="")
    if notice:
        report(notice)
