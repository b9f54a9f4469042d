"""The commands that analyse files: `classify`, `timeline` and `describe`."""

import csv
import json
import os
import pty
import shutil
import signal
import subprocess
from functools import partial

import numpy as np
import psutil
import pytest
from genrestream.audio.decoding import read_file
from genrestream.cli.batch import MANY_FILES

from tests.servers import running
from tests.support import (
    GENRESTREAM,
    RATE,
    assert_refused,
    complaints,
    ffmpeg,
    genrestream,
    hiss,
    is_running,
    silence,
    wait_for,
    write_wav,
)


def json_lines(*arguments):
    return [json.loads(line) for line in genrestream(*arguments, "--json").stdout.splitlines()]


@pytest.fixture(scope="module")
def bad_files(beat_wav, tmp_path_factory):
    """By the words that explain them."""
    folder = tmp_path_factory.mktemp("bad")
    (folder / "empty.mp3").touch()
    (folder / "text.mp3").write_text("not audio\n" * 500)
    (folder / "cut.wav").write_bytes(beat_wav.read_bytes()[:44])
    (folder / "loop.mp3").symlink_to("loop.mp3")
    ffmpeg("-f", "lavfi", "-i", "color=size=32x32:duration=1", folder / "mute.mp4")
    return {
        "is empty": folder / "empty.mp3",
        "not audio": folder / "text.mp3",
        "truncated": folder / "cut.wav",
        "no sound track": folder / "mute.mp4",
        "No such file": folder / "missing.mp3",
        "symbolic links": folder / "loop.mp3",
        "too short": write_wav(folder / "short.wav", hiss(1)),
    }


def test_in_a_batch_each_bad_file_gets_a_line_and_the_others_an_answer(
    bad_files, beat_wav, tmp_path
):
    quiet = write_wav(tmp_path / "quiet.wav", silence(5))
    result = genrestream("classify", beat_wav, *bad_files.values(), quiet, "--json")
    assert result.returncode == 1
    lines = [line for line in complaints(result) if "compiling" not in line]
    for line, (words, path) in zip(lines, bad_files.items(), strict=True):
        assert words in line and str(path) in line
    music, nothing = map(json.loads, result.stdout.splitlines())
    assert list(music) == [
        "file",
        "state",
        "genre",
        "confidence",
        "sure",
        "scores",
        "bpm",
        "style",
        "style_sure",
        "key",
        "truncated",
        "model",
    ]
    assert (music["state"], music["bpm"]) == ("music", pytest.approx(128, abs=0.5))
    assert music["truncated"] is False
    assert (nothing["state"], nothing["genre"]) == ("silence", None)


@pytest.mark.parametrize("command", ["listen", "timeline", "describe"])
def test_other_commands_refuse_in_one_line_too(bad_files, command):
    assert_refused(genrestream(command, bad_files["no sound track"]), "no sound track")


@pytest.mark.parametrize(
    ("command", "answer"),
    [
        ("classify --json", '"truncated": true'),
        ("classify", "BPM"),
        ("timeline --audacity", "\t15.000\t"),
        ("describe --json", '"length": 15.0'),
        ("listen --json --speed 99 --port 0", '"state":"music"'),
    ],
)
def test_a_truncated_file_gets_its_answer_and_a_notice(beat_wav, tmp_path, command, answer):
    (cut := tmp_path / "cut.wav").write_bytes(beat_wav.read_bytes()[: 44 + 2 * 15 * RATE])
    result = genrestream(*command.split(), cut)
    assert result.returncode == 0 and answer in result.stdout
    assert result.stderr.count(f"{cut} is truncated or damaged: only 25% of it is there") == 1


def test_describe_refuses_a_named_pipe(tmp_path):
    os.mkfifo(tmp_path / "a.wav")
    assert_refused(genrestream("describe", tmp_path / "a.wav"), "is a pipe")


@pytest.mark.parametrize("command", ["listen", "classify"])
def test_a_damaged_or_unknown_model_is_explained(bad_files, beat_wav, command):
    assert_refused(genrestream(command, beat_wav, "--model", bad_files["not audio"]), "damaged")
    assert_refused(genrestream(command, beat_wav, "--model", "best"), "no model 'best'", "paper")


