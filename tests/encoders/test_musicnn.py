import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from genrestream import Tagger
from genrestream.encoders import MUSICNN, weights
from genrestream.encoders.musicnn import log_mel
from genrestream.encoders.runner import Runner, shared_runner
from genrestream.sources.demo import four_on_the_floor, prelude

from tests.encoders.signals import signal
from tests.support import RATE, assert_refused, genrestream, hiss

# What the makers' TensorFlow graph gives for `signal`, by way of librosa's mel spectrogram.
EXPECTED = Path(__file__).with_name("tensorflow_embedding.json")


def test_telemetry_is_off_before_onnx_runtime_loads(tmp_path):
    stand_in = "import os; print(os.environ.get('ORT_DISABLE_TELEMETRY')); raise SystemExit"
    (tmp_path / "onnxruntime.py").write_text(stand_in)
    (tmp_path / MUSICNN.file_name).touch()
    env = os.environ | {"PYTHONPATH": str(tmp_path), "GENRESTREAM_WEIGHTS": str(tmp_path)}
    env.pop("ORT_DISABLE_TELEMETRY", None)
    assert genrestream("models", env=env).stdout == "1\n"


def test_running_an_encoder_does_not_load_onnx(installed, beat_wav):
    code = (
        "import sys, genrestream\n"
        "print(genrestream.classify(sys.argv[1], 'neural').model, 'onnx' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", code, beat_wav], text=True)
    assert output == "neural False\n"


def test_the_embedding_matches_tensorflows(installed):
    ours = shared_runner(MUSICNN).run(log_mel(signal(48_128)))
    np.testing.assert_allclose(ours, json.loads(EXPECTED.read_text()), atol=1e-3)


@pytest.fixture
def calls(installed, monkeypatch):
    """The network and the count of frames, for each patch that is heard."""
    calls, run = [], Runner.run
    monkeypatch.setattr(
        Runner, "run", lambda r, mel: calls.append((r, mel.shape[2])) or run(r, mel)
    )
    return calls


def test_the_network_rests_in_a_known_track_and_wakes_for_the_next(calls):
    tagger, track = Tagger("neural"), four_on_the_floor(128, 180)
    tagger.feed(track[: 60 * RATE])
    calls.clear()
    tagger.feed(track[60 * RATE :])
    assert 5 <= len(calls) <= 8  # of the 40 patches
    calls.clear()
    tagger.feed(prelude(15))
    assert len(calls) >= 3


def test_sources_share_the_weights_and_audio_passes_through_once(calls, beat):
    for _ in range(2):
        predictions = Tagger("neural").feed(beat[: 12 * RATE])
    assert [frames for _, frames in calls] == [155, 186, 186] * 2
    assert len({network for network, _ in calls}) == 1
    assert next(p.position for p in predictions if p.genre) < 3
    assert Tagger("neural").feed(hiss(6))[-1].state == "noise"


def test_models_get_makes_the_model_ready(wheel, beat_wav, tmp_path):
    env = os.environ | {"GENRESTREAM_WEIGHTS": str(tmp_path / "weights")}
    for command in ("listen", "classify"):
        refused = genrestream(command, beat_wav, "--model", "neural", env=env)
        assert_refused(refused, "genrestream models get neural")
    assert "models get neural" in genrestream("models", env=env).stdout
    assert_refused(genrestream("models", "get", "neural", "--from", beat_wav, env=env), "SHA-256")
    assert not (tmp_path / "weights").exists()
    assert "Pons" in genrestream("models", "get", "neural", "--from", wheel, env=env).stdout
    assert "models get neural" not in genrestream("models", env=env).stdout
    assert "BPM" in genrestream("classify", beat_wav, "--model", "neural", env=env).stdout


def test_the_download_works_where_there_is_no_pip(wheel, tmp_path):
    code = "import sys; sys.modules['pip'] = None; from genrestream.cli import run; run()"
    index = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(wheel.parent)}
    env = os.environ | index | {"GENRESTREAM_WEIGHTS": str(tmp_path)}
    subprocess.run([sys.executable, "-c", code, "models", "get", "neural"], env=env, check=True)
    assert [path.name for path in tmp_path.iterdir() if path.stat().st_size] == [MUSICNN.file_name]


def test_an_interruption_leaves_nothing_half_written(wheel, tmp_path, monkeypatch):
    def interrupted(descriptor):
        raise KeyboardInterrupt

    monkeypatch.setenv("GENRESTREAM_WEIGHTS", str(tmp_path))
    monkeypatch.setattr(os, "fsync", interrupted)
    with pytest.raises(KeyboardInterrupt):
        weights.install(MUSICNN, wheel)
    assert list(tmp_path.iterdir()) == []
