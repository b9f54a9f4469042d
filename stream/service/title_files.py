"""Takes sources' titles from the now-playing text files that DJ software writes."""

import asyncio
import os
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ..common.text import LONGEST_TITLE, tidy_title
from ..outputs import Output
from ..outputs.live_state import LiveState, SourceState

POLL_S = 0.5
STALE_S = 900  # at the start, a file older than this is left over from the last DJ set
MAX_FILE_BYTES = 5_000_000  # VirtualDJ never empties its list; this is 100,000 tracks
TIME = r"\d{1,2}:\d\d(?::\d\d)?(?: ?[ap]m)?"
# When a track was played. A time with a dash and only one more part may be a name: 4:44 - Jay-Z.
PLAYED_AT = re.compile(rf"(?:\[{TIME}\]|{TIME}(?: ?:(?!\S)|\t| - (?=.* - )))\s*", re.IGNORECASE)
HEADING = re.compile(r"VirtualDJ History\b.*|[-=_*]{3,}")
# What tools write in place of a title, or what is left of their template.
NOTHING_PLAYS = re.compile(
    r"""[-–—|:\s\[(]*+ (?:
        (?: no\ (?:track|song|music|media)s? | nothing | not )
        (?:\ is)? (?:\ currently)? \ (?:playing|loaded) (?:\ (?:right\ )?now)?
      | [\w ]{1,20}\ is\ not\ (?:running|playing)
    )?+ [-–—|:\s\]).!]*+""",
    re.IGNORECASE | re.VERBOSE,
)
SEPARATOR = re.compile(" [-–—] ")  # between an artist and a title


FileStamp = tuple[float, int]  # a file's modification time and size


@dataclass
class _WatchedFile:
    """The last seen state and content of one source's now-playing file."""

    last_stamp: FileStamp | None = None
    read_stamp: FileStamp | None = None  # at the last read
    text: str = ""
    title: str | None = None


class TitleFileWatcher(Output):
    """An output that polls each source's `title_file`, and passes new titles to `retitle`."""

    def __init__(
        self, live_state: LiveState, retitle: Callable[[str, str, str | None], None]
    ) -> None:
        super().__init__(live_state)
        self._retitle = retitle

    async def run(self) -> None:
        files: dict[SourceState, _WatchedFile] = {}
        while True:
            stations = [s for s in self.live_state.stations.values() if s.settings.title_file]
            files = {station: files.get(station, _WatchedFile()) for station in stations}
            for station, file in files.items():
                path = Path(station.settings.title_file or "")
                try:
                    if await asyncio.to_thread(_poll, path, file):
                        self._retitle(station.name, "file", file.title)
                except OSError as error:
                    problem = f"{station.name}: cannot read {path}: {error.strerror}"
                    self.live_state.client_problems.add(problem)
            await asyncio.sleep(POLL_S)


def _poll(path: Path, file: _WatchedFile) -> bool:
    """Update `file` from the disk, and return whether its title should be passed on.

    The file is read only when it is the same at two polls in a row, since many programs empty it
    before they write. If the file is over 15 minutes old at the first poll, it is left over from
    an earlier DJ set: it is read, but its title is not used.
    """
    stamp, before = _stamp_of(path), file.last_stamp
    file.last_stamp = stamp
    is_stale = not before and time.time() - stamp[0] > STALE_S
    if not (is_stale or stamp == before != file.read_stamp):
        return False
    if (text := _read_text(path)) != file.text:
        file.text, file.title = text, _find_title(text, file.text)
    file.read_stamp = stamp
    return not is_stale


def _stamp_of(path: Path) -> FileStamp:
    """Return a file's time and size. Raises OSError if it is not a regular file or is too large."""
    status = path.stat()
    if not os.path.isfile(path) or status.st_size > MAX_FILE_BYTES:
        raise OSError(0, f"it is not a text file of up to {MAX_FILE_BYTES:,} bytes")
    return status.st_mtime, status.st_size


def _read_text(path: Path) -> str:
    """Read a text file, guessing its encoding. Raises OSError if it is binary."""
    import ftfy  # slow to load, and seldom needed

    text, _ = ftfy.guess_bytes(path.read_bytes())
    if "\0" in text.rstrip("\0"):
        raise OSError(0, "it is not text")
    return text


def _find_title(text: str, previous_text: str = "") -> str | None:
    """Return the title of the playing track, or None if the text names no track.

    The text is one title, an artist above a title, or a list that grows. The file's previous text
    tells a list of two entries from an artist and a title, and shows at which end a list grows.
    """
    import ftfy  # slow to load, and seldom needed

    lines, previous = _lines(text), _lines(previous_text)
    has_grown = 0 < len(previous) < len(lines)
    if has_grown and lines[: len(previous)] == previous:
        lines = lines[-1:]
    elif has_grown and lines[-len(previous) :] == previous and _is_list(lines):
        lines = lines[:1]
    elif _is_list(lines):
        lines = lines[-1:]
    names = (ftfy.fix_text(line[: 2 * LONGEST_TITLE], uncurl_quotes=False) for line in lines)
    names = (name[stamp.end() :] if (stamp := PLAYED_AT.match(name)) else name for name in names)
    kept = (n for n in names if not (HEADING.fullmatch(n) or NOTHING_PLAYS.fullmatch(n)))
    return tidy_title(" - ".join(kept))


def _lines(text: str) -> list[str]:
    lines = text.strip("\0\N{BYTE ORDER MARK}").splitlines()
    return [*filter(None, map(str.strip, lines))]


def _is_list(lines: list[str]) -> bool:
    """Return whether the lines are a list of tracks, rather than one artist above one title."""
    is_timed = any(PLAYED_AT.match(line) for line in lines[-1:])
    return len(lines) > 2 or is_timed or all(SEPARATOR.search(line) for line in lines)
