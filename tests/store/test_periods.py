"""Reports against cases that were worked out by hand."""

import csv
import json
import time
from collections import Counter
from contextlib import closing

import pytest
from genrestream.common.calendars import Calendar, divide
from genrestream.store.history import History
from genrestream.store.reports import compute_report_table, pack_days
from hypothesis import given
from hypothesis import strategies as st

from tests.store.histories import DAY_S, at, history_of
from tests.support import assert_refused, genrestream, sql

BERLIN = ("--timezone", "Europe/Berlin")


def ask(store, *options):
    """Return the minutes in each period."""
    result = genrestream("history", "--file", store, "--json", *options)
    assert result.returncode == 0, result.stderr
    return {
        answer["period"]: {name: part["seconds"] / 60 for name, part in answer["shares"].items()}
        | ({"unseen": s / 60} if (s := answer["not_monitored_seconds"]) else {})
        for answer in map(json.loads, result.stdout.splitlines())
    }


@pytest.fixture
def night(tmp_path):
    return history_of(
        tmp_path / "h",
        ("fm", "2026-01-04T23:30+01:00", 50, "jazz"),  # from Sunday into Monday
        ("fm", None, 10, "speech"),
        ("fm", None, 15, "rock?"),
        ("fm", None, 45, "off air"),
        ("fm", "2026-01-05T05:40+01:00", 40, "electronic/house"),
    )


def test_midnight_an_outage_and_time_that_nobody_watched(night):
    period = ("--since", "2026-01-04T23:00", "--until", "2026-01-05T07:00", *BERLIN)
    hours = ask(night, *period, "--by", "hour")
    assert list(hours.items())[:4] == [
        ("2026-01-04 23:00", {"jazz": 30, "unseen": 30}),
        ("2026-01-05 00:00", {"jazz": 20, "speech": 10, "unsure": 15, "off air": 15}),
        ("2026-01-05 01:00", {"off air": 30, "unseen": 30}),
        ("2026-01-05 02:00", {"unseen": 60}),
    ]
    monday = {"jazz": 20, "speech": 10, "unsure": 15, "off air": 45, "electronic": 40}
    sunday = {"jazz": 30, "unseen": 30}
    days = {"2026-01-04": sunday, "2026-01-05": monday | {"unseen": 290}}
    assert ask(night, *period, "--by", "day") == days
    weekdays = [("Monday", days["2026-01-05"]), ("Sunday", sunday)]
    assert list(ask(night, *period, "--by", "weekday").items()) == weekdays
    assert ask(night, *period, "--by", "daypart") == {
        "overnight": monday | {"electronic": 20, "unseen": 250},
        "morning": {"electronic": 20, "unseen": 40},
        "evening": sunday,
    }


def test_unsure_music_is_music_and_every_form_says_how_much_was_monitored(night):
    question = ("history", "--file", night, "--day", "2026-01-05", "--by", "day", *BERLIN)
    answer = json.loads(genrestream(*question, "--json").stdout)
    assert (answer["music"]["seconds"], answer["talk"]["seconds"]) == (75 * 60, 600)
    assert (answer["monitored"], answer["styles"]["house"]["seconds"]) == (0.0903, 2400)
    rows = list(csv.DictReader(genrestream(*question, "--csv").stdout.splitlines()))
    assert sum(float(row["seconds"]) for row in rows) == DAY_S
    assert {(row["music"], row["monitored"]) for row in rows} == {("0.5769", "0.0903")}
    assert "2026-01-05  9.0%       57.7%  7.7%  34.6%" in genrestream(*question).stdout


