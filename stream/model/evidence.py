"""Combines a model's results for all the windows of one play into one answer and confidence."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..audio import Doubles, Floats
from ..common.jit import kernel
from ..descriptors.dsp import argmax
from .genre_model import Choice, Likelihood, Model, Posterior
from .storage import AuxiliaryModel, shaped

MAX_LOG_ODDS_GAP = 8.0  # one window can put a cluster at most this far behind the best
INTRO_STEPS = 120  # an intro often misleads, so a play's windows gain weight over its first minute
GAIN_KNOTS = (5, 15, 30, 60, 120, 240, 480)  # the play lengths, in steps, that have a fitted gain


@dataclass(frozen=True, eq=False)
class Certainty(AuxiliaryModel):
    """The parameters that adapt a model's confidence from 30 s of audio to a whole play.

    A model is calibrated for one 30 s excerpt. The first seconds of a play tell less than that. A
    whole play tells more, although its windows tend to make the same errors. `tools/certainty.py`
    fits one set of these parameters for all models.

    Attributes:
        gains: The factor on the mean log odds, at each play length in GAIN_KNOTS (2.5 s to 4 min).
        doubts: The doubt (1 - confidence) allowed for a play to become `sure`, and to stay `sure`.
            Both are multiples of the doubt allowed for an excerpt.
        lead: The confidence ratio by which another genre must lead to replace a `sure` live answer.
    """

    gains: Floats = shaped(len(GAIN_KNOTS))
    doubts: Floats = shaped(2)
    lead: Floats = shaped(1)

    kind = part_name = "certainty"

    def gain(self, steps: float) -> float:
        """Return the factor on a play's mean log odds, after this many half-second steps of it."""
        return self._gain_table[min(int(steps), GAIN_KNOTS[-1])]

    def thresholds(self, for_excerpt: float) -> list[float]:
        """Return the confidences that a play needs to become `sure`, and to stay `sure`.

        `for_excerpt` is the model's threshold for a single 30 s window.
        """
        return [1 - doubt * (1 - for_excerpt) for doubt in self.doubts.tolist()]

    @cached_property
    def _gain_table(self) -> list[float]:
        return [*map(float, np.interp(range(GAIN_KNOTS[-1] + 1), GAIN_KNOTS, self.gains))]


bundled_certainty = Certainty.bundled


class Evidence:
    """A running weighted mean of one model's results for the windows of one play or file."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.steps = 0.0  # how much audio the windows cover
        self._log_odds, self._familiarity, self._weight = np.zeros(len(model.clusters)), 0.0, 0.0
        self._latest: Likelihood | None = None
        self._latest_weight = 0.0  # extra weight for the latest window, not part of the sums
        self._is_excerpt = False

    def add(self, likelihood: Likelihood, steps: float) -> None:
        """Add the next window of a file, whose windows do not overlap. Its weight is `steps`."""
        self._is_excerpt = not self._latest
        self._add(likelihood, steps)
        self.steps += steps

    def slide(self, likelihood: Likelihood, window_steps: int) -> None:
        """Add the next window of a live stream, which ends one step after the previous window.

        The newest steps have been in fewer windows than the older steps. To make up for that, the
        latest window gets extra weight until the next one arrives.
        """
        self.steps = max(self.steps + 1, window_steps)
        weight = min(self.steps / INTRO_STEPS, 1.0) ** 2
        self._add(likelihood, weight)
        self._latest_weight = weight * window_steps / 2

    def fade(self, kept: float) -> None:
        """Multiply the weight of all the windows so far by `kept`, so that new ones count more."""
        self._log_odds = kept * self._log_odds
        self._familiarity, self._weight = kept * self._familiarity, kept * self._weight

    def mean(self) -> Likelihood:
        """Return the weighted mean of the windows, with the embedding of the latest window."""
        assert self._latest
        latest, weight = self._latest, self._weight + self._latest_weight
        log_odds = _add_log_odds(self._log_odds, latest.log_odds, self._latest_weight) / weight
        familiarity = (self._familiarity + self._latest_weight * latest.familiarity) / weight
        return Likelihood(log_odds, familiarity, latest.embedding)

    def posterior(self) -> Posterior:
        """Return the genre probabilities for the play, sharpened according to its length so far."""
        if self._is_excerpt and self._latest:
            return self.model.apply_priors(self._latest)
        log_odds, familiarity, embedding = self.mean()
        log_odds *= bundled_certainty().gain(self.steps)
        return self.model.apply_priors(Likelihood(log_odds, familiarity, embedding))

    def choose(self) -> Choice:
        """Return the likeliest genre and style for the play, and whether each is `sure`."""
        if self._is_excerpt:
            return self.model.choose(self.posterior())
        threshold, _ = bundled_certainty().thresholds(self.model.threshold)
        return self.model.choose(self.posterior(), threshold)

    def _add(self, likelihood: Likelihood, weight: float) -> None:
        self._log_odds = _add_log_odds(self._log_odds, likelihood.log_odds, weight)
        self._familiarity += weight * likelihood.familiarity
        self._weight, self._latest = self._weight + weight, likelihood


@kernel
def _add_log_odds(total: Doubles, log_odds: Doubles, weight: float) -> Doubles:
    """Return `total` plus a window's weighted log odds, taken relative to its best cluster."""
    highest, result = log_odds[argmax(log_odds)], np.empty_like(total)
    for cluster in range(len(total)):
        result[cluster] = total[cluster] + weight * max(
            log_odds[cluster] - highest, -MAX_LOG_ODDS_GAP
        )
    return result
