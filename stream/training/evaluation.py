"""Measures accuracy: of a recipe by cross-validation, or of a trained model on labelled tracks."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..audio import Doubles, Integers
from ..common.text import format_percent
from ..errors import GenrestreamError
from ..model.evidence import Evidence
from ..model.genre_model import Model
from .corpus import GenreName
from .dataset import Dataset
from .grouping import assign_folds, group_tracks
from .recipes import Recipe, names_in

SUSPECT_CONFIDENCE = 0.8  # in another genre, from which a track is reported as mislabelled
LEAST_STYLE_TRACKS = 8  # with fewer, a fold may be left with too few to learn the style


@dataclass(frozen=True)
class Answers:
    """A model's answers for the tracks of a dataset. Each array has one entry for each track.

    `genres` holds indices into the model's genres. `styles` holds the likeliest style within the
    track's labelled genre, or an empty string if that genre has no styles.
    """

    genres: Integers
    confidences: Doubles
    sure: np.ndarray
    styles: np.ndarray

    @staticmethod
    def genres_of(model: Model, data: Dataset) -> np.ndarray:
        """Return the name of the genre that the model gives each track, whatever its label."""
        return np.array(
            [model.genres[e.choose().genre] for e in _evidence_by_track(model, data).values()]
        )

    @classmethod
    def of(cls, model: Model, data: Dataset) -> Self:
        """Classify each track from all of its full-length windows.

        Raises GenrestreamError if a track is labelled with a genre that the model lacks.
        """
        answers = []
        for track, evidence in _evidence_by_track(model, data).items():
            genre = _genre_index(model, data.genres[data.labels[track]])
            names, shares = model.styles(evidence.posterior(), genre)
            answers.append((*evidence.choose()[:3], names[np.argmax(shares)] if names else ""))
        genres, confidences, sure, styles = zip(*answers, strict=True)
        style_names = np.array(styles, object)
        return cls(np.array(genres), np.array(confidences), np.array(sure), style_names)


def _evidence_by_track(model: Model, data: Dataset) -> dict[int, Evidence]:
    """Return the model's combined result for each track's full-length windows, by track index."""
    columns = [data.descriptors.index(name) for name in model.descriptors]
    evidence = defaultdict[int, Evidence](lambda: Evidence(model))
    for window in np.flatnonzero(data.whole):
        track, steps = data.tracks[window], int(data.steps[window])
        likelihood = model.read(data.values[data.rows[window], columns], steps)
        evidence[track].add(likelihood, steps)
    return evidence


@dataclass(frozen=True)
class GenreResult:
    """The number of tracks, the recall and the precision of one genre or style."""

    tracks: int
    recall: float | None
    precision: float | None


@dataclass(frozen=True)
class Suspect:
    """A track that may be mislabelled, because the model confidently gives it another genre."""

    file: str
    label: str
    sounds_like: str
    confidence: float


@dataclass(frozen=True)
class Evaluation:
    """The result of evaluating a recipe or a model. The field names are also its JSON keys.

    Attributes:
        interval: The 95% confidence interval of `accuracy`.
        styles: The result for each `genre: style`, among the genre's tracks that have a style.
        unscored_styles: The styles with too few tracks to score.
        confusion: Track counts, with a row per label and a column per answer, ordered as `genres`.
        folded_by_track: The genres with too few artists to keep each artist in one fold.
        without_artist: The number of tracks that name no artist.
        duplicates: The number of tracks that are copies of another track's recording.
    """

    method: str
    tracks: int
    accuracy: float
    interval: tuple[float, float]
    calibration_error: float
    sure_share: float
    accuracy_when_sure: float | None
    genres: dict[str, GenreResult]
    styles: dict[str, GenreResult]
    unscored_styles: list[str]
    confusion: list[list[int]]
    folded_by_track: list[str]
    without_artist: int
    duplicates: int
    suspects: list[Suspect]

    def summary(self) -> Iterator[str]:
        """Yield the main results and any warnings, as sentences for the user."""
        interval = "95% interval {:.0%} to {:.0%}".format(*self.interval)
        yield f"Accuracy {self.accuracy:.1%} on {self.tracks} tracks ({interval})."
        yield f"Method: {self.method}."
        right = format_percent(self.accuracy_when_sure)
        yield f"Sure of {self.sure_share:.0%} of the tracks, and right on {right} of those."
        if tracks := sum(style.tracks for style in self.styles.values()):
            right_styles = sum(s.tracks * (s.recall or 0) for s in self.styles.values()) / tracks
            yield f"When the genre is given, the style is right for {right_styles:.1%}."
        if self.unscored_styles:
            yield f"Too few tracks to score: {', '.join(self.unscored_styles)}."
        if self.folded_by_track:
            yield (
                f"Too few artists to test on new ones, so these genres may score too well: "
                f"{', '.join(self.folded_by_track)}."
            )
        if self.without_artist:
            yield f"{self.without_artist} tracks name no artist. Each counts as a separate artist."
        if self.duplicates:
            yield f"{self.duplicates} tracks repeat another recording, and are tested with it."


def cross_validate(
    recipe: Recipe,
    data: Dataset,
    select: int | None = None,
    on_fold: Callable[[], None] = lambda: None,
) -> Evaluation:
    """Evaluate a recipe by cross-validation, keeping each artist and recording in one fold.

    `select` limits each model to that many descriptors, and `on_fold` is called after each fold.
    Raises GenrestreamError if a genre cannot be split into folds.
    """
    groups, crowded = group_tracks(data.labels, data.artists, data.recordings)
    folds = assign_folds(data.labels, groups)
    answers = _answer_by_folds(recipe, data, folds, select, on_fold)
    method = f"recipe {recipe.name}, {len(np.unique(folds))} folds grouped by artist"
    genres, by_track = recipe.genres(data.genres), [data.genres[genre] for genre in crowded]
    labels = np.array([*map(genres.index, data.genres)])[data.labels]
    return _summarise(method, data, genres, labels, answers, groups, by_track, recipe.known)


def _answer_by_folds(
    recipe: Recipe,
    data: Dataset,
    folds: Integers,
    select: int | None = None,
    on_fold: Callable[[], None] = lambda: None,
) -> Answers:
    """Answer each fold's tracks with a model that is trained on all the other folds."""
    dtypes = (np.int64, np.float64, bool, object)
    answers = Answers(*(np.zeros(len(folds), dtype) for dtype in dtypes))
    for fold in np.unique(folds):
        known = data.subset(folds != fold)
        present = recipe.genres(data.genres[label] for label in np.unique(known.labels))
        if missing := set(data.genres) - set(present):
            raise GenrestreamError(
                f"{min(missing)!r} cannot be split into folds: add other artists"
            )
        model = recipe.train(known.without_empty_genres(), select)
        for name, values in vars(Answers.of(model, data.subset(folds == fold))).items():
            getattr(answers, name)[folds == fold] = values
        on_fold()
    return answers


