"""From what was heard to a model, and to how it does on a station that it has not heard.

How alike two tracks are, however a station has processed them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...audio import Floats, Integers
from ...model.genre_model import Model
from ...store.notebook import NotedTrack
from ..clusters import BOUND_DEVIATIONS
from ..corpus import LEAST_TRACKS, Name
from ..dataset import Dataset, LiveWindows, dataset_of
from ..evaluation import Answers
from ..inheritance import required_stats
from ..recipes import Recipe
from .stations import TrainingStation

SHRINKAGE = 0.6
SAME_TRACK = 0.7  # a cosine
ON_FORMAT = 0.4  # of how like its genre's other tracks the median one is


class Likeness:
    """It leaves out a costly encoder's descriptors, which a track may lack."""

    def __init__(self, model: Model) -> None:
        self.size = len((model.fallback or model).descriptors)
        self._heritage = heritage = required_stats(model).only(list(range(self.size)))
        nuisance = heritage.whole_nuisance + SHRINKAGE * np.diag(heritage.within_clouds + 1e-3)
        self._whitening = np.linalg.inv(np.linalg.cholesky(nuisance)).T

    def directions(self, tracks: Floats) -> Floats:
        """From a row of descriptors for each. The product of two is their likeness."""
        scores = (tracks[:, : self.size] - self._heritage.mean) / self._heritage.deviation
        bounded = scores.clip(-BOUND_DEVIATIONS, BOUND_DEVIATIONS)
        white = bounded @ self._whitening
        return np.asarray(white / np.linalg.norm(white, axis=1, keepdims=True), np.float32)


def on_format(directions: Floats, labels: Integers) -> np.ndarray:
    """Whether each track is like the others of its label. At least half of them are."""
    kept = np.ones(len(labels), bool)
    for own in (labels == label for label in np.unique(labels)):
        likeness = directions[own] @ directions[own].sum(axis=0) - 1
        usual = np.median(likeness)
        kept[own] = likeness >= min(ON_FORMAT * usual, usual)
    return kept


MOST_ROUNDS = 4  # of holding out a station of each label


@dataclass
class LabelScore:
    """Of one label."""

    stations: int  # that gave a track
    tracks: int
    off_format: int
    held_out: int = 0  # tracks, off the format or not
    right: int = 0


class Harvest(NamedTuple):
    data: Dataset
    names: list[Name]
    labels: np.ndarray  # of each track, among the names
    turns: np.ndarray  # its station's place among its label's
    directions: np.ndarray

    def learnable(self, tracks: np.ndarray) -> np.ndarray:
        """Those of the marked tracks that are on their format, or all of a label that has few."""
        kept = tracks.copy()
        kept[tracks] = on_format(self.directions[tracks], self.labels[tracks])
        few = np.bincount(self.labels, kept) < LEAST_TRACKS
        return np.asarray(kept | (tracks & few[self.labels]))


def harvest(
    entries: Sequence[NotedTrack], stations: Mapping[str, TrainingStation], model: Model
) -> Harvest:
    """`model` is the one that listened."""
    heard = [stations[entry.station] for entry in entries]
    names = sorted({station.label for station in heard})
    by_size = sorted(dict.fromkeys(heard), key=lambda station: -station.tracks)
    turns = {s: [other for other in by_size if other.label == s.label].index(s) for s in by_size}
    tracks = [
        LiveWindows(s.name, *s.label, e.artist, e.windows)
        for s, e in zip(heard, entries, strict=True)
    ]
    data = dataset_of(tracks, model.families).only(model.descriptors)
    return Harvest(
        data,
        names,
        np.array([names.index(station.label) for station in heard]),
        np.array([turns[station] for station in heard]),
        Likeness(model).directions(data.track_values()),
    )


def fit(recipe: Recipe, crop: Harvest) -> tuple[Model, dict[Name, LabelScore]]:
    everything = np.ones(len(crop.labels), bool)
    kept = crop.learnable(everything)
    scores = [
        LabelScore(int(crop.turns[own].max()) + 1, int(own.sum()), int((own & ~kept).sum()))
        for own in (crop.labels == label for label in range(len(crop.names)))
    ]
    several = np.array([score.stations > 1 for score in scores])[crop.labels]
    for turn in range(MOST_ROUNDS):
        if (held := several & (crop.turns == turn)).any():
            for label, right in _held_out(recipe, crop, held):
                scores[label].held_out += 1
                scores[label].right += right
    return recipe.train(crop.data.subset(kept)), dict(zip(crop.names, scores, strict=True))


def _held_out(recipe: Recipe, crop: Harvest, held: np.ndarray) -> list[tuple[int, bool]]:
    """The label of each track that a model of the other stations can be judged on, and how."""
    data, known = crop.data, crop.learnable(~held)
    enough = np.bincount(crop.labels, known, len(crop.names)) >= LEAST_TRACKS
    known &= enough[crop.labels]
    heard_before = np.isin(data.artists, [*{*data.artists[known]} - {""}])
    judged = held & enough[crop.labels] & ~heard_before
    lessons = data.subset(known).without_empty_genres()
    if not judged.any() or len(recipe.genres(lessons.genres)) < 2:
        return []
    model, tried = recipe.train(lessons), data.subset(judged)
    answers = Answers.of(model, tried)
    right = np.array(model.genres)[answers.genres] == np.array(tried.genres)[tried.labels]
    right &= (tried.styles == "") | (tried.styles == answers.styles)
    return list(zip(crop.labels[judged].tolist(), right.tolist(), strict=True))
