"""Histories of earlier releases are migrated whole, or not at all."""

import os
import sqlite3
import sys
from contextlib import closing

import pytest
from genrestream.store.history import History

from tests.servers import running
from tests.store.histories import version_1, version_2
from tests.support import sql, wait_for

COLUMNS = "source, started, ended, state, genre, confidence, sure, title"


def digest(path):
    with closing(sqlite3.connect(path)) as connection:
        return hash(tuple(connection.execute(f"SELECT {COLUMNS} FROM segments ORDER BY 1, 2")))


def test_version_1_keeps_its_rows_and_its_columns_and_gains_ids(tmp_path):
    store = version_1(tmp_path / "h")
    rows = sql(store, "SELECT * FROM segments")
    History.writer(store).close()
    migrated = sql(store, "SELECT * FROM segments")
    assert [row[:8] for row in migrated] == rows
    assert len({row[8] for row in migrated} - {None}) == len(rows)
    History.writer(store).close()
    assert sql(store, "SELECT * FROM segments") == migrated
    History.writer(tmp_path / "new").close()
    tables = "SELECT name FROM sqlite_master ORDER BY 1"
    assert sql(store, tables) == sql(tmp_path / "new", tables)


def test_version_2_keeps_every_row_and_becomes_private(tmp_path):
    store = version_2(tmp_path / "h")
    store.chmod(0o644)
    before = {table: sql(store, f"SELECT * FROM {table}") for table in ("segments", "corrections")}
    History.writer(store).close()
    for table, rows in before.items():
        assert [row[: len(rows[0])] for row in sql(store, f"SELECT * FROM {table}")] == rows
    History.writer(tmp_path / "new").close()
    schema = "SELECT name, sql FROM sqlite_master ORDER BY 1"
    assert sql(store, schema) == sql(tmp_path / "new", schema)
    assert [file.stat().st_mode & 0o077 for file in (store, tmp_path / "new")] == [0, 0]
    store.chmod(0o644)  # the owner may share it again
    History.writer(store).close()
    assert store.stat().st_mode & 0o777 == 0o644


def test_a_million_rows_migrate_whole_though_the_first_attempt_is_killed(tmp_path):
    spans = ((f"s{n % 50}", 1.7e9 + 4 * n, 1.7e9 + 4 * n + n % 200) for n in range(1_000_000))
    store = version_1(tmp_path / "h", spans)
    before, log = digest(store), tmp_path / "h-wal"
    code = (
        "import sys, pathlib, genrestream.store.history as module; "
        "module.History.writer(pathlib.Path(sys.argv[1]))"
    )
    with running(sys.executable, "-c", code, store):
        wait_for(lambda: os.path.exists(log) and log.stat().st_size > store.stat().st_size / 4)
    assert (sql(store, "PRAGMA user_version"), digest(store)) == ([(1,)], before)
    History.writer(store).close()
    assert (sql(store, "PRAGMA user_version"), digest(store)) == ([(3,)], before)
    assert sql(store, "SELECT count(DISTINCT id) FROM segments") == [(1_000_000,)]


def test_a_correction_needs_its_segment_and_goes_with_it(tmp_path):
    correct = (
        "INSERT INTO corrections (change, segment, source, aired, state) "
        "VALUES ('a', ?, 'fm', 0, 'speech')"
    )
    with (
        closing(History.writer(version_1(tmp_path / "h"))) as store,
        store.transaction() as connection,
    ):
        connection.execute_many(correct, connection.execute("SELECT id FROM segments").fetchall())
        with pytest.raises(sqlite3.IntegrityError):
            connection.execute(correct, ["no such id"])
        connection.execute("DELETE FROM segments WHERE source = 'fm'")
    assert sql(tmp_path / "h", "SELECT count(*) FROM corrections") == [(1,)]
