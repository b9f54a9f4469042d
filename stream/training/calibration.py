"""Fits confidence to answers on artists that the classifier has not heard."""

from collections.abc import Callable

import numpy as np
import scipy.optimize
import scipy.special

from ..descriptors import TEXTURE_STEPS
from ..errors import GenrestreamError
from ..manifold.classifiers import Classifier
from ..manifold.confidence import Calibration, Genres
from .dataset import Dataset
from .grouping import assign_folds, group_tracks
from .maps import genre_moments

MOST_WINDOWS_PER_FOLD = 3_000
# By the number of genres: how many spreads beyond the usual strangeness confidence halves. The
# fewer a model knows, the likelier that strange music is none of them.
DOUBT_SPREADS = {2: 2.0, 10: 3.5}
WIDEST_SPREAD = 0.45  # few descriptors scatter so widely by chance that even hiss would pass


def fit_extent(data: Dataset) -> Genres:
    means, variances = genre_moments(data)
    # Half of the way to the common variance: a genre's own rests on few artists.
    scales = ((variances + variances.mean(axis=0)) / 2 + 1e-12) ** -0.5
    return Genres(means.astype(np.float32), scales.astype(np.float32))


def calibrate(data: Dataset, fit: Callable[[Dataset], Classifier]) -> Calibration:
    folds = assign_folds(data.labels, group_tracks(data.labels, data.artists, data.recordings)[0])
    answers = []
    for fold in np.unique(folds):
        known, new = data.subset(folds != fold), data.subset(folds == fold)
        if len(np.unique(known.labels)) < len(data.genres):
            continue
        classifier, extent = fit(known), fit_extent(known)
        # All the whole windows and as many others: users hear long windows most of the time.
        order = np.argsort(np.random.default_rng(0).random(len(new.rows)) - new.whole)
        for window in order[: min(MOST_WINDOWS_PER_FOLD, 8 * new.whole.sum())]:
            values, label = new.values[new.rows[window]], new.labels[new.tracks[window]]
            evidence = classifier.read(values).evidence
            answers.append((evidence, label, new.steps[window], extent.strangeness(values, label)))
    if not answers:
        raise GenrestreamError("the tracks are too few or too alike to judge a model: add others")
    evidence, labels, steps, strangeness = map(np.array, zip(*answers, strict=True))
    lines = np.column_stack([np.ones(len(steps)), np.log(steps / TEXTURE_STEPS)])

    # As in Platt's method, no answer counts as certain: few tracks cannot earn that.
    slip = 1 / (len(data.labels) + 2)
    targets = np.eye(len(data.genres))[labels] * (1 - slip) + slip / len(data.genres)

    def surprise(sharpness: np.ndarray) -> float:
        logits = evidence * np.exp(lines @ sharpness)[:, None]
        return float(-(targets * scipy.special.log_softmax(logits, axis=1)).sum(axis=1).mean())

    start = [-np.log(evidence.std(axis=1).mean() + 1e-9), 0.0]
    bounds = [(start[0] - 8, start[0] + 4), (0, 1)]
    sharpness = scipy.optimize.minimize(surprise, start, bounds=bounds).x

    usual = np.linalg.lstsq(lines, strangeness, rcond=1e-3)[0]
    # From the lower half alone, which mislabelled and odd tracks do not stretch.
    low, middle = np.quantile(strangeness - lines @ usual, [0.16, 0.5])
    spread = min(middle - low, WIDEST_SPREAD)
    spreads = np.interp(len(data.genres), [*DOUBT_SPREADS], [*DOUBT_SPREADS.values()])
    doubt = usual + np.array([middle + spreads * spread, 0])
    return Calibration(*(np.array(a, np.float32) for a in (sharpness, doubt, [spread])))
