"""Fits the classifiers that have a diffusion map."""

from collections.abc import Iterator

import numpy as np
import scipy.linalg

from ..audio import Doubles, Floats
from ..manifold.classifiers import MapClassifier
from ..manifold.diffusion import DiffusionMap
from ..manifold.metric import Metric
from ..manifold.neighbours import Nearness, Votes
from .dataset import Dataset

LANDMARKS = 400
COORDINATES = 10
BOUND_DEVIATIONS = 4
BATCH_WINDOWS = 4_000

PAPER_NEIGHBOURS = 5
PAPER_MOST_EXAMPLES = 5_000
PAPER_RELATIVE_WIDTH = 4.0

LEAST_AXES = 3  # two genres need only one, but a line makes a poor map
EXAMPLES_PER_GENRE = 150
NEIGHBOURS = 12
RELATIVE_WIDTH = 2.0


def fit_paper(data: Dataset) -> MapClassifier:
    """The paper's method, on whole windows: a scale for each descriptor, the map, 5-NN."""
    windows = np.flatnonzero(data.whole)
    labels = data.labels[data.tracks]
    rng = np.random.default_rng(0)
    most = PAPER_MOST_EXAMPLES // len(data.genres)
    chosen = [
        rng.permutation(windows[labels[windows] == g])[:most] for g in range(len(data.genres))
    ]
    return paper_classifier([data.values[data.rows[some]] for some in chosen], PAPER_RELATIVE_WIDTH)


def paper_classifier(by_genre: list[Floats], relative_width: float) -> MapClassifier:
    values = np.concatenate(by_genre)
    mean, deviation = values.mean(axis=0), values.std(axis=0) + 1e-12
    reach = 1000 * deviation  # in effect no bound: the paper has none
    metric = Metric(mean - reach, mean + reach, mean, np.diag(1 / deviation))
    return _mapped(metric, by_genre, Votes, PAPER_NEIGHBOURS, relative_width, COORDINATES)


def fit_learned(data: Dataset) -> MapClassifier:
    """A learned metric, the map, and each genre's nearest examples."""
    weights, labels = data.weights(), data.labels[data.tracks]
    rng = np.random.default_rng(0)
    by_genre = []
    for genre in range(len(data.genres)):
        rows, shares = data.rows[labels == genre], weights[labels == genre]
        size = min(EXAMPLES_PER_GENRE, len(rows))
        by_genre.append(data.values[rng.choice(rows, size, replace=False, p=shares / shares.sum())])
    coordinates = max(COORDINATES, len(data.genres) - 1)
    return _mapped(
        _discriminants(data), by_genre, Nearness, NEIGHBOURS, RELATIVE_WIDTH, coordinates
    )


def batches(data: Dataset) -> Iterator[tuple[Floats, Floats]]:
    """All windows, a few thousand at a time: their values, and their weight under each genre."""
    weights, labels = data.weights().astype(np.float32), data.labels[data.tracks]
    for start in range(0, len(data.rows), BATCH_WINDOWS):
        some = slice(start, start + BATCH_WINDOWS)
        under = labels[some] == np.arange(len(data.genres))[:, None]
        yield data.values[data.rows[some]], under * weights[some]


def genre_moments(data: Dataset) -> tuple[Doubles, Doubles]:
    """Each genre's mean and variance of each descriptor."""
    origin = data.values[data.rows[0]]
    sums = np.zeros((2, len(data.genres), len(data.descriptors)))
    for values, weights in batches(data):
        values -= origin
        sums += weights @ values, weights @ values**2
    means, squares = sums * len(data.genres)
    return means + origin, np.maximum(squares - means**2, 0)


def _discriminants(data: Dataset) -> Metric:
    """Shrinkage LDA: the directions that part genres most, against how they vary within."""
    means, variances = genre_moments(data)
    mean = means.mean(axis=0).astype(np.float32)
    deviation = (np.sqrt(variances.mean(axis=0) + means.var(axis=0)) + 1e-6).astype(np.float32)
    centres, total = np.zeros_like(means), np.zeros((len(mean), len(mean)))
    for values, weights in batches(data):
        scores = ((values - mean) / deviation).clip(-BOUND_DEVIATIONS, BOUND_DEVIATIONS)
        centres += len(data.genres) * weights @ scores
        scores *= np.sqrt(weights.sum(axis=0))[:, None]
        total += scores.T @ scores
    within = total - centres.T @ centres / len(centres)
    # The fewer the tracks, the less their correlations can be trusted.
    shrinkage = np.clip(4 / np.sqrt(len(data.labels)), 0.03, 0.9)
    shrunk = (1 - shrinkage) * within + shrinkage * np.diag(np.diag(within) + 1e-3)
    centres -= centres.mean(axis=0)
    axes = scipy.linalg.solve(shrunk, centres.T, assume_a="pos").T[:-1]
    if (spare := min(LEAST_AXES, len(mean)) - len(axes)) > 0:
        widest = scipy.linalg.eigh(within, subset_by_index=(len(mean) - spare, len(mean) - 1))[1]
        axes = np.vstack([axes, widest.T])
    # Whitening makes every genre about a unit ball; axes beyond the descriptors' rank fall away.
    spreads, turns = np.linalg.eigh(axes @ (within + 1e-3 * shrunk) @ axes.T)
    kept = spreads > 1e-10 * spreads.max()
    projection = (turns[:, kept] / np.sqrt(spreads[kept])).T @ axes / deviation
    reach = BOUND_DEVIATIONS * deviation
    return Metric(mean - reach, mean + reach, mean, projection.astype(np.float32))


def _mapped(
    metric: Metric,
    by_genre: list[Floats],
    kind: type[Votes | Nearness],
    neighbours: int,
    relative_width: float,
    coordinates: int,
) -> MapClassifier:
    """Build the map on some of the examples, and extend all of them into it."""
    points = np.array([metric.project(values) for values in np.concatenate(by_genre)])
    landmarks = np.random.default_rng(0).permutation(points)[:LANDMARKS]
    diffusion = DiffusionMap.fit(landmarks, coordinates=coordinates, relative_width=relative_width)
    extended = np.array([diffusion.extend(point) for point in points])
    counts = np.array([len(values) for values in by_genre])
    examples = kind(extended.T.copy(), counts, np.array([min(neighbours, len(points))]))
    return MapClassifier(metric, diffusion, examples)
