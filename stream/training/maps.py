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
RELATIVE_WIDTH = 4.0  # of the kernel, in median squared distances: wide ones do best
COORDINATES = 10
BOUND_DEVIATIONS = 4
BATCH_WINDOWS = 4_000

PAPER_NEIGHBOURS = 5
PAPER_MOST_EXAMPLES = 5_000

# How tracks differ from each other is known from far fewer examples than how each varies itself.
BETWEEN_TRACKS = 0.55
LEAST_AXES = 3  # two genres need only one, but a line makes a poor map
EXAMPLES_PER_GENRE = 320
NEIGHBOURS = 64  # many, since one track gives several examples


def fit_paper(data: Dataset) -> MapClassifier:
    """The paper's method, on whole windows: a scale for each descriptor, the map, 5-NN."""
    windows = np.flatnonzero(data.whole)
    labels = data.labels[data.tracks]
    rng = np.random.default_rng(0)
    most = PAPER_MOST_EXAMPLES // len(data.genres)
    chosen = [
        rng.permutation(windows[labels[windows] == g])[:most] for g in range(len(data.genres))
    ]
    return paper_classifier([data.values[data.rows[some]] for some in chosen], RELATIVE_WIDTH)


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


def genre_moments(data: Dataset) -> tuple[Doubles, Doubles]:
    """Each genre's mean and variance of each descriptor."""
    weights, labels = data.weights().astype(np.float32), data.labels[data.tracks]
    origin = data.values[data.rows[0]]  # measured from here, squares keep their precision
    sums = np.zeros((2, len(data.genres), len(data.descriptors)))
    for some, values in _batches(data):
        values -= origin
        by_genre = (labels[some] == np.arange(len(data.genres))[:, None]) * weights[some]
        sums += by_genre @ values, by_genre @ values**2
    means, squares = sums * len(data.genres)
    return means + origin, np.maximum(squares - means**2, 0)


def _batches(data: Dataset) -> Iterator[tuple[slice, Floats]]:
    """All windows, a few thousand at a time."""
    for start in range(0, len(data.rows), BATCH_WINDOWS):
        some = slice(start, start + BATCH_WINDOWS)
        yield some, data.values[data.rows[some]]


def _discriminants(data: Dataset) -> Metric:
    """Shrinkage LDA: the directions that part genres most, against how they vary within."""
    means, variances = genre_moments(data)
    mean = means.mean(axis=0).astype(np.float32)
    deviation = (np.sqrt(variances.mean(axis=0) + means.var(axis=0)) + 1e-6).astype(np.float32)
    within, centres = _scatter(data, mean, deviation)
    # The fewer the tracks, the less their correlations can be trusted.
    shrinkage = np.clip(3 / np.sqrt(len(data.labels)), 0.03, 0.9)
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


def _scatter(data: Dataset, mean: Floats, deviation: Floats) -> tuple[Doubles, Doubles]:
    """How standard scores vary within genres, and each genre's centre."""
    weights = data.weights().astype(np.float32)
    total = np.zeros((len(mean), len(mean)))
    tracks = np.zeros((len(data.labels), len(mean)), np.float32)  # weighted sums
    for some, values in _batches(data):
        roots = np.sqrt(weights[some, None])
        scores = roots * ((values - mean) / deviation).clip(-BOUND_DEVIATIONS, BOUND_DEVIATIONS)
        total += scores.T @ scores
        own, firsts = np.unique(data.tracks[some], return_index=True)
        tracks[own] += np.add.reduceat(roots * scores, firsts)
    centres = np.array([tracks[data.labels == g].sum(axis=0) for g in range(len(data.genres))])
    centres = len(centres) * centres.astype(np.float64)
    tracks /= np.sqrt(np.bincount(data.tracks, weights))[:, None]
    of_tracks = tracks.T @ tracks
    between_tracks = of_tracks - centres.T @ centres / len(centres)
    return total - of_tracks + BETWEEN_TRACKS * between_tracks, centres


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
