"""Turns a classifier's evidence into probabilities, and estimates how far to trust them.

*Strangeness* measures how far a window is from the cluster that it was assigned to. *Familiarity*
maps strangeness to a factor between 0 and 1, which scales the confidence.
"""

import math
from dataclasses import dataclass

import numpy as np

from ..audio import Doubles, Floats
from ..common.jit import kernel
from ..descriptors import TEXTURE_STEPS
from ..descriptors.dsp import argmax
from .storage import shaped

DOUBT_SOFTNESS = 0.3  # how gradually familiarity falls, as a multiple of `Calibration.spread`


@dataclass(frozen=True, eq=False)
class Extent:
    """The centre and the scale of each cluster in descriptor space.

    A classifier only ranks the clusters. This data shows when a sound is far from all of them.
    """

    centres: Floats = shaped("clusters", "descriptors")
    scales: Floats = shaped("clusters", "descriptors")  # 1 / standard deviation

    def strangeness(self, values: Floats, cluster: int) -> float:
        """Return how far a descriptor vector is from a cluster: log(mean squared z-score)."""
        return _strangeness(values, self.centres[cluster], self.scales[cluster])


@dataclass(frozen=True, eq=False)
class Calibration:
    """The parameters that turn a classifier's scores (evidence) into a confidence.

    They are fitted to answers on held-out artists. `sharpness` and `doubt` depend on the window's
    length, so each holds a value for 30 s and a slope per logarithm of that length.

    Attributes:
        sharpness: The logarithm of the factor that turns evidence into log odds.
        doubt: The strangeness (distance from the best cluster) at which confidence is halved.
        spread: The standard deviation of strangeness for music of the model's genres.
    """

    sharpness: Floats = shaped(2)
    doubt: Floats = shaped(2)
    spread: Floats = shaped(1)

    def log_odds(self, evidence: Floats, steps: int) -> Doubles:
        """Convert evidence into log odds, for a window that lasts `steps` half-second steps."""
        at_30_s, slope = self.sharpness.tolist()
        factor = math.exp(at_30_s + slope * math.log(steps / TEXTURE_STEPS))
        return np.multiply(evidence, factor, dtype=np.float64)

    def familiarity(self, strangeness: float, steps: int) -> float:
        """Return nearly 1 for music like the training set, and nearly 0 for a sound unlike it."""
        return _familiarity(strangeness, self.doubt, self.spread, steps)


@kernel
def softmax(logits: Floats | Doubles, factor: float) -> Doubles:
    """Return probabilities in proportion to exp(factor * logits). None of them is exactly 0."""
    highest, total = logits[argmax(logits)], 0.0
    shares = np.empty(len(logits))
    for i in range(len(logits)):
        shares[i] = math.exp(max(factor * (logits[i] - highest), -50.0))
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
