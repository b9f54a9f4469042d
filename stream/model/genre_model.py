"""The genre model: how it classifies a window, and how it is saved and loaded."""

import math
import warnings
from dataclasses import dataclass, replace
from functools import cache, cached_property
from os import PathLike
from pathlib import Path
from typing import BinaryIO, NamedTuple, Self

import msgspec
import numpy as np

from ..audio import Doubles, Floats, Integers
from ..common.files import atomic_write
from ..descriptors import Families, without_costly
from ..errors import GenrestreamError
from ..events import distinct_names
from . import storage
from .catalogue import BEST_DEFAULT, model_path, read_model_bytes, short_name
from .classifiers import KINDS, Classifier, MapClassifier
from .confidence import Calibration, Extent, softmax
from .storage import shaped

LEVELS = 16  # `TrainingStats.levels` has this many integer levels per standard deviation

SHOWN_COORDINATES = 10  # or the number of genres minus one, if that is more
FALLBACK_PREFIX = "fallback."  # starts the stored name of each part of the fallback model


@dataclass(frozen=True, eq=False)
class TrainingStats:
    """Statistics of a model's training data, from which another model can start its training.

    Classifying does not use them. All arrays except `mean` and `deviation` are in z-scores.

    Attributes:
        tracks: The number of tracks that the statistics come from.
        nuisance: The upper triangle of the covariance of the variation that is unrelated to genre.
        within_clouds: Each descriptor's variance within clusters. Model files store this name.
        within_tracks: Each descriptor's variance between the windows of one track.
        levels: The descriptors of the map's examples, quantised to LEVELS per standard deviation.
    """

    tracks: Integers = shaped(1, dtype=np.int64)
    mean: Floats = shaped("descriptors")
    deviation: Floats = shaped("descriptors")
    nuisance: np.ndarray = shaped("descriptors", "descriptors", dtype=np.float16)
    within_clouds: Floats = shaped("descriptors")
    within_tracks: Floats = shaped("descriptors")
    levels: np.ndarray = shaped("examples", "descriptors", dtype=np.int8)

    @property
    def examples(self) -> Floats:
        """Return a descriptor vector for each example track on the map, sorted by cluster."""
        return np.asarray(self.mean + self.levels * self.deviation / LEVELS, np.float32)

    @property
    def full_nuisance(self) -> Doubles:
        """Return the full symmetric matrix, of which `nuisance` stores the upper triangle."""
        half = self.nuisance.astype(np.float64)
        return half + np.triu(half, 1).T

    def only(self, columns: list[int]) -> Self:
        """Return the statistics of only the descriptors at these indices."""
        return type(self)(
            self.tracks,
            self.mean[columns],
            self.deviation[columns],
            np.triu(self.full_nuisance[np.ix_(columns, columns)]).astype(np.float16),
            self.within_clouds[columns],
            self.within_tracks[columns],
            self.levels[:, columns],
        )


class Cluster(NamedTuple):
    """A group of similar training tracks: a whole genre, or one style or era of a genre.

    `genre` is an index into the model's genres.
    """

    genre: int
    style: str | None = None
    log_prior: float = 0.0


class Likelihood(NamedTuple):
    """A model's result for one window, or the mean for several, before the priors are applied.

    Attributes:
        log_odds: The log odds of each cluster.
        familiarity: Nearly 1 for music like the training set, and nearly 0 for a sound unlike it.
        embedding: The window's coordinates on the diffusion map.
    """

    log_odds: Doubles
    familiarity: float
    embedding: Floats


class Posterior(NamedTuple):
    """The probabilities of the genres and clusters, after the priors are applied.

    Attributes:
        scores: The probability of each genre. They sum to 1.
        familiarity: The factor, from 0 to 1, that turns a genre's score into its confidence.
        embedding: The window's coordinates on the diffusion map.
        clusters: The probability of each cluster. They sum to 1.
    """

    scores: Doubles
    familiarity: float
    embedding: Floats
    clusters: Doubles

    @property
    def display_scores(self) -> Doubles:
        """Return the genre scores to display, which are more equal for a less familiar sound."""
        return self.familiarity * self.scores + (1 - self.familiarity) / len(self.scores)


class Choice(NamedTuple):
    """The likeliest genre (as an index) and style, and whether the model is sure of each."""

    genre: int
    confidence: float
    sure: bool
    style: str | None
    style_sure: bool


