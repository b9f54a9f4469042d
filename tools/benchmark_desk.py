"""Times the desk on a year of 200 stations, while a daemon listens to some of them.

python tools/benchmark_desk.py FOLDER    makes the history there (8 GB), unless it is there already
"""

import argparse
import asyncio
import json
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import material
import numpy as np
import stations
from benchmark_daemon import SETTLE_S, all_live, daemon_for, delays_ms, predictions
from genrestream.store.history import History
from genrestream.store.reports import pack_days
from genrestream.store.schema import DAY_S
from playwright.sync_api import expect, sync_playwright

from tests.support import program

SOURCES, DAYS, SEGMENT_S, SONGS = 200, 365, 216, 30_000
PACKED_DAYS = 35  # the daemon goes on packing the rest meanwhile, as after an upgrade
ROUNDS = 7
# 400 segments a day: every sixth is talk, and the others play a rotation of 1,000 songs.
ROWS = f"""
    WITH RECURSIVE steps (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM steps LIMIT :count),
    plays AS (SELECT :first + n * {SEGMENT_S} AS started, n % 6 > 0 AS music,
        (n * 37 % 1000 + :source * 150) % {SONGS} AS song FROM steps)
    INSERT INTO segments SELECT :source, started, started + {SEGMENT_S},
        iif(music, 'music', 'speech'), iif(music, 'genre ' || (song % 16), NULL),
        0.3 + song % 70 / 100.0, song % 70 > 15,
        iif(music, printf('An artist called %05d - And a song of theirs', song), NULL),
        printf('%011x%012x', started * 1000, :source), 'light', '0123456789ab', NULL, 0,
        NULL, 120, 0, NULL, NULL
    FROM plays
"""


def make_history(path):
    """Write a year of segments for every station. Indexes and triggers come last, for speed."""
    History.writer(path).close()
    count, now = DAYS * DAY_S // SEGMENT_S, time.time()
    with closing(sqlite3.connect(path, isolation_level=None)) as history:
        history.executescript("PRAGMA journal_mode = OFF; PRAGMA cache_size = -2000000; BEGIN")
        query = "SELECT type, name, sql FROM sqlite_master WHERE tbl_name = 'segments'"
        extras = [row for row in history.execute(query) if row[0] != "table" and row[2]]
        for kind, name, _ in extras:
            history.execute(f"DROP {kind} {name}")
        for source in sorted(range(SOURCES), key=str):
            first = int(now) - count * SEGMENT_S - source
            history.execute(ROWS, {"source": source, "first": first, "count": count})
            days = range(first // DAY_S, int(now // DAY_S) + 1)
            history.executemany(f"INSERT INTO days VALUES ('{source}', ?, NULL)", zip(days))
        for _, _, statement in extras:
            history.execute(statement)
        history.execute("COMMIT")
    newest = "SELECT ifnull(max(day), 0) FROM days WHERE packed IS NULL AND day < ?"
    with closing(History.writer(path)) as history, history.transaction():
        while history.execute(newest, [now // DAY_S]).fetchone()[0] > now // DAY_S - PACKED_DAYS:
            pack_days(history, now, 1)


def seconds_to_open(page, url, selector):
    started = time.monotonic()
    page.evaluate(
        "(url) => (history.pushState(null, '', url), dispatchEvent(new Event('popstate')))", url
    )
    page.wait_for_selector(selector, state="attached")
    return time.monotonic() - started


def views(today):
    month = f"view=reports&since={today - timedelta(30)}&until={today + timedelta(1)}"
    days = (today - timedelta(50 * n + 1) for n in range(ROUNDS))
    yield "A station's day", [f"view=log&source={n}&day={d}" for n, d in enumerate(days)], ".line"
    yield (
        "A station's week",
        [f"view=log&source={n}&week=1&day={today - timedelta(9)}" for n in range(ROUNDS)],
        ".line",
    )
    # Today is never packed, so by midnight it adds as much as this.
    old = f"view=reports&since={today - timedelta(360)}&until={today - timedelta(359)}"
    yield "One unpacked day of all", ROUNDS * [old], ".titles"
    for by in ("day", "hour", "daypart"):
        yield f"31 days of all, by {by}", ROUNDS * [f"{month}&by={by}"], ".titles"
    yield "The review of all, for 7 days", ROUNDS * ["view=review"], ".queue"


def measure(history, listened):
    with (
        stations.serving(listened) as (urls, origins),
        daemon_for(urls, settings=f"history.path = {json.dumps(str(history))}") as daemon,
        sync_playwright() as playwright,
        ThreadPoolExecutor(1) as listener,
    ):
        page = playwright.chromium.launch(executable_path=program("chromium")).new_page()
        all_live(daemon)
        page.goto(daemon.link("view=alerts"))
        expect(page.locator(".empty")).to_be_visible()
        time.sleep(SETTLE_S / 3)

        def delays(seconds):
            received = listener.submit(asyncio.run, predictions(daemon, seconds))
            return lambda: np.percentile(delays_ms(received.result(), origins), [99, 100]).round()

        yield "Nobody looks", "", delays(20)()
        for name, queries, selector in views(datetime.now(UTC).date()):
            meanwhile = delays(12)
            times = [seconds_to_open(page, daemon.link(query), selector) for query in queries]
            yield name, np.percentile(times, [50, 100]).round(2), meanwhile()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--stations", type=int, default=50, help="that are listened to")
    options = parser.parse_args()
    if not (path := options.folder.resolve() / "year.sqlite").exists():
        make_history(path)
    header = ("View", "Seconds until drawn: median, most", "Predictions' delay in ms: 99%, most")
    material.table(header, measure(path, options.stations) if options.stations else [])
