"""Fits a model's confidence to the classifier's answers on artists that it was not trained on."""

from collections.abc import Callable, Iterator
from dataclasses import astuple
from typing import NamedTuple

import numpy as np

from ..audio import Doubles
from ..descriptors import TEXTURE_STEPS
from ..errors import GenrestreamError
from ..model.classifiers import Classifier
from ..model.confidence import Calibration, Extent
from ..model.genre_model import Cluster
from .clusters import cluster_moments
from .dataset import Dataset
from .grouping import assign_folds, group_tracks

MOST_WINDOWS_PER_FOLD = 3_000
# Confidence halves this many spreads above the usual strangeness, by the number of genres. The
# fewer genres a model has, the likelier it is that strange music belongs to none of them.
DOUBT_SPREADS = {2: 2.0, 10: 3.5}
WIDEST_SPREAD = 0.45  # with few descriptors, the spread can be so wide that hiss seems familiar
HALVINGS = 12  # how often `minimise_in_box` halves its step
LEAST_NEW_SHARE = 0.05  # of an extended model's tracks. With fewer, the base calibration is kept


class HeldOutAnswer(NamedTuple):
    """The classifier's result for one window of a track that it was not trained on."""

    evidence: np.ndarray  # for each cluster
    genre: int  # the correct genre
    steps: int
    strangeness: float


def fit_extent(data: Dataset) -> Extent:
    """Return the centre and the scale of each cluster. `data` must be labelled by cluster."""
    means, variances = cluster_moments(data)
    # Average with the variance of all clusters, because one cluster has few artists.
    scales = ((variances + variances.mean(axis=0)) / 2 + 1e-12) ** -0.5
    return Extent(means.astype(np.float32), scales.astype(np.float32))


def calibrate(
    data: Dataset,
    clusters: tuple[Cluster, ...],
    fit: Callable[[Dataset], Classifier],
    inherited: Calibration | None = None,
) -> Calibration:
    """Fit a Calibration by cross-validating the classifier that `fit` trains.

    `data` is labelled by cluster, but only a wrong genre counts as a wrong answer. When a model is
    extended, the base model's tracks cannot be held out. Its calibration, `inherited`, is then
    mixed into the result in proportion to those tracks.

    Raises GenrestreamError if no track can be held out and there is no inherited calibration.
    """
    new_share = 1 - data.inherited.mean()
    if inherited and new_share < LEAST_NEW_SHARE:
        return inherited
    if not (answers := list(_held_out_answers(data, clusters, fit))):
        if inherited:
            return inherited
        raise GenrestreamError("the tracks are too few or too alike to test a model: add more")
    fitted = _fit_calibration(answers, clusters, len(data.labels))
    pairs = zip(astuple(fitted), astuple(inherited or fitted), strict=True)
    return Calibration(*(np.float32(new_share) * (new - old) + old for new, old in pairs))


def _held_out_answers(
    data: Dataset, clusters: tuple[Cluster, ...], fit: Callable[[Dataset], Classifier]
) -> Iterator[HeldOutAnswer]:
    """Yield the answers for a sample of each fold's windows, trained on the other folds."""
    added, folds = data.subset(~data.inherited), np.full(len(data.labels), -1)
    groups, _ = group_tracks(added.labels, added.artists, added.recordings)
    folds[~data.inherited] = assign_folds(added.labels, groups)
    for fold in range(folds.max() + 1):
        known, new = data.subset(folds != fold), data.subset(folds == fold)
        present = np.unique(known.labels)
        if {clusters[cluster].genre for cluster in present} != {
            cluster.genre for cluster in clusters
        }:
            continue
        known = known.without_empty_genres()
        classifier, extent = fit(known), fit_extent(known)
        # Prefer whole windows to short ones, and originals to copies, as in real use.
        priority = new.whole + 0.5 * (new.emphasis == 0)
        order = np.argsort(np.random.default_rng(0).random(len(new.rows)) - priority)
        for window in order[: min(MOST_WINDOWS_PER_FOLD, 6 * new.whole.sum())]:
            values, label = new.values[new.rows[window]], new.labels[new.tracks[window]]
            placed = classifier.place(values).evidence
            evidence = np.full(len(clusters), placed.min())  # for clusters absent from training
            evidence[present] = placed
            strangeness = extent.strangeness(values, int(placed.argmax()))
            yield HeldOutAnswer(evidence, clusters[label].genre, new.steps[window], strangeness)


def _fit_calibration(
    answers: list[HeldOutAnswer], clusters: tuple[Cluster, ...], tracks: int
) -> Calibration:
    """Return the calibration that fits these answers best. `tracks` is the number of tracks."""
    genres, _, log_priors = map(np.array, zip(*clusters, strict=True))
    evidence, labels, steps, distances = map(np.array, zip(*answers, strict=True))
    lines = np.column_stack([np.ones(len(steps)), np.log(steps / TEXTURE_STEPS)])

    # As in Platt scaling, soften the targets: a few tracks cannot justify certainty.
    smoothing = 1 / (tracks + 2)
    members = np.eye(genres.max() + 1)[genres]
    targets = np.eye(genres.max() + 1)[labels] * (1 - smoothing) + smoothing / (genres.max() + 1)

    def cross_entropy(sharpness: np.ndarray) -> float:
        logits = evidence * np.exp(lines @ sharpness)[:, None] + log_priors
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        scores = odds @ members / odds.sum(axis=1, keepdims=True)
        return float(-(targets * np.log(scores + 1e-30)).sum(axis=1).mean())

    scale = -np.log(evidence.std(axis=1).mean() + 1e-9)
    sharpness = minimise_in_box(cross_entropy, np.array([scale - 8, 0]), np.array([scale + 4, 1]))

    usual = np.linalg.lstsq(lines, distances, rcond=1e-3)[0]
    # Measure the spread on the lower half, which mislabelled and odd tracks do not stretch.
    low, middle = np.quantile(distances - lines @ usual, [0.16, 0.5])
    spread = min(middle - low, WIDEST_SPREAD)
    spreads = np.interp(genres.max() + 1, [*DOUBT_SPREADS], [*DOUBT_SPREADS.values()])
    doubt = usual + np.array([middle + spreads * spread, 0])
    return Calibration(*(np.array(a, np.float32) for a in (sharpness, doubt, [spread])))


def minimise_in_box(cost: Callable[[Doubles], float], low: Doubles, high: Doubles) -> Doubles:
    """Return the point between `low` and `high` with the lowest cost, by compass search."""
    best, steps = (low + high) / 2, np.vstack([np.diag(high - low), np.diag(low - high)])
    least = cost(best)
    for _ in range(HALVINGS):
        steps, before = steps / 2, np.inf
        while before > (before := least):
            for step in steps:
                if (here := cost(point := (best + step).clip(low, high))) < least:
                    best, least = point, here
    return best