@dataclass(frozen=True, eq=False)
class Model:
    """A trained genre model. It never changes, so many sources can share one instance.

    Attributes:
        recipe: The name of the recipe that trained the model.
        clusters: The clusters, sorted by genre.
        descriptors: The names of the descriptors that the model reads from `families`, in order.
        threshold: The confidence that an answer needs to be `sure`.
        training_stats: The training statistics, if the model can be extended.
        fallback: A model without the costly (Whisper) descriptors, for windows that lack them.
        name: The bundled name or the file name. It is empty unless `load` made the instance.
    """

    recipe: str
    genres: tuple[str, ...]
    clusters: tuple[Cluster, ...]
    families: Families
    descriptors: tuple[str, ...]
    threshold: float
    classifier: Classifier
    extent: Extent
    calibration: Calibration
    training_stats: TrainingStats | None = None
    fallback: "Model | None" = None
    name: str = ""

    def __post_init__(self) -> None:
        numbers = [cluster.genre for cluster in self.clusters]
        if numbers != sorted(numbers) or set(numbers) != set(range(len(self.genres))):
            raise ValueError("the clusters do not match the genres")

    def read(self, values: Floats, steps: int) -> Likelihood:
        """Return the likelihood of each cluster, for a window of `steps` half-second steps.

        `values` holds the model's descriptors in order. If the costly (Whisper) ones are NaN, the
        fallback model, which does not use them, answers.
        """
        if self.fallback and math.isnan(values[-1]):
            likelihood = self.fallback.read(values[: len(self.fallback.descriptors)], steps)
            return likelihood._replace(embedding=likelihood.embedding @ self._from_fallback_map)
        evidence, embedding, classified = self.classifier.place(values)
        strangeness = self.extent.strangeness(values, int(evidence.argmax()))
        familiarity = classified * self.calibration.familiarity(strangeness, steps)
        return Likelihood(self.calibration.log_odds(evidence, steps), familiarity, embedding)

    def apply_priors(self, likelihood: Likelihood) -> Posterior:
        """Apply the clusters' priors to a likelihood, and return the resulting probabilities."""
        clusters = softmax(likelihood.log_odds + self._log_priors, 1.0)
        scores = np.add.reduceat(clusters, self._first_clusters)
        return Posterior(scores, likelihood.familiarity, likelihood.embedding, clusters)

    def judge(self, values: Floats, steps: int) -> Posterior:
        """Return the genre probabilities for one window of `steps` half-second steps."""
        return self.apply_priors(self.read(values, steps))

    def styles(self, posterior: Posterior, genre: int) -> tuple[list[str], list[float]]:
        """Return a genre's style names, and the probability of each if that genre is right.

        The probabilities can sum to less than 1. The rest belongs to music without a style.
        """
        styles = self._styles[genre]
        clusters = posterior.clusters.tolist() if styles else []
        total = posterior.scores[genre].item()
        return list(styles), [
            sum(clusters[n] for n in members) / total for members in styles.values()
        ]

    @property
    def style_names(self) -> dict[str, list[str]]:
        """Return the style names of each genre that has styles."""
        by_genre = zip(self.genres, self._styles, strict=True)
        return {genre: list(styles) for genre, styles in by_genre if styles}

    def choose(self, posterior: Posterior, threshold: float | None = None) -> Choice:
        """Pick the likeliest genre and style, and decide whether each is `sure`.

        If `threshold` is given, the genre must reach it instead of the model's threshold.
        """
        genre = int(posterior.scores.argmax())
        confidence = float(posterior.scores[genre] * posterior.familiarity)
        styles, shares = self.styles(posterior, genre)
        share, style = max(zip(shares, styles, strict=True), default=(0.0, None))
        sure = confidence >= (threshold or self.threshold)
        return Choice(genre, confidence, sure, style, sure and share >= self.threshold)

    def leading_coordinates(self, embedding: Floats) -> Floats:
        """Return the first coordinates of an embedding. Events omit the rest, to stay small."""
        return embedding[: max(SHOWN_COORDINATES, len(self.genres) - 1)]

    def examples(self) -> list[Floats]:
        """Return each genre's training examples on the map, shaped (examples, coordinates)."""
        if not isinstance(self.classifier, MapClassifier):
            return [np.zeros((0, 0), np.float32)] * len(self.genres)
        examples = self.classifier.examples
        ends = np.add.reduceat(examples.counts, self._first_clusters).cumsum()
        return np.split(examples.points.T, ends[:-1])

    def save(self, path: Path) -> None:
        with atomic_write(path) as file:
            self.write(file)

    def write(self, file: BinaryIO) -> None:
        """Write the model to an open file.

        The file format calls the clusters `clouds`, and the training statistics `heritage`.
        """
        header = {
            "kind": self.classifier.kind,
            "recipe": self.recipe,
            "genres": self.genres,
            "clouds": self.clusters,
            "descriptors": self.descriptors,
            "threshold": self.threshold,
        }
        parts = self._parts | ({"heritage": self.training_stats} if self.training_stats else {})
        if self.fallback:
            parts |= {FALLBACK_PREFIX + name: part for name, part in self.fallback._parts.items()}
        storage.write(file, header, self.families, **parts)

    @classmethod
    def load(cls, name: str | Path) -> Self:
        """Load a bundled model by name, or a model file by path.

        Raises GenrestreamError if the model is missing, damaged or made for another release.
        """
        model = cls.parse(read_model_bytes(name), str(model_path(name)))
        return replace(model, name=short_name(name))

    @classmethod
    def parse(cls, content: bytes, origin: str) -> Self:
        """Load a model from the bytes of a model file. `origin` names the file in errors.

        Raises GenrestreamError if the file is damaged or made for another release.
        """
        with storage.reading(content, origin) as reader:
            descriptors = msgspec.convert(reader.header["descriptors"], tuple[str, ...])
            model = cls._read_from(reader, reader.families, descriptors)
            if (cheap := without_costly(descriptors)) == descriptors:
                return model
            if cheap != descriptors[: len(cheap)]:
                raise ValueError("the costly descriptors do not come last")
            families = tuple(family for family in reader.families if not family.is_costly)
            return replace(
                model, fallback=cls._read_from(reader.within(FALLBACK_PREFIX), families, cheap)
            )

    @classmethod
    def _read_from(
        cls, reader: storage.Reader, families: Families, descriptors: tuple[str, ...]
    ) -> Self:
        """Read one model, either the main one or its fallback, from an open model file."""
        header = reader.header
        genres = msgspec.convert(header["genres"], tuple[str, ...])
        if header["format"] == 1:  # each genre was one cluster
            header["clouds"] = [[number] for number in range(len(genres))]
        clusters = msgspec.convert(header["clouds"], tuple[Cluster, ...])
        storage.columns_of(descriptors, families)  # raises KeyError for an unknown descriptor
        reader.sizes.update(clusters=len(clusters), descriptors=len(descriptors))
        return cls(
            str(header["recipe"]),
            distinct_names(genres),
            clusters,
            families,
            descriptors,
            float(header["threshold"]),
            KINDS[header["kind"]].load(reader),
            reader.part("extent", Extent),
            reader.part("calibration", Calibration),
            reader.part("heritage", TrainingStats) if reader.has("heritage") else None,
        )

    @property
    def _parts(self) -> dict[str, object]:
        return {**self.classifier.parts, "extent": self.extent, "calibration": self.calibration}

    @cached_property
    def _from_fallback_map(self) -> Floats:
        """Return the matrix that converts the fallback's map coordinates to this model's.

        Both maps hold the same examples, so the matrix is fitted to those by least squares.
        """
        assert self.fallback
        source, target = (np.concatenate(model.examples()) for model in (self.fallback, self))
        return np.asarray(np.linalg.lstsq(source, target)[0], np.float32)

    @cached_property
    def _log_priors(self) -> Doubles:
        return np.array([cluster.log_prior for cluster in self.clusters])

    @cached_property
    def _first_clusters(self) -> Integers:
        """Return the index of each genre's first cluster."""
        return np.searchsorted(
            [cluster.genre for cluster in self.clusters], range(len(self.genres))
        )

    @cached_property
    def _styles(self) -> list[dict[str, list[int]]]:
        """Return, for each genre, the cluster indices of each of its styles."""
        styles: list[dict[str, list[int]]] = [{} for _ in self.genres]
        for number, cluster in enumerate(self.clusters):
            if cluster.style:
                styles[cluster.genre].setdefault(cluster.style, []).append(number)
        return styles


def load_model(model: str | Path | Model) -> Model:
    """Return the Model for a name, a path or a Model that a Python program passed in.

    Warns once if `default` means a less accurate model because encoder weights are missing. Raises
    GenrestreamError if the model cannot be loaded.
    """
    if isinstance(model, Model):
        return model
    if not isinstance(model, str | PathLike):
        raise GenrestreamError(f"`model` must be a name or a path, not {type(model).__name__}")
    loaded = Model.load(model)
    if model == "default" and loaded.name != BEST_DEFAULT:
        _warn_of_fallback(loaded.name)
    return loaded


@cache
def _warn_of_fallback(name: str) -> None:
    warnings.warn(
        f"genrestream is using the model `{name}`, because the default model's weights are "
        f"missing: run `genrestream models get default`, or ask for model={name!r}",
        stacklevel=4,
    )
