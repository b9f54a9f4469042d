"""Fits each kind of classifier to a dataset.

`fit_learned` is the default: a learned metric, a diffusion map and cluster densities. `fit_paper`
is the diffusion-map paper's method. `fit_ranges` is the gain-ratio paper's method (its section
6.2), which uses the descriptor ranking of that paper's section 5. See docs/papers.md for both.
"""

from typing import NamedTuple

import numpy as np

from ..audio import Floats, Integers
from ..model.classifiers import Density, MapClassifier, RangeClassifier, Votes
from ..model.diffusion import DiffusionMap, Metric, RoundMetric
from .clusters import BOUND_DEVIATIONS, Scatter, measure_scatter
from .dataset import Dataset

LEAST_AXES = 3  # two genres need only one axis, but a line makes a poor map
SHRINKAGE = 25.0  # divided by √tracks, because few tracks give unreliable correlations
SOFTNESS = 0.5  # of the RoundMetric, in median distances from the centre

PAPER_LANDMARKS = 400
PAPER_WIDTH = 4.0  # of the kernel, in median squared distances
PAPER_COORDINATES = 10
PAPER_NEIGHBOURS = 5
PAPER_MOST_EXAMPLES = 5_000

LANDMARKS = 512
WIDTH = 0.7
DIFFUSION_TIME = 0.4
SPARE_COORDINATES = 10  # in addition to the metric's axes, to hold the map's curvature
EXAMPLES_PER_CLUSTER = 128
# σ² of the density kernel in mean squared cluster radii, by the number of examples. A small library
# needs a wider kernel.
NEIGHBOURHOODS = {1_000: 0.45, 2_000: 0.3}

PULSE_CLARITY = "acoustic.pulse_clarity"
TOP_DESCRIPTORS = 3


def _fit_metric(scatter: Scatter) -> RoundMetric:
    """Fit the metric that best separates the clusters, by LDA with shrinkage."""
    mean, deviation, size = scatter.mean, scatter.deviation, len(scatter.mean)
    shrinkage = SHRINKAGE / np.sqrt(scatter.track_count) * np.diag(scatter.within_clusters + 1e-3)
    nuisance = scatter.nuisance + shrinkage
    axes = np.linalg.solve(nuisance, scatter.centres.T).T[:-1]
    if (spare := min(LEAST_AXES, size) - len(axes)) > 0:
        widest = np.linalg.eigh(nuisance).eigenvectors[:, -spare:]
        axes = np.vstack([axes, widest.T])
    # Whiten, so that each cluster is roughly a sphere. Drop axes beyond the descriptors' rank.
    spreads, turns = np.linalg.eigh(axes @ nuisance @ axes.T)
    kept = spreads > 1e-10 * spreads.max()
    axes = (turns[:, kept] / np.sqrt(spreads[kept])).T @ axes
    softness = SOFTNESS * np.median(np.linalg.norm(scatter.tracks @ axes.T, axis=1))
    reach = BOUND_DEVIATIONS * deviation
    linear = Metric(mean - reach, mean + reach, mean, (axes / deviation).astype(np.float32))
    return RoundMetric(**vars(linear), softness=np.array([softness], np.float32))


def fit_paper(data: Dataset) -> MapClassifier:
    """Fit the diffusion-map paper's classifier to a sample of each genre's full-length windows."""
    windows = np.flatnonzero(data.whole)
    labels = data.labels[data.tracks]
    rng = np.random.default_rng(0)
    most = PAPER_MOST_EXAMPLES // len(data.genres)
    by_genre = (windows[labels[windows] == genre] for genre in range(len(data.genres)))
    samples = [data.values[data.rows[rng.permutation(members)[:most]]] for members in by_genre]
    return paper_classifier(samples, PAPER_WIDTH)


def paper_classifier(by_genre: list[Floats], relative_width: float) -> MapClassifier:
    """Fit standardisation, a diffusion map and 5-nearest-neighbours (diffusion-map paper).

    `by_genre` holds each genre's descriptor vectors. `relative_width` is σ² of the map's kernel, in
    median squared distances.
    """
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
    votes = Votes(extended.T.copy(), counts, np.array([neighbours]))
    return MapClassifier(metric, diffusion, votes)


def fit_learned(data: Dataset) -> MapClassifier:
    """Fit a learned metric, a diffusion map, and the density of each cluster on that map."""
    metric, points, counts = fit_metric_and_examples(data)
    diffusion = DiffusionMap.fit(
        _landmarks(points, LANDMARKS),
        coordinates=points.shape[1] + SPARE_COORDINATES,
        relative_width=WIDTH,
        time=DIFFUSION_TIME,
    )
    extended = np.array([diffusion.extend(point) for point in points])
    return MapClassifier(metric, diffusion, fit_density(extended, counts))


def fit_metric_and_examples(data: Dataset) -> tuple[Metric, Floats, list[int]]:
    """Return a fitted metric, the example tracks projected by it, and their count per cluster."""
    scatter, chosen = measure_scatter(data), example_tracks(data)
    metric, tracks = _fit_metric(scatter), scatter.mean + scatter.tracks[chosen] * scatter.deviation
    points = np.array([metric.project(values) for values in tracks])
    return metric, points, np.bincount(data.labels[chosen]).tolist()


