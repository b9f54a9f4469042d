"""`genrestream history`."""

import csv
import json
import os
import subprocess
from datetime import UTC, datetime, timedelta

import pytest

from tests.store.histories import version_1
from tests.support import GENRESTREAM, assert_refused, genrestream, program, sql

MIDNIGHT = 1_774_738_800  # at the start of Berlin's 29 March 2026, a day of 23 hours


@pytest.fixture
def store(tmp_path):
    return version_1(tmp_path / "history.sqlite")


def ask(store, *options):
    day = ("--day", "2026-03-29", "--timezone", "Europe/Berlin")
    return genrestream("history", "fm", "--file", store, *day, *options).stdout


def hours(answer):
    return {name: share["seconds"] / 3600 for name, share in answer["shares"].items()}


def test_a_day_divides_into_shares_of_the_time_that_was_monitored(store):
    before = store.read_bytes()
    answer = json.loads(ask(store, "--json"))
    assert hours(answer) == {"jazz": 5, "speech": 2, "unsure": 2, "silence": 1}
    assert (answer["shares"]["jazz"]["share"], answer["not_monitored_seconds"]) == (0.5, 13 * 3600)
    assert answer["segments"][0]["started"] == "2026-03-29T00:00:00+01:00"
    assert answer["until"] == "2026-03-30T00:00:00+02:00"
    assert "unsure (rock?)" in ask(store) and "not monitored  13:00:00" in ask(store)
    assert "fm,jazz,18000.0,0.5" in ask(store, "--csv", "--shares")
    assert store.read_bytes() == before


def test_an_outage_is_off_air_except_where_there_was_audio(store):
    genrestream("forget", "web", "--file", store, "--yes")
    ((rock_ended,),) = sql(store, "SELECT ended FROM segments WHERE genre = 'rock'")
    times = (rock_ended - 3600, rock_ended + 3 * 3600)
    sql(store, "INSERT INTO outages VALUES ('a', 'fm', ?, ?, 'no audio')", *times)
    answer = json.loads(ask(store, "--json"))
    assert hours(answer) == {"jazz": 5, "off air": 3, "speech": 2, "unsure": 2, "silence": 1}
    assert answer["not_monitored_seconds"] == 10 * 3600


def test_the_faulty_rows_that_version_1_could_store_are_read_sensibly(tmp_path):
    spans = [(-7200, 7200), (-60, -30), (100, 200), (9000, 5400), (9500, 9500)]
    store = version_1(tmp_path / "h", [("fm", MIDNIGHT + a, MIDNIGHT + b) for a, b in spans])
    answer = json.loads(ask(store, "--json"))
    assert hours(answer) == {"jazz": 2}
    assert [row["seconds"] for row in answer["segments"]] == [7200, 100, 0, 0]


def test_titles_stay_text_in_a_spreadsheet(store):
    titles = [row["title"] for row in csv.DictReader(ask(store, "--csv").splitlines())]
    assert titles[:3] == ['Beyoncé, "live"', "'=1+1", "a;'@SUM(1)"]


def test_yesterday_is_the_local_one(tmp_path):
    local = datetime.now(UTC) + timedelta(hours=14)
    start = local.replace(hour=0, minute=0, second=0, microsecond=0).timestamp() - 40 * 3600
    store = version_1(tmp_path / "h", [("fm", start, start + 8 * 3600)])
    env = os.environ | {"TZ": "Pacific/Kiritimati"}
    result = genrestream("history", "--file", store, "--day", "yesterday", "--json", env=env)
    assert hours(json.loads(result.stdout)) == {"jazz": 6}


@pytest.mark.parametrize("day", ["2025-09-06", "2025-09-07", "2025-04-05", "2025-04-06"])
def test_this_machines_zone_is_read_like_a_named_one_where_midnight_is_skipped(store, day):
    question, zone = ("history", "fm", "--file", store, "--day", day, "--json"), "America/Santiago"
    local = json.loads(genrestream(*question, env=os.environ | {"TZ": zone}).stdout)
    assert local == json.loads(genrestream(*question, "--timezone", zone).stdout)
    assert local["since"].startswith(day)


def test_a_history_on_a_read_only_disk_can_be_read(store):
    genrestream("forget", "web", "--file", store, "--yes")
    folder = str(store.parent)
    script = 'mount --bind -o ro "$0" "$0" && exec "$@"'
    question = ("history", "--file", store, "--day", "2026-03-29")
    command = [program("unshare"), "-rm", "sh", "-c", script, folder, *GENRESTREAM, *question]
    assert "Beyoncé" in subprocess.run(command, capture_output=True, text=True).stdout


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


def test_a_period_without_titles_says_so(store):
    result = genrestream("history", "fm", "--file", store, "--day", "2020-01-01", "--titles")
    assert result.stdout == "No song titles were stored in this period.\n"
