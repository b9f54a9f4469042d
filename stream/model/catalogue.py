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
from ..encoders import ENCODERS, MUSICNN, WHISPER, Encoder
from ..encoders.weights import is_at_hand
from ..errors import GenrestreamError

BUNDLED = {
    "default": "the first of the next three whose weights are at hand",
    "deep": "today's genres and dance styles, most often right; it also hears the voice",
    "neural": "the same genres, with a small download and less CPU time",
    "light": "the same genres, without a download and for the least CPU time",
    "paper": "the diffusion-map paper's 19 descriptors, for comparison",
}
# What `default` can stand for, best first, with the encoders that each needs.
DEFAULTS: dict[str, tuple[Encoder, ...]] = {
    "deep": (MUSICNN, WHISPER),
    "neural": (MUSICNN,),
    "light": (),
}
BEST = next(iter(DEFAULTS))
LARGEST_BYTES = 64_000_000  # of a model, unpacked
TOO_LARGE = f"it is larger than a model can be ({LARGEST_BYTES:,} bytes)"


def resolved(name: str) -> str:
    """Return the model or the recipe that a name stands for here. Only `default` varies."""
    if name != "default":
        return name
    return next(model for model, encoders in DEFAULTS.items() if all(map(is_at_hand, encoders)))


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


def required_encoders(name: str) -> tuple[Encoder, ...]:
    """Return the encoders that a model, a recipe or a set cannot do without."""
    if name not in BUNDLED and os.path.isfile(model_path(name)):
        with suppress(Exception):  # loading explains
            families = _header(model_path(name))["families"]
            return tuple(encoder for encoder in ENCODERS.values() if encoder.name in families)
    return DEFAULTS.get(name, ())


@cache
def bundled_labels() -> list[tuple[str, str | None]]:
    """Each genre that the default models know, with each of its styles."""
    header = _header(bundled_path("light"))
    return [(header["genres"][genre], style) for genre, style, _ in header["clouds"]]


def _header(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive:
        if archive.getinfo("header.npy").file_size > LARGEST_BYTES:
            raise GenrestreamError(TOO_LARGE)
        return json.loads(np.load(archive.open("header.npy")).tobytes())
