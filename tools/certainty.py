"""Fits how a play's confidence grows with the time heard, and when the play is `sure`.

It runs the whole `dev` songs through the models of `folds`, which were not trained on their
artists.
"""

from itertools import pairwise, product

import folds
import joblib
import numpy as np
import scipy.optimize
import shows
from genrestream.descriptors import LEAST_STEPS
from genrestream.model.evidence import GAIN_KNOTS, Certainty, Evidence
from genrestream.tagging.analysis import Analysis
from genrestream.tagging.live import SteadyChoice

RECIPE = "deep"
MISLABELLED_SHARE = 0.002  # added to each probability, so that wrong labels cannot dominate
# The fit maximises the share of a song with the right genre, within these limits.
MOST_WRONG_SHARE, MOST_CHANGES = 0.115, 1.6
DOUBTS_TO_BECOME, DOUBTS_TO_STAY, LEADS = np.arange(1, 1.5, 0.04), (1.8, 2.0, 2.2), (1.25, 1.5)


@shows.memory.cache
def readings(song, model_name):
    """Return the log odds, the familiarity and the length of the window at each step."""
    analysis = Analysis(folds.model_of(RECIPE, folds.fold_of(song)), live=True)
    steps = analysis.sounding_steps([shows.song_audio(song)])
    heard = [analysis.read() for count in steps if count >= LEAST_STEPS]
    return [(reading.likelihood._replace(embedding=None), reading.steps) for reading in heard]


class Song:
    """A song's genre, and the model's mean result after each step of the song."""

    def __init__(self, song):
        self.model = folds.model_of(RECIPE, folds.fold_of(song))
        self.genre = self.model.genres.index(song.label)
        evidence, means = Evidence(self.model), []
        for reading in readings(song, self.model.name):
            evidence.slide(*reading)
            means.append(evidence.mean())
        self.means = means

    def scores(self, index, gain):
        mean = self.means[index]
        posterior = self.model.apply_priors(mean._replace(log_odds=gain * mean.log_odds))
        return posterior.scores, posterior.familiarity

    def confidences(self, gains):
        gains = np.interp(np.arange(len(self.means)) + LEAST_STEPS, GAIN_KNOTS, gains)
        return [np.multiply(*self.scores(*step)).tolist() for step in enumerate(gains)]


def fit_gain(songs, steps):
    """Return the gain that minimises the songs' log loss after this many steps."""

    def log_loss(gain):
        last = steps - LEAST_STEPS
        right = [s.scores(min(last, len(s.means) - 1), gain)[0][s.genre] for s in songs]
        return -np.log(np.add(right, MISLABELLED_SHARE)).mean()

    return scipy.optimize.minimize_scalar(log_loss, bounds=(0.2, 5), method="bounded").x


def follow_song(song, confidences, certainty):
    """Return the shares of a song shown with the right and a wrong genre, and the label changes."""
    choice = SteadyChoice()
    limits = (*certainty.thresholds(song.model.threshold), certainty.lead.item())
    answers = (choice.follow(song.model.genres, row, *limits) for row in confidences)
    labels = np.array([-1] * LEAST_STEPS + [genre if sure else -1 for genre, sure in answers])
    right, changes = np.mean(labels == song.genre), sum(a != b for a, b in pairwise(labels))
    return right, np.mean(labels >= 0) - right, changes


def train():
    clips = [song for fold in folds.FOLDS for song in shows.library_of(fold).songs]
    names = {fold: folds.model_of(RECIPE, fold).name for fold in folds.FOLDS}
    joblib.Parallel(-1)(joblib.delayed(readings)(c, names[folds.fold_of(c)]) for c in clips)
    songs = [*map(Song, clips)]
    gains = np.array([fit_gain(songs, steps) for steps in GAIN_KNOTS])
    confidences = [song.confidences(gains) for song in songs]

    def merit(certainty):
        outcomes = [follow_song(*pair, certainty) for pair in zip(songs, confidences, strict=True)]
        right, wrong, changes = np.mean(outcomes, axis=0)
        return wrong <= MOST_WRONG_SHARE and changes <= MOST_CHANGES, right

    choices = product(DOUBTS_TO_BECOME, DOUBTS_TO_STAY, LEADS)
    return max(
        (Certainty(gains, np.array(doubts), np.array([lead])) for *doubts, lead in choices),
        key=merit,
    )
