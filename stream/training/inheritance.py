"""Lets a new model start from a base model's training statistics, and computes those statistics.

A model can *borrow* from its base, which reuses only the knowledge of how music varies. It can also
*extend* its base, which keeps the base's genres and example tracks too.
"""

from collections import Counter
from dataclasses import replace

import numpy as np

from ..descriptors import TEXTURE_STEPS
from ..errors import GenrestreamError
from ..model.classifiers import MapClassifier
from ..model.genre_model import LEVELS, Model, TrainingStats
from .classifiers import example_tracks
from .clusters import measure_scatter
from .corpus import LEAST_TRACKS
from .dataset import Dataset


def training_stats_of(data: Dataset) -> TrainingStats:
    """Return the training statistics to store in a model. `data` must be labelled by cluster."""
    scatter = measure_scatter(data)
    return TrainingStats(
        tracks=np.array([scatter.track_count]),
        mean=scatter.mean,
        deviation=scatter.deviation,
        nuisance=np.triu(scatter.nuisance).astype(np.float16),
        within_clouds=scatter.within_clusters.astype(np.float32),
        within_tracks=scatter.within_tracks.astype(np.float32),
        levels=np.rint(LEVELS * scatter.tracks[example_tracks(data)]).astype(np.int8),
    )


def required_stats(base: Model) -> TrainingStats:
    """Return a model's training statistics. Raises GenrestreamError if the model has none."""
    if not base.training_stats:
        raise GenrestreamError(
            "that model has no training statistics to start from: extend `default`, or a model "
            "that this release has trained with the recipe `deep`, `neural` or `light`"
        )
    return base.training_stats


def with_base_stats(base: Model, data: Dataset) -> Dataset:
    """Return the dataset with the base model's descriptors and statistics, but not its genres."""
    return replace(data.only(base.descriptors), base_stats=required_stats(base))


def with_base_examples(base: Model, data: Dataset) -> Dataset:
    """Return the dataset plus the base model's example tracks, which keep their clusters.

    `data` must come from `with_base_stats`.
    """
    assert isinstance(base.classifier, MapClassifier)
    data = _join_base_clusters(base, data)
    examples = required_stats(base).examples
    count = len(examples)
    clusters = np.repeat(np.arange(len(base.clusters)), base.classifier.examples.counts)
    inherited = Dataset(
        families=data.families,
        descriptors=data.descriptors,
        genres=base.genres,
        values=examples,
        paths=np.full(count, None),
        labels=np.array([base.clusters[cluster].genre for cluster in clusters]),
        styles=np.array([base.clusters[cluster].style or "" for cluster in clusters], object),
        eras=np.array([*map(_cluster_era, clusters.tolist())], object),
        artists=np.full(count, "", object),
        recordings=np.arange(count),
        inherited=np.ones(count, bool),
        rows=np.arange(count),
        tracks=np.arange(count),
        steps=np.full(count, TEXTURE_STEPS),
        whole=np.ones(count, bool),
        emphasis=np.zeros(count),
        twins=np.full(count, -1),
    )
    return data.joined(inherited)


def _join_base_clusters(base: Model, data: Dataset) -> Dataset:
    """Put each track of a rare genre or style in its genre's likeliest cluster in `base`.

    A genre or style is rare if it has too few tracks to form its own cluster.
    """
    kinds = list(zip(data.labels.tolist(), data.styles, strict=True))
    sizes, styles, eras = Counter(kinds), data.styles.copy(), data.eras.copy()
    for track, ((label, style), values) in enumerate(zip(kinds, data.track_values(), strict=True)):
        genre = data.genres[label]
        options = [
            n for n, cluster in enumerate(base.clusters) if base.genres[cluster.genre] == genre
        ]
        options = [n for n in options if base.clusters[n].style == style] or options
        if options and sizes[label, style] < LEAST_TRACKS:
            cluster = options[base.judge(values, TEXTURE_STEPS).clusters[options].argmax()]
            styles[track], eras[track] = base.clusters[cluster].style or "", _cluster_era(cluster)
    return replace(data, styles=styles, eras=eras)


def _cluster_era(cluster: int) -> str:
    """Return a made-up era name that keeps the tracks of one base cluster together."""
    return f"\0{cluster:04}"  # a user's era cannot contain a null character
