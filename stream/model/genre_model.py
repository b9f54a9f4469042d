"""A genre model: frozen once trained, and shared by every source that uses it.

What a model keeps of its training, so that another can start from it. Listening needs none.

Loads the model that a Python program asks for.
"""

import math
import warnings
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import BinaryIO, NamedTuple, Self

import msgspec
import numpy as np

from ..audio import Doubles, Floats, Integers
from ..common.files import replacing
from ..descriptors import Families, without_costly
from ..events import distinct_names
from . import storage
from .catalogue import BEST, model_content, model_path, short_name
from .classifiers import KINDS, Classifier, MapClassifier
from .confidence import Calibration, Extent, softmax
from .storage import shaped

LEVELS = 16  # of an example's descriptor, to a standard deviation


@dataclass(frozen=True, eq=False)
class TrainingStats:
    """All but the mean and the deviation is in standard scores."""

    tracks: Integers = shaped(1, dtype=np.int64)  # how many it rests on
    mean: Floats = shaped("descriptors")
    deviation: Floats = shaped("descriptors")
    # The upper half of the scatter that a metric should ignore.
    nuisance: np.ndarray = shaped("descriptors", "descriptors", dtype=np.float16)
    within_clouds: Floats = shaped("descriptors")  # variances
    within_tracks: Floats = shaped("descriptors")
    levels: np.ndarray = shaped("examples", "descriptors", dtype=np.int8)  # of the map's examples

    @property
    def examples(self) -> Floats:
        """A row of descriptors for each track on the map, cloud after cloud."""
        return np.asarray(self.mean + self.levels * self.deviation / LEVELS, np.float32)

    @property
    def whole_nuisance(self) -> Doubles:
        half = self.nuisance.astype(np.float64)
        return half + np.triu(half, 1).T

    def only(self, columns: list[int]) -> Self:
        return type(self)(
            self.tracks,
            self.mean[columns],
            self.deviation[columns],
            np.triu(self.whole_nuisance[np.ix_(columns, columns)]).astype(np.float16),
            self.within_clouds[columns],
            self.within_tracks[columns],
            self.levels[:, columns],
        )


SHOWN_COORDINATES = 10  # or one fewer than the genres, if that is more
FALLBACK = "fallback."  # before the names of its parts in a file


class Cluster(NamedTuple):
    """Training music that lies together on the map: a genre, or one of its styles or eras."""

    genre: int
    style: str | None = None
    log_prior: float = 0.0


class Likelihood(NamedTuple):
    """Of one window, or of several together."""

    log_odds: Doubles  # for each cloud, before its prior
    familiarity: float
    embedding: Floats


class Posterior(NamedTuple):
    scores: Doubles  # for each genre; they sum to 1
    familiarity: float  # a genre's confidence is its score times this
    embedding: Floats
    clouds: Doubles  # the scores, in more detail

    @property
    def tempered(self) -> Doubles:
        """The scores to show: evened out as far as the sound is unfamiliar."""
        return self.familiarity * self.scores + (1 - self.familiarity) / len(self.scores)


class Choice(NamedTuple):
    genre: int
    confidence: float
    sure: bool
    style: str | None
    style_sure: bool


