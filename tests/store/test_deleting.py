"""What `history.keep_days` deletes, also when the clock is wrong."""

import time
from contextlib import closing

import pytest
from genrestream.store.deleting import expire
from genrestream.store.history import History

from tests.servers import live
from tests.store.histories import DAY_S, FakeClock, history_of, stored, version_1
from tests.support import genrestream, sql

TWO_YEARS_S = 730 * DAY_S


def daily(path, days, sources=("fm",)):
    """Write a row every 25 hours, so that no row lies just at a limit of whole days."""
    now = time.time()
    starts = [now - day * (DAY_S + 3600) - 600 for day in range(days)]
    return version_1(path, [(name, start, start + 60) for name in sources for start in starts])


@pytest.fixture
def config(station, beat_mp3, tmp_path):
    url = station.add("/", live(beat_mp3))
    (tmp_path / "c.toml").write_text(
        f'sources.fm = "{url}"\nhistory = {{path = "h.sqlite", keep_days = 7}}'
    )
    return tmp_path / "c.toml"


def listen_briefly(listen, *arguments, **options):
    daemon = listen(*arguments, **options)
    daemon.expect(state="music")
    assert daemon.stop() == 0
    return daemon


def test_a_plain_listen_deletes_nothing(listen, station, beat_mp3, tmp_path):
    store = daily(tmp_path / "data/history.sqlite", 1000)
    listen_briefly(listen, "fm=" + station.add("/", live(beat_mp3)))
    assert len(stored(store)) == 1001


def test_keep_days_deletes_only_its_own_sources_past_and_says_so(listen, config, tmp_path):
    store = daily(tmp_path / "h.sqlite", 10, ("fm", "other"))
    daemon = listen_briefly(listen, "--config", config)
    assert (len(stored(store)), len(stored(store, "other"))) == (7 + 1, 10)
    assert daemon.logged("fm: deleted 3 segments")
    assert "fm, " in genrestream("history", "--config", config).stdout


def test_the_alert_of_a_source_that_was_taken_out_ends_where_it_was_last_watched(
    listen, config, tmp_path
):
    long_ago, just_now = time.time() - DAY_S, time.time() - 120
    rows = [("gone", long_ago, 1, "off air"), ("restarting", just_now, 1, "off air")]
    store = history_of(tmp_path / "h.sqlite", *rows)
    for source, start, *_ in rows:
        sql(
            store,
            "INSERT INTO alerts VALUES (?, ?, 'down', ?, NULL, '', 1, 0)",
            source,
            source,
            start,
        )
    listen_briefly(listen, "--config", config)
    ends = dict(sql(store, "SELECT source, ended FROM alerts"))
    assert ends == {"gone": pytest.approx(long_ago + 60, abs=0.01, rel=0), "restarting": None}


def test_a_clock_that_is_two_years_ahead_deletes_nothing(listen, config, tmp_path):
    store, clock = daily(tmp_path / "h.sqlite", 6), FakeClock(tmp_path, TWO_YEARS_S)
    before = stored(store)
    for _ in range(2):  # the first leaves rows that seem to confirm the date
        listen_briefly(listen, "--config", config, env=clock.env)
    assert stored(store)[:6] == before


@pytest.mark.parametrize(("recorded_days", "left"), [(0.0001, 6), (2.9, 6), (3.1, 0)])
def test_a_leap_is_believed_only_once_enough_has_been_recorded(tmp_path, recorded_days, left):
    store, ahead = daily(tmp_path / "h", 6), time.time() + TWO_YEARS_S
    for day in range(4):
        start, end = (ahead + min(d, recorded_days) * DAY_S for d in (day, day + 1))
        if start < end:
            sql(store, "INSERT INTO segments VALUES ('fm', ?, ?, 'noise', 0, 1, 1, 0)", start, end)
    with closing(History.writer(store)) as opened:
        expire(opened, "fm", 7, ahead + 4 * DAY_S)
    assert sum(started < ahead for started, _ in stored(store)) == left
