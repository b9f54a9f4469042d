"""Whisper's encoder and the `deep` model, with the real weights."""

import csv
import json
import os
import re
import shutil
import threading
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import msgspec
import numpy as np
import onnxruntime
import pytest
from genrestream import GenrestreamError, Tagger
from genrestream.audio.decoding import read_file
from genrestream.descriptors import SETS
from genrestream.encoders import MUSICNN, WHISPER, weights, whisper
from genrestream.encoders.runner import Runner, shared_runner
from genrestream.encoders.whisper import build_graph
from genrestream.model.catalogue import bundled_path
from genrestream.model.genre_model import Model
from genrestream.sources.demo import four_on_the_floor, prelude
from genrestream.store.clips import Clips
from genrestream.store.corrections import OwnerLabel, correct
from genrestream.store.history import History
from genrestream.store.model_versions import ModelVersion, ModelVersions
from genrestream.store.records import Clip, Comparison
from genrestream.training.extraction import describe_track
from genrestream.training.recipes import DEFAULT_CONDITIONS
from genrestream.worker.clips import stored_window

from tests.encoders.signals import signal
from tests.servers import live, reply, with_ranges
from tests.store.histories import history_of
from tests.support import RATE, assert_refused, genrestream, sql, wait_for, write_wav

# What WhisperEncoder and WhisperFeatureExtractor of `transformers` 5.27 give for 5 s of `signal`:
# the hidden state after seven layers, with each frame normalised, averaged over time.
EXPECTED = np.array(json.loads(Path(__file__).with_name("transformers_output.json").read_text()))
HUB_PATH = f"/openai/whisper-small/resolve/{whisper.SOURCE.revision}/model.safetensors"


@pytest.fixture(scope="module")
def tensors(tmp_path_factory):
    try:
        return WHISPER.source.download(tmp_path_factory.mktemp("hub") / "part", lambda size: None)
    except GenrestreamError:
        pytest.skip("Hugging Face cannot be reached")


@pytest.fixture(scope="module")
def safetensors(tensors, tmp_path_factory):
    """Stands for the makers' file: our tensors as two runs, with one that we do not use between."""
    half, unused = len(tensors) // 2, 1_000_000
    table = {
        "model.encoder.conv1.weight": {"data_offsets": [0, half]},
        "model.encoder.layers.10.fc1.weight": {"data_offsets": [half, half + unused]},
        "model.encoder.layers.6.fc1.weight": {
            "data_offsets": [half + unused, len(tensors) + unused]
        },
    }
    header = json.dumps(table).encode()
    parts = [len(header).to_bytes(8, "little"), header, tensors[:half], bytes(unused)]
    path = tmp_path_factory.mktemp("makers") / "model.safetensors"
    path.write_bytes(b"".join([*parts, tensors[half:]]))
    return path


@pytest.fixture(scope="module")
def weights_folder(wheel, safetensors, tmp_path_factory):
    """As an offline machine gets them."""
    env = os.environ | {"GENRESTREAM_WEIGHTS": str(folder := tmp_path_factory.mktemp("deep"))}
    first = genrestream("models", "get", "default", "--from", safetensors, env=env)
    assert "OpenAI" in first.stdout and f"also needs {wheel.name}" in first.stdout
    assert genrestream("models", "get", "default", "--from", wheel, env=env).returncode == 0
    return folder


@pytest.fixture
def deep(weights_folder, monkeypatch):
    monkeypatch.setenv("GENRESTREAM_WEIGHTS", str(weights_folder))


@pytest.fixture
def upgraded(machine, weights_folder):
    """A machine that has only the weights of musicnn."""
    Path(machine["GENRESTREAM_WEIGHTS"]).mkdir()
    shutil.copy(weights_folder / MUSICNN.file_name, machine["GENRESTREAM_WEIGHTS"])
    return machine


@pytest.fixture
def patches(deep, monkeypatch):
    """Gains an entry for each patch that Whisper hears."""
    heard, run = [], Runner.run

    def counted(runner, features):
        heard.extend([features.shape[-1]] * (runner is shared_runner(WHISPER)))
        return run(runner, features)

    monkeypatch.setattr(Runner, "run", counted)
    return heard


def predictions_of(events):
    return [event for event in events if event.type == "prediction"]


