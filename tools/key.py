"""Fits the key templates, and measures their accuracy.

python tools/key.py          on GTZAN's `valid` clips and the `test` songs
python tools/key.py --dev    by cross-validation on the training clips, and on the `dev` songs
"""

import sys
from itertools import pairwise

import material
import numpy as np
import scipy.optimize
import scipy.special
from genrestream import Tagger
from genrestream.audio.decoding import read_file
from genrestream.descriptors import Extractor
from genrestream.descriptors.chroma import NOTES, REGISTERS, Chroma
from genrestream.descriptors.families.tonal import Tonal
from genrestream.events import KEYS
from genrestream.model.genre_model import Model
from genrestream.model.key import KeyTemplates
from genrestream.tagging import classify
from genrestream.tagging.analysis import Analysis
from genrestream.training.grouping import assign_folds, joined_groups, lead_artist
from study import percent

SHARPS = ["C", "C#", "D", "D#", "E", "F", "F#", "G", "G#", "A", "A#", "B"]
PENALTY = 0.2  # on the squared weights
# MIREX's score for an answer, by (interval above the true key, true mode, answered mode). A fifth
# above, the relative key and the parallel key get partial credit.
CREDITS = {(7, 0, 0): 0.5, (7, 1, 1): 0.5, (9, 0, 1): 0.3, (3, 1, 0): 0.3}
CREDITS |= {(0, 0, 0): 1, (0, 1, 1): 1, (0, 0, 1): 0.2, (0, 1, 0): 0.2}


def clips_with_keys(split):
    """Return a split's clips that have a key, and the keys' numbers. Splits share no artist."""
    keys = {
        material.folder() / row["path"]: row["key"].split() for row in material.rows("keys.csv")
    }
    apart = {lead_artist(c.artist) for c in material.gtzan("valid") if split != "valid"} - {""}
    clips = [c for c in material.gtzan(split) if c.path in keys]
    clips = [clip for clip in clips if lead_artist(clip.artist) not in apart]
    numbers = [SHARPS.index(keys[c.path][0]) + NOTES * (keys[c.path][1] == "minor") for c in clips]
    return clips, np.array(numbers)


def mean_chroma(clip):
    extractor, chroma = Extractor([Tonal]), Chroma()
    steps = extractor.sounding_steps([clip.read()])
    return np.mean([chroma.read(extractor.texture) for _ in steps], axis=0)


def fit(chromas, keys):
    """Fit the templates by logistic regression, with the same weights for every tonic."""
    turned = np.stack([np.roll(chromas, -tonic, axis=2) for tonic in range(NOTES)], axis=1)
    turned = turned.reshape(len(keys), NOTES, -1)

    def loss(parameters):
        weights, bias = parameters[:-2].reshape(2, -1), parameters[-2:]
        logits = (np.einsum("ctf,mf->cmt", turned, weights) + bias[:, None]).reshape(len(keys), -1)
        logs = scipy.special.log_softmax(logits, axis=1)
        errors = (np.exp(logs) - np.eye(len(KEYS))[keys]).reshape(len(keys), 2, NOTES)
        slopes = np.einsum("cmt,ctf->mf", errors, turned) + 2 * PENALTY * weights
        total = PENALTY * (weights**2).sum() - logs[np.arange(len(keys)), keys].sum()
        return total, np.r_[slopes.ravel(), errors.sum(axis=(0, 2))]

    start = np.zeros(2 * REGISTERS * NOTES + 2)
    best = scipy.optimize.minimize(loss, start, jac=True, method="L-BFGS-B").x.astype(np.float32)
    return KeyTemplates(best[:-2].reshape(2, REGISTERS, NOTES), best[-2:])


def train():
    clips, keys = clips_with_keys("train")
    return fit(np.array([*map(mean_chroma, clips)]), keys)


def by_folds():
    """Return the true keys of the training clips, and the answers by cross-validation."""
    clips, keys = clips_with_keys("train")
    chromas, said = np.array([*map(mean_chroma, clips)]), keys.copy()
    groups = joined_groups([lead_artist(clip.artist) for clip in clips], np.arange(len(clips)))
    folds = assign_folds(keys // NOTES, groups)
    for held in (folds == fold for fold in np.unique(folds)):
        templates = fit(chromas[~held], keys[~held])
        said[held] = [templates.log_odds(chroma).argmax() for chroma in chromas[held]]
    return keys, {"Folds": [KEYS[number] for number in said]}


def held_out():
    """Return the true keys of the `valid` clips, and the answers of `classify` and of a Tagger."""
    clips, keys = clips_with_keys("valid")
    model = Model.load("light")
    return keys, {
        "`classify`": [classify([clip.read()], Analysis(model)).key for clip in clips],
        "Live, at the clip's end": [Tagger(model).feed(clip.read())[-1].key for clip in clips],
    }


def credit(key, answer):
    if not answer:
        return 0
    number = KEYS.index(answer)
    return CREDITS.get(((number - key) % NOTES, key // NOTES, number // NOTES), 0)


def steadiness(songs):
    """Return the number of songs, the key changes per song, and the share of time with a key."""
    changes, shown = [], []
    for audio in songs:
        keys = [e.key for e in Tagger("light").feed(audio) if e.type == "prediction"]
        changes.append(sum(a != b for a, b in pairwise(filter(None, keys))))
        shown.append(np.mean([bool(key) for key in keys]))
    return len(songs), f"{np.mean(changes):.2f}", f"{np.mean(shown):.0%}"


if __name__ == "__main__":
    dev = "--dev" in sys.argv
    keys, answers = by_folds() if dev else held_out()
    credits = {how: np.array([*map(credit, keys, said)]) for how, said in answers.items()}
    rows = [(how, percent(got == 1), f"{got.mean():.1%}") for how, got in credits.items()]
    material.table(("", "Exact", "By MIREX's weights"), rows)
    songs = [read_file(path) for path in material.whole_songs(dev=dev)]
    header = ("Songs", "Changes of key in each", "Time with a key")
    material.table(header, [steadiness(songs)])
