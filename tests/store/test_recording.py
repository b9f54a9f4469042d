"""What a real daemon stores, when its disk, its clock or its source misbehaves."""

import json
import os
import resource
import signal
import sqlite3
import subprocess
import time
from contextlib import closing
from datetime import datetime
from itertools import pairwise

import numpy as np
import psutil
import pytest

from tests.servers import broadcast, live, reply
from tests.store.histories import FakeClock, history_of, stored, version_1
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


@pytest.fixture
def store(tmp_path):
    return tmp_path / "data/history.sqlite"


@pytest.fixture
def fm(station, beat_mp3):
    return "fm=" + station.add("/", live(beat_mp3))


def refused_start(store, *arguments, **options):
    env = os.environ | {"GENRESTREAM_DATA": str(store.parent)}
    command = [*GENRESTREAM, "listen", *arguments, "--port", "0"]
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=60, **options)


def assert_true_to_the_audio(daemon, store, tolerance_s=0.05):
    """Assert that every segment is stored, is as long as its audio, and overlaps no other."""
    rows, segments = stored(store), daemon.seen("segment")
    lengths = sorted(ended - started for started, ended in rows)
    assert lengths == pytest.approx(
        sorted(s["end"] - s["start"] for s in segments), abs=tolerance_s
    )
    assert min(lengths) > 0
    assert sum(lengths) == pytest.approx(daemon.seen()[-1]["position"], abs=1)
    assert all(a[1] <= b[0] for a, b in pairwise(rows))
    return rows


def hear_more(daemon, seconds):
    position = daemon.expect() and daemon.seen()[-1]["position"]
    wait_for(lambda: daemon.seen()[-1]["position"] >= position + seconds)


def answer(store):
    since = ("--since", "yesterday")
    return json.loads(genrestream("history", "fm", "--file", store, *since, "--json").stdout)


def limit_file_size(daemon, size):
    psutil.Process(daemon.process.pid).rlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def test_a_reader_blocks_no_write_and_each_row_names_its_event_and_model(listen, fm, store):
    daemon = listen(fm)
    daemon.expect(state="music")
    with closing(sqlite3.connect(store)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM segments").fetchall()
        assert daemon.stop() == 0
    assert_true_to_the_audio(daemon, store)
    assert sql(store, "SELECT id, model FROM segments") == [
        (daemon.expect("segment")["id"], "light")
    ]


def newer(path):
    sql(path, "PRAGMA user_version = 7")


def another_programs(path):
    sql(path, "PRAGMA application_id = 7")


def no_database(path):
    path.write_bytes(b"ID3" + os.urandom(9000))


def corrupt(path):
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)
        file.write(b"\xff" * 9000)


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (newer, "version 7"),
        (another_programs, "not a genrestream history"),
        (no_database, "not a database"),
        (corrupt, "restore a backup"),
    ],
)
def test_an_unusable_history_is_refused_at_the_start_and_left_alone(fm, store, spoil, words):
    spoil(version_1(store, [("fm", n, n + 1) for n in range(5000)]))
    before = store.read_bytes()
    assert_refused(refused_start(store, fm), words)
    assert store.read_bytes() == before


def test_a_full_disk_is_refused_at_the_start(fm, store, unmeasured):
    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))

    version_1(store)
    assert_refused(refused_start(store, fm, preexec_fn=fill_the_disk), "cannot write the history")
    assert len(stored(store)) == 5


def test_a_disk_that_fills_shows_in_the_health_and_loses_nothing_once_it_has_room(
    listen, fm, store
):
    daemon = listen(fm)
    daemon.expect(state="music")
    limit_file_size(daemon, 0)
    wait_for(lambda: daemon.logged("cannot write the history"))
    health = daemon.json("/healthz")
    assert health["status"] == "degraded" and "cannot write" in health["history"]
    limit_file_size(daemon, resource.RLIM_INFINITY)
    wait_for(lambda: daemon.json("/healthz")["status"] == "ok")
    daemon.process.kill()
    heard = daemon.seen()[-1]["position"]
    assert -0.5 < heard - sum(ended - started for started, ended in stored(store)) < 15


def test_rows_that_could_not_be_stored_show_in_the_exit_status(listen, fm, unmeasured):
    daemon = listen(fm)
    daemon.expect(state="music")
    limit_file_size(daemon, 0)
    assert daemon.stop() == 1
    assert daemon.logged("could not be stored, and are lost")


def test_a_history_that_is_moved_away_keeps_its_rows_and_a_new_one_is_made(listen, fm, store):
    daemon = listen(fm)
    rows = wait_for(lambda: stored(store))
    archive = store.rename(store.with_name("archive"))
    assert daemon.stop() == 0
    assert stored(archive)[0][0] == rows[0][0]
    assert_true_to_the_audio(daemon, store)


@pytest.mark.parametrize(("change", "status"), [("enabled = false", 1), ("path = 'new'", 0)])
def test_a_reload_away_from_a_history_that_fails(listen, fm, tmp_path, change, status):
    (config := tmp_path / "c.toml").write_text("")
    daemon = listen(fm, "--config", config)
    daemon.expect(state="music")
    with closing(sqlite3.connect(tmp_path / "data/history.sqlite")) as other_writer:
        other_writer.execute("PRAGMA user_version = 7")
    config.write_text(f"history.{change}")
    daemon.process.send_signal(signal.SIGHUP)
    wait_for(lambda: daemon.logged("reloaded") and daemon.json("/healthz")["history"] == "ok")
    assert daemon.stop() == status
    assert status or len(stored(tmp_path / "new")) == len(daemon.seen("segment"))


