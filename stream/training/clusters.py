"""Parts each genre into the clouds that it really is: its styles, or else its eras.

How a dataset's descriptors vary: between clouds, between tracks, and within them.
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

# Before it is heard, a cloud is as likely as its count of tracks to this power. The genres' totals
# are then evened out to the second power: 0 would make them equal, however little each knows.
CLOUD_POWER, GENRE_POWER = 0.5, 0.75
OWN_ODDS = 3.5  # against inherited clouds: people add the music that they play


def one_cloud_each(data: Dataset) -> tuple[tuple[Cluster, ...], Dataset]:
    return tuple(map(Cluster, range(len(data.genres)))), data


def styles_and_eras(data: Dataset) -> tuple[tuple[Cluster, ...], Dataset]:
    """The clouds, and the data with them in place of its genres."""
    tracks = list(zip(data.labels.tolist(), data.styles, data.eras, strict=True))
    styles = Counter((genre, style) for genre, style, _ in tracks)
    keys = [
        (genre, style, "") if style and styles[genre, style] >= LEAST_TRACKS else (genre, "", era)
        for genre, style, era in tracks
    ]
    sizes = Counter(keys)
    keys = [key if sizes[key] >= LEAST_TRACKS else (key[0], "", "") for key in keys]
    sizes = Counter(keys)
    # The few tracks that a genre's clouds leave over would make a poor one of their own.
    parts = Counter(genre for genre, _, _ in sizes)
    kept = sorted(key for key, size in sizes.items() if size >= LEAST_TRACKS or parts[key[0]] == 1)
    numbers = np.array([kept.index(key) if key in kept else -1 for key in keys])

    genres = np.array([genre for genre, _, _ in kept])
    priors = np.array([sizes[key] for key in kept]) ** CLOUD_POWER
    priors *= np.bincount(genres, priors)[genres] ** (GENRE_POWER - 1)
    parted = replace(data, genres=tuple(map(str, kept)), labels=numbers).subset(numbers >= 0)
    priors *= OWN_ODDS ** (
        np.bincount(parted.labels, ~parted.inherited) / np.bincount(parted.labels)
    )
    logs = np.log(priors / priors.sum()).round(4).tolist()
    clouds = tuple(
        Cluster(key[0], key[1] or None, log) for key, log in zip(kept, logs, strict=True)
    )
    return clouds, parted


BOUND_DEVIATIONS = 4
BATCH_WINDOWS = 4_000
# What a direction should not measure, beside how the windows of one track differ: how the tracks
# of one cloud differ, and how a window differs from its copy through a room or a codec.
BETWEEN_TRACKS, BLINDNESS = 1.2, 1.0
BORROWED_TRACKS = 150  # other music's scatter is worth this many tracks of one's own, at most


class Scatter(NamedTuple):
    """All but the mean and the deviation is in standard scores."""

    rests_on: int  # tracks
    mean: Floats
    deviation: Floats
    nuisance: Doubles
    within_clouds: Doubles  # variances
    within_tracks: Doubles
    centres: Doubles  # of the clouds, from their common one
    tracks: Floats  # each one's mean


def cloud_moments(data: Dataset) -> tuple[Doubles, Doubles]:
    """Each cloud's mean and variance of each descriptor."""
    weights, labels = data.weights().astype(np.float32), data.labels[data.tracks]
    origin = data.values[data.rows[0]]  # measured from here, squares keep their precision
    sums = np.zeros((2, len(data.genres), len(data.descriptors)))
    for some in _batches(len(data.rows)):
        values = data.values[data.rows[some]] - origin
        by_cloud = (labels[some] == np.arange(len(data.genres))[:, None]) * weights[some]
        sums += by_cloud @ values, by_cloud @ values**2
    shares = np.bincount(labels, weights)[:, None]
    means, squares = sums / shares
    variances = np.maximum(squares - means**2, 0)
    if heritage := data.heritage:  # of an inherited track, only the mean is left
        inherited = np.bincount(labels, weights * data.inherited[data.tracks])[:, None] / shares
        variances += inherited * heritage.within_tracks * heritage.deviation**2
    return means + origin, variances


