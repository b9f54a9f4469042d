import json
import os
import re
import shlex
import time
from datetime import UTC, datetime
from itertools import pairwise

import numpy as np
import pytest
from genrestream.audio.decoding import read_file

from tests.store.histories import DAY_S, at, history_of, stored
from tests.support import (
    RATE,
    assert_refused,
    complaints,
    ffmpeg,
    genrestream,
    silence,
    sql,
    write_wav,
)

START = (time.time() // DAY_S - 2) * DAY_S - 45  # so that midnight falls in it
ROWS = "SELECT started - ?1, ended - ?1, coalesce(genre, state) FROM segments ORDER BY started"


def name_of(offset_s):
    return f"{datetime.fromtimestamp(START + offset_s, UTC):%Y-%m-%d_%H-%M-%S}.wav"


@pytest.fixture
def logs(clip, tmp_path):
    """Two minutes in six files, cut without regard to the tracks; the fourth repeats 3 s."""
    classical, metal = (read_file(clip(genre))[: 29 * RATE] for genre in ("classical", "metal"))
    audio = np.concatenate([classical, classical, silence(4), metal, metal])
    (folder := tmp_path / "logs").mkdir()
    for start, end in ((0, 20), (20, 40), (40, 50), (47, 80), (80, 100), (100, 120)):
        write_wav(folder / name_of(start), audio[start * RATE : end * RATE])
    return folder


@pytest.fixture
def backfill(tmp_path):
    options = ("--file", tmp_path / "h", "--timezone", "UTC")
    return lambda *paths: genrestream("backfill", "fm", *paths, *options)


def assert_whole(rows):
    assert all(a[1] == pytest.approx(b[0], abs=1e-3) for a, b in pairwise(rows))
    assert (rows[0][0], rows[-1][1]) == pytest.approx((0, 120), abs=0.1)


def test_files_that_follow_each_other_are_one_stream_and_are_stored_once(backfill, logs, tmp_path):
    result = backfill(logs)
    assert (result.returncode, complaints(result)) == (0, [])
    rows = sql(tmp_path / "h", ROWS, START)
    assert [label for _, _, label in rows] == ["classical", "silence", "metal"]
    assert_whole(rows)
    assert rows[2][0] == pytest.approx(62, abs=1)
    assert len(sql(tmp_path / "h-clips", "SELECT id FROM clips")) == 2
    assert "stored 0:00 from 0 files; 6 were in the history already" in backfill(logs).stdout
    assert sql(tmp_path / "h", ROWS, START) == rows
    answer = genrestream("history", "--file", tmp_path / "h", "--since", "7d", "--json").stdout
    assert json.loads(answer)["music"]["seconds"] == pytest.approx(116, abs=1.5)


def test_it_resumes_and_fills_only_what_the_history_lacks(backfill, logs, tmp_path):
    history_of(tmp_path / "h", ("fm", START + 85, 0.25, "jazz"), ("fm", None, 0.2, "off air"))
    backfill(logs / name_of(0), logs / name_of(20))
    assert "from 4 files; 2 were" in backfill(logs).stdout
    rows = sql(tmp_path / "h", ROWS, START)
    assert_whole(rows)
    assert (85, 100, "jazz") in rows


def test_a_bad_file_costs_only_its_own_time(backfill, logs, tmp_path):
    (logs / name_of(80)).write_bytes(b"RIFF")
    (logs / name_of(100)).rename(logs / "01-02-2026 1400.wav")
    result = backfill(logs, "missing.mp3")
    ambiguous, missing, damaged = complaints(result)
    assert "--date-order" in ambiguous and "no file" in missing and name_of(80) in damaged
    assert result.returncode == 1
    assert sql(tmp_path / "h", ROWS, START)[-1][1] == pytest.approx(80, abs=0.1)


TWO_PM = at("2026-03-28T14:00Z")


@pytest.fixture
def record(clip, tmp_path):
    """Writes so many seconds of a genre under a name."""

    def write(name, genre, seconds=20):
        (path := tmp_path / "logs" / name).parent.mkdir(parents=True, exist_ok=True)
        return write_wav(path, np.resize(read_file(clip(genre)), round(seconds * RATE)))

    return write


def covered(tmp_path):
    """The stretches of time that have segments, in whole seconds from 14:00 UTC."""
    stretches = []
    for started, ended in stored(tmp_path / "h"):
        start, end = round(started - TWO_PM), round(ended - TWO_PM)
        if stretches and stretches[-1][1] == start:
            start = stretches.pop()[0]
        stretches.append((start, end))
    return stretches


def in_history(tmp_path, *arguments):
    return genrestream(*arguments, "--file", tmp_path / "h", env=os.environ | {"TZ": "UTC"})


def test_each_layout_is_stored_at_its_start(backfill, record, tmp_path):
    wav = record("2026/03/28/14/archive.wav", "disco")
    ffmpeg("-i", wav, "-ar", 48_000, wav.with_suffix(".mp3"))
    wav.unlink()
    record("2026/03/28/14/15.wav", "disco")
    record("jazz_2026-03-28_1500_to_2026-03-28_16-00-00.wav", "disco")
    record("jazz_2026-03-28_2100-0600.wav", "disco")
    assert backfill(tmp_path / "logs").returncode == 0
    assert covered(tmp_path) == [(start, start + 20) for start in (0, 900, 3600, 7 * 3600)]
    assert stored(tmp_path / "h")[0][0] == TWO_PM


@pytest.mark.parametrize(
    "endings",
    [
        ("14h00m00", "14h00m00_00h00m30", "14h00m00_00h01m00"),
        ("14h00m00s", "14h00m00spart2", "14h00m00spart3"),
        ("1400_001", "1400_002", "1400_003"),
    ],
)
def test_parts_follow_each_other(endings, backfill, record, tmp_path):
    for ending, genre in zip(endings, ("classical", "classical", "metal"), strict=True):
        record(f"2026-03-28_{ending}.wav", genre, 30)
    result = backfill(tmp_path / "logs")
    assert (result.returncode, complaints(result), covered(tmp_path)) == (0, [], [(0, 90)])
    labels = [label for _, _, label in sql(tmp_path / "h", ROWS, 0)]
    assert (labels[0], labels[-1]) == ("classical", "metal")
    assert "from 0 files; 3 were" in backfill(tmp_path / "logs").stdout


def test_a_part_finds_the_one_before_it_on_the_disk_or_in_the_history(backfill, record, tmp_path):
    first, second, third = (
        record(f"2026-03-28_14h00m00s{part}.wav", "disco", 20.123)
        for part in ("", "part2", "part3")
    )
    backfill(second)
    assert covered(tmp_path) == [(20, 40)]
    backfill(first)
    first.unlink()
    second.unlink()
    result = backfill(third, record("2026-03-28_14h00m00spart5.wav", "disco"))
    assert_refused(result, "part5.wav", "part 4", "missing")
    assert covered(tmp_path) == [(0, 60)]


def test_a_part_is_not_placed_after_one_that_was_cut_short(backfill, record, tmp_path):
    first = record("2026-03-28_1400_part1.wav", "disco", 40)
    first.write_bytes(first.read_bytes()[: first.stat().st_size // 2])
    record("2026-03-28_1400_part2.wav", "disco")
    for _ in range(2):
        assert_refused(backfill(tmp_path / "logs"), "part2.wav has no known start", "truncated")
    assert covered(tmp_path) == [(0, 20)]


@pytest.mark.parametrize("together", [True, False])
def test_files_that_claim_the_same_time_are_reported(together, backfill, record, tmp_path):
    """They have one size, as the hours of a logger often do."""
    first, second = record("a_2026-03-28_1400.wav", "metal"), record("b_2026-03-28_1400.wav", "pop")
    if not together:
        assert backfill(first).returncode == 0
    result = backfill(first, second) if together else backfill(second)
    assert_refused(result, first.name, second.name, "claim the same time")
    second.rename(second.with_name("b_2026-03-28_1500.wav"))
    assert backfill(tmp_path / "logs").returncode == 0
    assert covered(tmp_path) == [(0, 20), (3600, 3620)]


def test_a_file_that_starts_within_another_is_reported(backfill, record, tmp_path):
    backfill(record("2026-03-28_14-00-00.wav", "metal", 30))
    assert_refused(
        backfill(record("2026-03-28_14-00-10.wav", "pop", 30)), "from 2026-03-28T14:00:10"
    )
    assert covered(tmp_path) == [(0, 40)]


def test_a_file_that_grew_or_was_renamed_is_no_rival_of_itself(backfill, record, tmp_path):
    backfill(record("2026-03-28_1400.wav", "metal", 15))
    grown = record("2026-03-28_1400.wav", "metal", 29)
    assert backfill(grown).returncode == 0
    assert covered(tmp_path) == [(0, 29)]
    assert backfill(grown).returncode == 0
    result = backfill(grown.rename(grown.with_name("fm_2026-03-28_1400.wav")))
    assert result.returncode == 0 and "1 were in the history" in result.stdout


@pytest.mark.parametrize("period", [(), ("--day", "2026-03-28")])
def test_after_forget_the_new_zone_holds(period, record, tmp_path):
    logs = record("2026-03-28_1500.wav", "disco").parent
    in_history(tmp_path, "backfill", "fm", logs, "--timezone", "America/New_York")
    in_history(tmp_path, "forget", "fm", "--yes", *period)
    in_history(tmp_path, "backfill", "fm", logs, "--timezone", "Europe/Berlin")
    record("2026-03-28_1600.wav", "disco")
    assert "from 1 files; 1 were" in in_history(tmp_path, "backfill", "fm", logs).stdout
    assert covered(tmp_path) == [(0, 20), (3600, 3620)]
    assert "03-28 15:00:00" in in_history(tmp_path, "history", "--day", "2026-03-28").stdout


def test_a_forgotten_source_does_not_keep_its_zone(record, tmp_path):
    logs = record("2026-03-28_1400.wav", "disco").parent
    in_history(tmp_path, "backfill", "fm", logs, "--timezone", "Asia/Tokyo")
    in_history(tmp_path, "forget", "fm", "--yes")
    in_history(tmp_path, "backfill", "fm", logs)
    assert covered(tmp_path) == [(0, 20)]


@pytest.mark.parametrize("noted_by_0_2_0", [False, True])
def test_another_zone_stores_no_file_twice(noted_by_0_2_0, backfill, record, tmp_path):
    logs = record("2026-03-28_1400.wav", "disco").parent
    record("2026-03-28_1500.wav", "metal")
    in_history(tmp_path, "backfill", "fm", logs, "--timezone", "Europe/Berlin")
    if noted_by_0_2_0:
        sql(tmp_path / "h", "DELETE FROM recording_files")
        assert "2 were in the history" in in_history(tmp_path, "backfill", "fm", logs).stdout
    assert_refused(result := backfill(logs), "nothing was stored", "--timezone")
    assert covered(tmp_path) == [(-3600, -3580), (0, 20)]
    advice = re.search("`genrestream (forget .*)`", result.stderr)[1]
    in_history(tmp_path, *shlex.split(advice), "--yes")
    assert backfill(logs).returncode == 0
    assert covered(tmp_path) == [(0, 20), (3600, 3620)]


def test_a_daemons_zone_stays_that_of_the_reports_but_not_of_the_names(backfill, record, tmp_path):
    history_of(tmp_path / "h", ("fm", TWO_PM - 60, 1, "jazz"))
    sql(tmp_path / "h", "INSERT INTO calendars VALUES ('fm', 'Europe/Berlin', '{}')")
    backfill(record("2026-03-28_1400.wav", "disco"))
    in_history(tmp_path, "backfill", "fm", record("2026-03-28_1500.wav", "disco"))
    assert covered(tmp_path) == [(-60, 20), (3600, 3620)]
    assert sql(tmp_path / "h", "SELECT timezone FROM calendars") == [("Europe/Berlin",)]


def test_it_fills_around_rows_that_overlap(backfill, record, tmp_path):
    history_of(tmp_path / "h", ("fm", TWO_PM + 15, 0.5, "jazz"), ("fm", TWO_PM + 20, 0.1, "jazz"))
    backfill(record("2026-03-28_1400.wav", "metal", 60))
    rows = [(round(start), round(end)) for start, end, _ in sql(tmp_path / "h", ROWS, TWO_PM)]
    assert rows == [(0, 15), (15, 45), (20, 26), (45, 60)]
