"""Classifiers, which turn the descriptors of a window of audio into a score for each cluster.

A cluster is a genre, or one style or era of a genre. The score is called *evidence*. A higher value
means a likelier cluster, but it is not a probability until it has been calibrated.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from ..audio import Floats, Integers
from ..common.jit import kernel
from ..descriptors.dsp import TINY, add_up
from ..descriptors.simd.sheets import squared_distances
from .diffusion import DiffusionMap, Metric, RoundMetric, exp_negative, min_nonnegative
from .storage import Reader, shaped


@dataclass(frozen=True, eq=False)
class Examples:
    """The training examples' positions on the diffusion map, sorted by cluster.

    `counts` holds the number of examples in each cluster.
    """

    points: Floats = shaped("coordinates", "examples")
    counts: Integers = shaped("clusters", dtype=np.int64)

    def __post_init__(self) -> None:
        if self.counts.min() <= 0 or sum(self.counts.tolist()) != self.points.shape[1]:
            raise ValueError("the counts do not match the examples")


@dataclass(frozen=True, eq=False)
class Density(Examples):
    """Examples that score each cluster by a Gaussian kernel density estimate.

    Every example of a cluster contributes, and the nearest ones contribute most.
    """

    width: Floats = shaped(1)  # σ² of the Gaussian kernel

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.width[0] > 0:
            raise ValueError("the kernel has no width")

    def evidence(self, point: Floats) -> Floats:
        """Return the logarithm of each cluster's density at a point on the map."""
        return _density(point, self.points, self.counts, self.width)


@dataclass(frozen=True, eq=False)
class Nearest(Examples):
    """Examples together with the k of a k-nearest-neighbours rule."""

    neighbours: Integers = shaped(1, dtype=np.int64)  # k

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 < self.neighbours[0] <= self.points.shape[1]:
            raise ValueError("there are not that many neighbours")


class Votes(Nearest):
    """Examples that score each genre by a vote of the k nearest, as in the diffusion-map paper."""

    def evidence(self, point: Floats) -> Floats:
        """Return each genre's share of the votes, plus a small nearness bonus that breaks ties."""
        return _votes(point, self.points, self.counts, self.neighbours[0])


class Nearness(Nearest):
    """Examples that score each genre by the distance to its k nearest. Only in file format 1."""

    def evidence(self, point: Floats) -> Floats:
        """Return minus the log of the mean squared distance to each genre's k nearest examples."""
        return _nearness(point, self.points, self.counts, self.neighbours[0])


class Placement(NamedTuple):
    """A classifier's result for one window.

    Attributes:
        evidence: A score for each cluster. Higher means likelier.
        embedding: The window's coordinates on the diffusion map. Empty if there is no map.
        classified: False if the window fits no cluster at all.
    """

    evidence: Floats
    embedding: Floats
    classified: bool = True


@dataclass(frozen=True, eq=False)
class MapClassifier:
    """A classifier that places a window on a diffusion map and compares it with examples there."""

    metric: Metric
    map: DiffusionMap
    examples: Votes | Nearness | Density

    def place(self, values: Floats) -> Placement:
        """Classify the descriptor vector of one window."""
        embedding = self.map.extend(self.metric.project(values))
        return Placement(self.examples.evidence(embedding), embedding)

    @property
    def kind(self) -> str:
        """Return the `kind` to store in the model file's header."""
        return next(kind for kind, (_, rule) in MAP_KINDS.items() if type(self.examples) is rule)

    @property
    def parts(self) -> dict[str, object]:
        """Return the dataclasses of arrays to store in the model file, by name."""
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
    """The gain-ratio paper's classifier, in which a genre is a range of values of each descriptor.

    A window fits a genre if every descriptor is in that genre's range. Of the genres that fit, the
    one with the nearest mean wins. A window that fits no genre is left unclassified.
    """

    lowest: Floats = shaped("clusters", "descriptors")
    mean: Floats = shaped("clusters", "descriptors")
    highest: Floats = shaped("clusters", "descriptors")

    kind = "ranges"

    def place(self, values: Floats) -> Placement:
        """Classify the descriptor vector of one window."""
        fits = ((self.lowest <= values) & (values <= self.highest)).all(axis=1)
        spans = (self.highest - self.lowest).mean(axis=0) + 1e-9
        distances = np.linalg.norm((values - self.mean) / spans, axis=1)
        evidence: np.ndarray = fits - distances / (1 + distances)
        return Placement(evidence, np.zeros(0, np.float32), bool(fits.any()))

    @property
    def parts(self) -> dict[str, object]:
        """Return the dataclasses of arrays to store in the model file, by name."""
        return {"ranges": self}

    @classmethod
    def load(cls, reader: Reader) -> Self:
        return reader.part("ranges", cls)


Classifier = MapClassifier | RangeClassifier
# The keys of these two tables are stored in model files, as the header's `kind`.
MAP_KINDS: dict[str, tuple[type[Metric], type[Votes | Nearness | Density]]] = {
    "votes": (Metric, Votes),
    "nearness": (Metric, Nearness),
    "density": (RoundMetric, Density),
}
KINDS: dict[str, type[Classifier]] = {
    **dict.fromkeys(MAP_KINDS, MapClassifier),
    "ranges": RangeClassifier,
}


@kernel
def _density(point: Floats, points: Floats, counts: Integers, width: Floats) -> Floats:
    squared = squared_distances(point, points)
    densities, sharpness = np.empty(len(counts), np.float32), np.float32(1) / width[0]
    for cluster in range(len(counts)):
        members, squared = squared[: counts[cluster]], squared[counts[cluster] :]
        nearest = min_nonnegative(members)  # subtracting this avoids log(0) for a distant point
        for i in range(len(members)):
            members[i] = exp_negative((members[i] - nearest) * sharpness)
        densities[cluster] = np.log(add_up(members) / len(members)) - nearest * sharpness
    return densities


@kernel
def _radius(values: Floats, k: int) -> np.float32:
    """Return a limit that exactly k of the values lie below, unless there are ties.

    This uses bisection, because counting vectorises and sorting does not.
    """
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
    """Return the sum of `radius - value` over all the values below the radius."""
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
        members, squared, votes = squared[: counts[genre]], squared[counts[genre] :], np.float32(0)
        for i in range(len(members)):
            votes += np.float32(members[i] < radius)
        shares[genre] = (votes + 0.1 * _depth(members, radius) / (k * radius)) / k
    return shares


@kernel
def _nearness(point: Floats, points: Floats, counts: Integers, k: int) -> Floats:
    squared = squared_distances(point, points)
    nearness = np.empty(len(counts), np.float32)
    for genre in range(len(counts)):
        members, squared = squared[: counts[genre]], squared[counts[genre] :]
        neighbours = min(k, len(members))
        radius = _radius(members, neighbours)
        nearness[genre] = -np.log(max(radius - _depth(members, radius) / neighbours, TINY))
    return nearness
