"""Keeps an answer from flickering without making it slow."""

import math
from collections.abc import Sequence


class Steady:
    """Holds a choice until a rival has led it by enough, summed over steps (a CUSUM test).

    A rival with overwhelming odds takes over at once, and one with a narrow lead never does.
    """

    def __init__(self, *, enough: float, narrow: float, most: float) -> None:
        """All in log odds: the sum that is `enough`, a lead too `narrow` to count, the `most`."""
        self._enough, self._narrow, self._most = enough, narrow, most
        self.release()

    def release(self) -> None:
        """Let the next step choose freely."""
        self._choice: int | None = None
        self._against = 0.0

    def choose(self, chances: Sequence[float]) -> int:
        best = chances.index(max(chances))
        if self._choice is not None:
            rival = sorted(chances)[-2 if best == self._choice else -1]
            lead = min(math.log(rival / chances[self._choice]), self._most)
            self._against = max(0.0, self._against + lead - self._narrow)
        if self._choice is None or self._against >= self._enough:
            self._choice, self._against = best, 0.0
        return self._choice
