import csv
import json
import os
import resource
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil
import pytest
from genrestream import GenrestreamError, history
from genrestream.events import Segment

from tests.servers import broadcast
from tests.support import assert_refused, genrestream, wait_for

EVER = (datetime(2000, 1, 1, tzinfo=UTC), datetime(2100, 1, 1, tzinfo=UTC))
# As version 1 was first written. It stands for users' stores, and is never rewritten.
VERSION_1 = Path(__file__).with_name("history-1.sql")


def segment(started, hours, state="music", genre="jazz", sure=True, title=None, source="fm"):
    start = datetime.fromisoformat(started) if isinstance(started, str) else started
    return Segment(
        source, 0, 0, start, start + timedelta(hours=hours), state, genre, 0.9, sure, title
    )


@pytest.fixture
def store(tmp_path):
    """Berlin's 29 March 2026, a day of 23 hours."""
    with closing(sqlite3.connect(tmp_path / "history.sqlite")) as connection:
        connection.executescript(VERSION_1.read_text("utf-8"))
    return tmp_path / "history.sqlite"


def ask(store, *options):
    day = ("--day", "2026-03-29", "--timezone", "Europe/Berlin")
    return genrestream("history", "fm", "--file", store, *day, *options).stdout


def test_a_day_divides_into_shares_in_the_users_time_zone(store):
    answer = json.loads(ask(store, "--json"))
    hours = {name: share["seconds"] / 3600 for name, share in answer["shares"].items()}
    assert hours == {"off air": 13, "jazz": 5, "speech": 2, "unsure": 2, "silence": 1}
    assert answer["shares"]["jazz"]["share"] == pytest.approx(5 / 23, abs=1e-4)
    assert answer["segments"][0]["started"] == "2026-03-29T00:00:00+01:00"
    assert answer["until"] == "2026-03-30T00:00:00+02:00"
    assert "unsure (rock?)" in ask(store)
    assert "fm,jazz,18000.0,0.2174" in ask(store, "--csv", "--shares")


def test_titles_stay_text_in_a_spreadsheet(store):
    titles = [row["title"] for row in csv.DictReader(ask(store, "--csv").splitlines())]
    assert titles[:3] == ['Beyoncé, "live"', "'=1+1", "a;'@SUM(1)"]


def test_yesterday_is_the_local_one(tmp_path):
    zone = {"TZ": "Pacific/Kiritimati"}
    midnight = (datetime.now(UTC) + timedelta(hours=14)).replace(
        hour=0, minute=0, second=0, microsecond=0
    )
    history.save(tmp_path / "h", [segment(midnight - timedelta(hours=14 + 26), 8)], forget={})
    result = genrestream(
        "history", "--file", tmp_path / "h", "--day", "yesterday", "--json", env=os.environ | zone
    )
    assert json.loads(result.stdout)["shares"]["jazz"]["share"] == 0.25


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["am"], "no source 'am'"),
        (["--day", "29/3"], "not a date"),
        (["--timezone", "Mars"], "Mars"),
    ],
)
def test_a_bad_question_is_explained(store, options, words):
    assert_refused(genrestream("history", "--file", store, *options), words)


@pytest.mark.parametrize(
    ("pragma", "words"), [("user_version", "version 7"), ("application_id", "not a")]
)
def test_a_store_that_is_not_ours_to_change_is_left_alone(store, pragma, words):
    with closing(sqlite3.connect(store)) as connection:
        connection.execute(f"PRAGMA {pragma} = 7")
    before = store.read_bytes()
    with pytest.raises(GenrestreamError, match=words):
        history.save(store, [segment("2026-01-01T00:00Z", 1)], forget={"fm": EVER[1]})
    assert store.read_bytes() == before


def test_the_daemon_forgets_only_its_own_sources_old_segments(listen, station, beat_mp3, tmp_path):
    store, now = tmp_path / "h.sqlite", datetime.now(UTC)
    rows = [segment(now - timedelta(days), 1, source=s) for days in (1, 9) for s in ("fm", "other")]
    history.save(store, rows, forget={})
    url = station.add("/", broadcast(beat_mp3, burst=64_000))
    (tmp_path / "c.toml").write_text(
        f'sources.fm = "{url}"\nhistory = {{path = "h.sqlite", keep_days = 7}}'
    )
    daemon = listen("--config", tmp_path / "c.toml")
    daemon.expect(state="music")
    daemon.stop()
    yesterdays, last = history.played(store, "fm", *EVER)
    assert (now - yesterdays.started).days == 1
    assert last.ended.isoformat()[:23] == daemon.seen("segment")[0]["ended"][:23]
    assert len(history.played(store, "other", *EVER)) == 2
    assert "fm, " in genrestream("history", "--config", tmp_path / "c.toml").stdout


def test_a_full_disk_loses_nothing_and_a_kill_little(listen, station, beat_mp3, tmp_path):
    store = tmp_path / "data/history.sqlite"
    daemon = listen("fm=" + station.add("/", broadcast(beat_mp3, burst=64_000)))
    daemon.expect(state="music")
    limit = psutil.Process(daemon.process.pid).rlimit
    limit(resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
    wait_for(lambda: daemon.logged("cannot write the history"))
    limit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    daemon.expect(after=len(daemon.events))
    wait_for(lambda: daemon.logged("over: cannot write"))
    daemon.process.kill()
    rows = history.played(store, "fm", *EVER)
    assert -0.5 < daemon.seen()[-1]["position"] - sum(row.seconds for row in rows) < 15
