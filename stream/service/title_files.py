"""Follows the now-playing text files that DJ tools write."""

import asyncio
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ..outputs.output import Output
from .board import Board, Station
from .now_playing import title_in

LOOK_S = 0.5
STALE_S = 900  # at the start, an older file is left over from the last set
LARGEST_BYTES = 5_000_000  # VirtualDJ never empties its list; this is 100,000 tracks

Look = tuple[float, int]  # a file's time and size


@dataclass
class Followed:
    """What is known of one source's file."""

    last_look: Look | None = None
    read_look: Look | None = None  # when it was last read
    text: str = ""
    title: str | None = None


class TitleFiles(Output):
    def __init__(self, board: Board, retitle: Callable[[str, str, str | None], None]) -> None:
        super().__init__(board)
        self._retitle = retitle

    async def run(self) -> None:
        files: dict[Station, Followed] = {}
        while True:
            stations = [s for s in self.board.stations.values() if s.settings.title_file]
            files = {station: files.get(station, Followed()) for station in stations}
            for station, file in files.items():
                path = Path(station.settings.title_file or "")
                try:
                    if await asyncio.to_thread(_has_news, path, file):
                        self._retitle(station.name, "file", file.title)
                except OSError as error:
                    problem = f"{station.name}: cannot read {path}: {error.strerror}"
                    self.board.complaints.add(problem)
            await asyncio.sleep(LOOK_S)


def _has_news(path: Path, file: Followed) -> bool:
    """A file is read once it stands still, since many tools empty it before they write."""
    look, before = _look_at(path), file.last_look
    file.last_look = look
    is_stale = not before and time.time() - look[0] > STALE_S
    if not (is_stale or look == before != file.read_look):
        return False
    if (text := _text_of(path)) != file.text:
        file.text, file.title = text, title_in(text, file.text)
    file.read_look = look
    return not is_stale


def _look_at(path: Path) -> Look:
    status = path.stat()
    if not os.path.isfile(path) or status.st_size > LARGEST_BYTES:
        raise OSError(0, f"it is not a text file of up to {LARGEST_BYTES:,} bytes")
    return status.st_mtime, status.st_size


def _text_of(path: Path) -> str:
    import ftfy  # slow to load, and seldom needed

    text, _ = ftfy.guess_bytes(path.read_bytes())
    if "\0" in text.rstrip("\0"):
        raise OSError(0, "it is not text")
    return text
