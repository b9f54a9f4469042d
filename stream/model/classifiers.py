"""What turns descriptors into evidence for each cloud.

Ways for the nearest training examples to speak for their clouds.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from ..audio import Floats, Integers
from ..common.jit import kernel
from ..descriptors.dsp import TINY, add_up
from ..descriptors.simd.sheets import squared_distances
from .diffusion import DiffusionMap, Metric, RoundMetric, decay, least
from .storage import Reader, shaped


@dataclass(frozen=True, eq=False)
class Examples:
    """Training examples in diffusion coordinates, cloud after cloud."""

    points: Floats = shaped("coordinates", "examples")
    counts: Integers = shaped("clouds", dtype=np.int64)

    def __post_init__(self) -> None:
        if self.counts.min() <= 0 or sum(self.counts.tolist()) != self.points.shape[1]:
            raise ValueError("the counts do not match the examples")


@dataclass(frozen=True, eq=False)
class Density(Examples):
    """The log of each cloud's mean Gaussian kernel: all its examples count, the nearest most."""

    width: Floats = shaped(1)  # σ²

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.width[0] > 0:
            raise ValueError("the kernel has no width")

    def evidence(self, point: Floats) -> Floats:
        return _density(point, self.points, self.counts, self.width)


@dataclass(frozen=True, eq=False)
class Nearest(Examples):
    neighbours: Integers = shaped(1, dtype=np.int64)  # k

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 < self.neighbours[0] <= self.points.shape[1]:
            raise ValueError("there are not that many neighbours")


class Votes(Nearest):
    """The paper's k-NN: each genre's share of the k nearest. Their nearness settles a tie."""

    def evidence(self, point: Floats) -> Floats:
        return _votes(point, self.points, self.counts, self.neighbours[0])


class Nearness(Nearest):
    """Minus the log of the mean squared distance to each genre's own k nearest (format 1)."""

    def evidence(self, point: Floats) -> Floats:
        return _nearness(point, self.points, self.counts, self.neighbours[0])


@kernel
def _density(point: Floats, points: Floats, counts: Integers, width: Floats) -> Floats:
    squared = squared_distances(point, points)
    densities, sharpness = np.empty(len(counts), np.float32), np.float32(1) / width[0]
    for cloud in range(len(counts)):
        own, squared = squared[: counts[cloud]], squared[counts[cloud] :]
        nearest = least(own)  # counting from it spares a far point the log of 0
        for i in range(len(own)):
            own[i] = decay((own[i] - nearest) * sharpness)
        densities[cloud] = np.log(add_up(own) / len(own)) - nearest * sharpness
    return densities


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


class Placement(NamedTuple):
    evidence: Floats  # for each cloud; more is likelier
    embedding: Floats
    classified: bool = True


@dataclass(frozen=True, eq=False)
class MapClassifier:
    """Metric, frozen extension, nearest neighbours."""

    metric: Metric
    map: DiffusionMap
    examples: Votes | Nearness | Density

    def place(self, values: Floats) -> Placement:
        embedding = self.map.extend(self.metric.project(values))
        return Placement(self.examples.evidence(embedding), embedding)

    @property
    def kind(self) -> str:
        return type(self.examples).__name__.lower()

    @property
    def parts(self) -> dict[str, object]:
        return vars(self)

    @classmethod
    def load(cls, reader: Reader) -> Self:
        metric, examples = MAP_KINDS[reader.header["kind"]]
        return cls(
            reader.part("metric", metric),
            reader.part("map", DiffusionMap),
            reader.part("examples", examples),
        )


@dataclass(frozen=True, eq=False)
class RangeClassifier:
    """The gain-ratio paper's: a genre is a range of each descriptor.

    Of the genres whose ranges all hold a sound, the one with the nearest means wins. A sound
    that no genre holds is left unclassified.
    """

    lowest: Floats = shaped("clouds", "descriptors")
    mean: Floats = shaped("clouds", "descriptors")
    highest: Floats = shaped("clouds", "descriptors")

    kind = "ranges"

    def place(self, values: Floats) -> Placement:
        holds = ((self.lowest <= values) & (values <= self.highest)).all(axis=1)
        spans = (self.highest - self.lowest).mean(axis=0) + 1e-9
        distances = np.linalg.norm((values - self.mean) / spans, axis=1)
        evidence: np.ndarray = holds - distances / (1 + distances)
        return Placement(evidence, np.zeros(0, np.float32), bool(holds.any()))

    @property
    def parts(self) -> dict[str, object]:
        return {"ranges": self}

    @classmethod
    def load(cls, reader: Reader) -> Self:
        return reader.part("ranges", cls)


Classifier = MapClassifier | RangeClassifier
MAP_KINDS: dict[str, tuple[type[Metric], type[Votes | Nearness | Density]]] = {
    "votes": (Metric, Votes),
    "nearness": (Metric, Nearness),
    "density": (RoundMetric, Density),
}
KINDS: dict[str, type[Classifier]] = {
    **dict.fromkeys(MAP_KINDS, MapClassifier),
    "ranges": RangeClassifier,
}
