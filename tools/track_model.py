"""Fits the track model on shows that are assembled from the `dev` songs.

Each show is analysed with a gate and a timbre projection that were fitted without the show's
artists, so that the track model learns how far to trust them on new music.
"""

import folds
import joblib
import numpy as np
import shows
import track_examples
import track_fitting
from genrestream.model.genre_model import Model
from genrestream.model.track_model import TrackModel
from genrestream.tagging.analysis import Analysis
from genrestream.training import augmentation

# For each form of show: how often each song is played in it, how often each show is given other
# titles, and the weight of its steps.
FORMS = {
    "radio": (3, 4, 1.0),
    "mix": (2, 1, 3.0),
    "loops": (1, 1, 2.0),
    "skipping": (3, 1, 1.3),
    "noisy": (1, 1, 3.0),
}
CONDITIONS = {"as mixed": 0.3, "processed": 0.6, "in a room": 0.1}


@shows.memory.cache
def analyse_show(plan, gate_digest):
    """Return the measurements of each of a show's steps, and its running order.

    `gate_digest` only makes the cached result depend on the gate.
    """
    audio, items = plan.assemble()
    rng = plan.rng("condition")
    condition = shows.choice(CONDITIONS, rng)
    if condition == "processed":
        audio = augmentation.compress(augmentation.equalise(audio, rng), rng)
    elif condition == "in a room":
        audio = augmentation.reverberate(audio, rng)
        audio = augmentation.equalise(audio, rng, low_hz=150, high_hz=6000)
        audio = augmentation.add_noise(audio, rng, below_db=rng.uniform(18, 40))
    analysis = Analysis(Model.load("light"), folds.gate_of(plan.fold))
    sounds = (analysis.step_sound(sounding) for sounding in analysis.advance(audio))
    return [sound and _retyped(sound, np.float16) for sound in sounds], items


def show(plan):
    """Return the cached analysis of a show, in single precision."""
    sounds, items = analyse_show(plan, joblib.hash(folds.gate_of(plan.fold)))
    return [sound and _retyped(sound, np.float32) for sound in sounds], items


def _retyped(sound, dtype):
    """Copy the large arrays, which the analysis reuses. Half precision halves the cache."""
    return sound._replace(rhythm=sound.rhythm.astype(dtype), salience=sound.salience.astype(dtype))


def timbre_of(some_folds):
    """Fit the timbre projection on the shows of these folds."""
    plans = [
        p for f in some_folds for form in ("radio", "skipping") for p in shows.plans(form, f, [0])
    ]
    return track_examples.fit_timbre([*map(show, plans)])


def runs_of(plan, timbre):
    """Return the weighted training runs that are cut from one show."""
    (_, draws, weight), (sounds, items) = FORMS[plan.form], show(plan)
    rng = plan.rng("runs")
    runs = (run for _ in range(draws) for run in track_examples.runs_of(sounds, items, timbre, rng))
    return [run._replace(weight=weight) for run in runs]


def train():
    """Fit and return the track model. This takes hours."""
    runs = []
    for fold in folds.FOLDS:
        folds.gate_of(fold)  # fit here, not in every process
    for fold in folds.FOLDS:
        timbre = timbre_of({*folds.FOLDS} - {fold})
        plans = [
            p for form, (turns, *_) in FORMS.items() for p in shows.plans(form, fold, range(turns))
        ]
        for some in joblib.Parallel(-1)(joblib.delayed(runs_of)(plan, timbre) for plan in plans):
            runs += some
    return TrackModel(timbre_of(folds.FOLDS), *track_fitting.fit(runs, np.random.default_rng(0)))
