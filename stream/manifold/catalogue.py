"""Where models are found. The service asks this too, so it loads no kernel."""

import json
import os
import zipfile
from contextlib import suppress
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np

from ..common.text import printable
from ..errors import GenrestreamError
from ..neural.weights import resolved

BUNDLED = {
    "default": "`neural` where its network is at hand, and else `light`",
    "neural": "today's genres and dance styles, most often right",
    "light": "the same without a download, for less CPU time",
    "paper": "the diffusion-map paper's 19 descriptors, for comparison",
}
LARGEST_BYTES = 64_000_000  # of a model, unpacked
TOO_LARGE = f"it is larger than a model can be ({LARGEST_BYTES:,} bytes)"


def model_path(name: str | Path) -> Path:
    if name in BUNDLED:
        return bundled_path(resolved(str(name)))
    return Path(os.path.expanduser(name))


def short_name(name: str | Path) -> str:
    """Return the name that answers and rows give a model: a bundled one's, or its file's."""
    return printable(Path(resolved(name) if isinstance(name, str) else name).name)


def bundled_path(name: str) -> Path:
    return Path(str(resources.files("genrestream.models") / f"{name}.npz"))


def model_content(name: str | Path) -> bytes:
    """The file of a model. Raises GenrestreamError."""
    path = model_path(name)
    if not os.path.exists(path):
        raise GenrestreamError(
            f"there is no model {str(name)!r}: give a model file, or one of {', '.join(BUNDLED)}"
        )
    if not os.path.isfile(path):
        raise GenrestreamError(f"cannot read the model {path}: it is not a file")
    try:
        if path.stat().st_size > LARGEST_BYTES:
            raise GenrestreamError(f"cannot use the model {path}: {TOO_LARGE}")
        return path.read_bytes()
    except OSError as error:
        raise GenrestreamError(f"cannot read the model {path}: {error.strerror}") from error


def needs_network(name: str) -> bool:
    """Of a model, a recipe or a set that cannot do without it."""
    if name not in BUNDLED and os.path.isfile(model_path(name)):
        with suppress(Exception):  # loading explains
            return "musicnn" in _header(model_path(name))["families"]
    return name == "neural"


@cache
def bundled_labels() -> list[tuple[str, str | None]]:
    """Each genre that `light` and `neural` know, with each of its styles."""
    header = _header(bundled_path("light"))
    return [(header["genres"][genre], style) for genre, style, _ in header["clouds"]]


def _header(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive:
        if archive.getinfo("header.npy").file_size > LARGEST_BYTES:
            raise GenrestreamError(TOO_LARGE)
        return json.loads(np.load(archive.open("header.npy")).tobytes())
