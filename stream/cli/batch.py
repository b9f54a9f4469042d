"""Works through many files, so that a bad one costs only its own answer."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Generic, TypeVar

import typer

from ..audio.finding import audio_files
from ..errors import GenrestreamError
from .console import report

Result = TypeVar("Result")


class Batch(Generic[Result]):
    def __init__(self, paths: list[Path], work: Callable[[Path], Result]) -> None:
        self._paths, self._work = paths, work
        self._failed = False

    def __iter__(self) -> Iterator[tuple[Path, Result]]:
        for path in self._paths:
            files = list(audio_files(path, self._fail)) if os.path.isdir(path) else [path]
            if not files:
                self._fail(f"{path} holds no audio files: check the folder")
            for file in files:
                try:
                    yield file, self._work(file)
                except GenrestreamError as error:
                    self._fail(str(error) if str(file) in str(error) else f"{file}: {error}")

    def exit_if_any_failed(self) -> None:
        if self._failed:
            raise typer.Exit(1)

    def _fail(self, problem: str) -> None:
        report(problem)
        self._failed = True
