"""Runs a job on many audio files. A file that cannot be analysed is reported and skipped."""

import os
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Generic, Protocol, TypeVar

import typer

from ..errors import GenrestreamError
from .console import announce_compilation, progress_bars, report

if TYPE_CHECKING:
    from ..audio import Floats

# Child processes take a second to start, so they are used only for at least this much work.
MANY_FILES, MANY_BYTES = 32, 20_000_000

Result = TypeVar("Result", covariant=True)


class FileJob(Protocol[Result]):
    """The work to do on each file. A job is pickled, so it holds only names and numbers."""

    def check(self) -> None:
        """Raise GenrestreamError for a problem that affects all files, such as a missing model."""

    def analyse(self, path: Path, blocks: Iterator["Floats"]) -> Result:
        """Return the result for one file's audio. Raises GenrestreamError to skip the file."""


class FileBatch(Generic[Result]):
    """A job together with the files and folders to run it on. Iterating over a batch runs it."""

    def __init__(self, paths: list[Path], job: FileJob[Result]) -> None:
        self._job, self._failed = job, False
        self._files = [file for path in paths for file in files_in(path, self._report_failure)]

    def __iter__(self) -> Iterator[tuple[Path, Result, bool]]:
        """Yield each file's path, its result, and whether the file is truncated, in order."""
        from ..common.parallel import parallel_map

        work, files = partial(_run_job, self._job), self._files
        outcomes = parallel_map(work, files) if self._needs_all_cores() else map(work, files)
        with progress_bars(shown=len(files) > 1 and sys.stderr.isatty()) as bars:
            tracked = bars.track(outcomes, len(files), description="Files")
            for path, (result, truncated, messages) in zip(files, tracked, strict=True):
                if result is None:
                    self._failed = True
                else:
                    yield path, result, truncated
                for message in messages:
                    report(message)

    def exit_if_any_failed(self) -> None:
        if self._failed:
            raise typer.Exit(1)

    def _needs_all_cores(self) -> bool:
        present = [path for path in self._files if os.path.exists(path)]
        if len(present) < 2 or not all(map(os.path.isfile, present)):  # a child lacks our pipes
            return False
        return len(present) >= MANY_FILES or sum(p.stat().st_size for p in present) >= MANY_BYTES

    def _report_failure(self, problem: str) -> None:
        report(problem)
        self._failed = True


def files_in(path: Path, on_problem: Callable[[str], None]) -> list[Path]:
    """Return the audio files in a folder and its subfolders, or `[path]` if it is no folder."""
    if not os.path.isdir(path):
        return [path]
    from ..audio.finding import find_audio_files

    problems: list[str] = []
    files = list(find_audio_files(path, problems.append))
    if not (files or problems):
        problems.append(f"{path} holds no audio files: check the folder")
    for problem in problems:
        on_problem(problem)
    return files


def _run_job(job: FileJob[Result], path: Path) -> tuple[Result | None, bool, list[str]]:
    """Return a file's result (None if it failed), whether it is truncated, and any messages."""
    from ..audio.decoding import decode_file
    from ..audio.files import truncation_notice

    announce_compilation()
    job.check()
    shares_present: list[float] = []
    try:
        result, problems = job.analyse(path, decode_file(path, shares_present.append)), []
    except GenrestreamError as error:
        result, problems = None, [str(error) if str(path) in str(error) else f"{path}: {error}"]
    # A failed file gets this notice too, since truncation explains why a file was too short.
    notices = [notice for share in shares_present if (notice := truncation_notice(path, share))]
    return result, bool(notices), problems + notices
