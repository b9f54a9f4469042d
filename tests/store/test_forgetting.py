"""`genrestream forget`, with and without a running daemon."""

import json
import os
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from datetime import UTC, datetime

import pytest
from genrestream.store.clips import Clips
from genrestream.store.model_versions import ModelVersion, ModelVersions
from genrestream.store.records import Clip, Comparison

from tests.servers import live, reply
from tests.store.histories import FakeClock, at, history_of, stored, version_1, version_2
from tests.support import assert_refused, genrestream, program, sql, wait_for

SECRET = "A Secret - Not for anyone"


def forget(store, *arguments):
    return genrestream("forget", *arguments, "--file", store, "--yes")


def files_with(folder, text):
    files = filter(os.path.isfile, folder.rglob("*"))
    return [file.name for file in files if text.encode() in file.read_bytes()]


def test_forget_deletes_a_source_once_it_is_confirmed(tmp_path):
    store = version_1(tmp_path / "h")
    assert_refused(genrestream("forget", "fm", "--file", store, input=""), "5 segments", "--yes")
    assert len(stored(store)) == 5
    assert "Deleted 5 segments" in genrestream("forget", "fm", "--file", store, "--yes").stdout
    assert sql(store, "SELECT source FROM segments") == [("web",)]


def test_forget_deletes_a_period_and_nothing_beyond_it(tmp_path):
    spans = [("fm", 0, 50), ("fm", 50, 70), ("fm", 70, 80), ("fm", 110, 130), ("web", 0, 9000)]
    store = version_1(tmp_path / "h", spans)
    period = ("--since", "1970-01-01T00:01Z", "--until", "1970-01-01T00:02Z")
    assert genrestream("forget", *period, "--file", store, "--yes").returncode == 0
    assert stored(store) == [(0, 50), (50, 60), (120, 130)]
    assert stored(store, "web") == [(0, 60), (120, 9000)]


@pytest.mark.parametrize(
    ("options", "words"),
    [([], "say what"), (["am"], "no source"), (["--until", ""], "not a date"), ([""], "no source")],
)
def test_forget_takes_no_mistake_for_everything(tmp_path, options, words):
    store = version_1(tmp_path / "h")
    assert_refused(genrestream("forget", *options, "--file", store, "--yes"), words)
    assert len(stored(store)) == 5


def test_a_running_daemon_does_not_bring_back_what_was_forgotten(
    listen, station, beat_mp3, tmp_path
):
    store = tmp_path / "data/history.sqlite"
    daemon = listen(f"fm={station.add('/', live(beat_mp3))}", f"am={station.add('/am', reply())}")
    ((started, _),) = wait_for(lambda: stored(store))
    hole = [round(started) + 6, round(started) + 8]
    wait_for(lambda: time.time() > hole[1] + 1)
    since, until = (datetime.fromtimestamp(edge, UTC).isoformat() for edge in hole)
    genrestream("forget", "--since", since, "--until", until, "--file", store, "--yes")
    assert daemon.stop() == 0
    ended = datetime.fromisoformat(daemon.expect("segment")["ended"]).timestamp()
    assert [*sum(stored(store), ())] == pytest.approx([started, *hole, ended], abs=0.01)
    before, after = sql(store, "SELECT started, ended FROM outages ORDER BY 1")
    assert [before[1], after[0]] == hole


