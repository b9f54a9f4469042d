"""A model that starts from another."""

import csv
from dataclasses import replace

import numpy as np
import pytest
from genrestream import GenrestreamError
from genrestream.model.genre_model import Model
from genrestream.training.corpus import Track
from genrestream.training.dataset import load_dataset
from genrestream.training.evaluation import Answers
from genrestream.training.recipes import RECIPES, recipe_from_base

LIGHT = RECIPES["light"]


def described(tracks, conditions=LIGHT.conditions):
    return load_dataset(tracks, LIGHT.families, conditions)


def right(model, data):
    return np.mean(Answers.genres_of(model, data) == np.array(data.genres)[data.labels])


@pytest.fixture(scope="module")
def breaks(corpus):
    """Drum and bass, one clip for each artist."""
    with (corpus / "wide.csv").open(encoding="utf-8") as file:
        rows = [
            r for r in csv.DictReader(file) if (r["style"], r["split"]) == ("drum and bass", "dev")
        ]
    return [*{r["artist"]: Track(corpus / r["path"], "jungle", r["artist"]) for r in rows}.values()]


def test_a_genre_is_added_to_a_file_and_then_a_style(held_out_model, gtzan, breaks, tmp_path):
    base, others = Model.load(held_out_model), described(gtzan("valid")[::3], ())
    recipe_from_base(base, extends=True).train(described(breaks[:12])).save(tmp_path / "m")
    model = Model.load(tmp_path / "m")
    assert model.genres == tuple(sorted([*base.genres, "jungle"]))
    assert right(model, described(breaks[12:32], ())) >= 0.7
    assert right(model, others) >= right(base, others) - 0.05

    rock = [replace(clip, style="ours") for clip in gtzan("train", genre="rock")[:6]]
    again = recipe_from_base(model, extends=True).train(described([*rock, breaks[0]]))
    assert (again.genres, again.style_names) == (model.genres, {"rock": ["ours"]})
    assert len(again.clusters) == len(model.clusters) + 1
    assert sum(map(len, again.examples())) == sum(map(len, model.examples())) + 7


def test_what_is_borrowed_stands_in_for_copies_through_codecs(held_out_model, gtzan):
    """The borrowed metric moves less than one from scratch, for a window and its copy."""
    few = [clip for genre in ("blues", "pop", "rock") for clip in gtzan("train", genre=genre)[::8]]
    pairs = described(gtzan("train", genre="disco")[:10])

    def moved(recipe):
        model = recipe.train(described(few, ()))
        assert model.genres == ("blues", "pop", "rock")
        points = np.array([model.classifier.metric.project(row) for row in pairs.values])
        copies = pairs.twins >= 0
        return np.linalg.norm(points[copies] - points[pairs.twins[copies]], axis=1).mean()

    assert moved(recipe_from_base(Model.load(held_out_model), extends=False)) < 0.9 * moved(LIGHT)


def test_a_descriptor_that_stands_still_in_a_few_tracks_does_no_harm(
    held_out_model, gtzan, tmp_path
):
    few = described(
        [clip for genre in ("blues", "pop") for clip in gtzan("train", genre=genre)[:5]]
    )
    few.values[:, 3] = 0
    recipe_from_base(Model.load(held_out_model), extends=False).train(few).save(tmp_path / "m")
    assert right(Model.load(tmp_path / "m"), few) == 1


def test_a_model_without_training_statistics_says_so():
    with pytest.raises(GenrestreamError, match="has no training statistics"):
        recipe_from_base(Model.load("paper"), extends=True)
