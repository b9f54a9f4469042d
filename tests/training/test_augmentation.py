"""Augmentation makes a model ignore the codec that its training tracks went through."""

from dataclasses import replace

import numpy as np
import pytest
from genrestream.audio.decoding import read_file
from genrestream.tagging import classify
from genrestream.tagging.analysis import Analysis
from genrestream.training.dataset import load_dataset
from genrestream.training.recipes import RECIPES

from tests.support import ffmpeg

OPUS = ("-c:a", "libopus", "-application", "lowdelay", "-frame_duration", 60, "-b:a", "19k")


@pytest.fixture
def as_opus(tmp_path):
    def convert(clip):
        ffmpeg("-i", clip.path, *OPUS, path := tmp_path / f"{clip.path.stem}.opus")
        return replace(clip, path=path)

    return convert


def test_a_library_with_a_codec_for_each_genre_teaches_the_genres(gtzan, as_opus):
    """Each held-out clip is heard in both codecs. Learning from the files alone is the control."""
    country, disco = (gtzan("train", genre=genre)[::3] for genre in ("country", "disco"))
    library = [*map(as_opus, country), *disco]
    unheard = [clip for genre in ("country", "disco") for clip in gtzan("valid", genre=genre)[::2]]
    pairs = [(read_file(as_opus(clip).path), read_file(clip.path)) for clip in unheard]
    is_country = np.array([clip.label == "country" for clip in unheard])

    def effects(recipe):
        """How far the score of country follows the codec, and how far the genre."""
        model = recipe.train(load_dataset(library, recipe.families, recipe.conditions))
        heard = [[classify([audio], Analysis(model)) for audio in pair] for pair in pairs]
        scores = np.array([[answer.scores["country"] for answer in pair] for pair in heard])
        return np.subtract(*scores.T).mean(), scores[is_country].mean() - scores[~is_country].mean()

    codec, genre = effects(RECIPES["light"])
    control, _ = effects(replace(RECIPES["light"], conditions=()))
    assert abs(codec) < control / 2 and genre > 0.2, (codec, genre, control)
