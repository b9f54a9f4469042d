"""`genrestream backup`."""

import os
import resource
import shlex
import signal
import sqlite3
import stat
import subprocess
import threading
import zipfile
from contextlib import closing, contextmanager

import pytest
from genrestream.errors import GenrestreamError
from genrestream.store import backup
from genrestream.store.clips import Clips
from genrestream.store.records import Clip
from genrestream.web.access import owner_token_path, push_token_path, token_path

from tests.store.backups import (
    SUFFIXES,
    TOKENS,
    crash_after,
    data_folder,
    files,
    overwrite,
    run_in,
    state,
    succeed,
)
from tests.store.histories import history_of
from tests.support import GENRESTREAM, assert_refused, program, sql, wait_for


@pytest.fixture
def history(tmp_path):
    return data_folder(tmp_path / "data")


@pytest.fixture
def target(tmp_path):
    (tmp_path / "safe").mkdir()
    return tmp_path / "safe/backup.zip"


@contextmanager
def held_up_backup(history, target):
    """Start a backup, and keep it waiting for the locked clips until the block ends."""
    with closing(sqlite3.connect(f"{history}-clips")) as writer:
        writer.execute("BEGIN EXCLUSIVE")
        command = [*GENRESTREAM, "backup", target, "--file", history]
        with subprocess.Popen(command, umask=0, stdout=subprocess.DEVNULL) as process:
            try:
                wait_for(lambda: [*target.parent.glob(".*/stations.sqlite")])
                yield process
            finally:
                writer.rollback()


def test_a_backup_holds_every_stored_file_and_a_version(history, target):
    said = succeed(history.parent, "backup", target)
    assert "5 segments, 5 clips, 2 added stations, 1 taught model." in said
    with zipfile.ZipFile(target) as archive:
        assert archive.read("genrestream-backup.json").startswith(b'{"version":1,')
        assert archive.namelist()[1:] == [
            *("history.sqlite", "stations.sqlite", "lessons.sqlite", "clips.sqlite"),
            *(path().name for path in (token_path, owner_token_path, push_token_path)),
        ]
    assert [*target.parent.iterdir()] == [target]


def test_the_tokens_are_those_of_the_data_folder_in_which_the_history_lies(history, target):
    other = data_folder(history.parent.with_name("other"), "am")
    succeed(other.parent, "backup", target, "--file", history)
    with zipfile.ZipFile(target) as archive:
        assert [archive.read(name)[-3:] for name in TOKENS] == [b"fm\n"] * 3


def test_a_backup_is_private_from_the_start_and_appears_only_when_whole(history, target):
    with held_up_backup(history, target) as process:
        (scratch,) = target.parent.iterdir()
        assert scratch != target and stat.S_IMODE(scratch.stat().st_mode) == 0o700
    assert process.returncode == 0 and stat.S_IMODE(target.stat().st_mode) == 0o600


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_an_interrupted_backup_keeps_the_earlier_one_and_leaves_no_litter(history, target, how):
    succeed(history.parent, "backup", target)
    earlier = files(target.parent)
    with held_up_backup(history, target) as process:
        process.send_signal(how)
    assert process.returncode != 0 and target.read_bytes() == earlier[target]
    if how == signal.SIGKILL:  # the next backup tidies up
        succeed(history.parent, "backup", target)
    assert [*target.parent.iterdir()] == [target]


def test_a_second_backup_leaves_a_running_one_alone(history, target):
    other = data_folder(history.parent.with_name("other"), "am")
    with held_up_backup(history, target) as process:
        succeed(other.parent, "backup", target.with_name("other.zip"))
    assert process.returncode == 0 and zipfile.ZipFile(target).testzip() is None


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("at", [0, 4096])
def test_damaged_data_never_replaces_a_good_backup(history, target, suffix, at):
    succeed(history.parent, "backup", target)
    earlier = files(target.parent)
    overwrite(f"{history}{suffix}", at, b"\xff" * 8192)
    assert_refused(run_in(history.parent, "backup", target), f"{history}{suffix} is damaged")
    assert files(target.parent) == earlier


def test_a_missing_or_empty_history_never_replaces_a_good_backup(history, target):
    succeed(history.parent, "backup", target)
    earlier = files(target.parent)
    history.write_bytes(b"")
    assert_refused(run_in(history.parent, "backup", target), "not a genrestream history")
    history.unlink()
    assert_refused(run_in(history.parent, "backup", target), "there is no history")
    assert files(target.parent) == earlier


def test_no_other_file_is_overwritten(history, target, tmp_path):
    (notes := tmp_path / "notes.txt").write_text("see genrestream-backup.json")
    with zipfile.ZipFile(photos := tmp_path / "photos.zip", "w") as archive:
        archive.writestr("a.jpg", "a")
    (link := tmp_path / "link.zip").symlink_to(history)
    os.mkfifo(pipe := tmp_path / "pipe")
    before = files(tmp_path)
    for path, words in {
        **dict.fromkeys((notes, photos, pipe), "is not a backup"),
        **dict.fromkeys((history, link, history.with_name("token")), "belongs to the history"),
        **{f"{history}-{name}": "belongs to the history" for name in ("wal", "claims", "clips")},
        target.parent: "is a folder",
        tmp_path / "unmounted/backup.zip": "there is no folder",
    }.items():
        assert_refused(run_in(history.parent, "backup", path), words)
    assert files(tmp_path) == before


