"""Estimates the musical key from a chroma, with one learned template for each mode."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..audio import Floats
from ..descriptors.chroma import NOTES, REGISTERS
from ..descriptors.families.tonal import Tonal
from .storage import AuxiliaryModel, shaped


@dataclass(frozen=True, eq=False)
class KeyTemplates(AuxiliaryModel):
    """Chroma templates for C major and C minor, which are transposed to score all 24 keys."""

    weights: Floats = shaped(2, REGISTERS, NOTES)
    bias: Floats = shaped(2)

    kind = "key"
    families = (Tonal,)
    part_name = "templates"

    def log_odds(self, chroma: Floats) -> Floats:
        """Return the log odds of each key in `events.KEYS`, given the mean chroma of some music."""
        return np.asarray(self._transposed @ chroma.ravel() + self._biases)

    @cached_property
    def _transposed(self) -> Floats:
        rows = [np.roll(mode, tonic, axis=1) for mode in self.weights for tonic in range(NOTES)]
        return np.reshape(rows, (2 * NOTES, -1))

    @cached_property
    def _biases(self) -> Floats:
        return self.bias.repeat(NOTES)


bundled_templates = KeyTemplates.bundled