def example_tracks(data: Dataset) -> Integers:
    """Return the indices of the tracks to store as examples on the map, sorted by cluster.

    If a cluster has too many tracks, the user's tracks are preferred to the base model's.
    """
    shuffled = np.random.default_rng(0).permutation
    clusters = (shuffled(np.flatnonzero(data.labels == n)) for n in range(len(data.genres)))
    ranked = (tracks[np.argsort(data.inherited[tracks], kind="stable")] for tracks in clusters)
    return np.concatenate([tracks[:EXAMPLES_PER_CLUSTER] for tracks in ranked])


def fit_density(points: Floats, counts: list[int]) -> Density:
    """Return a Density for points sorted by cluster, with a kernel width to suit their spread."""
    clusters = np.split(points, np.cumsum(counts)[:-1])
    spread = sum(len(cluster) * cluster.var(axis=0).sum() for cluster in clusters) / len(points)
    neighbourhood = np.interp(len(points), [*NEIGHBOURHOODS], [*NEIGHBOURHOODS.values()])
    width = np.array([neighbourhood * spread + 1e-9], np.float32)
    return Density(points.T.copy(), np.array(counts), width)


def _landmarks(points: Floats, count: int) -> Floats:
    return np.random.default_rng(0).permutation(points)[:count]


class Gain(NamedTuple):
    """How much one variable tells about another: two amounts in bits, and their ratio."""

    gain: float
    split_information: float
    ratio: float


def information_gain(partition: Integers, classes: Integers) -> Gain:
    """Return how much a partition of the samples tells about their classes.

    Both arguments hold one integer for each sample. A constant partition scores 0.
    """
    counts = np.zeros((partition.max() + 1, classes.max() + 1))
    np.add.at(counts, (partition, classes), 1)
    counts = counts[counts.any(axis=1)]
    sizes = counts.sum(axis=1)
    remaining = np.average(_entropy(counts), weights=sizes)
    gain = max(float(_entropy(counts.sum(axis=0)) - remaining), 0.0)
    split = float(_entropy(sizes))
    return Gain(gain, split, gain / split if split else 0.0)


def _entropy(counts: np.ndarray) -> np.ndarray:
    """Return the entropy in bits of the counts along the last axis."""
    shares = counts / counts.sum(axis=-1, keepdims=True)
    return np.asarray((shares * np.log2(1 / np.where(shares > 0, shares, 1))).sum(axis=-1))


def thirds_of_range(values: np.ndarray) -> Integers:
    """Label each value 0, 1 or 2, by equal thirds of the range, as in the gain-ratio paper."""
    return np.digitize(values, np.linspace(values.min(), values.max(), 4)[1:3], right=True)


def _thirds_by_count(values: np.ndarray) -> Integers:
    """Label each value 0, 1 or 2, in equally full bins, so that an outlier has little effect."""
    return np.digitize(values, np.quantile(values, [1 / 3, 2 / 3]), right=True)


def paper_threshold(extreme: np.ndarray, average: np.ndarray) -> np.ndarray:
    """Return the gain-ratio paper's threshold: 3/4 of the way from the average to the extreme."""
    return np.asarray((extreme + average) / 2 + (extreme - average) / 4)


class RankedDescriptor(NamedTuple):
    """How well one descriptor predicts pulse clarity.

    Attributes:
        overall: The information gain over all tracks.
        by_genre: The information gain ratio within each genre.
        threshold: The score for ranking: 3/4 of the way from the mean ratio to the highest.
    """

    name: str
    overall: Gain
    by_genre: list[float]
    threshold: float


def rank_by_pulse_clarity(
    columns: dict[str, np.ndarray], labels: Integers
) -> list[RankedDescriptor]:
    """Rank the other descriptors by how well they predict pulse clarity, best first.

    `columns` holds each descriptor's value for each track, and `labels` each track's genre.
    """

    def gain(name: str, tracks: np.ndarray) -> Gain:
        clarity = thirds_of_range(columns[PULSE_CLARITY][tracks])
        return information_gain(thirds_of_range(columns[name][tracks]), clarity)

    ranking = []
    for name in sorted(columns.keys() - {PULSE_CLARITY}):
        ratios = np.array([gain(name, labels == genre).ratio for genre in np.unique(labels)])
        score = float(paper_threshold(ratios.max(), ratios.mean()))
        ranking.append(RankedDescriptor(name, gain(name, labels >= 0), ratios.tolist(), score))
    return sorted(ranking, key=lambda ranked: -ranked.threshold)


def top_by_pulse_clarity(data: Dataset) -> dict[str, float]:
    """Return the three descriptors that best predict pulse clarity, with their scores."""
    columns = dict(zip(data.descriptors, data.track_values().T, strict=True))
    ranking = rank_by_pulse_clarity(columns, data.labels)[:TOP_DESCRIPTORS]
    return {ranked.name: ranked.threshold for ranked in ranking}


def top_by_genre(data: Dataset, count: int) -> dict[str, float]:
    """Return the `count` descriptors that best predict genre, with information gain ratios."""
    ratios = {
        name: information_gain(_thirds_by_count(column), data.labels).ratio
        for name, column in zip(data.descriptors, data.track_values().T, strict=True)
    }
    return dict(sorted(ratios.items(), key=lambda item: -item[1])[:count])


def fit_ranges(data: Dataset) -> RangeClassifier:
    """Fit each genre's range of each descriptor: 3/4 of the way from its mean to each extreme."""
    values = data.track_values()
    by_genre: list[Floats] = [values[data.labels == genre] for genre in range(len(data.genres))]
    lowest, mean, highest = (
        np.array([stat(rows, axis=0) for rows in by_genre]) for stat in (np.min, np.mean, np.max)
    )
    return RangeClassifier(paper_threshold(lowest, mean), mean, paper_threshold(highest, mean))
