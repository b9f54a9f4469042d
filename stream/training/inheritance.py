"""Starts a model from another's heritage, and leaves one for the next."""

from collections import Counter
from dataclasses import replace

import numpy as np

from ..descriptors import TEXTURE_STEPS
from ..errors import GenrestreamError
from ..model.classifiers import MapClassifier
from ..model.genre_model import LEVELS, Model, TrainingStats
from .classifiers import example_tracks
from .clusters import scatter_of
from .corpus import LEAST_TRACKS
from .dataset import Dataset


def training_stats_of(data: Dataset) -> TrainingStats:
    """`data` is labelled by cloud."""
    scatter = scatter_of(data)
    return TrainingStats(
        tracks=np.array([scatter.rests_on]),
        mean=scatter.mean,
        deviation=scatter.deviation,
        nuisance=np.triu(scatter.nuisance).astype(np.float16),
        within_clouds=scatter.within_clouds.astype(np.float32),
        within_tracks=scatter.within_tracks.astype(np.float32),
        levels=np.rint(LEVELS * scatter.tracks[example_tracks(data)]).astype(np.int8),
    )


def required_stats(base: Model) -> TrainingStats:
    if not base.heritage:
        raise GenrestreamError(
            "that model keeps nothing to start from: extend `default`, or a model that this "
            "release has trained with the recipe `deep`, `neural` or `light`"
        )
    return base.heritage


def borrowing(base: Model, data: Dataset) -> Dataset:
    """The data, with what the base knows of how music varies, but none of its genres."""
    return replace(data.only(base.descriptors), heritage=required_stats(base))


def extending(base: Model, data: Dataset) -> Dataset:
    """Add the base's examples to data that borrows from it. Each stays in the cloud that it had."""
    assert isinstance(base.classifier, MapClassifier)
    data = _joining_clouds(base, data)
    examples = required_stats(base).examples
    count = len(examples)
    clouds = np.repeat(np.arange(len(base.clouds)), base.classifier.examples.counts)
    inherited = Dataset(
        families=data.families,
        descriptors=data.descriptors,
        genres=base.genres,
        values=examples,
        paths=np.full(count, None),
        labels=np.array([base.clouds[cloud].genre for cloud in clouds]),
        styles=np.array([base.clouds[cloud].style or "" for cloud in clouds], object),
        eras=np.array([*map(_era_of, clouds.tolist())], object),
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


def _joining_clouds(base: Model, data: Dataset) -> Dataset:
    """Tracks that are too few for a cloud of their own join the likeliest that their genre has."""
    kinds = list(zip(data.labels.tolist(), data.styles, strict=True))
    sizes, styles, eras = Counter(kinds), data.styles.copy(), data.eras.copy()
    for track, ((label, style), values) in enumerate(zip(kinds, data.track_values(), strict=True)):
        own = [n for n, c in enumerate(base.clouds) if base.genres[c.genre] == data.genres[label]]
        own = [n for n in own if base.clouds[n].style == style] or own
        if own and sizes[label, style] < LEAST_TRACKS:
            cloud = own[base.judge(values, TEXTURE_STEPS).clouds[own].argmax()]
            styles[track], eras[track] = base.clouds[cloud].style or "", _era_of(cloud)
    return replace(data, styles=styles, eras=eras)


def _era_of(cloud: int) -> str:
    return f"\0{cloud:04}"  # no user's era is like it
