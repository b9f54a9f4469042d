"""From what was heard to a model, and to how it does on a station that it has not heard."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..manifold.model import Model
from ..training.corpus import LEAST_TRACKS
from ..training.dataset import Dataset
from ..training.evaluation import Answers
from ..training.recipes import Recipe
from ..training.spellings import Name
from ..training.windows import Heard, dataset_of
from .likeness import Likeness, on_format
from .notebook import Entry
from .stations import Station

MOST_ROUNDS = 4  # of holding out a station of each label


@dataclass
class Score:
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


def harvest(entries: Sequence[Entry], stations: Mapping[str, Station], model: Model) -> Harvest:
    """`model` is the one that listened."""
    heard = [stations[entry.station] for entry in entries]
    names = sorted({station.label for station in heard})
    by_size = sorted(dict.fromkeys(heard), key=lambda station: -station.tracks)
    turns = {s: [other for other in by_size if other.label == s.label].index(s) for s in by_size}
    tracks = [
        Heard(s.name, *s.label, e.artist, e.windows) for s, e in zip(heard, entries, strict=True)
    ]
    data = dataset_of(tracks, model.families).only(model.descriptors)
    return Harvest(
        data,
        names,
        np.array([names.index(station.label) for station in heard]),
        np.array([turns[station] for station in heard]),
        Likeness(model).directions(data.track_values()),
    )


def fit(recipe: Recipe, crop: Harvest) -> tuple[Model, dict[Name, Score]]:
    everything = np.ones(len(crop.labels), bool)
    kept = crop.learnable(everything)
    scores = [
        Score(int(crop.turns[own].max()) + 1, int(own.sum()), int((own & ~kept).sum()))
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
