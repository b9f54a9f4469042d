"""Models and gates that have not heard a third of the `dev` artists, for fitting on those.

A model is too sure of music that it was trained on. So whatever is fitted to a model's answers
is fitted to those of the fold that held the artist out.
"""

import hashlib
import zlib
from functools import cache

import gate
import material
from genrestream.common.files import cache_folder
from genrestream.model.catalogue import bundled_path
from genrestream.model.gate import Gate
from genrestream.model.genre_model import Model
from genrestream.training.grouping import lead_artist
from genrestream.training.recipes import RECIPES
from study import Study

FOLDS = (0, 1, 2)
TEST = "test"  # the fold whose models have heard all of `dev`


def fold_of(clip):
    name = lead_artist(clip.artist) or clip.path.name
    return TEST if clip.split == "test" else zlib.crc32(b"fold " + name.encode()) % len(FOLDS)


def held_out(fold):
    return [clip for clip in material.clips() if fold_of(clip) == fold]


@cache
def model_of(recipe, fold):
    path = _cached(recipe, fold)
    if not path.exists():
        RECIPES[recipe].train(_known(recipe, fold)[0]).save(path)
    return Model.load(path)


@cache
def gate_of(fold):
    path = _cached("gate", fold)
    if not path.exists():
        others = [c for c in material.clips() if not c.is_music and fold_of(c) not in (fold, TEST)]
        gate.train([*_known("light", fold)[1], *others]).save(path)
    return Gate.load(path)


def _known(recipe, fold):
    """Return the dataset and the clips that a fold learns from."""
    study = _study(recipe)
    known = study.apart_from([fold_of(clip) == fold for clip in study.dev_clips])
    return study.dev_data.subset(known), study.dev_clips[known]


@cache
def _study(recipe):
    return Study(RECIPES[recipe], dev=False)


def _cached(name, fold):
    """A change to a bundled file means that its recipe has changed, so the folds start again."""
    digest = hashlib.sha256(bundled_path(name).read_bytes()).hexdigest()[:12]
    (cache_folder() / "folds").mkdir(exist_ok=True)
    return cache_folder() / "folds" / f"{name}-{digest}-{fold}.npz"
