"""Names the key of a chroma, by one learned template for major and one for minor."""

from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Self

import numpy as np

from ..audio import Floats
from ..common.files import replacing
from ..descriptors.chroma import NOTES, REGISTERS
from ..descriptors.families.tonal import Tonal
from . import storage
from .catalogue import bundled_path
from .storage import shaped


@dataclass(frozen=True, eq=False)
class KeyTemplates:
    weights: Floats = shaped(2, REGISTERS, NOTES)  # for C major and C minor
    bias: Floats = shaped(2)

    def log_odds(self, chroma: Floats) -> Floats:
        """Of each of `keys.KEYS`, for a mean chroma."""
        return np.asarray(self._turned @ chroma.ravel() + self._biases)

    def save(self, path: Path) -> None:
        with replacing(path) as file:
            storage.write(file, {"kind": "key"}, (Tonal,), templates=self)

    @classmethod
    def load(cls, path: Path) -> Self:
        with storage.reading(path.read_bytes(), str(path)) as reader:
            return reader.part("templates", cls)

    @cached_property
    def _turned(self) -> Floats:
        turns = [np.roll(mode, tonic, axis=1) for mode in self.weights for tonic in range(NOTES)]
        return np.reshape(turns, (2 * NOTES, -1))

    @cached_property
    def _biases(self) -> Floats:
        return self.bias.repeat(NOTES)


@cache
def bundled_templates() -> KeyTemplates:
    return KeyTemplates.load(bundled_path("key"))
