"""Trains and caches models and gates that each leave out a third of the `dev` artists.

A model is overconfident on the music that it was trained on. Anything that is fitted to a model's
answers must therefore use the model of the fold that left the artist out.
"""

import hashlib
import zlib
from functools import cache

import gate
import material
import numpy as np
from genrestream import Tagger
from genrestream.common.files import cache_folder
from genrestream.model.catalogue import bundled_path
from genrestream.model.gate import Gate
from genrestream.model.genre_model import Model
from genrestream.tagging import classify
from genrestream.tagging.analysis import Analysis
from genrestream.tagging.whole_file import TooShortError
from genrestream.training.grouping import lead_artist
from genrestream.training.recipes import RECIPES
from replay import replay
from study import Study

FOLDS = (0, 1, 2)
TEST = "test"  # the fold of the `test` clips, whose models are trained on all of `dev`


def fold_of(clip):
    """Return the fold that leaves this clip's artist out of training."""
    name = lead_artist(clip.artist) or clip.path.name
    return TEST if clip.split == "test" else zlib.crc32(b"fold " + name.encode()) % len(FOLDS)


def held_out(fold):
    return [clip for clip in material.clips() if fold_of(clip) == fold]


@cache
def model_of(recipe, fold):
    """Return the recipe's model that was trained without this fold, from the cache if possible."""
    path = _cached(recipe, fold)
    if not path.exists():
        RECIPES[recipe].train(_known(recipe, fold)[0]).save(path)
    return Model.load(path)


@cache
def gate_of(fold):
    """Return the gate that was trained without this fold, from the cache if possible."""
    path = _cached("gate", fold)
    if not path.exists():
        others = [c for c in material.clips() if not c.is_music and fold_of(c) not in (fold, TEST)]
        gate.train([*_known("light", fold)[1], *others]).save(path)
    return Gate.load(path)


class Listener:
    """A model and a gate, which together are small enough to send to other processes."""

    def __init__(self, model, shared_gate):
        self.model, self.gate = model, shared_gate

    def answer(self, samples):
        """Return what `classify` answers for the audio, repeating audio that is too short."""
        try:
            return classify([samples], Analysis(self.model, self.gate))
        except TooShortError:  # the gate took a short sound for music
            return classify([np.tile(samples, 8)], Analysis(self.model, self.gate))

    def live(self, samples):
        """Return the predictions and the segments that a Tagger gives for the audio."""
        return replay(Tagger(self.model, gate=self.gate), samples)


@cache
def listener_of(study):
    """Return a Listener that was trained on nothing that the study scores.

    A `dev` study is for trying a changed recipe, so its model is always trained afresh. So is a
    recipe with no bundled file. Other studies use the cached model and gate of the TEST fold.
    """
    name = study.recipe.name
    is_cached = not study.dev and bundled_path(name).exists()
    model = model_of(name, TEST) if is_cached else study.recipe.train(study.data)
    return Listener(model, _dev_gate(frozenset(study.known)) if study.dev else gate_of(TEST))


@cache
def _dev_gate(music):
    """Return a gate trained on this music, and on the speech and noise of `train`."""
    clips = material.clips()
    return gate.train([c for c in clips if c in music or (not c.is_music and c.split == "train")])


def _known(recipe, fold):
    """Return the dataset and the clips that a fold's models are trained on."""
    study = _study(recipe)
    known = study.apart_from([fold_of(clip) == fold for clip in study.dev_clips])
    return study.dev_data.subset(known), study.dev_clips[known]


@cache
def _study(recipe):
    return Study(RECIPES[recipe], dev=False)


def _cached(name, fold):
    """Return a fold's cache path. It depends on the bundled file, which changes with its recipe."""
    digest = hashlib.sha256(bundled_path(name).read_bytes()).hexdigest()[:12]
    (cache_folder() / "folds").mkdir(exist_ok=True)
    return cache_folder() / "folds" / f"{name}-{digest}-{fold}.npz"
