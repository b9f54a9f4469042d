"""Stations become a model."""

import json
import os
import signal
import subprocess

import numpy as np
import pytest
from genrestream.audio.decoding import read_file
from genrestream.model.genre_model import Model
from genrestream.tagging import classify
from genrestream.tagging.analysis import Analysis
from genrestream.training.radio.listener import Sampler

from tests.servers import broadcast, radio_browser, running
from tests.support import (
    GENRESTREAM,
    RATE,
    assert_refused,
    encoded,
    genrestream,
    silence,
    sql,
    wait_for,
    write_wav,
)


@pytest.fixture(scope="module")
def recordings(gtzan, corpus, tmp_path_factory):
    """Two stations of each genre. Each plays six songs, one twice, with a jingle and talk."""
    folder, talk = tmp_path_factory.mktemp("radio"), next(corpus.glob("speech/broadcast/allison.*"))
    jingle = read_file(gtzan("train", genre="disco")[0].path)[: 14 * RATE]
    arguments = []
    for genre in ("classical", "metal"):
        for number in (0, 1):
            clips = gtzan("train", genre=genre)[number * 20 :: 3][:6]
            songs = [read_file(clip.path) for clip in [*clips, clips[0]]]
            stray = [read_file(gtzan("train", genre="hiphop")[0].path)] * (not arguments)
            parts = [*songs[:2], jingle, *songs[2:4], read_file(talk), *stray, jingle, *songs[4:]]
            audio = np.concatenate([piece for part in parts for piece in (part, silence(2.5))])
            arguments.append(f"{genre}={write_wav(folder / f'{genre}{number}.wav', audio)}")
    return arguments


def test_it_learns_the_songs_and_nothing_else(recordings, clip, tmp_path):
    result = genrestream("learn", *recordings, "-o", tmp_path / "m", "--json")
    scores = json.loads(result.stdout)["labels"]
    assert 10 <= scores["metal"]["tracks"] <= 12 and scores["classical"]["tracks"] <= 13
    assert scores["classical"]["off_format"] >= 1
    assert scores["metal"]["right"] >= scores["metal"]["held_out"] - 1 >= 9
    for genre in scores:
        answer = classify([read_file(clip(genre))], Analysis(Model.load(tmp_path / "m")))
        assert (answer.genre, answer.sure) == (genre, True)

    # What it has heard also serves another label, with no more listening.
    (tmp_path / "m").unlink()
    renamed = recordings[3].replace("metal=", "Metal: thrash=")
    result = genrestream("learn", renamed, "-o", tmp_path / "m", "--for", 0, "--extend", "default")
    assert "unknown: it has one station" in result.stdout
    assert Model.load(tmp_path / "m").style_names["metal"] == ["thrash"]


def test_it_finds_stations_and_outlasts_an_outage_and_ctrl_c(station, clip, tmp_path):
    def one_song(genre):
        """Each connection gets the same song, and then is cut off."""
        song = encoded(clip(genre), "-t 29 -id3v2_version 0 -write_xing 0 -f mp3")
        return broadcast(song, hang_up=True)

    listed = [
        {"name": "Dead", "url": station.url + "/dead", "tags": "doom", "votes": 9},
        {"name": "Doom FM 128k", "url": station.add("/doom", one_song("metal")), "tags": "doom"},
        {"name": "Doom FM 64k", "url": station.add("/low", one_song("metal")), "tags": "doom"},
    ]
    env = os.environ | radio_browser(station, listed)
    secret = station.add("/other", one_song("classical")) + "?token=SECRET"
    command = ("learn", "--tag", "doom", f"calm={secret}", "-o", tmp_path / "m")
    with running(*GENRESTREAM, *command, env=env, stderr=subprocess.PIPE, text=True) as process:
        wait_for(lambda: sum("/other" in request.path for request in station.requests) >= 3)
        wait_for(lambda: len(sql(tmp_path / "m-heard", "SELECT 1 FROM tracks")) == 2)
        process.send_signal(signal.SIGINT)
        said = process.stderr.read()
        assert process.wait() == 130 and "run the same command to continue" in said
    assert "doom: Doom FM" in said and "doom has one station" in said and "Traceback" not in said
    assert "SECRET" not in said and b"SECRET" not in (tmp_path / "m-heard").read_bytes()

    ((notes,),) = sql(tmp_path / "m-heard", "SELECT value FROM notes")
    station.requests.clear()
    longer = f"{json.loads(notes)['seconds'] + 1:.0f}s"
    result = genrestream(*command, "--for", longer, env=env)
    assert "continuing after" in result.stderr
    assert "calm has 1, doom has 1" in result.stderr.splitlines()[-1]
    assert not any("json" in request.path for request in station.requests)


def test_a_mix_without_a_break_counts_as_several_tracks(beat):
    plays = []
    sampler = Sampler(Model.load("light"), "mix", plays.append)
    sampler.feed(np.resize(beat, 760 * RATE))
    sampler.flush()
    assert [len(play.windows) > 8 for play in plays] == [True] * 3


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("http://127.0.0.1:1/?a=b", "expected GENRE=URL"),
        ("a=mic b=mic", "stations' URLs"),
        ("a=http://127.0.0.1:1/ A=http://127.0.0.1:1/b", "two genres"),
        ("a=http://127.0.0.1:1/ b=http://127.0.0.1:1/", "given twice"),
        ("a=http://127.0.0.1:1/ --for 6", "such as 6h"),
    ],
)
def test_what_cannot_work_is_refused_before_the_wait(tmp_path, arguments, words):
    assert_refused(genrestream("learn", *arguments.split(), "-o", tmp_path / "m"), words)
    assert not [*tmp_path.iterdir()]
