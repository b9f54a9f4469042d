"""Messages never show the secret part of a URL."""

import os

import pytest

from tests.servers import live, reply
from tests.support import assert_refused, genrestream, wait_for

URLS = [
    "https://me:s3cret@radio.example/live?token=s3cret",
    "me:s3cret@radio.example",
    "s3cret@radio.example/live",
    "radio.example/s3cret/live",
    "localhost:8000/s3cret",
    "radio/live?token=s3cret",
]
MISTAKES = [
    "classify URL",
    "timeline URL",
    "timeline a.mp3 URL",
    "train URL -o m.npz",
    "listen --config URL",
    "listen demo: --model URL",
    "listen --port URL",
    "history --file URL",
    "URL",
]


@pytest.mark.parametrize(
    ("command", "url"),
    [(command, URLS[0]) for command in MISTAKES]
    + [(command, url) for command in ("listen fm=URL", "history --file URL") for url in URLS[1:]],
)
def test_a_url_in_the_wrong_place_is_not_echoed(command, url, tmp_path):
    result = genrestream(*command.replace("URL", url).split(), cwd=tmp_path)
    assert result.returncode != 0 and result.stderr
    assert "s3cret" not in result.stdout + result.stderr


@pytest.mark.parametrize("key", ["defaults.model", "sources.b"])
def test_nor_is_one_in_the_configuration(key, tmp_path):
    (tmp_path / "c.toml").write_text(f"sources.a = 'demo:'\n{key} = '{URLS[3]}'")
    result = genrestream("listen", "--config", tmp_path / "c.toml")
    assert result.returncode != 0 and "s3cret" not in result.stderr


def test_a_file_whose_name_is_like_a_url_is_named_in_full(tmp_path):
    (tmp_path / "Hits feat.Anna").mkdir()
    names = ["Hits feat.Anna/1.mp3", "Live 22:00@home.mp3"]
    for name in names:
        (tmp_path / name).touch()
    errors = genrestream("classify", *names, cwd=tmp_path).stderr
    assert all(f"{name} is empty" in errors for name in names)


def test_urls_can_come_from_the_environment_and_from_files(listen, station, beat_mp3, tmp_path):
    (tmp_path / "hook").write_text(f"\ufeff{station.add('/hook', reply(status=204))}\r\n")
    (tmp_path / "c.toml").write_text("webhook.url = 'file:hook'")
    env = {"JAZZ": station.add("/s3cret", live(beat_mp3))}
    daemon = listen("jazz=env:JAZZ", "--config", tmp_path / "c.toml", env=env)
    daemon.expect(source="jazz", state="music")
    daemon.stop()
    wait_for(lambda: station.requests[-1].path == "/hook")


@pytest.mark.parametrize(
    ("reference", "words"),
    [("env:NONE", "NONE is not set"), ("env:BARE", "holds no URL"), ("file:none", "cannot read")],
)
def test_a_reference_to_no_url_is_explained(reference, words):
    result = genrestream("listen", reference, env=os.environ | {"BARE": "s3cret"})
    assert_refused(result, words)
    assert "s3cret" not in result.stderr
