"""Finds the audio files in a folder tree, among the other files that people keep there."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from ..errors import GenrestreamError
from .files import is_pipe_or_device

MOST_DEPTH = 100  # of folders within folders
# A file with one of these suffixes is always listed, so the user is told if it does not play.
AUDIO_SUFFIX = re.compile(
    r"\.(aac|e?ac3|aif[cf]?|amr|ape|au|caf|dff|dsf|dts|flac|m4[ab]|mk[av]|mov|mp[234c]|"
    r"og[ag]|opus|shn|spx|tak|tta|w64|wave?|webm|wma|wv)$",
    re.IGNORECASE,
)
# These are never tried: pictures are slow to probe, and playlists would repeat an album's tracks.
CLUTTER_SUFFIX = re.compile(
    r"\.(bmp|gif|jpe?g|pdf|png|tiff?|webp|"
    r"apl|cue|ffconcat|log|m3u8?|mpd|nfo|pls|txt|xspf|"
    r"7z|bak|crdownload|iso|part|rar|tar|wvc|zip)$",
    re.IGNORECASE,
)
JUNK_FOLDERS = frozenset({"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information"})


def find_audio_files(folder: Path, on_problem: Callable[[str], None]) -> Iterator[Path]:
    """Yield every audio file below a folder in order of name, skipping hidden files.

    A file with an unknown suffix is included if it can be decoded. `on_problem` is called with a
    message for each folder or file that has to be left out.
    """

    def report_unreadable(error: OSError) -> None:
        on_problem(f"cannot read {error.filename}: {error.strerror}; check its permissions")

    seen = set()
    for parent, folders, names in os.walk(folder, onerror=report_unreadable, followlinks=True):
        seen.add(os.path.realpath(parent))
        folders[:] = [
            name
            for name in sorted(folders)
            if not _is_hidden(name)
            and name not in JUNK_FOLDERS
            and os.path.realpath(Path(parent, name)) not in seen  # symbolic links may form a loop
        ]
        below = Path(parent).relative_to(folder).parts
        if folders and len(below) == MOST_DEPTH:
            on_problem(
                f"{folder / below[0]} has folders nested more than {MOST_DEPTH} deep, "
                f"which are left out: move their audio higher up"
            )
            folders.clear()
        for path in (Path(parent, name) for name in sorted(names) if not _is_hidden(name)):
            if not AUDIO_SUFFIX.search(path.name):
                if _is_playable(path):
                    yield path
            elif is_pipe_or_device(path):
                on_problem(f"{path} is left out: it is a pipe or a device, not a file")
            else:
                yield path


def _is_playable(path: Path) -> bool:
    if os.path.isfile(path) and not CLUTTER_SUFFIX.search(path.name):
        from .decoding import decode_file  # slow to load, and seldom needed

        with suppress(GenrestreamError):
            return any(len(block) for block in decode_file(path))
    return False


def _is_hidden(name: str) -> bool:
    """Return whether a name is hidden. “...And Justice for All” and “.38 Special” are not."""
    return bool(re.match(r"\.[^.\d]", name))
