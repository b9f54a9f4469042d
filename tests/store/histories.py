"""Helpers that make histories for tests, and a clock that a test can set."""

import os
import random
import sqlite3
from contextlib import closing
from datetime import datetime
from pathlib import Path

import pytest
from genrestream.store.history import History

from tests.support import sql

DAY_S = 86_400
# As version 1 was first written. It stands for users' stores, and is never rewritten.
VERSION_1 = Path(__file__).with_name("history-1.sql")

# Release 0.2.0 wrote this one. It has corrections of placeholders, of talk and of an advert.
VERSION_2 = Path(__file__).with_name("history-2.sql")


def version_2(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(VERSION_2.read_text("utf-8"))
    return path


def version_1(path, spans=None):
    """Write a version 1 history with its sample rows, or a jazz row for each of `spans`.

    Each span is (source, started, ended).
    """
    path.parent.mkdir(exist_ok=True)
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.executescript(VERSION_1.read_text("utf-8"))
        if spans is not None:
            connection.execute("DELETE FROM segments")
            rows = "INSERT INTO segments VALUES (?, ?, ?, 'music', 'jazz', 0.9, 1, NULL)"
            connection.executemany(rows, spans)
    return path


def at(time):
    return datetime.fromisoformat(time).timestamp()


def history_of(path, *rows):
    """Add rows to the history at `path`, and return the path.

    Each row is (source, start, minutes, label), and perhaps a title, a confidence and a sound. A
    start of None follows the row before. A label with a question mark is unsure, and a label with a
    slash has a style. Ids count from `s0`. Rows with the same sound, which is any name and by
    default the title, get the same signature.
    """
    with closing(History.writer(path)) as store, store.transaction() as connection:
        (first,), end = connection.execute("SELECT count(*) FROM segments").fetchone(), None
        for number, (source, start, minutes, label, *more) in enumerate(rows, first):
            start = at(start) if isinstance(start, str) else start or end
            span = (source, start, end := start + 60 * minutes)
            if label == "off air":
                outage = (f"o{number}", *span, "no audio")
                connection.execute("INSERT INTO outages VALUES (?, ?, ?, ?, ?)", outage)
                continue
            sure, (genre, _, style) = "?" not in label, label.rstrip("?").partition("/")
            kind = (label, None) if label in ("speech", "noise", "silence") else ("music", genre)
            title, confidence, sound = [*more, *(None, 0.9 if sure else 0.4, None)[len(more) :]]
            signature = random.Random((sound or title or "").casefold()).randbytes(60)
            connection.execute(
                f"INSERT INTO segments VALUES ({9 * '?, '} 'm', '', ?, ?, NULL, NULL, 0, ?, NULL)",
                (
                    *(*span, *kind, confidence, sure, title, f"s{number}"),
                    *(style or None, bool(style), signature if title and kind[1] else None),
                ),
            )
    return path


def stored(path, source="fm"):
    """Return the (started, ended) of each of a source's segments, in order."""
    return sql(path, "SELECT started, ended FROM segments WHERE source = ? ORDER BY 1", source)


class FakeClock:
    """A system clock that a test can set, for processes that are started with `env`."""

    def __init__(self, folder, offset_s=0):
        library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
        self._file = folder / "clock"
        # faketime fails Python's own sleep while it leaves the monotonic clock alone.
        (folder / "sitecustomize.py").write_text(
            "import select, time\ntime.sleep = lambda seconds: select.select([], [], [], seconds)"
        )
        self.env = {
            "PYTHONPATH": os.pathsep.join([str(folder), os.environ.get("PYTHONPATH", "")]),
            "LD_PRELOAD": str(library or pytest.skip("faketime is not installed")),
            "FAKETIME_TIMESTAMP_FILE": str(self._file),
            "FAKETIME_NO_CACHE": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "NO_FAKE_STAT": "1",
        }
        self.set(offset_s)

    def set(self, offset_s):
        (draft := self._file.with_name("next clock")).write_text(f"{offset_s:+}")
        draft.replace(self._file)
