"""Fits the classifiers that have a diffusion map.

Learns the metric: the directions that part clouds, and are blind to how a sound travelled.

The gain-ratio paper: ranking descriptors (its section 5) and genres as ranges (6.2).
"""

from typing import NamedTuple

import numpy as np

from ..audio import Floats, Integers
from ..model.classifiers import Density, MapClassifier, RangeClassifier, Votes
from ..model.diffusion import DiffusionMap, Metric, RoundMetric
from .clusters import BOUND_DEVIATIONS, Scatter, scatter_of
from .dataset import Dataset

LEAST_AXES = 3  # two genres need only one, but a line makes a poor map
SHRINKAGE = 25.0  # over the root of the count of tracks: few cannot be trusted with correlations
SOFTNESS = 0.5  # in typical distances from the centre


def fit_metric(scatter: Scatter) -> RoundMetric:
    """Shrinkage LDA."""
    mean, deviation, size = scatter.mean, scatter.deviation, len(scatter.mean)
    shrinkage = SHRINKAGE / np.sqrt(scatter.rests_on) * np.diag(scatter.within_clouds + 1e-3)
    nuisance = scatter.nuisance + shrinkage
    axes = np.linalg.solve(nuisance, scatter.centres.T).T[:-1]
    if (spare := min(LEAST_AXES, size) - len(axes)) > 0:
        widest = np.linalg.eigh(nuisance).eigenvectors[:, -spare:]
        axes = np.vstack([axes, widest.T])
    # Whitening makes every cloud about a ball; axes beyond the descriptors' rank fall away.
    spreads, turns = np.linalg.eigh(axes @ nuisance @ axes.T)
    kept = spreads > 1e-10 * spreads.max()
    axes = (turns[:, kept] / np.sqrt(spreads[kept])).T @ axes
    softness = SOFTNESS * np.median(np.linalg.norm(scatter.tracks @ axes.T, axis=1))
    reach = BOUND_DEVIATIONS * deviation
    linear = Metric(mean - reach, mean + reach, mean, (axes / deviation).astype(np.float32))
    return RoundMetric(**vars(linear), softness=np.array([softness], np.float32))


PAPER_LANDMARKS = 400
PAPER_WIDTH = 4.0  # of the kernel, in median squared distances
PAPER_COORDINATES = 10
PAPER_NEIGHBOURS = 5
PAPER_MOST_EXAMPLES = 5_000

LANDMARKS = 512
WIDTH = 0.7
DIFFUSION_TIME = 0.4
SPARE_COORDINATES = 10  # beyond the metric's axes: these hold the map's curvature
EXAMPLES_PER_CLOUD = 128
# By the count of examples: σ² of the neighbours' kernel, in a cloud's mean squared radii. A small
# library needs a wider kernel.
NEIGHBOURHOODS = {1_000: 0.45, 2_000: 0.3}


def fit_paper(data: Dataset) -> MapClassifier:
    """The paper's method, on whole windows: a scale for each descriptor, the map, 5-NN."""
    windows = np.flatnonzero(data.whole)
    labels = data.labels[data.tracks]
    rng = np.random.default_rng(0)
    most = PAPER_MOST_EXAMPLES // len(data.genres)
    chosen = [
        rng.permutation(windows[labels[windows] == g])[:most] for g in range(len(data.genres))
    ]
    return paper_classifier([data.values[data.rows[some]] for some in chosen], PAPER_WIDTH)


def paper_classifier(by_genre: list[Floats], relative_width: float) -> MapClassifier:
    values = np.concatenate(by_genre)
    mean, deviation = values.mean(axis=0), values.std(axis=0) + 1e-12
    reach = 1000 * deviation  # in effect no bound: the paper has none
    metric = Metric(mean - reach, mean + reach, mean, np.diag(1 / deviation))
    points = np.array([metric.project(row) for row in values])
    diffusion = DiffusionMap.fit(
        _landmarks(points, PAPER_LANDMARKS),
        coordinates=PAPER_COORDINATES,
        relative_width=relative_width,
    )
    extended = np.array([diffusion.extend(point) for point in points])
    counts, neighbours = np.array([*map(len, by_genre)]), min(PAPER_NEIGHBOURS, len(points))
    return MapClassifier(
        metric, diffusion, Votes(extended.T.copy(), counts, np.array([neighbours]))
    )


def fit_learned(data: Dataset) -> MapClassifier:
    """A learned metric, the map, and the density of each cloud's tracks on it."""
    metric, points, counts = learned_examples(data)
    diffusion = DiffusionMap.fit(
        _landmarks(points, LANDMARKS),
        coordinates=points.shape[1] + SPARE_COORDINATES,
        relative_width=WIDTH,
        time=DIFFUSION_TIME,
    )
    extended = np.array([diffusion.extend(point) for point in points])
    return MapClassifier(metric, diffusion, density_of(extended, counts))


def learned_examples(data: Dataset) -> tuple[Metric, Floats, list[int]]:
    """The metric, each cloud's examples as it places them, and how many each has."""
    scatter, chosen = scatter_of(data), example_tracks(data)
    metric, tracks = fit_metric(scatter), scatter.mean + scatter.tracks[chosen] * scatter.deviation
    points = np.array([metric.project(values) for values in tracks])
    return metric, points, np.bincount(data.labels[chosen]).tolist()


