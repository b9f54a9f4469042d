"""Finds the audio in a folder as people really keep one."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from ..errors import GenrestreamError
from .files import is_pipe_or_device

MOST_DEPTH = 100  # of folders within folders
# These are meant as audio, so one that does not play is worth a message.
SUFFIX = re.compile(
    r"\.(aac|e?ac3|aif[cf]?|amr|ape|au|caf|dff|dsf|dts|flac|m4[ab]|mk[av]|mov|mp[234c]|"
    r"og[ag]|opus|shn|spx|tak|tta|w64|wave?|webm|wma|wv)$",
    re.IGNORECASE,
)
# Pictures are slow to try. FFmpeg would play some of the others, and so repeat an album's tracks.
CLUTTER_SUFFIX = re.compile(
    r"\.(bmp|gif|jpe?g|pdf|png|tiff?|webp|"
    r"apl|cue|ffconcat|log|m3u8?|mpd|nfo|pls|txt|xspf|"
    r"7z|bak|crdownload|iso|part|rar|tar|wvc|zip)$",
    re.IGNORECASE,
)
JUNK_FOLDERS = frozenset({"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information"})


def audio_files(folder: Path, on_problem: Callable[[str], None]) -> Iterator[Path]:
    """Every audio file below a folder, in order of name. Hidden files are passed over."""

    def unreadable(error: OSError) -> None:
        on_problem(f"cannot read {error.filename}: {error.strerror}; check its permissions")

    seen = set()
    for parent, folders, names in os.walk(folder, onerror=unreadable, followlinks=True):
        seen.add(os.path.realpath(parent))
        folders[:] = [
            name
            for name in sorted(folders)
            if not _is_hidden(name)
            and name not in JUNK_FOLDERS
            and os.path.realpath(Path(parent, name)) not in seen  # links may run in a circle
        ]
        below = Path(parent).relative_to(folder).parts
        if folders and len(below) == MOST_DEPTH:
            on_problem(
                f"{folder / below[0]} has folders nested more than {MOST_DEPTH} deep, "
                f"which are left out: move their audio higher up"
            )
            folders.clear()
        for path in (Path(parent, name) for name in sorted(names) if not _is_hidden(name)):
            if not SUFFIX.search(path.name):
                if _plays(path):
                    yield path
            elif is_pipe_or_device(path):
                on_problem(f"{path} is left out: it is a pipe or a device, not a file")
            else:
                yield path


def _plays(path: Path) -> bool:
    if os.path.isfile(path) and not CLUTTER_SUFFIX.search(path.name):
        from .decoding import decode_file  # slow to load, and seldom needed

        with suppress(GenrestreamError):
            return any(len(block) for block in decode_file(path))
    return False


def _is_hidden(name: str) -> bool:
    return bool(re.match(r"\.[^.\d]", name))  # not “...And Justice for All” or “.38 Special”