def test_a_running_daemon_drops_titles_alerts_and_undelivered_events(
    listen, station, beat_mp3, tmp_path
):
    store, hook = tmp_path / "data/history.sqlite", station.add("/hook", reply(status=503))
    (config := tmp_path / "c.toml").write_text("")
    daemon = listen("--config", config, "--webhook", hook)
    for name, route in (("fm", live(beat_mp3)), ("am", reply(status=404))):
        daemon.send("PUT", f"/api/sources/{name}", {"input": station.add(f"/{name}", route)})
    daemon.send("PUT", "/api/sources/fm/title", {"title": SECRET})
    daemon.expect(state="music", title=SECRET)
    wait_for(lambda: daemon.seen(source="fm")[-1]["position"] > 10)
    daemon.send("PATCH", "/api/sources/fm", {"paused": True})
    wait_for(lambda: sql(store, "SELECT id FROM outbox WHERE payload LIKE ?", f"%{SECRET}%"))
    ((old_alert,),) = wait_for(lambda: sql(store, "SELECT id FROM alerts WHERE source = 'am'"))
    assert SECRET in json.dumps(daemon.json("/timeline?source=fm"))
    forgotten = time.time()
    assert forget(store, "fm", "am").returncode == 0
    assert daemon.json("/timeline?source=fm")["segments"] == []
    (alert,) = daemon.json("/api/alerts?source=am")["alerts"]  # since it is still down
    assert datetime.fromisoformat(alert["started"]).timestamp() > forgotten
    assert daemon.json("/healthz")["undelivered"] == 0
    assert files_with(store.parent, SECRET) == files_with(store.parent, old_alert) == []
    assert daemon.stop() == 0
    assert files_with(store.parent, SECRET) == files_with(store.parent, old_alert) == []


def test_the_timeline_of_a_station_that_plays_on_starts_again(listen, station, beat_mp3, tmp_path):
    daemon = listen(f"fm={station.add('/', live(beat_mp3))}")
    wait_for(lambda: daemon.json("/timeline?source=fm")["segments"])
    forgotten = time.time()
    assert forget(tmp_path / "data/history.sqlite", "fm").returncode == 0
    for segment in wait_for(lambda: daemon.json("/timeline?source=fm")["segments"]):
        assert datetime.fromisoformat(segment["started"]).timestamp() > forgotten - 1


def test_a_source_is_stored_again_when_the_clock_goes_back_over_what_was_forgotten(
    listen, station, beat_mp3, tmp_path
):
    store, clock = tmp_path / "data/history.sqlite", FakeClock(tmp_path, 3600)
    daemon = listen(f"fm={station.add('/', live(beat_mp3))}", env=clock.env)
    wait_for(lambda: stored(store))
    genrestream("forget", "fm", "--file", store, "--yes", env=os.environ | clock.env)
    clock.set(0)
    corrected = time.time()
    wait_for(lambda: sql(store, "SELECT count(*) FROM forgotten") == [(0,)])
    daemon.stop()
    assert stored(store)[0] == pytest.approx((corrected, time.time()), abs=4, rel=0)


def test_the_song_before_does_not_come_back_and_the_one_that_plays_on_is_still_sent(
    listen, station, beat_mp3, tmp_path
):
    store, hook = tmp_path / "data/history.sqlite", station.add("/hook", reply(status=503))
    daemon = listen(f"fm={station.add('/', live(beat_mp3))}", "--webhook", hook)
    daemon.send("PUT", "/api/sources/fm/title", {"title": SECRET})
    daemon.expect(state="music", title=SECRET)
    wait_for(lambda: daemon.seen()[-1]["position"] > 25)
    daemon.send("PUT", "/api/sources/fm/title", {"title": "A Band - The next"})
    daemon.expect(title="A Band - The next")
    assert forget(store, "fm").returncode == 0
    wait_for(lambda: stored(store))  # of the open segment, which still has the old title
    assert daemon.stop() == 0
    assert sql(store, "SELECT title, superseded FROM segments") == [("A Band - The next", None)]
    waiting = [json.loads(text)["title"] for (text,) in sql(store, "SELECT payload FROM outbox")]
    assert waiting == ["A Band - The next"]


def test_it_mentions_the_copy_that_a_restore_has_set_aside(tmp_path):
    store = version_2(tmp_path / "h")
    genrestream("backup", tmp_path / "b.zip", "--file", store)
    genrestream("restore", tmp_path / "b.zip", "--file", store, "--yes")
    assert f"{store}-replaced-" in forget(store, "a").stdout


