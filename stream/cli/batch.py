"""Works through many files on every core, so that a bad one costs only its own answer."""

import os
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Generic, NamedTuple, Protocol, TypeVar

import typer

from ..audio import Floats
from ..common.parallel import in_order
from ..errors import GenrestreamError
from .console import announce_compilation, progress, report

# Other processes take a second to start, which only so much work repays.
MANY_FILES, MANY_BYTES = 32, 20_000_000

Result = TypeVar("Result", covariant=True)


class Job(Protocol[Result]):
    """It is sent to other processes, and so holds only names and numbers."""

    def check(self) -> None:
        """Raise GenrestreamError for what is wrong whatever the file."""

    def work(self, path: Path, blocks: Iterator[Floats]) -> Result: ...


class Done(NamedTuple, Generic[Result]):
    path: Path
    result: Result | None  # None if it failed
    truncated: bool
    notices: list[str]


class FileBatch(Generic[Result]):
    def __init__(self, paths: list[Path], job: Job[Result]) -> None:
        self._job, self._failed = job, False
        self._files = [file for path in paths for file in files_in(path, self._complain)]

    def __iter__(self) -> Iterator[tuple[Path, Result, bool]]:
        """Each file in order, its result, and whether it is truncated."""
        results = in_order(partial(_attempt, self._job), self._files, spread=self._worth_spreading)
        with progress(shown=len(self._files) > 1 and sys.stderr.isatty()) as bars:
            for path, result, truncated, notices in bars.track(
                results, len(self._files), description="Files"
            ):
                if result is None:
                    self._failed = True
                else:
                    yield path, result, truncated
                for notice in notices:
                    report(notice)

    def exit_if_any_failed(self) -> None:
        if self._failed:
            raise typer.Exit(1)

    @property
    def _worth_spreading(self) -> bool:
        present = [path for path in self._files if os.path.exists(path)]
        if len(present) < 2 or not all(map(os.path.isfile, present)):  # a pipe is ours alone
            return False
        return len(present) >= MANY_FILES or sum(p.stat().st_size for p in present) >= MANY_BYTES

    def _complain(self, problem: str) -> None:
        report(problem)
        self._failed = True


def files_in(path: Path, on_problem: Callable[[str], None]) -> list[Path]:
    """The audio below a folder, or else the path itself."""
    if not os.path.isdir(path):
        return [path]
    from ..audio.finding import audio_files

    problems: list[str] = []
    files = list(audio_files(path, problems.append))
    if not (files or problems):
        problems.append(f"{path} holds no audio files: check the folder")
    for problem in problems:
        on_problem(problem)
    return files


def _attempt(job: Job[Result], path: Path) -> Done[Result]:
    from ..audio.decoding import decode_file
    from ..audio.files import truncation_notice

    announce_compilation()
    job.check()
    shares: list[float] = []
    try:
        result, problems = job.work(path, decode_file(path, shares.append)), []
    except GenrestreamError as error:
        result, problems = None, [str(error) if str(path) in str(error) else f"{path}: {error}"]
    # This also explains a file that was too short.
    cut = [notice for share in shares if (notice := truncation_notice(path, share))]
    return Done(path, result, bool(cut), problems + cut)
