"""Two ways for the nearest training examples to speak for their genres."""

from dataclasses import dataclass

import numpy as np

from ..audio import Floats, Integers
from ..descriptors.dsp import TINY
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
    """The paper's k-NN: each genre's share of the k nearest. The nearest one settles a tie."""

    def evidence(self, point: Floats) -> Floats:
        return _votes(point, self.points, self.counts, self.neighbours[0])


class Nearness(Examples):
    """Minus the log of the mean squared distance to each genre's own k nearest.

    Unlike votes, this ranks the runners-up too.
    """

    def evidence(self, point: Floats) -> Floats:
        return _nearness(point, self.points, self.counts, self.neighbours[0])


@kernel
def _kth_smallest(values: Floats, k: int) -> np.float32:
    """Found bit by bit, as floats from 0 up order as their bits do: counting beats sorting."""
    bits, found = values.view(np.int32), np.zeros(1, np.int32)
    for bit in range(30, -1, -1):
        trial, below = np.int32(found[0] | 1 << bit), np.float32(0)
        for i in range(len(bits)):
            below += np.float32(bits[i] < trial)
        if below < k:
            found[0] = trial
    return np.float32(found.view(np.float32)[0])


@kernel
def _votes(point: Floats, points: Floats, counts: Integers, k: int) -> Floats:
    squared = squared_distances(point, points)
    nearest, furthest = _kth_smallest(squared, 1), _kth_smallest(squared, k)
    shares = np.zeros(len(counts), np.float32)
    for genre in range(len(counts)):
        votes = tie_break = np.float32(0)
        for i in range(counts[genre]):
            votes += np.float32(squared[i] <= furthest)
            tie_break += np.float32(squared[i] <= nearest)
        shares[genre] = (votes + np.float32(0.1) * min(tie_break, np.float32(1))) / np.float32(k)
        squared = squared[counts[genre] :]
    return shares


@kernel
def _nearness(point: Floats, points: Floats, counts: Integers, k: int) -> Floats:
    squared = squared_distances(point, points)
    nearness = np.empty(len(counts), np.float32)
    for genre in range(len(counts)):
        own, squared = squared[: counts[genre]], squared[counts[genre] :]
        neighbours = min(k, len(own))
        furthest, nearer_by = _kth_smallest(own, neighbours), np.float32(0)
        for i in range(len(own)):
            nearer_by += max(furthest - own[i], np.float32(0))
        nearness[genre] = -np.log(max(furthest - nearer_by / np.float32(neighbours), TINY))
    return nearness