@dataclass(frozen=True, eq=False)
class Model:
    recipe: str
    genres: tuple[str, ...]
    clouds: tuple[Cluster, ...]  # genre after genre
    families: Families
    descriptors: tuple[str, ...]  # those of the families that it reads, in order
    threshold: float  # of confidence, for `sure`
    classifier: Classifier
    extent: Extent
    calibration: Calibration
    heritage: TrainingStats | None = None
    # It answers for windows that a costly encoder has not heard, from the other descriptors.
    fallback: "Model | None" = None
    name: str = ""  # a bundled model's, or its file's; empty unless it was loaded by `load`

    def __post_init__(self) -> None:
        numbers = [cloud.genre for cloud in self.clouds]
        if numbers != sorted(numbers) or set(numbers) != set(range(len(self.genres))):
            raise ValueError("the clouds do not match the genres")

    def read(self, values: Floats, steps: int) -> Likelihood:
        """Read the `descriptors` of a window of that many steps."""
        if self.fallback and math.isnan(values[-1]):
            likelihood = self.fallback.read(values[: len(self.fallback.descriptors)], steps)
            return likelihood._replace(embedding=likelihood.embedding @ self._from_fallback_map)
        evidence, embedding, classified = self.classifier.place(values)
        strangeness = self.extent.strangeness(values, int(evidence.argmax()))
        familiarity = classified * self.calibration.familiarity(strangeness, steps)
        return Likelihood(self.calibration.log_odds(evidence, steps), familiarity, embedding)

    def conclude(self, likelihood: Likelihood) -> Posterior:
        clouds = softmax(likelihood.log_odds + self._log_priors, 1.0)
        scores = np.add.reduceat(clouds, self._first_clouds)
        return Posterior(scores, likelihood.familiarity, likelihood.embedding, clouds)

    def judge(self, values: Floats, steps: int) -> Posterior:
        return self.conclude(self.read(values, steps))

    def styles(self, posterior: Posterior, genre: int) -> tuple[list[str], list[float]]:
        """The styles of a genre, and the chance of each if the genre is right.

        What they leave is the chance of the genre's music that was given no style.
        """
        styles = self._styles[genre]
        clouds = posterior.clouds.tolist() if styles else []
        total = posterior.scores[genre].item()
        return list(styles), [sum(clouds[n] for n in own) / total for own in styles.values()]

    @property
    def style_names(self) -> dict[str, list[str]]:
        """By genre."""
        return {genre: [*own] for genre, own in zip(self.genres, self._styles, strict=True) if own}

    def choose(self, posterior: Posterior, threshold: float | None = None) -> Choice:
        """`threshold` replaces the model's own for the genre."""
        genre = int(posterior.scores.argmax())
        confidence = float(posterior.scores[genre] * posterior.familiarity)
        styles, shares = self.styles(posterior, genre)
        share, style = max(zip(shares, styles, strict=True), default=(0.0, None))
        sure = confidence >= (threshold or self.threshold)
        return Choice(genre, confidence, sure, style, sure and share >= self.threshold)

    def shown_part(self, embedding: Floats) -> Floats:
        """The leading coordinates. The others would only swell every event."""
        return embedding[: max(SHOWN_COORDINATES, len(self.genres) - 1)]

    def examples(self) -> list[Floats]:
        """Each genre's training music on the map, shaped (examples, coordinates)."""
        if not isinstance(self.classifier, MapClassifier):
            return [np.zeros((0, 0), np.float32)] * len(self.genres)
        examples = self.classifier.examples
        ends = np.add.reduceat(examples.counts, self._first_clouds).cumsum()
        return np.split(examples.points.T, ends[:-1])

    def save(self, path: Path) -> None:
        with replacing(path) as file:
            self.write(file)

    def write(self, file: BinaryIO) -> None:
        header = {
            "kind": self.classifier.kind,
            "recipe": self.recipe,
            "genres": self.genres,
            "clouds": self.clouds,
            "descriptors": self.descriptors,
            "threshold": self.threshold,
        }
        parts = self._parts | ({"heritage": self.heritage} if self.heritage else {})
        if self.fallback:
            parts |= {FALLBACK + name: part for name, part in self.fallback._parts.items()}
        storage.write(file, header, self.families, **parts)

    @classmethod
    def load(cls, name: str | Path) -> Self:
        """Load a bundled model by name, or a model file. Raises GenrestreamError."""
        model = cls.parse(model_content(name), str(model_path(name)))
        return replace(model, name=short_name(name))

    @classmethod
    def parse(cls, content: bytes, origin: str) -> Self:
        """`origin` names the file in errors."""
        with storage.reading(content, origin) as reader:
            descriptors = msgspec.convert(reader.header["descriptors"], tuple[str, ...])
            model = cls._read_from(reader, reader.families, descriptors)
            if (cheap := without_costly(descriptors)) == descriptors:
                return model
            if cheap != descriptors[: len(cheap)]:
                raise ValueError("the costly descriptors do not come last")
            families = tuple(family for family in reader.families if not family.is_costly)
            return replace(model, fallback=cls._read_from(reader.within(FALLBACK), families, cheap))

    @classmethod
    def _read_from(
        cls, reader: storage.Reader, families: Families, descriptors: tuple[str, ...]
    ) -> Self:
        header = reader.header
        genres = msgspec.convert(header["genres"], tuple[str, ...])
        if header["format"] == 1:  # each genre was one cloud
            header["clouds"] = [[number] for number in range(len(genres))]
        clouds = msgspec.convert(header["clouds"], tuple[Cluster, ...])
        storage.columns_of(descriptors, families)
        reader.sizes.update(clouds=len(clouds), descriptors=len(descriptors))
        return cls(
            str(header["recipe"]),
            distinct_names(genres),
            clouds,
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
        """The matrix that best takes the fallback's map to ours. Both hold the same examples."""
        assert self.fallback
        theirs, ours = (np.concatenate(model.examples()) for model in (self.fallback, self))
        return np.asarray(np.linalg.lstsq(theirs, ours)[0], np.float32)

    @cached_property
    def _log_priors(self) -> Doubles:
        return np.array([cloud.log_prior for cloud in self.clouds])

    @cached_property
    def _first_clouds(self) -> Integers:
        return np.searchsorted([cloud.genre for cloud in self.clouds], range(len(self.genres)))

    @cached_property
    def _styles(self) -> list[dict[str, list[int]]]:
        """For each genre: the clouds of each style."""
        styles: list[dict[str, list[int]]] = [{} for _ in self.genres]
        for number, cloud in enumerate(self.clouds):
            if cloud.style:
                styles[cloud.genre].setdefault(cloud.style, []).append(number)
        return styles


def load_model(model: str | Path | Model) -> Model:
    """Warn, once, if `default` has to stand for a lesser model. Raises GenrestreamError."""
    if isinstance(model, Model):
        return model
    loaded = Model.load(model)
    if model == "default" and loaded.name != BEST:
        _warn_of_fallback(loaded.name)
    return loaded


@cache
def _warn_of_fallback(name: str) -> None:
    warnings.warn(
        f"genrestream is using the model `{name}`, because the default model's weights are "
        f"missing: run `genrestream models get default`, or ask for model={name!r}",
        stacklevel=4,
    )
