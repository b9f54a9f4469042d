"""One key for a track."""

import numpy as np

from ..audio import Floats
from ..descriptors.chroma import NOTES, REGISTERS
from ..keys import KEYS
from ..manifold.confidence import softmax
from ..manifold.key import bundled_templates

EVERY_STEPS = 4
LEAST_STEPS = 20
MEMORY = np.float32(1 - EVERY_STEPS / 480)  # four minutes
LEAST_CHANCE = 0.12  # of the best of the 24: drums alone have no key
# A rival takes over once its lead in log odds, beyond the narrow, has added up to enough.
NARROW_LEAD, ENOUGH_LEAD = 0.25, 2.0


def best_key(mean_chroma: Floats) -> str | None:
    chances = softmax(bundled_templates().log_odds(mean_chroma), 1.0)
    return KEYS[chances.argmax()] if chances.max() >= LEAST_CHANCE else None


class SteadyKey:
    def __init__(self) -> None:
        self.key: str | None = None
        self._notes = np.zeros((REGISTERS, NOTES), np.float32)
        self._steps, self._weight, self._against = 0, 0.0, 0.0

    def add(self, chroma: Floats) -> None:
        self._notes += chroma
        self._steps, self._weight = self._steps + 1, self._weight + 1

    @property
    def best(self) -> str | None:
        """On all that was added, with no steadying."""
        return best_key(self._mean())

    def follow(self, chroma: Floats) -> None:
        self.add(chroma)
        if self._steps % EVERY_STEPS or self._steps < LEAST_STEPS:
            return
        if self.key:
            odds = bundled_templates().log_odds(self._mean())
            lead = float(odds.max() - odds[KEYS.index(self.key)])
            self._against = max(self._against + lead - NARROW_LEAD, 0.0)
        if not self.key or self._against >= ENOUGH_LEAD:
            self.key, self._against = self.best or self.key, 0.0
        self._notes *= MEMORY
        self._weight *= float(MEMORY)

    def _mean(self) -> Floats:
        return self._notes / np.float32(self._weight or 1)
