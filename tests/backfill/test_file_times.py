"""The start times that are read from the names of a logger's files."""

import random
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from genrestream.backfill.file_times import start_times
from genrestream.errors import GenrestreamError
from hypothesis import given
from hypothesis import strategies as st

from tests.store.histories import at

BERLIN, NOW = ZoneInfo("Europe/Berlin"), at("2026-12-31T00:00Z")


def read(*names, zone=BERLIN, order=None):
    return list(start_times([Path("/logs", name) for name in names], zone, NOW, order).values())


@pytest.mark.parametrize(
    "name",
    [
        *("2026-03-28_14-00-00.mp3", "20260328-140000.mp3", "20260328140000.wav", "2026032814.aac"),
        *(
            "202603281400.mp3",
            "2026-03-28T14:00:00.flac",
            "2026_03_28_14.mp3",
            "2026-3-28 14h00.m4a",
        ),
        *("Jazz 101.5 FM 2026.03.28 14.00.00 (1).mp3", "fm4_20260328_1400_128k.mp3"),
        *(
            "2026/03/28/1400.mp3",
            "2026-03-28/14-00.mp3",
            "2026/03/28/14.mp3",
            "2026/20260328_14.mp3",
        ),
        *("28.03.2026 14.00.00.mp3", "03-28-2026_1400.mp3", "28032026-1400.mp3", "260328_1400.wav"),
        *("28 Mar 2026 14.00.mp3", "March 28, 2026 2.00 PM.mp3", "2026-Mar-28 Sat 14-00.mp3"),
        *("Recording 2026-03-28 at 2.00.00 pm.m4a", "2026-03-28 14h00m00s.mp3"),
        *("20260328T130000Z.mp3", "2026-03-28T09:00:00-04:00.mp3", "2026-03-28_18-30+0530.mp3"),
        *("show-1774702800.mp3", "1774702800123.mp3", "20260328-1400-1500.mp3"),
        *("2026-03-28 1400-1500.mp3", "2026-03-28_14-00-00-000.mp3", "2026-03-28 13-00 UTC.mp3"),
        *("2026-03-28T08:00:00-0500.mp3", "20260328T130000Z_jazz.mp3", "20260328T0800-0500.mp3"),
        *("2026-03-28_08-00-00-0500.mp3", "2026-03-28T08:00:00-05.mp3", "20260328-080000-0500.mp3"),
        *("2026-03-28_02-00-00_PM_jazz.mp3", "2026-03-28 2.00 p.m..mp3", "2026-03-28_2pm_jazz.mp3"),
        *(
            "2026-03-28 15.00 UTC+2.mp3",
            "2026-03-28 14.00 AM 1010.mp3",
            "2026-03-28_14-00-00-1.mp3",
        ),
        *("2026-03-28/jazz_1400.mp3", "2026/03/28/jazz-14-00-00.mp3", "2026-03-28_jazz_14-00.mp3"),
        *("20260328140000123.mp3", "2026-03-28_14_jazz.mp3", "2026-03-28_14h-16h.mp3"),
        # Rotter's layouts: hierarchy, flat, combo, dailydir and accurate
        *(f"2026/03/28/14/{name}.mp3" for name in ("archive", "fm4", "kiss100", "Jazz 101.5")),
        *("jazz-2026-03-28-14.mp3", "2026/03/28/14/2026-03-28-14.mp3"),
        *("2026-03-28/2026-03-28-14.mp3", "2026-03-28/2026-03-28-14-00-00-07.mp3"),
        # Liquidsoap, DarkIce, butt, Mixxx and Zoom
        *("2026-03-28/2026-03-28-14_00_00.mp3", "dump[03-28-2026-14-00-00].mp3"),
        *("rec_20260328-140000_1.mp3", "2026-03-28_14h00m00s.wav", "GMT20260328-130000_Show.m4a"),
        *("2026-03/28/1400.mp3", "2026/03-28/14/00.mp3", "2026/03/28/1400/jazz.mp3"),
        *("2026-03-28_1400_Z100.mp3", "2026-03-28T14-00-00-1.mp3", "2026-03-28_18-30+05-30.mp3"),
        *("2026-03-28 2.00\u202fPM.m4a", "2026-03-28 1400 CET.mp3", "[2026-03-28][14.00].mp3"),
    ],
)
def test_the_usual_spellings_need_no_option(name):
    assert read(name) == [at("2026-03-28T14:00+01:00")]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("03-04-2026_1400.mp3", "03 April 2026 (dmy) or 04 March 2026 (mdy)"),
        ("250304-1400.mp3", "--date-order"),
        ("2026-10-25_02-30.mp3", "02:30 twice"),
        ("2026-03-29_02-30.mp3", "02:30 never"),
        *((name, "no date and time") for name in ("show.mp3", "2026-03-28.mp3", "20260328.mp3")),
        ("2027-03-28_14-00.mp3", "in the past"),
        ("2026-03-28_14-00/track.mp3", "no date and time"),
        ("2026-03-28/01 Opening.mp3", "no date and time"),
        ("2026-03-28 part 2.mp3", "no date and time"),
        ("2026-03-28_01_1400.mp3", "no date and time"),
        ("14-00_2026-03-28_01.mp3", "no date and time"),
        *(
            (f"{name}.mp3", "no date and time")
            for name in (
                *("2026-03-28_2026-03-29", "12.03.2026-13.03.2026", "2026-03-28 Best of 2025"),
                *("2026-03-28-2", "2026-03-28_2fm", "2026-03-28_14-5-3", "2026-03-28 2.00-4.00pm"),
                *("2026-03-28_1010WINS_1400", "2026-03-28_1411kbps", "14-05-06_12-03-2026"),
                *("2026/03/28/14/03 Opening", "2026/03-28-14-15", "03-28-14-15"),
            )
        ),
        ("2026/03/28/14/1500.mp3", "different hours"),
        ("2026-03-28/120327_1400.mp3", "different dates"),
        ("2026-03-28_1400_copied_2026-03-30_0900.mp3", "two times"),
        ("2026-03-28_1400_2026-03-27_1400.mp3", "two times"),
        ("2026-03-27_to_2026-03-28_1400.mp3", "no clear start"),
        ("2026-03-28_14-00-15-00.mp3", "hour of its end"),
        ("2026-03-28_14h00m00_15h00m00.wav", "may be its end"),
        ("2026-03-28_1400-0500.mp3", "may be an offset"),
        ("2026-03-28T09-00-00-05-00.mp3", "may be an offset"),
        ("2026-03-28_1400_EDT.mp3", "is in EDT"),
    ],
)
def test_a_name_that_is_ambiguous_is_explained(name, words):
    assert words in str(*read(name))


