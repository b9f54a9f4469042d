"""How often a recipe or a model is right."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..audio import Doubles, Integers
from ..common.text import percent
from ..errors import GenrestreamError
from ..model.evidence import Evidence
from ..model.genre_model import Model
from .corpus import Name
from .dataset import Dataset
from .grouping import assign_folds, group_tracks
from .recipes import Recipe, names_in

SUSPECT_CONFIDENCE = 0.8  # in another genre than the label's
LEAST_STYLE_TRACKS = 8  # with fewer, a fold may be left with too few to learn the style


@dataclass(frozen=True)
class Answers:
    """A model's answer for each track, from all of its whole windows."""

    genres: Integers
    confidences: Doubles
    sure: np.ndarray
    styles: np.ndarray  # the likeliest within the track's own genre; empty without any

    @staticmethod
    def genres_of(model: Model, data: Dataset) -> np.ndarray:
        """By name. The data may have genres that the model lacks."""
        return np.array([model.genres[e.choose().genre] for e in _evidence(model, data).values()])

    @classmethod
    def of(cls, model: Model, data: Dataset) -> Self:
        answers = []
        for track, evidence in _evidence(model, data).items():
            genre = genre_number(model, data.genres[data.labels[track]])
            names, shares = model.styles(evidence.posterior(), genre)
            answers.append((*evidence.choose()[:3], names[np.argmax(shares)] if names else ""))
        genres, confidences, sure, styles = zip(*answers, strict=True)
        return cls(
            np.array(genres), np.array(confidences), np.array(sure), np.array(styles, object)
        )


def _evidence(model: Model, data: Dataset) -> dict[int, Evidence]:
    """By track."""
    columns = [data.descriptors.index(name) for name in model.descriptors]
    evidence = defaultdict[int, Evidence](lambda: Evidence(model))
    for window in np.flatnonzero(data.whole):
        track, steps = data.tracks[window], int(data.steps[window])
        likelihood = model.read(data.values[data.rows[window], columns], steps)
        evidence[track].add(likelihood, steps)
    return evidence


@dataclass(frozen=True)
class GenreResult:
    tracks: int
    recall: float | None
    precision: float | None


@dataclass(frozen=True)
class Suspect:
    """A track that confidently sounds like another genre than its label."""

    file: str
    label: str
    sounds_like: str
    confidence: float


@dataclass(frozen=True)
class Evaluation:
    method: str
    tracks: int
    accuracy: float
    interval: tuple[float, float]  # 95%
    calibration_error: float
    sure_share: float
    accuracy_when_sure: float | None
    genres: dict[str, GenreResult]
    styles: dict[str, GenreResult]  # as `genre: style`, each among its genre's tracks of a style
    unscored_styles: list[str]
    confusion: list[list[int]]  # rows are labels and columns answers, in the order of `genres`
    folded_by_track: list[str]  # genres with too few artists
    without_artist: int
    duplicates: int
    suspects: list[Suspect]

    def summary(self) -> Iterator[str]:
        interval = "95% interval {:.0%} to {:.0%}".format(*self.interval)
        yield f"Accuracy {self.accuracy:.1%} on {self.tracks} tracks ({interval})."
        yield f"Method: {self.method}."
        right = percent(self.accuracy_when_sure)
        yield f"Sure of {self.sure_share:.0%} of the tracks, and right on {right} of those."
        if tracks := sum(style.tracks for style in self.styles.values()):
            right_styles = sum(s.tracks * (s.recall or 0) for s in self.styles.values()) / tracks
            yield f"That is of genres. Given its genre, the style is right for {right_styles:.1%}."
        if self.unscored_styles:
            yield f"Too few tracks to score: {', '.join(self.unscored_styles)}."
        if self.folded_by_track:
            yield (
                f"Too few artists, so folded by track, which flatters them: "
                f"{', '.join(self.folded_by_track)}."
            )
        if self.without_artist:
            yield f"{self.without_artist} tracks name no artist, and each counts as its own."
        if self.duplicates:
            yield f"{self.duplicates} tracks repeat another recording, and stay on its side."


def cross_validate(
    recipe: Recipe,
    data: Dataset,
    select: int | None = None,
    on_fold: Callable[[], None] = lambda: None,
) -> Evaluation:
    groups, crowded = group_tracks(data.labels, data.artists, data.recordings)
    folds = assign_folds(data.labels, groups)
    answers = held_out_answers(recipe, data, folds, select, on_fold)
    method = f"recipe {recipe.name}, {len(np.unique(folds))} folds grouped by artist"
    genres, by_track = recipe.genres(data.genres), [data.genres[genre] for genre in crowded]
    labels = np.array([*map(genres.index, data.genres)])[data.labels]
    return _summarise(method, data, genres, labels, answers, groups, by_track, recipe.known)