def test_the_days_on_which_the_clocks_change(tmp_path):
    store = history_of(
        tmp_path / "h",
        ("fm", "2025-03-30T01:30+01:00", 60, "jazz"),
        ("fm", "2025-10-26T02:30+02:00", 40, "rock"),
    )
    spring = ask(store, "--day", "2025-03-30", "--by", "hour", *BERLIN)
    assert len(spring) == 23 and "2025-03-30 02:00" not in spring
    assert spring["2025-03-30 01:00"] == spring["2025-03-30 03:00"] == {"jazz": 30, "unseen": 30}
    autumn = ("--day", "2025-10-26", *BERLIN, "--by")
    hours = ask(store, *autumn, "hour")
    assert len(hours) == 25 and hours["2025-10-26 02:00"] == {"rock": 30, "unseen": 30}
    assert hours["2025-10-26 02:00 again"] == {"rock": 10, "unseen": 50}
    assert ask(store, *autumn, "hour-of-day")["02:00"] == {"rock": 40, "unseen": 80}
    assert ask(store, *autumn, "daypart")["overnight"] == {"rock": 40, "unseen": 380}
    assert ask(store, *autumn, "day") == {"2025-10-26": {"rock": 40, "unseen": 1460}}


def test_a_station_has_its_own_zone_and_dayparts(night, tmp_path):
    (config := tmp_path / "c.toml").write_text(
        'defaults.dayparts = {day = "5:30", night = "22:00"}\n'
        'sources.fm = {input = "env:UNSET", timezone = "Asia/Kathmandu"}'
    )
    question = ("--day", "2026-01-05", "--config", config, "--by")
    # The jazz begins at 04:15 there, and the outage at 05:30.
    assert ask(night, *question, "daypart") == {
        "day": {"off air": 45, "electronic": 40, "unseen": 905},
        "night": {"jazz": 50, "speech": 10, "unsure": 15, "unseen": 375},
    }
    assert ask(night, *question, "hour")["2026-01-05 04:00"] == {"jazz": 45, "unseen": 15}
    config.write_text('sources.fm = {input = "-", dayparts = {day = "6 am"}}')
    assert_refused(genrestream("history", "--file", night, "--config", config), '"06:00"')


def test_since_counts_back_from_now(tmp_path):
    store = history_of(tmp_path / "h", ("fm", time.time() - 8 * DAY_S, 2 * 1440, "jazz"))
    days = ask(store, "--since", "7d", "--by", "weekday", "--timezone", "UTC")
    assert sum(day.get("jazz", 0) for day in days.values()) == pytest.approx(1440, abs=2)
    assert len(days) == 7


LABELS = ("jazz", "rock?", "speech", "off air")
SPANS = st.lists(st.tuples(st.integers(0, 900), st.integers(1, 2000), st.sampled_from(LABELS)))


@given(SPANS, st.integers(0, 3000), st.integers(1, 6000))
def test_packed_days_give_what_counting_each_minute_gives(tmp_path_factory, spans, first, length):
    origin, rows, minutes = at("2026-01-01T00:00Z"), [], []
    for pause, count, label in spans[:8]:
        rows.append(("fm", origin + 60 * (len(minutes) + pause), count, label))
        minutes += [None] * pause + [label.replace("rock?", "unsure")] * count
    store = history_of(tmp_path_factory.mktemp("h") / "h", *rows)
    since, until = origin + 60 * first, origin + 60 * (first + length)

    def counted():
        with History.reading(store) as history:
            sheet = compute_report_table(
                history, "fm", divide(Calendar("UTC"), since, until, "hour")
            )
        return {name: seconds / 60 for name, seconds in sheet.total().seconds.items()}

    expected = Counter(filter(None, minutes[first : first + length]))
    assert counted() == expected
    with closing(History.writer(store)) as writer, writer.transaction() as connection:
        assert not pack_days(connection, time.time(), 60)
    assert bool(sql(store, "SELECT 1 FROM days WHERE packed IS NOT NULL")) == bool(rows)
    assert counted() == expected
    with History.changing(store) as connection:  # as a user's own SQL would
        connection.execute("DELETE FROM segments WHERE genre = 'jazz'")
        connection.execute("DELETE FROM outages")
    assert counted() == {name: n for name, n in expected.items() if name in ("unsure", "speech")}