@pytest.mark.parametrize(
    ("name", "time"),
    [
        *(
            (f"{name}.mp3", "2026-03-28T14:15+01:00")
            for name in (
                *("2026/03/28/14/15", "26/03/28/14/15", "2026/03/28/jazz/14/15/00"),
                *("2026/03/28/14/jazz_1415", "2026/03/28/14/15/archive", "2026-03/28/14/15"),
            )
        ),
        ("2026/03/28/140506_01.mp3", "2026-03-28T14:05:06+01:00"),
        ("2026/03/28/15/../14/archive.mp3", "2026-03-28T14:00+01:00"),
        ("260328/140506_01.mp3", "2026-03-28T14:05:06+01:00"),
        ("2026/03/26-03-28_1400.mp3", "2026-03-28T14:00+01:00"),
        ("2026/03/28/1400_1234567890.mp3", "2026-03-28T14:00+01:00"),
        ("2012/03/28/120328_1400.mp3", "2012-03-28T14:00+02:00"),
        ("jazz_2026-12-20_2100-0600.mp3", "2026-12-20T21:00+01:00"),
        ("jazz_2026-12-20 18:00-06:00.mp3", "2026-12-20T18:00+01:00"),
        ("jazz_2026-12-20_21-00-00-0600.mp3", "2026-12-20T21:00-06:00"),
        ("jazz_2026-12-22_1400_to_2026-12-22_15-00-00.mp3", "2026-12-22T14:00+01:00"),
        ("2026-12-22_23_2026-12-23_01-00-00.mp3", "2026-12-22T23:00+01:00"),
        ("2026-03-28_14h00m00_00h00m30.wav", "2026-03-28T14:00:30+01:00"),
        ("2026-03-29_1h00m00_03h22m53.wav", "2026-03-29T05:22:53+02:00"),  # the clocks changed
        ("2026-10-25_02-30_CEST.mp3", "2026-10-25T02:30+02:00"),
        ("2026-10-25_02-30_CET.mp3", "2026-10-25T02:30+01:00"),
    ],
)
def test_the_start_is_told_from_other_numbers(name, time):
    assert read(name) == [at(time)]


def test_neighbours_or_the_zone_tell_an_end_from_an_offset():
    night = read("2026-12-20_1500-0600.mp3", "2026-12-20_0600-1500.mp3")
    assert night == [at("2026-12-20T15:00+01:00"), at("2026-12-20T06:00+01:00")]
    hours = ["2026-12-20_2100-0600.mp3", "2026-12-20_2200-0600.mp3"]
    assert all("may be an offset" in str(answer) for answer in read(*hours))
    assert read(*hours, zone=ZoneInfo("America/Chicago"))[1] == at("2026-12-20T22:00-06:00")


