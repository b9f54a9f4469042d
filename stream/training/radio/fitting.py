"""Trains a model on the stations' tracks, and scores it on stations that were held out.

A station also plays some tracks outside its genre. These are called *off format*. They are found
by their low similarity to the other tracks with the same label, and are left out of training.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...audio import Floats, Integers
from ...errors import GenrestreamError
from ...model.genre_model import Model
from ...store.notebook import Notebook, NotedTrack
from ..clusters import BOUND_DEVIATIONS
from ..corpus import LEAST_TRACKS, GenreName
from ..dataset import Dataset, LiveWindows, live_dataset
from ..evaluation import Answers
from ..inheritance import required_stats
from ..recipes import Recipe
from .stations import TrainingStation

SHRINKAGE = 0.6  # how much diagonal variance is added to the scatter before it is inverted
ON_FORMAT = 0.4  # a track needs this share of the median track's similarity to its label
MOST_ROUNDS = 4  # each round holds out one station of each label


class TrackSimilarity:
    """A measure of how alike two tracks are, which ignores how a station processes its sound.

    It does not use the costly (Whisper) descriptors, because a track may lack them.
    """

    def __init__(self, model: Model) -> None:
        self.size = len((model.fallback or model).descriptors)
        self._stats = stats = required_stats(model).only(list(range(self.size)))
        nuisance = stats.full_nuisance + SHRINKAGE * np.diag(stats.within_clouds + 1e-3)
        self._whitening = np.linalg.inv(np.linalg.cholesky(nuisance)).T

    def directions(self, tracks: Floats) -> Floats:
        """Return a unit vector for each track, given one row of descriptors for each.

        The dot product of two such vectors is the similarity of the two tracks.
        """
        scores = (tracks[:, : self.size] - self._stats.mean) / self._stats.deviation
        bounded = scores.clip(-BOUND_DEVIATIONS, BOUND_DEVIATIONS)
        white = bounded @ self._whitening
        return np.asarray(white / np.linalg.norm(white, axis=1, keepdims=True), np.float32)


@dataclass
class LabelScore:
    """The station and track counts of one genre or style, and its score on held-out tracks.

    `off_format` counts the tracks that sound unlike the rest, and are left out of training.
    """

    stations: int  # that played at least one usable track
    tracks: int
    off_format: int
    held_out: int = 0  # tracks, including those that are off format
    right: int = 0


class StationTracks(NamedTuple):
    """The tracks of all stations as training data. Each array has one entry for each track."""

    data: Dataset
    names: list[GenreName]
    labels: np.ndarray  # indices into `names`
    station_ranks: np.ndarray  # 0 for the label's station with the most tracks, and so on
    directions: np.ndarray  # from TrackSimilarity

    def trainable(self, chosen: np.ndarray) -> np.ndarray:
        """Return the mask `chosen` without the tracks that sound unlike the rest of their label.

        A label that would be left with too few tracks keeps all of them.
        """
        kept = chosen.copy()
        kept[chosen] = _on_format(self.directions[chosen], self.labels[chosen])
        few = np.bincount(self.labels, kept) < LEAST_TRACKS
        return np.asarray(kept | (chosen & few[self.labels]))


def resume_recipe(
    notebook: Notebook,
    name: str | None,
    extend: str | None,
    choose: Callable[[str | None, str | None], Recipe],
) -> Recipe:
    """Return `choose(name, extend)`, and store that recipe for later runs of `learn`.

    The stored descriptors suit only the first run's recipe, so `default` keeps the meaning that it
    had then. Raises GenrestreamError for a different recipe, or for one without a base model.
    """
    if first := notebook.notes.recipe:
        extend = first if extend == "default" else extend
        name = first if not extend and name in (None, "default") else name
    recipe = choose(name, extend)
    if not recipe.base:
        raise GenrestreamError("`learn` takes the recipe default, deep, neural or light")
    if first not in (None, recipe.name):
        raise GenrestreamError(
            f"{notebook.path} was made with `{first}`: use that recipe, or another name with -o"
        )
    notebook.notes.recipe = recipe.name
    return recipe


def check_track_counts(stations: list[TrainingStation]) -> None:
    """Raise GenrestreamError if the stations of any label have played too few tracks."""
    counts = Counter[GenreName]()
    for station in stations:
        counts[station.label] += station.tracks
    if few := [f"{label} has {n}" for label, n in counts.items() if n < LEAST_TRACKS]:
        silent = [f"; {s.name} is {s.status}" for s in stations if s.status.startswith("stalled")]
        causes = ", ".join(few) + "".join(silent[:3])
        raise GenrestreamError(
            f"a genre needs {LEAST_TRACKS} different tracks, and {causes}: "
            f"nothing is lost, so continue with a longer --for, or with other stations"
        )


def collect_tracks(
    entries: Sequence[NotedTrack], stations: Mapping[str, TrainingStation], model: Model
) -> StationTracks:
    """Turn the tracks that `learn` stored into training data. `model` has analysed them."""
    origins = [stations[entry.station] for entry in entries]
    names = sorted({station.label for station in origins})
    by_size = sorted(dict.fromkeys(origins), key=lambda station: -station.tracks)
    ranks = {s: [other for other in by_size if other.label == s.label].index(s) for s in by_size}
    tracks = [
        LiveWindows(station.name, *station.label, entry.artist, entry.windows)
        for station, entry in zip(origins, entries, strict=True)
    ]
    data = live_dataset(tracks, model.families).only(model.descriptors)
    return StationTracks(
        data,
        names,
        np.array([names.index(station.label) for station in origins]),
        np.array([ranks[station] for station in origins]),
        TrackSimilarity(model).directions(data.track_values()),
    )


def fit(recipe: Recipe, tracks: StationTracks) -> tuple[Model, dict[GenreName, LabelScore]]:
    """Return a model trained on the tracks typical of their label, and each held-out score."""
    kept, ranks = tracks.trainable(np.ones(len(tracks.labels), bool)), tracks.station_ranks
    scores = [
        LabelScore(int(ranks[mask].max()) + 1, int(mask.sum()), int((mask & ~kept).sum()))
        for mask in (tracks.labels == label for label in range(len(tracks.names)))
    ]
    several = np.array([score.stations > 1 for score in scores])[tracks.labels]
    for rank in range(MOST_ROUNDS):
        if (held := several & (ranks == rank)).any():
            for label, right in _test_held_out(recipe, tracks, held):
                scores[label].held_out += 1
                scores[label].right += right
    return recipe.train(tracks.data.subset(kept)), dict(zip(tracks.names, scores, strict=True))


def _on_format(directions: Floats, labels: Integers) -> np.ndarray:
    """Return whether each track resembles the others with its label. At least half of them do."""
    kept = np.ones(len(labels), bool)
    for mask in (labels == label for label in np.unique(labels)):
        similarity = directions[mask] @ directions[mask].sum(axis=0) - 1
        median = np.median(similarity)
        kept[mask] = similarity >= min(ON_FORMAT * median, median)
    return kept


def _test_held_out(
    recipe: Recipe, tracks: StationTracks, held: np.ndarray
) -> list[tuple[int, bool]]:
    """Train without the tracks in the mask `held`, and test on them.

    Return each tested track's label, and whether the model was right. A track is not tested if
    its artist is in the training data, or if its label has too few tracks there.
    """
    data, trained = tracks.data, tracks.trainable(~held)
    enough = np.bincount(tracks.labels, trained, len(tracks.names)) >= LEAST_TRACKS
    trained &= enough[tracks.labels]
    known_artist = np.isin(data.artists, [*{*data.artists[trained]} - {""}])
    tested = held & enough[tracks.labels] & ~known_artist
    training_data = data.subset(trained).without_empty_genres()
    if not tested.any() or len(recipe.genres(training_data.genres)) < 2:
        return []
    model, test_data = recipe.train(training_data), data.subset(tested)
    answers = Answers.of(model, test_data)
    right = np.array(model.genres)[answers.genres] == np.array(test_data.genres)[test_data.labels]
    right &= (test_data.styles == "") | (test_data.styles == answers.styles)
    return list(zip(tracks.labels[tested].tolist(), right.tolist(), strict=True))
