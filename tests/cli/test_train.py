"""A DJ's own library becomes a model."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from genrestream.audio.decoding import read_file
from genrestream.model.catalogue import bundled_path
from genrestream.model.genre_model import Model
from genrestream.tagging import classify
from genrestream.tagging.analysis import Analysis

from tests.servers import genre_over_websocket
from tests.support import assert_refused, ffmpeg, genrestream
from tests.training.libraries import rekordbox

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


def test_listen_runs_it_on_artists_that_it_has_not_heard(listen, endless, model, clip):
    daemon = listen(endless(clip("classical")), "--model", model, "--speed", 3)
    assert genre_over_websocket(daemon) == NAMES["classical"]


def test_it_is_sure_of_its_own_genres_and_not_of_others(model, gtzan):
    def sure(genre):
        clips, loaded = gtzan("valid", genre=genre), Model.load(model)
        answers = [classify([read_file(clip.path)], Analysis(loaded)) for clip in clips]
        return [answer.genre for answer in answers if answer.sure], len(clips)

    for genre, name in NAMES.items():
        genres, count = sure(genre)
        assert genres.count(name) > 0.6 * count
    for genre in ("hiphop", "reggae"):
        genres, count = sure(genre)
        assert len(genres) < 0.2 * count


def test_a_spreadsheet_in_any_order_on_every_core_and_without_the_cache_gives_the_same_model(
    library, model, tmp_path, every_core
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


def test_a_retagged_export_extends_the_default_from_the_cache(library, model, clip, tmp_path):
    rows = [("/gone.mp3", "Thrash", "", ""), (shutil.copy(clip("pop"), tmp_path), "Polka", "", "")]
    for n, file in enumerate(sorted((library / NAMES["metal"]).rglob("*.MP3"))):
        ffmpeg("-i", file, "-c", "copy", "-metadata", "genre=New", tmp_path / file.name)
        rows.append((f"D:/Music/{file.name}", ("Thrash", "thrash", "Thrash")[n % 3], str(n), ""))
    rekordbox(tmp_path / "r.xml", rows)
    cached = {*Path(os.environ["GENRESTREAM_CACHE"]).rglob("*.npy")}
    command = ("train", tmp_path / "r.xml", "--extend", "default", "-o", tmp_path / "m")
    assert_refused(genrestream(*command), "--folder")
    said = genrestream(*command, "--folder", tmp_path, "--rename", "Thrash=Metal: thrash").stderr
    assert all(words in said for words in ("Thrash | thrash", "/gone.mp3", "Polka (1)"))
    assert {*Path(os.environ["GENRESTREAM_CACHE"]).rglob("*.npy")} == cached
    extended, bundled = Model.load(tmp_path / "m"), Model.load("light")
    assert extended.genres == bundled.genres
    assert extended.style_names == bundled.style_names | {"metal": ["thrash"]}


def test_odd_tracks_and_a_genre_named_like_a_state(library, tmp_path):
    crates = tmp_path / "crates"
    crates.mkdir()
    for genre, name in (("classical", "Silence"), ("metal", "metal")):
        shutil.copytree(library / NAMES[genre], crates / name)
    cut = crates / "metal/Album/1.MP3"
    cut.write_bytes(cut.read_bytes()[:60_001])
    os.mkfifo(crates / "metal/pipe.mp3")
    os.mkfifo(tmp_path / "listed.mp3")
    (tmp_path / "more.csv").write_text("path,label\nlisted.mp3,metal")
    command = ("train", crates, tmp_path / "more.csv", "-o", tmp_path / "m", "--recipe", "paper")
    for _ in ("measured", "cached"):
        result = genrestream(*command, "--json")
        facts = json.loads(result.stdout)
        assert (facts["genres"], facts["tracks"]) == (["Silence (genre)", "metal"], 21)
        (notice,) = facts["truncated"]
        assert str(cut) in notice and notice in result.stderr
        assert result.stderr.count("is a pipe") == 2
    scored = json.loads(genrestream("evaluate", crates, "--model", tmp_path / "m", "--json").stdout)
    assert scored["genres"]["Silence (genre)"]["tracks"] == 10


def crates_of(genres, folder):
    """Enough to pass for a library until it is listened to."""
    for genre in genres:
        (folder / genre).mkdir(parents=True)
        for n in range(5):
            (folder / genre / f"{n}.mp3").touch()
    return folder


@pytest.mark.parametrize(
    ("existing", "words"),
    [
        (Path(__file__).parents[1] / "model/format-1/votes.npz", "other genres"),
        (bundled_path("paper"), "ships"),
        (bundled_path("gate"), "ships"),
    ],
)
def test_train_replaces_no_other_model(tmp_path, existing, words):
    genres = Model.load("paper").genres if words == "ships" else ("polka", "waltz")
    output = Path(shutil.copy(existing, tmp_path))
    result = genrestream("train", crates_of(genres, tmp_path / "crates"), "-o", output)
    assert_refused(result, words, "choose another name")


def test_train_replaces_no_other_archive_of_arrays(tmp_path):
    np.savez(tmp_path / "mine.npz", header=np.arange(3))
    crates = crates_of("ab", tmp_path / "crates")
    assert_refused(genrestream("train", crates, "-o", tmp_path / "mine.npz"), "is not a model")


@pytest.mark.parametrize(
    "command", ["train {} -o", "train {} -o m --report", "evaluate {} --report", "overlay -o"]
)
def test_no_output_replaces_a_pipe_or_a_page_that_only_looks_like_ours(tmp_path, command):
    arguments = command.format(crates_of("ab", tmp_path / "crates")).split()
    os.mkfifo(tmp_path / "pipe")
    assert_refused(genrestream(*arguments, "pipe", cwd=tmp_path), "pipe is a folder, a pipe")
    page = "<title>genrestream overlay</title><title>genrestream evaluation notes</title>"
    (tmp_path / "page").write_text(page)
    assert_refused(genrestream(*arguments, "page", cwd=tmp_path), "choose another name")


def test_an_overlay_is_written_again_and_through_a_link(tmp_path):
    (tmp_path / "link").symlink_to("overlay.html")
    for port in (1234, 5678):
        genrestream("overlay", "-o", tmp_path / "link", "--port", port)
        assert f":{port}/overlay" in (tmp_path / "overlay.html").read_text("utf-8")


def test_what_cannot_work_is_refused_before_the_wait(library, clip, tmp_path):
    (tmp_path / "more/polka").mkdir(parents=True)
    song = shutil.copy(clip("pop"), tmp_path / "more/polka")
    refusal = genrestream("train", tmp_path / "more", "-o", tmp_path / "m")
    assert_refused(refusal, "2 to 50 genres", "polka (1)")
    assert_refused(genrestream("train", library, "-o", tmp_path / "no/m"), "cannot write")
    assert_refused(genrestream("train", library, "-o", song), "is not a model")
    assert_refused(genrestream("evaluate", library, "--report", song), "is not a report")
    assert_refused(genrestream("overlay", "-o", song), "is not an overlay")
