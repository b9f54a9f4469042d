"""How alike two tracks are, however a station has processed them."""

import numpy as np

from ..audio import Floats, Integers
from ..manifold.model import Model
from ..training.inheritance import required_heritage
from ..training.scatter import BOUND_DEVIATIONS

SHRINKAGE = 0.6
SAME_TRACK = 0.7  # a cosine
ON_FORMAT = 0.4  # of how like its genre's other tracks the median one is


class Likeness:
    """It leaves out a costly encoder's descriptors, which a track may lack."""

    def __init__(self, model: Model) -> None:
        self.size = len((model.fallback or model).descriptors)
        self._heritage = heritage = required_heritage(model).only(list(range(self.size)))
        nuisance = heritage.whole_nuisance + SHRINKAGE * np.diag(heritage.within_clouds + 1e-3)
        self._whitening = np.linalg.inv(np.linalg.cholesky(nuisance)).T

    def directions(self, tracks: Floats) -> Floats:
        """From a row of descriptors for each. The product of two is their likeness."""
        scores = (tracks[:, : self.size] - self._heritage.mean) / self._heritage.deviation
        bounded = scores.clip(-BOUND_DEVIATIONS, BOUND_DEVIATIONS)
        white = bounded @ self._whitening
        return np.asarray(white / np.linalg.norm(white, axis=1, keepdims=True), np.float32)


def on_format(directions: Floats, labels: Integers) -> np.ndarray:
    """Whether each track is like the others of its label. At least half of them are."""
    kept = np.ones(len(labels), bool)
    for own in (labels == label for label in np.unique(labels)):
        likeness = directions[own] @ directions[own].sum(axis=0) - 1
        usual = np.median(likeness)
        kept[own] = likeness >= min(ON_FORMAT * usual, usual)
    return kept