def test_the_output_matches_that_of_transformers(tensors, deep):
    features = whisper.log_mel(signal(5 * RATE))
    session = onnxruntime.InferenceSession(build_graph(tensors, quantised=False))
    (exact,) = session.run(None, {"patch": features})
    np.testing.assert_allclose(exact.ravel(), EXPECTED, atol=2e-3)
    error = shared_runner(WHISPER).run(features) - EXPECTED
    assert np.linalg.norm(error) < 0.1 * np.linalg.norm(EXPECTED)


def test_a_broken_download_resumes_and_takes_only_our_tensors(upgraded, station, safetensors):
    content, sent = safetensors.read_bytes(), []

    def mirror(request):
        start, last = map(int, re.findall(r"\d+", request.headers["Range"]))
        if last - start > 10**6 and not any(size > 10**6 for size in sent):  # it breaks off once
            head = f"HTTP/1.0 206 OK\r\nContent-Length: {last + 1 - start}\r\n\r\n"
            sent.append(request.wfile.write(head.encode() + content[start : start + 50 * 10**6]))
        else:
            sent.append(last + 1 - start)
            with_ranges(content)(request)

    station.add(HUB_PATH, mirror)
    broken = genrestream("models", "get", "default", env=upgraded)
    assert broken.returncode == 1 and "could not download model.safetensors" in broken.stderr
    assert "OpenAI" in genrestream("models", "get", "default", env=upgraded).stderr
    assert sum(sent) == pytest.approx(WHISPER.download_bytes, abs=200_000)
    assert not list(Path(upgraded["GENRESTREAM_WEIGHTS"]).glob("*.partial"))
    assert "already" in genrestream("models", "get", "default", env=upgraded).stdout


@pytest.mark.parametrize("content", [b"", b"<html>Sign in</html>", b"\2\0\0\0\0\0\0\0[]", None])
def test_another_file_is_refused(upgraded, station, safetensors, tmp_path, content):
    if content is None:  # the right table, and wrong tensors
        content = safetensors.read_bytes()[:-1] + b"!"
    (file := tmp_path / "model.safetensors").write_bytes(content)
    assert_refused(genrestream("models", "get", "deep", "--from", file, env=upgraded), "is not the")
    station.add(HUB_PATH, with_ranges(content))
    assert genrestream("models", "get", "deep", env=upgraded).returncode == 1
    left = Path(upgraded["GENRESTREAM_WEIGHTS"]).glob("whisper*")
    assert [file.name for file in left if file.stat().st_size] == []


def test_a_daemon_listens_during_the_download_and_switches_without_a_gap(
    upgraded, station, safetensors, listen, beat_mp3, tmp_path
):
    release, mirror = threading.Event(), with_ranges(safetensors.read_bytes())
    station.add(HUB_PATH, lambda request: release.wait(120) and mirror(request))
    url = station.add("/live", live(beat_mp3))
    daemon = listen(f"fm={url}", env=upgraded | {"HF_HUB_DOWNLOAD_TIMEOUT": "120"})
    daemon.expect(state="music")
    assert daemon.json("/healthz")["encoder_share"] is None
    release.set()
    wait_for(lambda: daemon.json("/healthz")["encoder_share"], 240)
    assert daemon.logged("the default model is now deep")
    assert re.search(r'encoded_audio_seconds_total{source="fm"} [1-9]', daemon.get("/metrics")[1])
    assert [model["sources"] for model in daemon.json("/api/models")["models"]] == [["fm"]]
    assert daemon.stop() == 0
    assert [request.path for request in station.requests].count("/live") == 1
    assert all(b["position"] - a["position"] < 0.6 for a, b in pairwise(daemon.seen()))
    assert sql(tmp_path / "data/history.sqlite", "SELECT model FROM segments")[-1] == ("deep",)


def test_a_daemon_switches_when_another_command_installs_the_weights(
    upgraded, station, safetensors, listen, beat_mp3
):
    station.add(HUB_PATH, reply(status=403))
    daemon = listen(f"fm={station.add('/live', live(beat_mp3))}", env=upgraded)
    wait_for(lambda: daemon.logged("using `neural`"))
    assert genrestream("models", "get", "deep", "--from", safetensors, env=upgraded).returncode == 0
    wait_for(lambda: daemon.logged("the default model is now deep"), 120)


