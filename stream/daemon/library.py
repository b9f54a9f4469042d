"""The loaded models, each shared by all the sources that use it."""

import os
from pathlib import Path

from ..manifold.model import BUNDLED, Model
from ..tagging.ear import Ear

Version = tuple[int, int] | None


class Library:
    def __init__(self) -> None:
        self._loaded: dict[str, tuple[Version, Model]] = {}

    def load(self, names: set[str]) -> dict[str, Model]:
        """Those models, compiled and ready. One whose file is unchanged stays the same object."""
        loaded = {}
        for name in sorted(names):
            version = _version(name)
            if name in self._loaded and self._loaded[name][0] == version:
                loaded[name] = self._loaded[name]
            else:
                loaded[name] = (version, Model.load(name))
                Ear(loaded[name][1]).warm_up()
        self._loaded = loaded
        return {name: model for name, (_, model) in loaded.items()}


def _version(name: str) -> Version:
    if name in BUNDLED or not os.path.isfile(name):
        return None
    status = Path(name).stat()
    return status.st_mtime_ns, status.st_size
