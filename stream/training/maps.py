"""Fits the classifiers that have a diffusion map."""

import numpy as np

from ..audio import Floats, Integers
from ..manifold.classifiers import MapClassifier
from ..manifold.diffusion import DiffusionMap
from ..manifold.metric import Metric
from ..manifold.neighbours import Density, Votes
from .dataset import Dataset
from .discriminants import fit_metric
from .scatter import scatter_of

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