def test_the_answer_is_drawn_from_all_of_a_file(clip, held_out_model, tmp_path):
    audio = {genre[0]: read_file(clip(genre)) for genre in ("classical", "metal")}
    paths = [
        write_wav(tmp_path / f"{parts}.wav", np.concatenate([audio[letter] for letter in parts]))
        for parts in ("cmmmc", "mcccm")
    ]
    answers = json_lines("classify", *paths, "--model", held_out_model)
    assert [answer["genre"] for answer in answers] == ["metal", "classical"]


def test_a_timeline_in_each_format(beat, tmp_path):
    show = write_wav(
        tmp_path / "show.wav", np.concatenate([beat[: 21 * RATE], silence(6), hiss(9)])
    )
    events = json_lines("timeline", show)
    expected = [(0, 21, "music"), (21, 27, "silence"), (27, 36, "noise")]
    assert [(e["start"], e["end"], e["state"]) for e in events] == expected
    rows = csv.DictReader(genrestream("timeline", show, "--csv").stdout.splitlines())
    assert [(float(r["start"]), float(r["end"]), r["state"]) for r in rows] == expected
    assert genrestream("timeline", show, "--audacity").stdout.endswith("27.000\t36.000\tnoise\n")
    assert genrestream("timeline", show).stdout.splitlines()[2].split()[:3] == [
        "0:21",
        "0:27",
        "silence",
    ]


def test_ragtime_has_its_published_rms_and_tempo(corpus):
    (values,) = json_lines("describe", corpus / "ragtime.wav")
    assert values["acoustic.rms"] == pytest.approx(0.017932, rel=0.005)
    assert values["acoustic.tempo"] == pytest.approx(129.18, rel=0.02)
    assert (values["sampling_rate"], values["length"]) == (44_100, pytest.approx(4.178, abs=0.001))


def test_describe_and_classify_pass_over_silence_alike(beat, beat_wav, tmp_path):
    padded = write_wav(tmp_path / "padded.wav", np.concatenate([beat, silence(40)]))
    plain, longer = json_lines("describe", beat_wav, padded)
    assert longer["acoustic.rms"] == pytest.approx(plain["acoustic.rms"], rel=0.02)
    plain, longer = json_lines("classify", beat_wav, padded)
    assert longer["scores"] == pytest.approx(plain["scores"], abs=0.03)


def test_describe_prints_any_set_as_a_table_or_csv(beat_wav):
    header, row = genrestream("describe", beat_wav, "--set", "paper", "--csv").stdout.splitlines()
    assert len(header.split(",")) == len(row.split(",")) == 3 + 19
    table = genrestream("describe", beat_wav, "--set", "paper").stdout.splitlines()
    assert [line.split()[0] for line in table] == header.split(",")


def test_a_large_batch_gives_the_same_answers_in_the_same_order(
    beat, bad_files, tmp_path, every_core
):
    for n in range(MANY_FILES + 4):  # the long ones finish after those that follow them
        write_wav(tmp_path / f"{n:02}.wav", beat[n * 999 :][: (4 + 50 * (n % 9 == 0)) * RATE])
    shutil.copy(bad_files["not audio"], tmp_path / "07b.mp3")
    one_core = partial(os.sched_setaffinity, 0, [min(os.sched_getaffinity(0))])
    spread, plain = (
        genrestream("classify", tmp_path, "--json", preexec_fn=f) for f in (None, one_core)
    )
    assert (spread.returncode, spread.stdout) == (1, plain.stdout)
    files = [json.loads(line)["file"] for line in spread.stdout.splitlines()]
    assert files == sorted(map(str, tmp_path.glob("*.wav")))
    assert_refused(spread, "07b.mp3", "not audio")
    assert_refused(genrestream("classify", tmp_path, "--model", "best"), "no model 'best'")


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_batch_shows_a_bar_in_a_terminal_and_leaves_no_process_behind(beat_wav, how, every_core):
    screen, terminal = pty.openpty()
    command, shown = (*GENRESTREAM, "classify", *[beat_wav] * 3000), b""
    with running(
        *command, stdout=subprocess.PIPE, stderr=terminal, env=os.environ | {"TERM": "xterm"}
    ) as process:
        assert b"BPM" in process.stdout.readline()
        while b"/3000" not in shown:
            shown += os.read(screen, 65_536)
        helpers = psutil.Process(process.pid).children()
        assert len(helpers) >= 2
        process.send_signal(how)
        process.wait(30)
        wait_for(lambda: not any(map(is_running, helpers)))
    os.close(screen)
    os.close(terminal)