def test_a_file_falls_back_to_neural_when_the_hub_is_out_of_reach(upgraded, station, beat_wav):
    station.add(HUB_PATH, reply(status=403))
    result = genrestream("classify", beat_wav, "--json", env=upgraded)
    assert json.loads(result.stdout)["model"] == "neural"
    assert "using `neural`" in result.stderr and "HTTP 403" in result.stderr


def test_a_few_patches_do_for_a_song_and_the_next_gets_its_own(patches):
    tagger = Tagger()
    assert tagger.model.name == "deep"
    tagger.feed(four_on_the_floor(128, 180))
    assert 10 <= len(patches) <= 13 and set(patches) <= {499, 500}
    patches.clear()
    tagger.feed(prelude(15))
    assert len(patches) >= 2


def test_without_patches_it_answers_as_neural_does(patches, clip):
    audio = np.concatenate([read_file(clip(genre)) for genre in ("rock", "hiphop")])
    starved, neural = Tagger("deep", defer_encoder=True), Tagger("neural")
    pairs = [*zip(*(predictions_of(t.feed(audio)) for t in (starved, neural)), strict=True)]
    assert patches == [] and starved.encoder_need > 0
    for ours, theirs in pairs:
        assert (ours.genre, ours.sure) == (theirs.genre, theirs.sure)
        assert ours.confidence == pytest.approx(theirs.confidence, abs=0.002)
    # Its place is shown on the same map as the answers that have patches.
    heard = predictions_of(Tagger("deep").feed(audio))[-1].embedding
    assert np.corrcoef(pairs[-1][0].embedding, heard)[0, 1] > 0.7


def test_a_patch_that_comes_after_its_track_has_ended_is_dropped(deep, beat):
    tagger = Tagger("deep", defer_encoder=True)
    tagger.set_title("A - Beat")
    tagger.feed(beat)
    late = tagger.take_patch()
    tagger.set_title("A - Prelude")
    tagger.feed(prelude(9))
    late.deliver(late.encode())
    tagger.feed(prelude(10)[9 * RATE :])
    assert np.isnan(tagger.texture.describe()[-1])
    prompt = tagger.take_patch()
    prompt.deliver(prompt.encode())
    tagger.feed(prelude(11)[10 * RATE :])
    assert np.isfinite(tagger.texture.describe()).all()


def test_the_track_with_fewer_patches_needs_the_next_one_more(deep, beat):
    served, starved = (Tagger("deep", defer_encoder=True) for _ in range(2))
    for second in range(40):
        for tagger in (served, starved):
            tagger.feed(beat[second * RATE : (second + 1) * RATE])
        if served.encoder_need and second < 16:
            served.take_patch()
    assert starved.encoder_need > served.encoder_need > 0


def test_a_file_in_a_daemon_gives_the_same_answers_at_any_speed(deep, clip, tmp_path):
    audio = np.concatenate([read_file(clip(genre)) for genre in ("pop", "reggae")])
    path = write_wav(tmp_path / "a.wav", audio)

    def answers(speed, model="deep"):
        options = ("--speed", speed, "--model", model, "--json", "--port", 0)
        events = map(json.loads, genrestream("listen", path, *options).stdout.splitlines())
        return [(e["position"], e["scores"]) for e in events if e["type"] == "prediction"]

    fast = answers(1000)
    assert len(fast) >= 119 and fast == answers(20) != answers(1000, "neural")


def test_only_one_copy_of_a_training_track_goes_through_the_encoder(patches, clip):
    description = describe_track(clip("blues"), SETS["deep"], DEFAULT_CONDITIONS)
    assert len(patches) == 4 + 2
    values, copies = description.values["whisper"], description.twins >= 0
    differs = (values[copies] != values[description.twins[copies]]).any(axis=1)
    assert np.isfinite(values).all() and differs.mean() == 1 / len(DEFAULT_CONDITIONS)


