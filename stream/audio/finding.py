"""Finds the audio in a folder as people really keep one."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

SUFFIX = re.compile(
    r"\.(aac|ac3|aif[cf]?|ape|au|caf|flac|m4[ab]|mk[av]|mov|mp[234c]|"
    r"og[ag]|opus|w64|wave?|webm|wma|wv)$",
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
        for name in sorted(names):
            if not _is_hidden(name) and SUFFIX.search(name):
                yield Path(parent, name)


def _is_hidden(name: str) -> bool:
    return bool(re.match(r"\.[^.\d]", name))  # not “...And Justice for All” or “.38 Special”
