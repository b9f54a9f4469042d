"""Parts each genre into the clouds that it really is: its styles, or else its eras."""

from collections import Counter
from dataclasses import replace

import numpy as np

from ..manifold.model import Cloud
from .corpus import LEAST_TRACKS
from .dataset import Dataset

# Before it is heard, a cloud is as likely as its count of tracks to this power. The genres' totals
# are then evened out to the second power: 0 would make them equal, however little each knows.
CLOUD_POWER, GENRE_POWER = 0.5, 0.75
OWN_ODDS = 3.5  # against inherited clouds: people add the music that they play


def one_cloud_each(data: Dataset) -> tuple[tuple[Cloud, ...], Dataset]:
    return tuple(map(Cloud, range(len(data.genres)))), data


def styles_and_eras(data: Dataset) -> tuple[tuple[Cloud, ...], Dataset]:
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
    clouds = tuple(Cloud(key[0], key[1] or None, log) for key, log in zip(kept, logs, strict=True))
    return clouds, parted