def score_model(model: Model, data: Dataset) -> Evaluation:
    """Evaluate a trained model on a dataset. Tracks that it was trained on inflate the result."""
    numbers = np.array([_genre_index(model, genre) for genre in data.genres])
    groups, _ = group_tracks(data.labels, data.artists, data.recordings)
    method = "a finished model; it scores too well on tracks or artists that it learned from"
    answers = Answers.of(model, data)
    return _summarise(
        method, data, model.genres, numbers[data.labels], answers, groups, [], names_in(model)
    )


def _genre_index(model: Model, genre: str) -> int:
    """Return a genre's index in the model, ignoring case. Raises GenrestreamError if absent."""
    known = [name.casefold() for name in model.genres]
    if genre.casefold() not in known:
        raise GenrestreamError(
            f"the model has no genre {genre!r}: label the tracks with {', '.join(model.genres)}"
        )
    return known.index(genre.casefold())


def calibration_error(confidences: Doubles, right: np.ndarray) -> float:
    """Return the expected calibration error: the mean gap between confidence and accuracy.

    The answers are grouped into ten confidence bins of equal width.
    """
    bins = np.minimum(confidences * 10, 9).astype(int)
    return float(np.abs(np.bincount(bins, confidences - right)).sum() / len(right))


def accuracy_interval(right: np.ndarray, groups: Integers) -> tuple[float, float]:
    """Return the 95% Wilson interval of the accuracy.

    The interval is widened as far as the tracks of one group (artist) are right or wrong together.
    """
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
    known: list[GenreName],
) -> Evaluation:
    styles = _style_results(data, answers, known)
    given = {
        str(GenreName(data.genres[g], s))
        for g, s in zip(data.labels, data.styles, strict=True)
        if s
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


def _style_results(
    data: Dataset, answers: Answers, known: list[GenreName]
) -> dict[str, GenreResult]:
    """Return the result for each style that has enough tracks or is already known to the model."""
    answered = np.array([style.casefold() for style in answers.styles])
    labelled = np.array([style.casefold() for style in data.styles])
    results = {}
    for genre, style in sorted({*zip(data.labels.tolist(), data.styles, strict=True)}):
        styled = (data.labels == genre) & (labelled != "") & (answered != "")
        listed = (data.labels == genre) & (labelled == style.casefold())
        enough = listed.sum() >= LEAST_STYLE_TRACKS or GenreName(data.genres[genre], style) in known
        if enough and (actual := styled & listed).any():
            predicted = styled & (answered == style.casefold())
            results[f"{data.genres[genre]}: {style}"] = GenreResult(
                int(actual.sum()), _share(predicted[actual]), _share(actual[predicted])
            )
    return results


def _share(flags: np.ndarray) -> float | None:
    return round(float(flags.mean()), 4) if len(flags) else None
