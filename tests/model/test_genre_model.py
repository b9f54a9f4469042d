import json
from pathlib import Path

import numpy as np
import pytest
from genrestream import GenrestreamError
from genrestream.model.catalogue import bundled_path
from genrestream.model.evidence import Certainty
from genrestream.model.gate import Gate
from genrestream.model.genre_model import Model
from genrestream.model.key import KeyTemplates
from genrestream.model.track_model import TrackModel
from hypothesis import given
from hypothesis import strategies as st

from tests.descriptors.reference import reference_signal
from tests.support import hiss, sine, texture_of

HERE = Path(__file__).parent


def rewritten(path, header=None, **arrays):
    with np.load(bundled_path("paper")) as original:
        text = json.dumps(json.loads(original["header"].tobytes()) | (header or {}))
        np.savez(path, **{**original, "header": np.frombuffer(text.encode(), np.uint8), **arrays})
    return path


def judged(model, samples):
    texture = texture_of(model.families, samples)
    columns = [texture.names.index(name) for name in model.descriptors]
    return model.judge(texture.describe()[columns], texture.steps)


@pytest.mark.parametrize("path", sorted(HERE.glob("format-*/*.npz")), ids=lambda path: path.stem)
def test_stored_models_keep_opening_and_keep_their_answers(path):
    """These files represent models that users trained with old releases. Never rewrite them."""
    expected = json.loads(path.with_name("answers.json").read_text())[path.stem]
    posterior = judged(Model.load(path), reference_signal())
    np.testing.assert_allclose([*posterior.scores, *posterior.embedding], expected, atol=5e-3)


def test_saving_a_loaded_model_changes_no_array(tmp_path):
    Model.load("light").save(tmp_path / "copy")
    with np.load(tmp_path / "copy") as copy, np.load(bundled_path("light")) as original:
        np.testing.assert_equal(dict(copy), dict(original))


@pytest.mark.parametrize("model_class", [Certainty, Gate, KeyTemplates, TrackModel])
def test_saving_an_auxiliary_model_changes_no_array(tmp_path, model_class):
    model_class.bundled().save(tmp_path / "copy")
    with np.load(tmp_path / "copy") as copy, np.load(bundled_path(model_class.kind)) as original:
        saved, bundled = (json.loads(file["header"].tobytes()) for file in (copy, original))
        assert (saved["kind"], saved["families"]) == (bundled["kind"], bundled["families"])
        np.testing.assert_equal({**copy, "header": None}, {**original, "header": None})


def test_a_stored_genre_that_reads_like_a_state_is_marked(tmp_path):
    stored = ["Silence", "noise", "Noise (genre)", "OFF AIR", "unsure", "noise rock", *"abcd"]
    model = Model.load(rewritten(tmp_path / "model.npz", {"genres": stored}))
    assert model.genres == (
        "Silence (genre)",
        "noise (genre) (genre)",
        "Noise (genre)",
        "OFF AIR (genre)",
        "unsure (genre)",
        *stored[5:],
    )
    np.testing.assert_array_equal(
        judged(model, hiss(5)).scores, judged(Model.load("paper"), hiss(5)).scores
    )


def test_the_bundled_models_are_small():
    assert sum(path.stat().st_size for path in bundled_path("gate").parent.glob("*.npz")) < 20e6


@pytest.mark.parametrize("name", ["light", "paper"])
@pytest.mark.parametrize(
    "samples",
    [sine(1000, 20), sine(50, 20) + sine(150, 20) / 3, hiss(20)],
    ids=["tone", "hum", "hiss"],
)
def test_even_without_the_gate_a_far_sound_is_not_sure(name, samples):
    model = Model.load(name)
    posterior = judged(model, samples)
    assert np.isfinite(posterior.embedding).all()
    assert posterior.scores.max() * posterior.familiarity < model.threshold


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"header": {"format": 4}}, "format 4 is unknown"),
        ({"header": {"families": {"paper": 9}}}, "version 9 of the descriptors 'paper'"),
        ({"header": {"genres": ["one", "two"]}}, "damaged"),
        ({"header": {"descriptors": ["paper.nothing"] * 19}}, "damaged"),
        ({"header": {"format": 2, "clouds": [[n] for n in (0, 2, 1, *range(3, 10))]}}, "damaged"),
        ({"map.width": np.array([np.nan], np.float32)}, "damaged"),
        ({"map.width": np.array([0], np.float32)}, "damaged"),
        ({"map.eigenvectors": np.zeros((10, 3), np.float32)}, "damaged"),
        ({"examples.counts": np.full(10, 1_000_000)}, "damaged"),
        ({"metric.mean": np.array([print] * 19)}, "damaged"),
        ({"padding": np.zeros(9_000_000)}, "larger than a model can be"),
    ],
)
def test_a_model_that_cannot_be_trusted_is_refused(tmp_path, changes, words):
    assert Model.load(rewritten(tmp_path / "intact.npz")).recipe == "paper"
    with pytest.raises(GenrestreamError, match=words):
        Model.load(rewritten(tmp_path / "model.npz", **changes))


@given(st.floats(0, 0.999))
def test_a_model_cut_off_anywhere_is_refused(tmp_path_factory, share):
    path, whole = tmp_path_factory.mktemp("cut") / "model", bundled_path("paper").read_bytes()
    path.write_bytes(whole[: int(share * len(whole))])
    with pytest.raises(GenrestreamError, match="damaged"):
        Model.load(path)