def held_out_answers(
    recipe: Recipe,
    data: Dataset,
    folds: Integers,
    select: int | None = None,
    on_fold: Callable[[], None] = lambda: None,
) -> Answers:
    """Each fold's tracks, answered by a model of all the others."""
    answers = Answers(
        *(np.zeros(len(folds), kind) for kind in (np.int64, np.float64, bool, object))
    )
    for fold in np.unique(folds):
        known = data.subset(folds != fold)
        present = recipe.genres(data.genres[label] for label in np.unique(known.labels))
        if missing := set(data.genres) - set(present):
            raise GenrestreamError(
                f"{min(missing)!r} cannot be split into folds: add other artists"
            )
        own = Answers.of(
            recipe.train(known.without_empty_genres(), select), data.subset(folds == fold)
        )
        for name, values in vars(own).items():
            getattr(answers, name)[folds == fold] = values
        on_fold()
    return answers


def score(model: Model, data: Dataset) -> Evaluation:
    """Score a finished model. The figures mean little for tracks that it learned from."""
    numbers = np.array([genre_number(model, genre) for genre in data.genres])
    groups, _ = group_tracks(data.labels, data.artists, data.recordings)
    method = "a finished model; tracks or artists that it learned from flatter it"
    answers = Answers.of(model, data)
    return _summarise(
        method, data, model.genres, numbers[data.labels], answers, groups, [], names_in(model)
    )


def genre_number(model: Model, genre: str) -> int:
    known = [name.casefold() for name in model.genres]
    if genre.casefold() not in known:
        raise GenrestreamError(
            f"the model has no genre {genre!r}: label the tracks with {', '.join(model.genres)}"
        )
    return known.index(genre.casefold())


def calibration_error(confidences: Doubles, right: np.ndarray) -> float:
    """The expected calibration error, over ten bins of equal width."""
    bins = np.minimum(confidences * 10, 9).astype(int)
    return float(np.abs(np.bincount(bins, confidences - right)).sum() / len(right))


def accuracy_interval(right: np.ndarray, groups: Integers) -> tuple[float, float]:
    """Wilson's interval, widened because an artist's tracks are right or wrong together."""
    share, count = right.mean(), float(len(right))
    if 0 < share < 1:
        clustered = (np.bincount(groups, right - share) ** 2).sum() / count**2
        count = min(count, share * (1 - share) / max(clustered, 1e-12))
    z = 1.96
    half = z * np.sqrt(share * (1 - share) / count + z**2 / (4 * count**2))
    low, high = (share + z**2 / (2 * count) + np.array([-half, half])) / (1 + z**2 / count)
    return round(float(low), 4) + 0.0, round(float(high), 4)


def _summarise(
    method: str,
    data: Dataset,
    genres: tuple[str, ...],
    labels: Integers,
    answers: Answers,
    groups: Integers,
    folded_by_track: list[str],
    known: list[Name],
) -> Evaluation:
    styles = _style_results(data, answers, known)
    given = {
        str(Name(data.genres[g], s)) for g, s in zip(data.labels, data.styles, strict=True) if s
    }
    right = answers.genres == labels
    confusion = np.zeros((len(genres), len(genres)), int)
    np.add.at(confusion, (labels, answers.genres), 1)
    suspects = [
        Suspect(str(data.paths[i]), genres[labels[i]], genres[answers.genres[i]], round(sure, 3))
        for i in np.argsort(-answers.confidences, kind="stable")
        if not right[i] and (sure := float(answers.confidences[i])) >= SUSPECT_CONFIDENCE
    ]
    return Evaluation(
        method=method,
        tracks=len(labels),
        accuracy=round(float(right.mean()), 4),
        interval=accuracy_interval(right, groups),
        calibration_error=round(calibration_error(answers.confidences, right), 4),
        sure_share=round(float(answers.sure.mean()), 4),
        accuracy_when_sure=_share(right[answers.sure]),
        styles=styles,
        unscored_styles=sorted(given - styles.keys()),
        genres={
            name: GenreResult(
                int((labels == g).sum()),
                _share(right[labels == g]),
                _share(right[answers.genres == g]),
            )
            for g, name in enumerate(genres)
        },
        confusion=confusion.tolist(),
        folded_by_track=folded_by_track,
        without_artist=Counter(data.artists)[""],
        duplicates=len(labels) - len(np.unique(data.recordings)),
        suspects=suspects,
    )


def _style_results(data: Dataset, answers: Answers, known: list[Name]) -> dict[str, GenreResult]:
    said, meant = (np.array([s.casefold() for s in own]) for own in (answers.styles, data.styles))
    results = {}
    for genre, style in sorted({*zip(data.labels.tolist(), data.styles, strict=True)}):
        styled = (data.labels == genre) & (meant != "") & (said != "")
        listed = (data.labels == genre) & (meant == style.casefold())
        enough = listed.sum() >= LEAST_STYLE_TRACKS or Name(data.genres[genre], style) in known
        if enough and (own := styled & listed).any():
            named = styled & (said == style.casefold())
            results[f"{data.genres[genre]}: {style}"] = GenreResult(
                int(own.sum()), _share(named[own]), _share(own[named])
            )
    return results


def _share(flags: np.ndarray) -> float | None:
    return round(float(flags.mean()), 4) if len(flags) else None