def test_after_a_fast_clock_is_corrected_new_rows_keep_their_true_time(listen, fm, store):
    now = time.time()
    history_of(store, *[("fm", now - 590 + 180 * n, 3, "jazz") for n in range(23)])
    ahead = stored(store)
    daemon = listen(fm)
    hear_more(daemon, 4)
    daemon.stop()
    (new,) = set(stored(store)) - set(ahead)
    assert now - 30 < new[0] < new[1] < time.time()
    assert len(stored(store)) == len(ahead) + 1
    assert daemon.logged("was the clock set back?")
    report = answer(store)
    assert [row["genre"] for row in report["segments"]] == [*4 * ["jazz"], "electronic"]
    assert report["shares"]["electronic"]["seconds"] == pytest.approx(new[1] - new[0], abs=0.1)


@pytest.mark.parametrize("step_s", [8 * 3600, -3600])
def test_a_step_of_the_clock_ends_a_segment(listen, fm, store, tmp_path, step_s):
    clock = FakeClock(tmp_path)
    daemon = listen(fm, env=clock.env)
    daemon.expect(state="music")
    clock.set(step_s)
    hear_more(daemon, 4)
    daemon.stop()
    assert len(assert_true_to_the_audio(daemon, store)) == 2
    ended = datetime.fromisoformat(daemon.seen("segment")[-1]["ended"]).timestamp()
    assert 0 < time.time() + step_s - ended < 60
    assert sql(store, "SELECT * FROM outages") == []


def test_a_pause_of_standard_input_ends_a_segment_and_is_off_air(listen, store, beat_wav):
    reading, writing = os.pipe()
    daemon = listen("fm=-", "--pcm", "u8:16000:1", stdin=reading)
    with os.fdopen(writing, "wb", buffering=0) as pipe, os.fdopen(reading, "rb"):
        pipe.write(audio := encoded(beat_wav, "-t 3.1 -f u8"))
        daemon.expect("status", status="stalled")
        pipe.write(audio)
    assert daemon.finish() == 0
    first, second = assert_true_to_the_audio(daemon, store)
    assert answer(store)["shares"]["off air"]["seconds"] == pytest.approx(
        second[0] - first[1], abs=0.3
    )


def test_a_station_that_trickles_is_stored_for_as_long_as_its_audio(
    listen, station, beat_mp3, store
):
    daemon = listen("fm=" + station.add("/", live(beat_mp3, bytes_per_s=1_600)))
    hear_more(daemon, 0)
    wait_for(lambda: daemon.seen()[-1]["position"] > 5.4)
    daemon.stop()
    assert len(assert_true_to_the_audio(daemon, store)) > 1


def test_bursts_at_each_reconnection_are_stored_at_their_true_times(
    listen, station, beat, store, tmp_path
):
    """As Icecast does, the station sends its latest 16 s, most of which was heard before."""
    cycle = np.concatenate([beat[: 7 * RATE], silence(5)])
    show = encoded(write_wav(tmp_path / "a.wav", np.tile(cycle, 20)), "-b:a 128k -ar 48000 -f mp2")
    started = time.time() - 16

    def route(request):
        now = int((time.time() - started) * 16_000)
        broadcast(show[now - 16 * 16_000 : now], hang_up=True)(request)

    daemon = listen("fm=" + station.add("/", route))
    wait_for(lambda: len(station.requests) > 4)
    daemon.stop()
    rows = assert_true_to_the_audio(daemon, store)
    assert rows[-1][1] < time.time()
    ((silence_ended,), *_) = sql(store, "SELECT ended FROM segments WHERE state = 'silence'")
    assert min((silence_ended - started) % 12, (started - silence_ended) % 12) < 3


def test_a_network_pause_drops_no_audio_and_ends_no_segment(listen, station, beat_mp3, store):
    def route(request):
        request.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
        # The second piece is too short to make a prediction, so it waits through the pause.
        for start, stop, pause_s in ((0, 4.1, 0.6), (4.1, 4.2, 7), (4.2, 12.1, 0)):
            request.wfile.write(beat_mp3[int(start * 16_000) : int(stop * 16_000)])
            time.sleep(pause_s)
        station.closed.wait()

    daemon = listen("fm=" + station.add("/", route))
    wait_for(lambda: daemon.seen(position=12.0))
    assert daemon.json("/healthz")["dropped_seconds"] == 0
    daemon.stop()
    assert not daemon.logged("cannot keep up")
    assert len(assert_true_to_the_audio(daemon, store)) == 1


def test_standard_input_at_another_speed_is_not_stored(store, beat_mp3):
    command = [*GENRESTREAM, "listen", "fm=-", "--speed", "100", "--port", "0"]
    env = os.environ | {"GENRESTREAM_DATA": str(version_1(store, []).parent)}
    subprocess.run(command, input=beat_mp3, env=env, check=True, capture_output=True)
    assert stored(store) == []


def test_a_second_daemon_with_a_name_in_use_is_told(listen, fm, store):
    first = listen(fm)
    assert_refused(refused_start(store, fm), "another genrestream is recording 'fm'")
    listen(fm, "--no-history").stop()
    listen(fm.replace("fm=", "am=")).stop()
    first.stop(9)
    listen(fm).expect(state="music")


def test_only_an_outage_that_was_seen_is_off_air(listen, station, fm, store, beat_mp3):
    for _ in range(2):
        daemon = listen(fm)
        daemon.expect(state="music")
        daemon.stop()
    assert "off air" not in answer(store)["shares"]
    assert answer(store)["not_monitored_seconds"] > 86_000
    station.add("/", reply(status=503))
    daemon = listen(fm)
    daemon.expect("status", status="stalled")
    time.sleep(2)
    daemon.stop()
    assert 2 <= answer(store)["shares"]["off air"]["seconds"] < 60
    assert "HTTP 503" in sql(store, "SELECT reason FROM outages")[0][0]
