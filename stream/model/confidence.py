"""From evidence to probabilities, and how far to trust them."""

import math
from dataclasses import dataclass

import numpy as np

from ..audio import Doubles, Floats
from ..common.jit import kernel
from ..descriptors.dsp import place_of_highest
from ..descriptors.texture import TEXTURE_STEPS
from .storage import shaped

DOUBT_SOFTNESS = 0.3  # in spreads of strangeness


@dataclass(frozen=True, eq=False)
class Extent:
    """Where each cloud lies among the descriptors. Votes alone cannot tell far from near."""

    centres: Floats = shaped("clouds", "descriptors")
    scales: Floats = shaped("clouds", "descriptors")  # 1 / standard deviation

    def strangeness(self, values: Floats, cloud: int) -> float:
        """The logarithm of the mean squared standard score."""
        return _strangeness(values, self.centres[cloud], self.scales[cloud])


@dataclass(frozen=True, eq=False)
class Calibration:
    """Fitted to answers on held-out artists. Each line is (at 30 s, per log of window length)."""

    sharpness: Floats = shaped(2)  # the logarithm of the factor on evidence
    doubt: Floats = shaped(2)  # the strangeness at which confidence halves
    spread: Floats = shaped(1)  # of the strangeness of music that belongs

    def log_odds(self, evidence: Floats, steps: int) -> Doubles:
        at_30_s, slope = self.sharpness.tolist()
        factor = math.exp(at_30_s + slope * math.log(steps / TEXTURE_STEPS))
        return np.multiply(evidence, factor, dtype=np.float64)

    def familiarity(self, strangeness: float, steps: int) -> float:
        """Near 1 for music like the training set's, and near 0 for a sound far from it all."""
        return _familiarity(strangeness, self.doubt, self.spread, steps)


@kernel
def softmax(logits: Floats | Doubles, factor: float) -> Doubles:
    highest, total = logits[place_of_highest(logits)], 0.0
    shares = np.empty(len(logits))
    for i in range(len(logits)):
        shares[i] = math.exp(max(factor * (logits[i] - highest), -50.0))  # never quite 0
        total += shares[i]
    for i in range(len(shares)):
        shares[i] /= total
    return shares


@kernel
def _strangeness(values: Floats, centre: Floats, scales: Floats) -> float:
    total = np.float32(0)
    for i in range(len(values)):
        score = (values[i] - centre[i]) * scales[i]
        total += score * score
    return math.log(float(total) / len(values) + 1e-9)


@kernel
def _familiarity(strangeness: float, doubt: Floats, spread: Floats, steps: int) -> float:
    excess = strangeness - doubt[0] - doubt[1] * math.log(steps / TEXTURE_STEPS)
    return 1 / (1 + math.exp(min(excess / (DOUBT_SOFTNESS * spread[0] + 1e-6), 50.0)))