def test_a_trained_model_names_its_weights_and_answers_without_patches(deep, gtzan, tmp_path):
    genres = ("classical", "metal")
    rows = [f"{c.path},{c.label}" for genre in genres for c in gtzan("train", genre=genre)[::9][:5]]
    (listed := tmp_path / "list.csv").write_text("\n".join(["path,label", *rows]))
    assert genrestream("train", listed, "-o", tmp_path / "own.npz").returncode == 0
    with np.load(tmp_path / "own.npz") as file:
        needed = json.loads(file["header"].tobytes())["weights"]
    assert needed == {"musicnn": MUSICNN.sha256, "whisper": WHISPER.sha256}
    for genre, deferred in zip(genres, (False, True), strict=True):
        audio = read_file(gtzan("valid", genre=genre)[0].path)
        tagger = Tagger(tmp_path / "own.npz", defer_encoder=deferred)
        assert predictions_of(tagger.feed(audio))[-1].genre == genre


def test_corrections_that_neural_heard_teach_deep(deep, corpus, tmp_path):
    with (corpus / "wide.csv").open(encoding="utf-8") as file:
        folk = [r for r in csv.DictReader(file) if (r["label"], r["split"]) == ("folk", "dev")]
    files = [corpus / row["path"] for row in {row["artist"]: row for row in folk}.values()]
    taught, unheard = files[::2], files[1::2]
    rows = [("fm", 1e9 + 600 * n, 4, "pop?", f"Artist {n} - Song") for n in range(len(taught))]
    clips = Clips(path := history_of(tmp_path / "h", *rows))
    for n, track in enumerate(taught):
        (tagger := Tagger("neural")).feed(read_file(track))
        window = msgspec.msgpack.encode(stored_window(tagger.texture, tagger.texture.heard))
        clips.add([Clip(f"s{n}", "fm", 0, 0, b"", window)], 1e9)
    with History.changing(path) as opened:
        correct(opened, [f"s{n}" for n in range(len(rows))], OwnerLabel("music", "folk"))
    output = tmp_path / "taught.npz"
    result = genrestream("train", "--extend", "deep", "--corrections", "--file", path, "-o", output)
    assert f"from {len(taught)} tracks" in result.stdout, result.stderr
    answers = genrestream("classify", *unheard, "--model", output, "--json").stdout.splitlines()
    assert np.mean([json.loads(answer)["genre"] == "folk" for answer in answers]) > 0.3


def test_a_model_that_was_taught_on_neural_stays_in_use(
    upgraded, safetensors, listen, station, beat_mp3, tmp_path
):
    station.add(HUB_PATH, with_ranges(safetensors.read_bytes()))
    neural, history = Model.load("neural"), tmp_path / "data/history.sqlite"
    genres = tuple(genre.replace("electronic", "electronica") for genre in neural.genres)
    replace(neural, genres=genres).save(taught := tmp_path / "taught.npz")
    lessons = ModelVersions(history_of(history))
    lessons.add(
        "neural", "old", ModelVersion(0, [1], [], Comparison(0, 0, 0, 1)), taught.read_bytes()
    )
    lessons.use("neural", "old")
    source = f"fm={station.add('/live', live(beat_mp3))}"
    daemon = listen(source, env=upgraded)
    wait_for(lambda: daemon.logged("the default model is now deep"), 240)
    daemon.expect(genre="electronica", after=len(daemon.events))
    (listed,) = daemon.json("/api/models")["models"]
    assert (listed["id"], listed["sources"], listed["lesson"] is None) == ("deep", ["fm"], False)
    assert daemon.json("/healthz")["encoder_share"] is None
    with daemon.connect() as client:
        assert json.loads(client.recv(60))["models"] == {"fm": "neural+corrections"}
    assert daemon.send("PUT", "/api/models/deep", {"lesson": None})[0] == 200
    daemon.expect(genre="electronic")
    assert daemon.stop() == 0
    listen(source, env=upgraded).expect(genre="electronic")  # the owner's choice holds


def test_a_model_that_needs_other_weights_is_refused(tmp_path):
    with np.load(bundled_path("deep")) as original:
        header = json.loads(original["header"].tobytes())
        header["weights"]["whisper"] = "0" * 64
        text = np.frombuffer(json.dumps(header).encode(), np.uint8)
        np.savez(tmp_path / "other.npz", **{**original, "header": text})
    with pytest.raises(GenrestreamError, match="other weights"):
        Model.load(tmp_path / "other.npz")
    assert not weights.is_installed(WHISPER)  # loading a model needs no weights
