"""A DJ's own library becomes a model."""

import json
import os
import shutil

import pytest
from genrestream.audio.decoding import read_file
from genrestream.manifold.model import Model
from genrestream.tagging import classify
from genrestream.tagging.ear import Ear

from tests.servers import genre_over_websocket
from tests.support import assert_refused, ffmpeg, genrestream

NAMES = {"classical": "música clásica", "metal": "<b>metal & $co$"}


@pytest.fixture(scope="module")
def library(gtzan, tmp_path_factory):
    """Ten tagged tracks of each genre, one of them twice, among the usual clutter."""
    folder = tmp_path_factory.mktemp("library")
    for genre, name in NAMES.items():
        (album := folder / name / "Album").mkdir(parents=True)
        for n, clip in enumerate(gtzan("train", genre=genre)[::4][:10]):
            ffmpeg(
                "-i",
                clip.path,
                "-c",
                "copy",
                "-metadata",
                f"artist={clip.artist}",
                album / f"{n}.MP3",
            )
        (album / "cover.jpg").write_bytes(b"picture")
    ffmpeg(
        "-i",
        album / "0.MP3",
        "-map_metadata",
        -1,
        "-af",
        "volume=0.5,adelay=1300",
        album / "again.opus",
    )
    (album / "broken.mp3").write_bytes(b"broken")
    return folder


@pytest.fixture(scope="module")
def model(library, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "mine.npz"
    result = genrestream("train", library, "-o", path)
    assert result.returncode == 0, result.stderr
    assert "broken.mp3" in result.stderr and "cover.jpg" not in result.stderr
    return path


def test_listen_runs_it_on_artists_that_it_has_not_heard(listen, model, clip):
    daemon = listen(clip("classical"), "--model", model, "--speed", 3)
    assert genre_over_websocket(daemon) == NAMES["classical"]


def test_it_is_sure_of_its_own_genres_and_not_of_others(model, gtzan):
    def sure(genre):
        clips, loaded = gtzan("valid", genre=genre), Model.load(model)
        answers = [classify([read_file(clip.path)], Ear(loaded)) for clip in clips]
        return [answer.genre for answer in answers if answer.sure], len(clips)

    for genre, name in NAMES.items():
        genres, count = sure(genre)
        assert genres.count(name) > 0.6 * count
    for genre in ("hiphop", "reggae"):
        genres, count = sure(genre)
        assert len(genres) < 0.2 * count


def test_a_spreadsheet_in_any_order_and_without_the_cache_gives_the_same_model(
    library, model, tmp_path
):
    files = sorted((f for f in library.rglob("*.*") if f.suffix != ".jpg"), reverse=True)
    rows = [f"{os.path.relpath(f, tmp_path).replace('/', chr(92))};{f.parts[-3]}" for f in files]
    (tmp_path / "list.csv").write_text(
        "\r\n".join(["Crates;", "PATH;Label", ";", *rows]), "utf-8-sig"
    )
    env = os.environ | {"GENRESTREAM_CACHE": str(tmp_path / "cache")}
    genrestream("train", tmp_path / "list.csv", "-o", tmp_path / "same", env=env)
    assert (tmp_path / "same").read_bytes() == model.read_bytes()

    cached = {path: path.stat().st_mtime_ns for path in (tmp_path / "cache").rglob("*.npy")}
    damaged = min(cached)
    damaged.write_bytes(damaged.read_bytes()[:200])
    genrestream("train", tmp_path / "list.csv", "-o", tmp_path / "same", env=env)
    assert (tmp_path / "same").read_bytes() == model.read_bytes()
    assert [path for path, time in cached.items() if path.stat().st_mtime_ns != time] == [damaged]


def test_evaluate_finds_the_copy_and_the_mislabelled_track(library, clip, tmp_path):
    (tmp_path / "more" / NAMES["classical"]).mkdir(parents=True)
    stray = shutil.copy(clip("metal"), tmp_path / "more" / NAMES["classical"])
    page = tmp_path / "report.html"
    result = json.loads(
        genrestream("evaluate", library, tmp_path / "more", "--json", "--report", page).stdout
    )
    assert (result["tracks"], result["duplicates"], len(result["unreadable"])) == (22, 1, 1)
    assert result["interval"][0] < 0.85 < result["accuracy"] < result["interval"][1]
    assert [suspect["file"] for suspect in result["suspects"]] == [str(stray)]
    html = page.read_text("utf-8")
    assert "<svg" in html and "&lt;b&gt;metal &amp; $co$" in html and "<b>" not in html


def test_evaluate_scores_a_model_and_refuses_genres_that_it_lacks(library, model):
    assert (
        "Accuracy 100.0% on 21 tracks" in genrestream("evaluate", library, "--model", model).stdout
    )
    assert "has no genre" in genrestream("evaluate", library, "--model", "paper").stderr


@pytest.mark.parametrize(
    ("options", "descriptors"),
    [
        (["--recipe", "gain-ratio"], 3),
        (["--recipe", "paper", "--select", 4], 4),
        (["--select", 1], 1),
    ],
)
def test_other_recipes_show_their_ranking_and_run(library, clip, tmp_path, options, descriptors):
    shown = genrestream("train", library, "-o", tmp_path / "m", *options).stdout
    chosen = Model.load(tmp_path / "m").descriptors
    assert len(chosen) == descriptors and all(name in shown for name in chosen)
    heard = genrestream(
        "listen", clip("metal"), "--model", tmp_path / "m", "--speed", 99, "--port", 0, "--json"
    )
    assert json.loads(heard.stdout.splitlines()[-2])["genre"] in NAMES.values()


def test_what_cannot_work_is_refused_before_the_wait(library, clip, tmp_path):
    (tmp_path / "more/polka").mkdir(parents=True)
    song = shutil.copy(clip("pop"), tmp_path / "more/polka")
    assert_refused(
        genrestream("train", library, tmp_path / "more", "-o", tmp_path / "m"), "'polka' has 1"
    )
    assert_refused(genrestream("train", tmp_path / "more", "-o", tmp_path / "m"), "2 to 50 genres")
    assert_refused(genrestream("train", library, "-o", tmp_path / "no/m"), "cannot write")
    assert_refused(genrestream("train", library, "-o", song), "is not a model")
    assert_refused(genrestream("evaluate", library, "--report", song), "is not a report")
    assert_refused(genrestream("overlay", "-o", song), "is not an overlay")
