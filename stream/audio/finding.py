"""Finds the audio in a folder as people really keep one."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

SUFFIX = re.compile(
    r"\.(aac|ac3|aif[cf]?|ape|au|caf|flac|m4[ab]|mk[av]|mov|mp[234c]|"
    r"og[ag]|opus|w64|wave?|webm|wma|wv)$",
    re.IGNORECASE,
)
JUNK_FOLDERS = frozenset({"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information"})


def audio_files(folder: Path) -> Iterator[Path]:
    """Every audio file below a folder, in order of name. Hidden files are passed over."""
    seen = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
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
    return name.startswith(".") and not name.startswith("...")  # as in “...And Justice for All”