def test_neighbours_tell_an_hour_from_a_count_and_from_minutes():
    assert read("2026/3/28/9.mp3", "2026/3/28/10.mp3")[0] == at("2026-03-28T09:00+01:00")
    assert "minutes and seconds" in str(read("2026/03/28/14/1400.mp3", "2026/03/28/14/1500.mp3")[0])


def test_a_time_is_no_part_of_a_date_and_an_end_is_no_offset():
    names = (
        "28.03.2026 10.05.00",
        "28-03-2026-10-05-00",
        "2026-03-28 10:05-11:00",
        "20260328-1005-1100",
    )
    assert read(*(f"{name}.mp3" for name in names)) == 4 * [at("2026-03-28T10:05+01:00")]


def test_a_neighbour_or_the_option_settles_the_order():
    april = at("2026-04-03T14:00+02:00")
    assert read("03-04-2026_1400.mp3", "13-04-2026_1400.mp3")[0] == april
    assert read("04-03-2026_1400.mp3", order="mdy") == [april]


FORMS = ["%Y-%m-%d_%H-%M-%S", "%Y%m%d%H%M%S", "%Y/%m/%d/%H%M%S", "%d %b %Y %I.%M.%S %p"]
FORMS += ["%Y/%m/%d/%H/%M/%S", "%Y/%m/%d/%H/%H-%M-%S", "%Y-%m-%d_%Hh%Mm%Ss"]


@given(
    st.datetimes(datetime(1990, 1, 1), datetime(2026, 12, 1)),
    st.sampled_from(FORMS),
    st.sampled_from(["", "fm-", "Radio 1 ", "98.7_"]),
)
def test_any_time_is_read_back(time, form, prefix):
    name = (prefix if "/" not in form else "") + time.strftime(form)
    assert read(f"{name}.mp3", zone=UTC) == [time.replace(microsecond=0, tzinfo=UTC).timestamp()]


DATES = [
    *("%Y-%m-%d", "%Y%m%d", "%Y/%m/%d", "%Y_%m_%d", "%Y/%B/%d", "%Y-%m/%d", "%Y/%m-%d", "%Y/%m%d"),
    *("%d.%m.%Y", "%d-%m-%Y", "%m-%d-%Y", "%d%m%Y", "%d %b %Y", "%B %d, %Y", "%Y/%m/%Y-%m-%d"),
    *(
        "%y%m%d",
        "%y-%m-%d",
        "%d.%m.%y",
        "%y/%m/%d",
        "%Y/%y%m%d",
        "%Y/%m/%d/%y%m%d",
        "%Y/%m/%d-%m-%y",
    ),
]
GAPS = ["_", "-", " ", "/", "_jazz_", "/jazz/", " %a ", "/fm4-"]
TIMES = [
    *("%H", "%H%M", "%H-%M", "%H.%M", "%Hh%M", "%H_%M", "%I.%M %p", "%H/%M", "%H/%H%M"),
    *("%H%M%S", "%H-%M-%S", "%H:%M:%S", "%Hh%Mm%Ss", "%H/%M/%S", "%H/%H-%M-%S", "%H/archive"),
]
PREFIXES = ["", "jazz_", "Radio 1 ", "98.7_", "ch01/", "fm-101-", "station/2/"]
SUFFIXES = ["", "_jazz", "_128k", " (1)", "_Z100", "_to_{end}", "_{end}", "-{end_time}"]


def test_any_layout_gives_the_right_time_or_a_message():
    chance, right, count = random.Random(0), 0, 3000
    for _ in range(count):
        date, gap, clock = map(chance.choice, (DATES, GAPS, TIMES))
        start = datetime(2010, 1, 1, tzinfo=UTC) + timedelta(seconds=chance.randrange(530_000_000))
        start = start.replace(
            minute=start.minute * ("%M" in clock), second=start.second * ("%S" in clock)
        )
        end = start + timedelta(hours=chance.randint(1, 12))
        suffix = chance.choice(SUFFIXES)
        if "end" in suffix and ("/" in date + gap + clock or clock in ("%H", "%H-%M")):
            suffix = ""  # no name has a folder in it, and 14-15 is a quarter past two
        ends = {"end": end.strftime(date + gap + clock), "end_time": end.strftime(clock)}
        name = chance.choice(PREFIXES) + start.strftime(date + gap + clock) + suffix.format(**ends)
        (answer,) = read(f"{name}.mp3", zone=UTC)
        assert answer == start.timestamp() or isinstance(answer, GenrestreamError), name
        right += answer == start.timestamp()
    assert right > count * 0.45  # many of the dates could be in two orders
