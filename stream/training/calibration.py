"""Fits confidence to answers on artists that the classifier has not heard."""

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
from .clusters import cloud_moments
from .dataset import Dataset
from .grouping import assign_folds, group_tracks

MOST_WINDOWS_PER_FOLD = 3_000
# By the number of genres: how many spreads beyond the usual strangeness confidence halves. The
# fewer a model knows, the likelier that strange music is none of them.
DOUBT_SPREADS = {2: 2.0, 10: 3.5}
WIDEST_SPREAD = 0.45  # few descriptors scatter so widely by chance that even hiss would pass
HALVINGS = 12  # of the search's step
LEAST_OWN_SHARE = 0.05  # of an extended model's tracks; fewer would hardly move its calibration


class HeldOutAnswer(NamedTuple):
    evidence: np.ndarray  # for each cloud
    genre: int  # the right one
    steps: int
    strangeness: float


def fit_extent(data: Dataset) -> Extent:
    means, variances = cloud_moments(data)
    # Half of the way to the common variance: a cloud's own rests on few artists.
    scales = ((variances + variances.mean(axis=0)) / 2 + 1e-12) ** -0.5
    return Extent(means.astype(np.float32), scales.astype(np.float32))


def calibrate(
    data: Dataset,
    clouds: tuple[Cluster, ...],
    fit: Callable[[Dataset], Classifier],
    inherited: Calibration | None = None,
) -> Calibration:
    """`data` is labelled by cloud, but only a wrong genre counts as a wrong answer.

    An `inherited` calibration speaks for the inherited tracks, which cannot be held out.
    """
    own_share = 1 - data.inherited.mean()
    if inherited and own_share < LEAST_OWN_SHARE:
        return inherited
    if not (answers := list(_held_out_answers(data, clouds, fit))):
        if inherited:
            return inherited
        raise GenrestreamError("the tracks are too few or too alike to judge a model: add others")
    own = _fitted(answers, clouds, len(data.labels))
    pairs = zip(astuple(own), astuple(inherited or own), strict=True)
    return Calibration(
        *(np.float32(own_share) * (ours - theirs) + theirs for ours, theirs in pairs)
    )


def _held_out_answers(
    data: Dataset, clouds: tuple[Cluster, ...], fit: Callable[[Dataset], Classifier]
) -> Iterator[HeldOutAnswer]:
    own, folds = data.subset(~data.inherited), np.full(len(data.labels), -1)
    groups, _ = group_tracks(own.labels, own.artists, own.recordings)
    folds[~data.inherited] = assign_folds(own.labels, groups)
    for fold in range(folds.max() + 1):
        known, new = data.subset(folds != fold), data.subset(folds == fold)
        present = np.unique(known.labels)
        if {clouds[cloud].genre for cloud in present} != {cloud.genre for cloud in clouds}:
            continue
        known = known.without_empty_genres()
        classifier, extent = fit(known), fit_extent(known)
        # Whole windows first, and copies last: users mostly hear long windows of a clean signal.
        priority = new.whole + 0.5 * (new.emphasis == 0)
        order = np.argsort(np.random.default_rng(0).random(len(new.rows)) - priority)
        for window in order[: min(MOST_WINDOWS_PER_FOLD, 6 * new.whole.sum())]:
            values, label = new.values[new.rows[window]], new.labels[new.tracks[window]]
            placed = classifier.place(values).evidence
            evidence = np.full(len(clouds), placed.min())  # for a style whose artist is held out
            evidence[present] = placed
            strangeness = extent.strangeness(values, int(placed.argmax()))
            yield HeldOutAnswer(evidence, clouds[label].genre, new.steps[window], strangeness)


def _fitted(answers: list[HeldOutAnswer], clouds: tuple[Cluster, ...], tracks: int) -> Calibration:
    genres, _, log_priors = map(np.array, zip(*clouds, strict=True))
    evidence, labels, steps, distances = map(np.array, zip(*answers, strict=True))
    lines = np.column_stack([np.ones(len(steps)), np.log(steps / TEXTURE_STEPS)])

    # As in Platt's method, no answer counts as certain: few tracks cannot earn that.
    slip = 1 / (tracks + 2)
    members = np.eye(genres.max() + 1)[genres]
    targets = np.eye(genres.max() + 1)[labels] * (1 - slip) + slip / (genres.max() + 1)

    def surprise(sharpness: np.ndarray) -> float:
        logits = evidence * np.exp(lines @ sharpness)[:, None] + log_priors
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        scores = odds @ members / odds.sum(axis=1, keepdims=True)
        return float(-(targets * np.log(scores + 1e-30)).sum(axis=1).mean())

    scale = -np.log(evidence.std(axis=1).mean() + 1e-9)
    sharpness = lowest_point(surprise, np.array([scale - 8, 0]), np.array([scale + 4, 1]))

    usual = np.linalg.lstsq(lines, distances, rcond=1e-3)[0]
    # From the lower half alone, which mislabelled and odd tracks do not stretch.
    low, middle = np.quantile(distances - lines @ usual, [0.16, 0.5])
    spread = min(middle - low, WIDEST_SPREAD)
    spreads = np.interp(genres.max() + 1, [*DOUBT_SPREADS], [*DOUBT_SPREADS.values()])
    doubt = usual + np.array([middle + spreads * spread, 0])
    return Calibration(*(np.array(a, np.float32) for a in (sharpness, doubt, [spread])))


def lowest_point(cost: Callable[[Doubles], float], low: Doubles, high: Doubles) -> Doubles:
    """Within a box, by compass search."""
    best, steps = (low + high) / 2, np.vstack([np.diag(high - low), np.diag(low - high)])
    least = cost(best)
    for _ in range(HALVINGS):
        steps, before = steps / 2, np.inf
        while before > (before := least):
            for step in steps:
                if (here := cost(point := (best + step).clip(low, high))) < least:
                    best, least = point, here
    return best