def example_tracks(data: Dataset) -> Integers:
    """Those that stand on the map, cloud after cloud. The user's own come before inherited ones."""
    shuffled = np.random.default_rng(0).permutation
    clouds = (shuffled(np.flatnonzero(data.labels == n)) for n in range(len(data.genres)))
    ranked = (own[np.argsort(data.inherited[own], kind="stable")] for own in clouds)
    return np.concatenate([own[:EXAMPLES_PER_CLOUD] for own in ranked])


def density_of(points: Floats, counts: list[int]) -> Density:
    clouds = np.split(points, np.cumsum(counts)[:-1])
    spread = sum(len(cloud) * cloud.var(axis=0).sum() for cloud in clouds) / len(points)
    neighbourhood = np.interp(len(points), [*NEIGHBOURHOODS], [*NEIGHBOURHOODS.values()])
    width = np.array([neighbourhood * spread + 1e-9], np.float32)
    return Density(points.T.copy(), np.array(counts), width)


def _landmarks(points: Floats, count: int) -> Floats:
    return np.random.default_rng(0).permutation(points)[:count]


PULSE_CLARITY = "acoustic.pulse_clarity"
TOP_DESCRIPTORS = 3


class Gain(NamedTuple):
    gain: float
    split_information: float
    ratio: float


def information_gain(partition: Integers, classes: Integers) -> Gain:
    """How much a partition tells about the classes, in bits. A constant scores 0."""
    counts = np.zeros((partition.max() + 1, classes.max() + 1))
    np.add.at(counts, (partition, classes), 1)
    counts = counts[counts.any(axis=1)]
    sizes = counts.sum(axis=1)
    remaining = np.average(_entropy(counts), weights=sizes)
    gain = max(float(_entropy(counts.sum(axis=0)) - remaining), 0.0)
    split = float(_entropy(sizes))
    return Gain(gain, split, gain / split if split else 0.0)


def _entropy(counts: np.ndarray) -> np.ndarray:
    """In bits, along the last axis."""
    shares = counts / counts.sum(axis=-1, keepdims=True)
    return np.asarray((shares * np.log2(1 / np.where(shares > 0, shares, 1))).sum(axis=-1))


def thirds_of_range(values: np.ndarray) -> Integers:
    """Low, medium or high, as the paper bins them."""
    return np.digitize(values, np.linspace(values.min(), values.max(), 4)[1:3], right=True)


def thirds_by_count(values: np.ndarray) -> Integers:
    """Low, medium or high, equally filled: one stray track cannot squeeze the rest together."""
    return np.digitize(values, np.quantile(values, [1 / 3, 2 / 3]), right=True)


def threshold(extreme: np.ndarray, average: np.ndarray) -> np.ndarray:
    """The paper's formula: three quarters of the way from the average to the maximum."""
    return np.asarray((extreme + average) / 2 + (extreme - average) / 4)


class Ranked(NamedTuple):
    """One descriptor against pulse clarity."""

    name: str
    overall: Gain
    by_genre: list[float]  # gain ratios
    threshold: float  # of those


def rank_by_pulse_clarity(columns: dict[str, np.ndarray], labels: Integers) -> list[Ranked]:
    """Every column but pulse clarity, with the highest threshold first."""

    def gain(name: str, tracks: np.ndarray) -> Gain:
        clarity = thirds_of_range(columns[PULSE_CLARITY][tracks])
        return information_gain(thirds_of_range(columns[name][tracks]), clarity)

    ranking = []
    for name in sorted(columns.keys() - {PULSE_CLARITY}):
        ratios = np.array([gain(name, labels == genre).ratio for genre in np.unique(labels)])
        score = float(threshold(ratios.max(), ratios.mean()))
        ranking.append(Ranked(name, gain(name, labels >= 0), ratios.tolist(), score))
    return sorted(ranking, key=lambda ranked: -ranked.threshold)


def top_by_pulse_clarity(data: Dataset) -> dict[str, float]:
    columns = dict(zip(data.descriptors, data.track_values().T, strict=True))
    ranking = rank_by_pulse_clarity(columns, data.labels)[:TOP_DESCRIPTORS]
    return {ranked.name: ranked.threshold for ranked in ranking}


def top_by_genre(data: Dataset, count: int) -> dict[str, float]:
    """The descriptors with the highest gain ratio against the genre, and those ratios."""
    ratios = {
        name: information_gain(thirds_by_count(column), data.labels).ratio
        for name, column in zip(data.descriptors, data.track_values().T, strict=True)
    }
    return dict(sorted(ratios.items(), key=lambda item: -item[1])[:count])


def fit_ranges(data: Dataset) -> RangeClassifier:
    """Each genre's range runs from the threshold below its average to the one above."""
    values = data.track_values()
    by_genre: list[Floats] = [values[data.labels == genre] for genre in range(len(data.genres))]
    lowest, mean, highest = (
        np.array([reduce(own, axis=0) for own in by_genre]) for reduce in (np.min, np.mean, np.max)
    )
    return RangeClassifier(threshold(lowest, mean), mean, threshold(highest, mean))
