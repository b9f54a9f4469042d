"""Older versions of SQLite can corrupt a file if a checkpoint starts just as a writer commits."""

import sqlite3
from contextlib import closing
from unittest.mock import patch

from genrestream.store.history import History


def test_no_other_writer_can_commit_during_a_checkpoint(tmp_path):
    path, connect, could_write = tmp_path / "h", sqlite3.connect, []

    def try_to_write(statement):
        if "wal_checkpoint" in statement:
            with closing(connect(path, timeout=0)) as other:
                try:
                    could_write.append(bool(other.execute("BEGIN IMMEDIATE")))
                except sqlite3.OperationalError:
                    could_write.append(False)

    def traced(*arguments, **options):
        (connection := connect(*arguments, **options)).set_trace_callback(try_to_write)
        return connection

    with (
        patch("sqlite3.connect", traced),
        closing(History.writer(path)) as store,
        store.transaction(),
    ):
        pass
    assert could_write == [False]


def test_sqlite_starts_no_checkpoint_by_itself(tmp_path):
    with closing(History.writer(tmp_path / "h")) as store:
        for writing in (store.transaction, lambda: History.changing(store.path)):
            with writing() as connection:
                assert connection.execute("PRAGMA wal_autocheckpoint").fetchone() == (0,)
