"""What a model has read in all the windows of one play, and how sure that makes it."""

from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Self

import numpy as np

from ..audio import Doubles, Floats
from ..common.files import replacing
from ..common.jit import kernel
from ..descriptors.dsp import place_of_highest
from . import storage
from .catalogue import bundled_path
from .genre_model import Choice, Likelihood, Model, Posterior
from .storage import shaped

DEEPEST_DOUBT = 8.0  # no window rules a cloud out by more than this, in log odds
INTRO_STEPS = 120  # an intro often misleads, so a play's windows gain weight over its first minute
GAIN_KNOTS = (5, 15, 30, 60, 120, 240, 480)  # the steps heard at which the gain is fitted


@dataclass(frozen=True, eq=False)
class Certainty:
    """How far a play's windows can be trusted. `tools/certainty.py` fits it once, for all models.

    A model is calibrated for one excerpt. A play's first seconds tell less than that, and all of
    it tells more, though its windows err alike.
    """

    gains: Floats = shaped(len(GAIN_KNOTS))  # on the mean log odds
    # The doubt with which a play becomes sure, and stays so, as multiples of an excerpt's.
    doubts: Floats = shaped(2)
    lead: Floats = shaped(1)  # the ratio by which a rival must lead a live answer that is sure

    def gain(self, steps: float) -> float:
        return self._gain_table[min(int(steps), GAIN_KNOTS[-1])]

    def thresholds(self, for_excerpt: float) -> list[float]:
        """Return the confidence at which a play becomes sure, and down to which it stays so."""
        return [1 - doubt * (1 - for_excerpt) for doubt in self.doubts.tolist()]

    def save(self, path: Path) -> None:
        with replacing(path) as file:
            storage.write(file, {"kind": "certainty"}, (), certainty=self)

    @classmethod
    def load(cls, path: Path) -> Self:
        with storage.reading(path.read_bytes(), str(path)) as reader:
            return reader.part("certainty", cls)

    @cached_property
    def _gain_table(self) -> list[float]:
        return [*map(float, np.interp(range(GAIN_KNOTS[-1] + 1), GAIN_KNOTS, self.gains))]


@cache
def bundled_certainty() -> Certainty:
    return Certainty.load(bundled_path("certainty"))


class Evidence:
    """The weighted mean of the windows' log odds, sharpened according to the time heard."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.steps = 0.0  # that were heard
        self._log_odds, self._familiarity, self._weight = np.zeros(len(model.clouds)), 0.0, 0.0
        self._latest: Likelihood | None = None
        self._latest_weight = 0.0  # which it has on top of its share of the sums
        self._is_excerpt = False

    def add(self, likelihood: Likelihood, steps: float) -> None:
        """Add a window of a file that follows the last one. It stands for so many steps."""
        self._is_excerpt = not self._latest
        self._add(likelihood, steps)
        self.steps += steps

    def slide(self, likelihood: Likelihood, window_steps: int) -> None:
        """Add a window of a stream that ends one step after the last one."""
        self.steps = max(self.steps + 1, window_steps)
        weight = min(self.steps / INTRO_STEPS, 1) ** 2
        self._add(likelihood, weight)
        # Its steps will also lie in windows that are yet to come, for which it stands in.
        self._latest_weight = weight * window_steps / 2

    def fade(self, kept: float) -> None:
        self._log_odds = kept * self._log_odds
        self._familiarity, self._weight = kept * self._familiarity, kept * self._weight

    def mean(self) -> Likelihood:
        assert self._latest
        latest, weight = self._latest, self._weight + self._latest_weight
        log_odds = _with_window(self._log_odds, latest.log_odds, self._latest_weight) / weight
        familiarity = (self._familiarity + self._latest_weight * latest.familiarity) / weight
        return Likelihood(log_odds, familiarity, latest.embedding)

    def posterior(self) -> Posterior:
        if self._is_excerpt and self._latest:
            return self.model.conclude(self._latest)
        log_odds, familiarity, embedding = self.mean()
        log_odds *= bundled_certainty().gain(self.steps)
        return self.model.conclude(Likelihood(log_odds, familiarity, embedding))

    def choose(self) -> Choice:
        threshold = (
            None if self._is_excerpt else bundled_certainty().thresholds(self.model.threshold)[0]
        )
        return self.model.choose(self.posterior(), threshold)

    def _add(self, likelihood: Likelihood, weight: float) -> None:
        self._log_odds = _with_window(self._log_odds, likelihood.log_odds, weight)
        self._familiarity += weight * likelihood.familiarity
        self._weight, self._latest = self._weight + weight, likelihood


@kernel
def _with_window(total: Doubles, log_odds: Doubles, weight: float) -> Doubles:
    highest, result = log_odds[place_of_highest(log_odds)], np.empty_like(total)
    for cloud in range(len(total)):
        result[cloud] = total[cloud] + weight * max(log_odds[cloud] - highest, -DEEPEST_DOUBT)
    return result
