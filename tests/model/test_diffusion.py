import numpy as np
import pytest
from genrestream.model.classifiers import Density, Nearness, Votes
from genrestream.model.diffusion import DiffusionMap, RoundMetric
from genrestream.model.genre_model import Model
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist, pdist
from scipy.special import logsumexp

seeds = st.integers(0, 10_000)


def random_points(seed, count=60, axes=5):
    return np.random.default_rng(seed).standard_normal((count, axes), np.float32)


@given(seeds, st.floats(0.2, 8))
def test_extending_a_landmark_gives_back_its_embedding(seed, width):
    diffusion = DiffusionMap.fit(random_points(seed), coordinates=10, relative_width=width)
    extended = [diffusion.extend(point) for point in random_points(seed)]
    np.testing.assert_allclose(extended, diffusion.embedding, atol=2e-5)


@pytest.mark.parametrize("name", ["light", "paper", "neural", "deep"])
def test_extending_a_landmark_gives_back_its_embedding_in_the_bundled_models(name):
    diffusion = Model.load(name).classifier.map
    extended = [diffusion.extend(point.copy()) for point in diffusion.landmarks.T]
    np.testing.assert_allclose(extended, diffusion.embedding, atol=2e-5)


@given(seeds, st.floats(0.2, 8))
def test_distance_in_the_full_embedding_is_the_diffusion_distance(seed, width):
    points = random_points(seed)
    diffusion = DiffusionMap.fit(points, coordinates=len(points) - 1, relative_width=width)
    kernel = np.exp(-cdist(points, points, "sqeuclidean") / diffusion.width)
    transitions, stationary = kernel / kernel.sum(axis=1)[:, None], kernel.sum(0) / kernel.sum()
    equation_6 = pdist(transitions / np.sqrt(stationary))
    np.testing.assert_allclose(pdist(diffusion.embedding), equation_6, rtol=1e-4)


def test_a_point_far_from_every_landmark_still_has_coordinates():
    diffusion = DiffusionMap.fit(random_points(0), coordinates=10, relative_width=0.5)
    assert np.isfinite(diffusion.extend(np.full(5, 1e6, np.float32))).all()


@given(seeds, st.integers(1, 15))
def test_neighbours_agree_with_a_plain_sort(seed, k):
    points, point, counts = random_points(seed), random_points(seed + 1)[0], np.array([10, 30, 20])
    squared, genres = ((points - point) ** 2).sum(axis=1), np.repeat(range(3), counts)
    arguments = (points.T.copy(), counts, np.array([k]))
    votes = np.bincount(genres[np.argsort(squared)[:k]], minlength=3)
    np.testing.assert_array_equal(np.round(Votes(*arguments).evidence(point) * k), votes)
    means = [np.sort(squared[genres == genre])[:k].mean() for genre in range(3)]
    np.testing.assert_allclose(Nearness(*arguments).evidence(point), -np.log(means), atol=1e-5)


@given(seeds, st.floats(0.05, 20), st.sampled_from([1, 100]))
def test_the_density_is_the_mean_kernel_even_far_away(seed, width, distance):
    points, point, counts = (
        random_points(seed),
        distance * random_points(seed + 1)[0],
        np.array([10, 30, 20]),
    )
    exponents = np.split(-((points - point).astype(float) ** 2).sum(axis=1) / width, [10, 40])
    density = Density(points.T.copy(), counts, np.array([width], np.float32))
    expected = [logsumexp(part) - np.log(len(part)) for part in exponents]
    np.testing.assert_allclose(density.evidence(point), expected, rtol=1e-4, atol=1e-3)


@given(seeds, st.floats(0.1, 10))
def test_the_round_metric_bounds_projects_and_draws_in(seed, softness):
    projection, values, bound = (
        random_points(seed, 3),
        3 * random_points(seed + 1)[0],
        np.full(5, 2, np.float32),
    )
    metric = RoundMetric(-bound, bound, bound / 4, projection, np.array([softness], np.float32))
    point = projection @ (values.clip(-2, 2) - 0.5)
    expected = point / np.hypot(np.linalg.norm(point), softness)
    np.testing.assert_allclose(metric.project(values), expected, atol=1e-5)
