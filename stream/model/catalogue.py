"""Finds model files by name, and reads their headers.

The service process imports this module, so it must not load any numba kernel.
"""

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
from ..encoders.weights import is_installed
from ..errors import GenrestreamError

BUNDLED = {
    "default": "the first of the next three whose weights are at hand",
    "deep": "today's genres and dance styles, most often right; it also hears the voice",
    "neural": "the same genres, with a small download and less CPU time",
    "light": "the same genres, without a download and for the least CPU time",
    "paper": "the diffusion-map paper's 19 descriptors, for comparison",
}
# The models that `default` can mean, best first, with the encoders that each one needs.
DEFAULT_MODELS: dict[str, tuple[Encoder, ...]] = {
    "deep": (MUSICNN, WHISPER),
    "neural": (MUSICNN,),
    "light": (),
}
BEST_DEFAULT = next(iter(DEFAULT_MODELS))
LARGEST_BYTES = 64_000_000  # the limit for a model file, both packed and unpacked
TOO_LARGE = f"it is larger than a model can be ({LARGEST_BYTES:,} bytes)"


def resolve_default(name: str) -> str:
    """Replace `default` with the best model whose encoder weights are installed.

    Any other model or recipe name is returned unchanged.
    """
    if name != "default":
        return name
    return next(
        model for model, encoders in DEFAULT_MODELS.items() if all(map(is_installed, encoders))
    )


def model_path(name: str | Path) -> Path:
    """Return the file for a bundled model's name, or for a path that the user gave."""
    if name in BUNDLED:
        return bundled_path(resolve_default(str(name)))
    return Path(os.path.expanduser(name))


def short_name(name: str | Path) -> str:
    """Return a model's name as shown in results: its bundled name, or its file name."""
    return printable(Path(resolve_default(name) if isinstance(name, str) else name).name)


def bundled_path(name: str) -> Path:
    """Return the path of the model file of this name that ships with the package."""
    return Path(str(resources.files("genrestream.models") / f"{name}.npz"))


def read_model_bytes(name: str | Path) -> bytes:
    """Return the bytes of a model file, given a bundled model's name or a path.

    Raises GenrestreamError if the file is missing, unreadable or too large.
    """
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
    """Return the encoders needed by the model, recipe or descriptor set of this name."""
    if name not in BUNDLED and os.path.isfile(model_path(name)):
        with suppress(Exception):  # a damaged file is reported later, when it is loaded
            families = _read_header(model_path(name))["families"]
            return tuple(encoder for encoder in ENCODERS.values() if encoder.name in families)
    return DEFAULT_MODELS.get(name, ())


@cache
def bundled_labels() -> list[tuple[str, str | None]]:
    """Return the (genre, style) of each cluster of the default models. The style may be None."""
    header = _read_header(bundled_path("light"))
    return [(header["genres"][genre], style) for genre, style, _ in header["clouds"]]


def _read_header(path: Path) -> Any:
    """Return the JSON header of a model file, without loading its arrays."""
    with zipfile.ZipFile(path) as archive:
        if archive.getinfo("header.npy").file_size > LARGEST_BYTES:
            raise GenrestreamError(TOO_LARGE)
        return json.loads(np.load(archive.open("header.npy")).tobytes())