def test_no_text_is_left_in_the_files_and_they_shrink(tmp_path):
    store = version_2(tmp_path / "h")
    with closing(sqlite3.connect(store)) as connection, connection:
        connection.execute("PRAGMA secure_delete = OFF")  # as most builds of SQLite have it
        connection.executemany(
            "INSERT INTO segments (source, started, ended, state, confidence, sure, title, id) "
            "VALUES ('Pirate FM', ?1, ?1 + 60, 'music', 1, 1, ?2, ?1)",
            [(60.0 * n, f"{SECRET} {n}") for n in range(5000)],
        )
        connection.execute("DELETE FROM segments WHERE started BETWEEN 9000 AND 90000")
        connection.execute("INSERT INTO calendars VALUES ('Pirate FM', 'Europe/Berlin', '{}')")
    Clips(store).add(
        [Clip(f"{n}", "Pirate FM", n, n + 1, b"", SECRET.encode()) for n in (1, 2)], 1e9
    )
    size, others = store.stat().st_size, stored(store, "a")
    for _ in range(2):
        assert forget(store, "Pirate FM").returncode == 0
        assert files_with(tmp_path, SECRET) == files_with(tmp_path, "Pirate FM") == []
    assert store.stat().st_size < size / 3 and stored(store, "a") == others


def test_it_mentions_the_taught_models_that_learned_from_the_source(tmp_path):
    store = version_2(tmp_path / "h")
    ModelVersions(store).add(
        "light", "digest", ModelVersion(0, [1, 2], [], Comparison(0, 0, 0, 1)), b"model"
    )
    assert "taught models" not in forget(store, "b").stdout
    assert "1 of the taught models learned" in forget(store, "a").stdout


def test_clips_that_an_interrupted_run_left_behind_are_deleted(tmp_path):
    store = history_of(tmp_path / "h", ("am", 1000, 3, "jazz"))
    Clips(store).add([Clip("1", "fm", 0, 10, b"audio", b"")], 1e9)
    assert forget(store, "fm").returncode == 0
    assert Clips(store).audio("1") is None


def test_rows_that_overlap_are_both_kept_when_they_are_cut(tmp_path):
    start = at("2026-01-05T10:00Z")
    store = history_of(tmp_path / "h", ("fm", start, 5, "jazz"), ("fm", start + 30, 5, "rock"))
    assert forget(store, "--until", "2026-01-05T10:01Z").returncode == 0
    assert sorted(sql(store, "SELECT genre FROM segments")) == [("jazz",), ("rock",)]


ON_A_FULL_DISK = """
import os, pathlib, shutil, sys
from tests.store.test_forgetting import *
disk = pathlib.Path(sys.argv[1])
rows = [(name, 1000 + 60 * n, 1, "jazz", SECRET + name) for n in range(1500) for name in "ab"]
store = history_of(disk / "h", *rows)
Clips(store).add([Clip(f"{n}", "a", n, n + 1, os.urandom(30_000), b"") for n in range(100)], 1e9)
(disk / "other").write_bytes(bytes(shutil.disk_usage(disk).free))
result = forget(store, "a")
assert result.returncode == 0, result.stderr
assert (stored(store, "a"), len(stored(store, "b")), Clips(store).sources()) == ([], 1500, [])
assert shutil.disk_usage(disk).free > 3_200_000 and files_with(disk, SECRET + "a") == []

(disk / "more").write_bytes(bytes(shutil.disk_usage(disk).free))
assert_refused(forget(store, "b"), "free space")
os.truncate(disk / "more", (disk / "more").stat().st_size - 400_000)
result = forget(store, "b")
assert result.returncode == 0, result.stderr
assert files_with(disk, SECRET) == []
"""


def test_it_frees_space_on_a_full_disk(tmp_path, with_scipy, unmeasured):
    mount = 'mount -t tmpfs -o size=8m none "$0" && exec "$@" "$0"'
    command = [program("unshare"), "-rm", "sh", "-c", mount, tmp_path, sys.executable, "-c"]
    result = subprocess.run([*command, ON_A_FULL_DISK], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
