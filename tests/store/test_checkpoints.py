"""Older versions of SQLite can corrupt a file if a checkpoint starts just as a writer commits."""

import sqlite3
from contextlib import closing, contextmanager
from unittest.mock import patch

import pytest
from genrestream.store.deleting import forget
from genrestream.store.history import History
from genrestream.store.rows import source_names

from tests.store.histories import history_of


@contextmanager
def watching_checkpoints(path):
    """Yield a list that notes, for each checkpoint, whether another writer could have committed."""
    connect, could_write = sqlite3.connect, []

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

    with patch("sqlite3.connect", traced):
        yield could_write


def test_no_other_writer_can_commit_during_a_checkpoint(tmp_path):
    with (
        watching_checkpoints(tmp_path / "h") as could_write,
        closing(History.writer(tmp_path / "h")) as history,
        history.transaction(),
    ):
        pass
    assert could_write == [False]


def test_forget_clears_the_log_with_guarded_checkpoints_only(tmp_path):
    path = tmp_path / "h"
    with closing(History.writer(path)):  # as a daemon does, this keeps the log from being deleted
        history_of(path, ("fm", 1e9, 3, "rock", "A Band - A Secret"))
        assert b"A Secret" in (tmp_path / "h-wal").read_bytes()
        with watching_checkpoints(path) as could_write:
            assert forget(path, {"fm": (0, 2e9)}) is None
        assert could_write and not any(could_write)
        assert not any(b"A Secret" in file.read_bytes() for file in tmp_path.iterdir())


def test_forget_says_when_a_reader_keeps_the_log_from_being_cleared(tmp_path, monkeypatch):
    monkeypatch.setattr("genrestream.store.history.BUSY_TIMEOUT_S", 0.2)
    path = history_of(tmp_path / "h", ("fm", 1e9, 3, "rock"))
    with History.reading(path) as reader:
        assert source_names(reader) == ["fm"]
        assert "still reading" in forget(path, {"fm": (0, 2e9)})


@pytest.mark.parametrize("is_locked", [False, True])
def test_a_moved_file_is_checkpointed_only_once_no_other_writer_has_it(tmp_path, is_locked):
    path, statements = tmp_path / "h", []
    with closing(History.writer(path)) as history, closing(sqlite3.connect(path)) as other:
        history.execute("PRAGMA busy_timeout = 0").connection.set_trace_callback(statements.append)
        if is_locked:
            other.execute("BEGIN IMMEDIATE")
        path.rename(tmp_path / "moved")
        history._close_moved_file()
    assert any("wal_checkpoint" in statement for statement in statements) != is_locked


def test_sqlite_starts_no_checkpoint_by_itself(tmp_path):
    with closing(History.writer(tmp_path / "h")) as store:
        for writing in (store.transaction, lambda: History.changing(store.path)):
            with writing() as connection:
                assert connection.execute("PRAGMA wal_autocheckpoint").fetchone() == (0,)
