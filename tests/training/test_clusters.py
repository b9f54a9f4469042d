"""A `style` column reaches every output."""

import csv
import json
import socket
from dataclasses import replace

import numpy as np
import pytest
from genrestream.audio.decoding import read_file
from genrestream.model.genre_model import Model
from genrestream.tagging import classify
from genrestream.tagging.analysis import Analysis
from genrestream.training.dataset import load_dataset
from genrestream.training.recipes import RECIPES
from pythonosc.osc_message import OscMessage

from tests.outputs.brokers import broker, payloads
from tests.servers import live
from tests.support import encoded, free_port, genrestream, wait_for

CRATES = {"classical": ("quiet", ""), "metal": ("loud", "guitars"), "hiphop": ("loud", "beats")}


@pytest.fixture(scope="module")
def model(gtzan, tmp_path_factory):
    folder = tmp_path_factory.mktemp("styles")
    rows = [
        (clip.path, *CRATES[genre], clip.artist)
        for genre in CRATES
        for clip in gtzan("train", genre=genre)[::3]
    ]
    rows += [(gtzan("train", genre="metal")[1].path, "loud", "too rare", "")]
    with (folder / "list.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("path", "label", "Style", "artist"), *rows])
    result = genrestream("train", folder / "list.csv", "-o", folder / "styles.npz")
    assert result.returncode == 0, result.stderr
    return folder / "styles.npz"


def test_it_names_the_styles_of_artists_that_it_has_not_heard(model, gtzan):
    loaded = Model.load(model)
    assert loaded.genres == ("loud", "quiet")
    assert {cluster.style for cluster in loaded.clusters} == {"guitars", "beats", None}
    for genre, (label, style) in CRATES.items():
        clips = gtzan("valid", genre=genre)[::2]
        answers = [classify([read_file(clip.path)], Analysis(loaded)) for clip in clips]
        assert np.mean([(a.genre, a.style or "") == (label, style) for a in answers]) >= 0.7


def test_tracks_without_a_style_do_not_get_their_genres_only_one(gtzan):
    def tracks(split):
        return [
            replace(clip, label=label, style="beats" * (style == "beats"))
            for genre, (label, style) in CRATES.items()
            for clip in gtzan(split, genre=genre)[::3]
        ]

    recipe = RECIPES["light"]
    model = recipe.train(load_dataset(tracks("train"), recipe.families, recipe.conditions))
    answers = {t: classify([read_file(t.path)], Analysis(model)) for t in tracks("valid")}
    styles = [track.style for track, answer in answers.items() if answer.style_sure]
    assert len(styles) >= 4 and set(styles) == {"beats"}


def test_commands_on_files_give_the_style(model, clip):
    def output(*command):
        return genrestream(*command, clip("metal"), "--model", model).stdout

    for command in ("classify", "timeline"):
        answer = json.loads(output(command, "--json"))
        assert (answer["genre"], answer["style"], answer["style_sure"]) == ("loud", "guitars", True)
        assert "loud (guitars)" in output(command)
    (row,) = csv.DictReader(output("timeline", "--csv").splitlines())
    assert (row["label"], row["style"]) == ("loud", "guitars")


def test_every_output_of_a_daemon_gives_the_style(model, clip, listen, station, tmp_path):
    audio = encoded(clip("metal"), "-ar 44100 -b:a 128k -id3v2_version 0 -write_xing 0 -f mp3")
    url, port = station.add("/live", live(audio, burst=160_000)), free_port()
    (tmp_path / "c.toml").write_text('text_file = {path = "now.txt", template = "{label}/{style}"}')
    with broker(port) as messages, socket.socket(type=socket.SOCK_DGRAM) as osc:
        osc.bind(("127.0.0.1", 0))
        osc.settimeout(60)
        outputs = ("--mqtt", f"mqtt://127.0.0.1:{port}", "--osc", osc.getsockname()[1])
        daemon = listen(f"fm={url}", "--model", model, "--config", tmp_path / "c.toml", *outputs)
        daemon.expect(style="guitars", style_sure=True)
        wait_for(lambda: '"style":"guitars"' in str(payloads(messages, "fm/state")))
        wait_for(lambda: (tmp_path / "now.txt").read_text() == "loud/guitars")
        while (message := OscMessage(osc.recv(1024))).params != ["guitars"]:
            pass
        assert message.address == "/genrestream/style"
        assert daemon.json("/now?source=fm")["style"] == "guitars"
        assert 'genrestream_style{source="fm",style="guitars"} 1' in daemon.get("/metrics")[1]
        daemon.stop()
    history = ("history", "--file", tmp_path / "data/history.sqlite", "--since", "2020-01-01")
    stored = json.loads(genrestream(*history, "--json").stdout)["segments"][0]
    assert (stored["label"], stored["style"], stored["style_sure"]) == ("loud", "guitars", True)
    assert "loud (guitars)" in genrestream(*history).stdout
