"""Tracklists from `history` and `timeline`: YouTube chapters and cue sheets."""

import re
import subprocess
import time
from itertools import pairwise

import numpy as np
import pytest
from genrestream.audio.decoding import read_file

from tests.store.histories import DAY_S, history_of
from tests.support import assert_refused, ffmpeg, genrestream, program, silence, sql, write_wav

ODD = 'Bé "Bo" - <3 at 12:30\\'


@pytest.fixture
def ask(tmp_path):
    history = history_of(
        tmp_path / "h",
        ("booth", "2026-01-05T23:00Z", 0.5, "silence"),
        ("booth", None, 4, "electronic/house", "Ann - One"),
        ("booth", None, 1, "rock?", "Ann - One"),
        ("booth", None, 0.1, "pop"),
        ("booth", None, 2, "speech"),
        ("booth", None, 100.01, "disco", ODD),
        ("booth", None, 3, "rock?"),
        ("other", None, 3, "jazz"),
    )
    sql(history, "UPDATE segments SET bpm = 124.4, key = 'F# minor' WHERE id = 's1'")
    period = ("--since", "2026-01-05", "--until", "2026-01-07", "--timezone", "UTC")
    return lambda *options: genrestream("history", "--file", history, *period, *options)


def assert_youtube_takes(text):
    """The first is at 00:00; there are three or more, in order, and of 10 s or more."""
    stamps = [re.match(r"((?:\d+:)?\d\d:\d\d) \S", line)[1] for line in text.splitlines()]
    seconds = [sum(int(n) * 60**i for i, n in enumerate(s.split(":")[::-1])) for s in stamps]
    assert stamps[0] == "00:00" and len(stamps) >= 3
    assert all(later - earlier >= 10 for earlier, later in pairwise(seconds))
    assert len(text) <= 5_000 and not {"<", ">"} & set(text)


def test_a_set_across_midnight_as_chapters(ask):
    assert_youtube_takes(text := ask("booth", "--chapters").stdout)
    assert text.splitlines() == [
        "00:00 Start",
        "00:30 Ann - One [house, 124 BPM, F# minor (11A)]",
        "05:36 Talk",
        '07:36 Bé "Bo" - (3 at 12.30\\ [disco]',
        "1:47:37 Track 3",
    ]
    assert "\n10:30 Ann" in ask("booth", "--chapters", "--since", "2026-01-05T22:50").stdout
    assert_refused(ask("--chapters"), "one source")


def test_another_program_reads_the_cue_sheet(ask, tmp_path):
    sheet = ask("booth", "--cue", "--recording", "night.mp3").stdout
    (cue := tmp_path / "set.cue").write_text(sheet, "utf-8")

    def run(name, *options):
        done = subprocess.run([program(name), *options, cue], capture_output=True, encoding="utf-8")
        assert not done.stderr
        return done.stdout.splitlines()

    assert run("cuebreakpoints") == ["5:36.00", "7:36.00", "107:36.45"]
    # What comes before the first track is its pregap.
    assert re.findall("INDEX .*", sheet)[:2] == ["INDEX 00 00:00:00", "INDEX 01 00:30:00"]
    assert sheet.count("INDEX 00") == 1
    names = ["Ann|One", "|Talk", "Bé 'Bo'|<3 at 12:30/", "|Track 3"]
    assert run("cueprint", "-d", "", "-t", r"%p|%t\n") == names
    facts = ('FILE "night.mp3" MP3', 'GENRE "house"', 'BPM "124.4"', 'KEY "F# minor (11A)"')
    assert all(fact in sheet for fact in facts)


