"""A dataset of music that was heard live, of which only descriptors were kept."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..audio import Floats
from ..descriptors import FAMILIES, Families
from ..store.records import Window
from .corpus import Track
from .dataset import Dataset, assemble
from .extraction import Description
from .grouping import FINGERPRINT


class Heard(NamedTuple):
    name: str  # stands in for a path
    label: str
    style: str
    artist: str
    windows: list[Window]  # the longest of them count as whole


def holds(window: Window, families: Families) -> bool:
    """Whether this release can read the window, and it has all but the costly of those families."""
    versions = {name: family.version for name, family in FAMILIES.items()}
    wanted = {family.name for family in families + FINGERPRINT if not family.is_costly}
    return wanted <= window.families.keys() and window.families.items() <= versions.items()


def values_of(window: Window, families: Families) -> Floats:
    """Return NaN for a costly family that the window lacks."""
    edges = np.cumsum([len(FAMILIES[name].names) for name in window.families])[:-1]
    parts = np.split(np.frombuffer(window.values, "<f4"), edges)
    by_name = dict(zip(window.families, parts, strict=True))
    return np.concatenate(
        [by_name.get(f.name, np.full(len(f.names), np.nan, np.float32)) for f in families]
    )


def dataset_of(tracks: Sequence[Heard], families: Families) -> Dataset:
    """In their order."""
    return assemble([_described(track, families) for track in tracks], families)


def _described(track: Heard, families: Families) -> tuple[Track, Description]:
    steps = np.array([window.steps for window in track.windows])
    values = {
        "windows": np.array([values_of(window, families) for window in track.windows]),
        "fingerprint": values_of(track.windows[steps.argmax()], FINGERPRINT),
    }
    whole, none = steps == steps.max(), np.zeros(len(steps), np.int64)
    description = Description("", "", steps, whole, none.astype(float), none - 1, values)
    return Track(Path(track.name), track.label, track.artist, track.style), description
