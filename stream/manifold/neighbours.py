"""Two ways for the nearest training examples to speak for their genres."""

from dataclasses import dataclass

import numpy as np

from ..audio import Floats, Integers
from ..descriptors.dsp import TINY, add_up
from ..jit import kernel
from .diffusion import squared_distances
from .storage import shaped


@dataclass(frozen=True, eq=False)
class Examples:
    """Training examples in diffusion coordinates, genre after genre."""

    points: Floats = shaped("coordinates", "examples")
    counts: Integers = shaped("genres", dtype=np.int64)
    neighbours: Integers = shaped(1, dtype=np.int64)  # k

    def __post_init__(self) -> None:
        size = self.points.shape[1]
        counted = self.counts.min() > 0 and sum(self.counts.tolist()) == size
        if not (counted and 0 < self.neighbours[0] <= size):
            raise ValueError("the counts do not match the examples")


class Votes(Examples):
    """The paper's k-NN: each genre's share of the k nearest. Their nearness settles a tie."""

    def evidence(self, point: Floats) -> Floats:
        return _votes(point, self.points, self.counts, self.neighbours[0])


class Nearness(Examples):
    """Minus the log of the mean squared distance to each genre's own k nearest.

    Unlike votes, this ranks the runners-up too.
    """

    def evidence(self, point: Floats) -> Floats:
        return _nearness(point, self.points, self.counts, self.neighbours[0])


@kernel
def _radius(values: Floats, k: int) -> np.float32:
    """A bound with just k values below it, ties aside. Counting vectorises; sorting does not."""
    low, high = np.float32(0), np.float32(2 * add_up(values) / (len(values) - k + 1) + TINY)
    for _ in range(40):
        middle, below = (low + high) * np.float32(0.5), np.float32(0)
        for i in range(len(values)):
            below += np.float32(values[i] < middle)
        if below == k:
            return middle
        low, high = (middle, high) if below < k else (low, middle)
    return high


@kernel
def _depth(values: Floats, radius: np.float32) -> np.float32:
    """By how much, in all, the values within a radius are within it."""
    total = np.float32(0)
    for i in range(len(values)):
        total += radius - values[i] if values[i] < radius else np.float32(0)
    return total


@kernel
def _votes(point: Floats, points: Floats, counts: Integers, k: int) -> Floats:
    squared = squared_distances(point, points)
    radius = _radius(squared, k)
    shares = np.empty(len(counts), np.float32)
    for genre in range(len(counts)):
        own, squared, votes = squared[: counts[genre]], squared[counts[genre] :], np.float32(0)
        for i in range(len(own)):
            votes += np.float32(own[i] < radius)
        shares[genre] = (votes + 0.1 * _depth(own, radius) / (k * radius)) / k
    return shares


@kernel
def _nearness(point: Floats, points: Floats, counts: Integers, k: int) -> Floats:
    squared = squared_distances(point, points)
    nearness = np.empty(len(counts), np.float32)
    for genre in range(len(counts)):
        own, squared = squared[: counts[genre]], squared[counts[genre] :]
        neighbours = min(k, len(own))
        radius = _radius(own, neighbours)
        nearness[genre] = -np.log(max(radius - _depth(own, radius) / neighbours, TINY))
    return nearness