MIDNIGHT = (time.time() // DAY_S - 1) * DAY_S
NIGHT = [("booth", None, 20, "disco", f"Ann - Song {n}") for n in range(4)]
CHAPTERS = [
    "00:00 Ann - Song 0",
    "20:00 Ann - Song 1",
    "40:00 Ann - Song 2",
    "1:00:00 Ann - Song 3",
]


def listed(tmp_path, rows, *options):
    history = history_of(tmp_path / "h", *rows) if rows else tmp_path / "h"
    result = genrestream("history", "booth", "--file", history, "--timezone", "UTC", *options)
    return [line.partition(" [")[0] for line in result.stdout.splitlines()], result.stderr


@pytest.mark.parametrize("days_ago", [0, 30])
def test_without_a_period_the_whole_of_the_latest_set_is_listed(tmp_path, days_ago):
    start = MIDNIGHT - days_ago * DAY_S - 30 * 60
    rows = [
        ("booth", start - 10 * 3600, 60, "rock", "Bo - The set before"),
        ("booth", None, 9 * 60, "silence"),
        *NIGHT,
        ("booth", None, 8 * 60, "noise"),
        ("booth", None, 1, "speech"),  # the cleaners
        ("booth", time.time() + 3600, 5, "pop", "Cy - Stored while the clock was fast"),
    ]
    assert listed(tmp_path, rows, "--chapters") == (CHAPTERS, "")
    sheet, _ = listed(tmp_path, [], "--cue")
    indexes = [line.split()[-1] for line in sheet if "INDEX" in line]
    assert indexes == ["00:00:00", "20:00:00", "40:00:00", "60:00:00"]


def test_a_set_goes_on_after_a_restart_and_counts_from_when_listening_began(tmp_path):
    rows = [("booth", MIDNIGHT - 1500, 2, "silence"), NIGHT[0], ("booth", MIDNIGHT + 600, 5, "pop")]
    lines = ["00:00 Start", "02:00 Ann - Song 0", "35:00 Track 2"]
    assert listed(tmp_path, rows, "--chapters") == (lines, "")


def test_a_notice_says_where_tracks_were_left_out(tmp_path):
    rows = [("booth", MIDNIGHT - 7200, 30, "rock"), ("booth", None, 60, "silence"), *NIGHT]
    lines, notice = listed(tmp_path, rows, "--chapters")
    assert lines == CHAPTERS and re.search("before .* 23:30 are left out", notice)
    _, notice = listed(tmp_path, [], "--chapters", "--day", "yesterday")
    assert re.search("before .* 00:00 are left out", notice)
    day_before = time.strftime("%Y-%m-%d", time.gmtime(MIDNIGHT - 1))
    _, notice = listed(tmp_path, [], "--chapters", "--day", day_before)
    assert re.search("after .* 00:00 are left out", notice)


def test_a_source_that_never_pauses_lists_its_last_day(tmp_path):
    rows = [("booth", MIDNIGHT - 3 * DAY_S, 60, "jazz"), *50 * [("booth", None, 60, "jazz")]]
    lines, notice = listed(tmp_path, rows, "--chapters")
    assert lines[-1] == "23:00:00 Track 24" and "left out" in notice


def test_rows_that_overlap_still_make_valid_chapters(tmp_path):
    rows = [("booth", MIDNIGHT + start, 5, "disco") for start in (0, 2, 300, 301)]
    lines, _ = listed(tmp_path, rows, "--chapters")
    assert len(lines) == 4
    assert_youtube_takes("\n".join(lines))


def test_a_recordings_own_title_names_a_song_but_no_track_of_a_mix(clip, tmp_path):
    songs = [read_file(clip(genre)) for genre in ("disco", "metal", "country")]
    mix = write_wav(tmp_path / "a.wav", np.concatenate([x for s in songs for x in (s, silence(3))]))
    tags = ("-metadata", "artist=DJ Ann", "-metadata", "title=Friday")
    ffmpeg("-i", mix, *tags, tmp_path / "mix.flac")
    assert_youtube_takes(
        text := genrestream("timeline", tmp_path / "mix.flac", "--chapters").stdout
    )
    assert re.search(r"01:0[5-7] Track 3 \[.*BPM", text) and "Friday" not in text

    ffmpeg("-i", clip("disco"), *tags, tmp_path / "song.flac")
    result = genrestream("timeline", tmp_path / "song.flac", "--chapters")
    assert result.stdout.startswith("00:00 DJ Ann - Friday") and "3 or more" in result.stderr
