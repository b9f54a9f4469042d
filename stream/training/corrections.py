"""Trains a model on the owner's genre corrections, and compares it with the model in use."""

import os
import time
from collections import Counter
from collections.abc import Sequence
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from ..descriptors import TEXTURE_STEPS
from ..errors import GenrestreamError
from ..model.genre_model import Model
from ..store.corrections import CorrectionExample, teaching_examples
from ..store.history import History
from ..store.model_versions import ModelVersion, TeachingResult, TeachingTask
from ..store.records import Comparison, StoredWindow
from ..store.songs import artist_in
from .corpus import LEAST_TRACKS, MOST_GENRES, usual_spellings
from .dataset import Dataset, LiveWindows, is_trainable, live_dataset
from .evaluation import Answers
from .grouping import FOLDS, joined_groups
from .inheritance import required_stats
from .recipes import Recipe, recipe_from_base

MOST_OTHER_MUSIC = 2_000  # of the base model's examples, for measuring how two models agree


class Corrections(NamedTuple):
    """The usable corrections as a dataset, and messages about those that were left out."""

    data: Dataset
    numbers: list[int]  # the correction's number, for each track in `data`
    left_out: list[str]


def read_corrections(
    stored: Sequence[CorrectionExample], recipe: Recipe, *, alone: bool
) -> Corrections:
    """Turn stored corrections into training data for a recipe.

    `alone` means that the corrections are the only new training data, so a new genre with too few
    corrections is left out. Raises GenrestreamError if no correction can be used.
    """
    known = recipe.genres(())
    genres = usual_spellings((example.genre for example in stored), known)
    styles = usual_spellings((e.style or "" for e in stored), (n.style for n in recipe.known))
    tracks, left_out = {}, []
    for number, genre, style, song, descriptors in stored:
        window = msgspec.msgpack.decode(descriptors, type=StoredWindow)
        if genres[genre] and is_trainable(window, recipe.families):
            name, artist = f"correction {number}", artist_in(song)
            tracks[number] = LiveWindows(name, genres[genre], styles[style or ""], artist, [window])
    if unusable := len(stored) - len(tracks):
        left_out.append(
            f"{unusable} lack descriptors that `{recipe.name}` needs: "
            f"extend the model that was in use when they played"
        )
    new = Counter(track.label for track in tracks.values() if track.label not in known)
    room = dict(new.most_common(max(MOST_GENRES - len(known), 0)))
    if few := [g for g in new if alone and room.get(g, 0) < LEAST_TRACKS]:
        listed = ", ".join(f"{genre} ({new[genre]})" for genre in few)
        need = f"a model takes {MOST_GENRES} genres, and " * (len(room) < len(new))
        left_out.append(f"{need}a new genre needs {LEAST_TRACKS} corrections: {listed}")
        tracks = {number: track for number, track in tracks.items() if track.label not in few}
    if not tracks:
        advice = left_out or ["first confirm or change some tracks' genres on the desk"]
        raise GenrestreamError(f"no corrections can be used yet: {'; '.join(advice)}")
    return Corrections(live_dataset([*tracks.values()], recipe.families), [*tracks], left_out)


def teach_model(task: TeachingTask) -> TeachingResult:
    """Train the new model version that a daemon has asked for, from all corrections in a history.

    Raises GenrestreamError if no correction can be used.
    """
    recipe = recipe_from_base(Model.parse(task.base, "that is taught"), extends=True)
    with History.reading(Path(os.fsdecode(task.history))) as history:
        data, numbers, left_out = read_corrections(teaching_examples(history), recipe, alone=True)
    new, present = recipe.train(data), Model.parse(task.present, "in use")
    comparison = compare_models(recipe, data, ~np.isin(numbers, task.learned), present, new)
    new.write(file := BytesIO())
    return TeachingResult(ModelVersion(time.time(), numbers, left_out, comparison), file.getvalue())


def compare_models(
    recipe: Recipe, data: Dataset, judged: np.ndarray, present: Model, new: Model
) -> Comparison:
    """Count how often the present model and a retrained one are right on the `judged` tracks.

    `judged` is a mask of the tracks in `data`. For a fair test, each track is classified by a model
    that was trained without that track's artist. `new` is used only to measure how often it agrees
    with `present` on the base model's examples.
    """
    true_genres = np.array(data.genres)[data.labels]
    groups = np.unique(joined_groups(data.artists, data.recordings), return_inverse=True)[1]
    folds, right = groups % FOLDS, np.zeros(2, int)
    for fold in np.unique(folds[judged]):
        tested, others = judged & (folds == fold), data.subset(folds != fold)
        taught = recipe.train(others.without_empty_genres()) if len(others.labels) else recipe.base
        assert taught
        for side, model in enumerate((present, taught)):
            answers = Answers.genres_of(model, data.subset(tested))
            right[side] += np.sum(answers == true_genres[tested])
    agreement = _agreement(recipe, present, new)
    return Comparison(int(judged.sum()), int(right[0]), int(right[1]), agreement)


def _agreement(recipe: Recipe, *models: Model) -> float:
    """Return the share of the base model's examples for which the models name the same genre."""
    assert recipe.base
    known = required_stats(recipe.base).examples
    known = known[:: -(-len(known) // MOST_OTHER_MUSIC)]
    columns = {name: column for column, name in enumerate(recipe.base.descriptors)}
    answers = [
        [
            model.genres[model.judge(values, TEXTURE_STEPS).scores.argmax()]
            for values in known.take([columns[name] for name in model.descriptors], axis=1)
        ]
        for model in models
    ]
    return round(sum(len({*genres}) == 1 for genres in zip(*answers, strict=True)) / len(known), 3)
