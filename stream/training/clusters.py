"""Divides a dataset's genres into clusters, and measures the variation within and between them.

A dataset is *labelled by cluster* when its `genres` and `labels` name clusters instead of genres.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..audio import Doubles, Floats
from ..model.genre_model import Cluster
from .corpus import LEAST_TRACKS
from .dataset import Dataset

# A cluster's prior is its number of tracks to CLUSTER_POWER. Each genre's total is then raised to
# GENRE_POWER, where 0 would make all genres equally likely, however few tracks they have.
CLUSTER_POWER, GENRE_POWER = 0.5, 0.75
USER_ODDS = 3.5  # a factor on the prior of a user's clusters: people add the music that they play

BOUND_DEVIATIONS = 4  # z-scores are clipped to this
BATCH_WINDOWS = 4_000
# A metric should ignore three kinds of variation: between windows of one track (weight 1), between
# tracks of one cluster, and between a window and its copy through a room or a codec.
BETWEEN_TRACKS, BETWEEN_COPIES = 1.2, 1.0
BORROWED_TRACKS = 150  # a base model's statistics count as at most this many of the user's tracks


def one_cluster_per_genre(data: Dataset) -> tuple[tuple[Cluster, ...], Dataset]:
    """Return one cluster for each genre, and the dataset unchanged."""
    return tuple(map(Cluster, range(len(data.genres)))), data


def split_by_style_and_era(data: Dataset) -> tuple[tuple[Cluster, ...], Dataset]:
    """Split each genre into clusters by style, or by era for tracks without a common style.

    Returns the clusters, and the dataset labelled by cluster.
    """
    tracks = list(zip(data.labels.tolist(), data.styles, data.eras, strict=True))
    styles = Counter((genre, style) for genre, style, _ in tracks)
    keys = [
        (genre, style, "") if style and styles[genre, style] >= LEAST_TRACKS else (genre, "", era)
        for genre, style, era in tracks
    ]
    sizes = Counter(keys)
    keys = [key if sizes[key] >= LEAST_TRACKS else (key[0], "", "") for key in keys]
    sizes = Counter(keys)
    # Drop a genre's leftover tracks if they are too few to make a cluster.
    parts = Counter(genre for genre, _, _ in sizes)
    kept = sorted(key for key, size in sizes.items() if size >= LEAST_TRACKS or parts[key[0]] == 1)
    numbers = np.array([kept.index(key) if key in kept else -1 for key in keys])

    genres = np.array([genre for genre, _, _ in kept])
    priors = np.array([sizes[key] for key in kept]) ** CLUSTER_POWER
    priors *= np.bincount(genres, priors)[genres] ** (GENRE_POWER - 1)
    clustered = replace(data, genres=tuple(map(str, kept)), labels=numbers).subset(numbers >= 0)
    priors *= USER_ODDS ** (
        np.bincount(clustered.labels, ~clustered.inherited) / np.bincount(clustered.labels)
    )
    logs = np.log(priors / priors.sum()).round(4).tolist()
    clusters = tuple(
        Cluster(key[0], key[1] or None, log) for key, log in zip(kept, logs, strict=True)
    )
    return clusters, clustered


class Scatter(NamedTuple):
    """How the descriptors of a dataset vary. All but `mean` and `deviation` are in z-scores.

    Attributes:
        track_count: The number of tracks behind the statistics, including a base model's.
        nuisance: The covariance of the variation unrelated to genre, which a metric should ignore.
        within_clusters: Each descriptor's variance within clusters.
        within_tracks: Each descriptor's variance between the windows of one track.
        centres: Each cluster's mean, relative to the mean of all clusters.
        tracks: Each track's mean.
    """

    track_count: int
    mean: Floats
    deviation: Floats
    nuisance: Doubles
    within_clusters: Doubles
    within_tracks: Doubles
    centres: Doubles
    tracks: Floats


def cluster_moments(data: Dataset) -> tuple[Doubles, Doubles]:
    """Return the mean and the variance of each descriptor in each cluster."""
    weights, labels = data.weights().astype(np.float32), data.labels[data.tracks]
    origin = data.values[data.rows[0]]  # subtracted so that the squares keep their precision
    sums = np.zeros((2, len(data.genres), len(data.descriptors)))
    for chunk in _batches(len(data.rows)):
        values = data.values[data.rows[chunk]] - origin
        by_cluster = (labels[chunk] == np.arange(len(data.genres))[:, None]) * weights[chunk]
        sums += by_cluster @ values, by_cluster @ values**2
    shares = np.bincount(labels, weights)[:, None]
    means, squares = sums / shares
    variances = np.maximum(squares - means**2, 0)
    if base := data.base_stats:  # an inherited track is only a mean, so add its variance
        inherited = np.bincount(labels, weights * data.inherited[data.tracks])[:, None] / shares
        variances += inherited * base.within_tracks * base.deviation**2
    return means + origin, variances


def measure_scatter(data: Dataset) -> Scatter:
    """Return how the descriptors vary in `data`, mixed with any base model's statistics.

    The labels of `data` must be clusters, and not genres.
    """
    means, variances = cluster_moments(data)
    shares = np.bincount(data.labels[data.tracks], data.weights())
    mean = (shares @ means).astype(np.float32)
    variance, base = shares @ (variances + (means - mean) ** 2), data.base_stats
    count, base_count = int((~data.inherited).sum()), int(base.tracks[0]) if base else 0
    base_weight = base_count if data.inherited.any() else min(base_count, BORROWED_TRACKS)
    share = count / (count + base_weight)
    if base:  # a descriptor may be constant in the user's few tracks, but vary in other music
        variance = share * variance + (1 - share) * base.deviation**2
    deviation = (np.sqrt(variance) + 1e-6).astype(np.float32)
    within_tracks, between_tracks, centres, tracks = _track_scatter(data, mean, deviation)
    within = within_tracks + BETWEEN_TRACKS * between_tracks
    nuisance = within + BETWEEN_COPIES * _scatter_of_copies(data, mean, deviation)
    diagonals = np.array([np.diag(within), np.diag(within_tracks)])
    if base:
        scales = base.deviation / deviation
        nuisance = share * nuisance + (1 - share) * base.full_nuisance * np.outer(scales, scales)
        borrowed = np.array([base.within_clouds, base.within_tracks]) * scales**2
        diagonals = share * diagonals + (1 - share) * borrowed
    centres -= shares @ centres
    in_clusters, in_tracks = diagonals
    track_count = count + base_count
    return Scatter(track_count, mean, deviation, nuisance, in_clusters, in_tracks, centres, tracks)


def _track_scatter(
    data: Dataset, mean: Floats, deviation: Floats
) -> tuple[Doubles, Doubles, Doubles, Floats]:
    """Return the covariance within tracks and between tracks, the cluster means and track means.

    All are in z-scores. The two covariances leave out the base model's tracks.
    """
    weights = data.weights().astype(np.float32)
    total = np.zeros((len(mean), len(mean)))
    tracks = np.zeros((len(data.labels), len(mean)), np.float32)  # weighted sums, at first
    for chunk in _batches(len(data.rows)):
        roots = np.sqrt(weights[chunk, None])
        scores = roots * _z_scores(data.values[data.rows[chunk]], mean, deviation)
        added_scores = scores[~data.inherited[data.tracks[chunk]]]
        total += added_scores.T @ added_scores
        present, firsts = np.unique(data.tracks[chunk], return_index=True)
        tracks[present] += np.add.reduceat(roots * scores, firsts)
    track_weights = np.bincount(data.tracks, weights).astype(np.float32)[:, None]
    cluster_weights = np.bincount(data.labels, track_weights[:, 0])[:, None]
    centres = np.array([tracks[data.labels == c].sum(axis=0) for c in range(len(data.genres))])
    centres = centres / cluster_weights
    tracks /= track_weights
    between, added = np.zeros_like(total), np.flatnonzero(~data.inherited)
    for batch in (added[chunk] for chunk in _batches(len(added))):
        roots = np.sqrt(track_weights[batch])
        scores, apart = roots * tracks[batch], roots * (tracks[batch] - centres[data.labels[batch]])
        total -= scores.T @ scores
        between += apart.T @ apart
    share = track_weights[added].sum() + 1e-12
    return total / share, between / share, centres, tracks


def _scatter_of_copies(data: Dataset, mean: Floats, deviation: Floats) -> Doubles:
    """Return the covariance of the differences between augmented windows and their originals."""
    paired = data.twins >= 0
    copies, twins = data.rows[paired], data.twins[paired]
    roots = np.sqrt(data.emphasis[paired, None], dtype=np.float32)
    total, differing = np.zeros((len(mean), len(mean))), np.zeros(len(mean))
    for chunk in _batches(len(copies)):
        copy, twin = (_z_scores(data.values[r[chunk]], mean, deviation) for r in (copies, twins))
        moved = roots[chunk] * (copy - twin)
        total += moved.T @ moved
        differing += np.count_nonzero(moved, axis=0)
    # A costly encoder runs on only some of the copies, so its descriptors average over those.
    differing[: len(data.cheap_descriptors)] = len(copies)
    scales = np.maximum(differing, 1) ** -0.5
    return np.asarray(total * np.outer(scales, scales))


def _z_scores(values: Floats, mean: Floats, deviation: Floats) -> Floats:
    return ((values - mean) / deviation).clip(-BOUND_DEVIATIONS, BOUND_DEVIATIONS)


def _batches(count: int) -> Iterator[slice]:
    return (slice(start, start + BATCH_WINDOWS) for start in range(0, count, BATCH_WINDOWS))