def test_a_full_disk_is_refused_before_it_fills(history, target):
    command = shlex.join([*GENRESTREAM, "backup", str(target), "--file", str(history)])
    script = f'mount -t tmpfs -o size=100k none "$0" && {command}; ls -A "$0"'
    unshare = [program("unshare"), "-rm", "sh", "-c", script, target.parent]
    result = subprocess.run(unshare, capture_output=True, text=True)
    assert "not enough free space" in result.stderr and result.stdout == ""


@pytest.mark.parametrize("share", [0.25, 0.99])  # for a copy, and for the archive
def test_a_disk_that_fills_meanwhile_keeps_the_earlier_backup(history, target, share, unmeasured):
    succeed(history.parent, "backup", target)
    earlier = files(target.parent)

    def limit():
        limit_bytes = int(share * len(earlier[target]))
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit_bytes, limit_bytes))

    assert_refused(run_in(history.parent, "backup", target, preexec_fn=limit), "free space")
    assert files(target.parent) == earlier


def test_a_backup_does_not_take_the_room_that_a_daemons_clips_need(history, target, monkeypatch):
    monkeypatch.setattr("genrestream.store.clips.RESERVED_BYTES", 1e18)
    monkeypatch.setattr("genrestream.store.clips.RESERVED_SHARE", 1)
    with subprocess.Popen(
        [program("sqlite3"), history], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as daemon:
        daemon.stdin.write(b"SELECT count(*) FROM segments;\n")
        daemon.stdin.flush()
        assert daemon.stdout.readline() == b"5\n"
        with pytest.raises(GenrestreamError, match="daemon's reserve"):
            backup.write_backup(history, history.parent, target)
    assert backup.write_backup(history, history.parent, target).segments == 5


def test_after_a_crash_a_backup_has_what_was_committed_and_nothing_else(history, target, tmp_path):
    crash_after(history, "UPDATE segments SET genre = 'rock'")
    crash_after(f"{history}-clips", "PRAGMA cache_size = 1; BEGIN; UPDATE clips SET audio = x'00'")
    assert os.path.getsize(f"{history}-wal") and os.path.getsize(f"{history}-clips-journal")  # noqa: PTH202
    succeed(history.parent, "backup", target)
    succeed(tmp_path / "new", "restore", target)
    restored = tmp_path / "new/history.sqlite"
    assert sql(restored, "SELECT DISTINCT genre FROM segments") == [("rock",)]
    assert Clips(restored).audio("s4") == b"fm" * 3000


def test_side_files_that_a_crash_left_empty_are_no_obstacle(history, target, tmp_path):
    for suffix in SUFFIXES[1:]:
        history.with_name(history.name + suffix).write_bytes(b"")
    assert "5 segments, 0 clips" in succeed(history.parent, "backup", target)
    succeed(tmp_path / "new", "restore", target)
    Clips(restored := tmp_path / "new/history.sqlite").add([Clip("s", "", 0, 0, b"a", b"")], 1e9)
    assert Clips(restored).audio("s") == b"a" and state(restored)[""] == state(history)[""]


def test_a_writer_gets_its_turns_while_the_clips_are_copied(history, target, monkeypatch):
    """The backup's disk stalls at the first clip, and the writer does not wait for it."""

    def add_a_clip(statement):
        if statement.startswith("INSERT INTO clips") and not added:
            added.append(Clips(history).add([Clip("t", "fm", 9, 10, b"new", b"")], 1e9))

    def create(copy, create=backup._create):
        (connection := create(copy)).set_trace_callback(add_a_clip)
        return connection

    added = []
    monkeypatch.setattr(backup, "_create", create)
    assert backup.write_backup(history, history.parent, target).clips == 5
    assert added == [True] and Clips(history).audio("t") == b"new"


def test_every_clip_in_a_backup_has_its_segment_under_constant_writes(history, target, tmp_path):
    Clips(history).add([Clip(f"old{n}", "am", 0, 1, bytes(20_000), b"") for n in range(500)], 1e9)
    stop, written = threading.Event(), []

    def write():
        while not stop.is_set():
            history_of(history, ("fm", 2e9 + 60 * (number := len(written) + 5), 1, "rock"))
            Clips(history).add([Clip(f"s{number}", "fm", 0, 1, b"audio", b"")], 1e9)
            written.append(number)

    (writer := threading.Thread(target=write)).start()
    try:
        wait_for(lambda: written)
        succeed(history.parent, "backup", target)
        assert writer.is_alive()
    finally:
        stop.set()
        writer.join()
    succeed(tmp_path / "new", "restore", target)
    segments = {*sql(tmp_path / "new/history.sqlite", "SELECT id FROM segments")}
    clips = {*sql(tmp_path / "new/history.sqlite-clips", "SELECT id FROM clips WHERE id > 's'")}
    assert len(clips) > 5 and clips <= segments
    assert len(sql(f"{history}-clips", "SELECT id FROM clips")) == 505 + len(written)