def scatter_of(data: Dataset) -> Scatter:
    """That of its own tracks, with what it borrows or inherits."""
    means, variances = cloud_moments(data)
    shares = np.bincount(data.labels[data.tracks], data.weights())
    mean = (shares @ means).astype(np.float32)
    variance, heritage = shares @ (variances + (means - mean) ** 2), data.heritage
    count, theirs = int((~data.inherited).sum()), int(heritage.tracks[0]) if heritage else 0
    ours = count / (count + (theirs if data.inherited.any() else min(theirs, BORROWED_TRACKS)))
    if heritage:  # a descriptor may stand still in a few tracks, and move in others
        variance = ours * variance + (1 - ours) * heritage.deviation**2
    deviation = (np.sqrt(variance) + 1e-6).astype(np.float32)
    within_tracks, between_tracks, centres, tracks = _parts(data, mean, deviation)
    within = within_tracks + BETWEEN_TRACKS * between_tracks
    nuisance = within + BLINDNESS * _scatter_of_copies(data, mean, deviation)
    diagonals = np.array([np.diag(within), np.diag(within_tracks)])
    if heritage:
        scales = heritage.deviation / deviation
        nuisance = ours * nuisance + (1 - ours) * heritage.whole_nuisance * np.outer(scales, scales)
        borrowed = np.array([heritage.within_clouds, heritage.within_tracks]) * scales**2
        diagonals = ours * diagonals + (1 - ours) * borrowed
    centres -= shares @ centres
    return Scatter(
        count + theirs, mean, deviation, nuisance, diagonals[0], diagonals[1], centres, tracks
    )


def _parts(
    data: Dataset, mean: Floats, deviation: Floats
) -> tuple[Doubles, Doubles, Doubles, Floats]:
    """The scatter within and between its own tracks, each cloud's centre, and each track's."""
    weights = data.weights().astype(np.float32)
    total = np.zeros((len(mean), len(mean)))
    tracks = np.zeros((len(data.labels), len(mean)), np.float32)  # weighted sums, at first
    for some in _batches(len(data.rows)):
        roots = np.sqrt(weights[some, None])
        scores = roots * _standard(data.values[data.rows[some]], mean, deviation)
        mine = scores[~data.inherited[data.tracks[some]]]
        total += mine.T @ mine
        present, firsts = np.unique(data.tracks[some], return_index=True)
        tracks[present] += np.add.reduceat(roots * scores, firsts)
    of_tracks = np.bincount(data.tracks, weights).astype(np.float32)[:, None]
    of_clouds = np.bincount(data.labels, of_tracks[:, 0])[:, None]
    centres = np.array([tracks[data.labels == c].sum(axis=0) for c in range(len(data.genres))])
    centres = centres / of_clouds
    tracks /= of_tracks
    between, own = np.zeros_like(total), np.flatnonzero(~data.inherited)
    for ours in (own[some] for some in _batches(len(own))):
        roots = np.sqrt(of_tracks[ours])
        scores, apart = roots * tracks[ours], roots * (tracks[ours] - centres[data.labels[ours]])
        total -= scores.T @ scores
        between += apart.T @ apart
    share = of_tracks[own].sum() + 1e-12
    return total / share, between / share, centres, tracks


def _scatter_of_copies(data: Dataset, mean: Floats, deviation: Floats) -> Doubles:
    paired = data.twins >= 0
    copies, twins = data.rows[paired], data.twins[paired]
    roots = np.sqrt(data.emphasis[paired, None], dtype=np.float32)
    total, differing = np.zeros((len(mean), len(mean))), np.zeros(len(mean))
    for some in _batches(len(copies)):
        ours, theirs = (_standard(data.values[r[some]], mean, deviation) for r in (copies, twins))
        moved = roots[some] * (ours - theirs)
        total += moved.T @ moved
        differing += np.count_nonzero(moved, axis=0)
    # A costly encoder hears only some of the copies, and those stand for all.
    differing[: len(data.cheap_descriptors)] = len(copies)
    scales = np.maximum(differing, 1) ** -0.5
    return np.asarray(total * np.outer(scales, scales))


def _standard(values: Floats, mean: Floats, deviation: Floats) -> Floats:
    return ((values - mean) / deviation).clip(-BOUND_DEVIATIONS, BOUND_DEVIATIONS)


def _batches(count: int) -> Iterator[slice]:
    return (slice(start, start + BATCH_WINDOWS) for start in range(0, count, BATCH_WINDOWS))
