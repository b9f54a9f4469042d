"""`genrestream restore`."""

import json
import os
import pty
import random
import shlex
import shutil
import stat
import subprocess
import sys
import warnings
import zipfile
from contextlib import closing, suppress
from itertools import count
from pathlib import Path

import pytest
from genrestream.errors import GenrestreamError
from genrestream.store import schema
from genrestream.store.backup import unpack
from genrestream.store.history import History
from genrestream.store.stations import StoredStations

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
    tokens,
)
from tests.store.histories import history_of, version_1
from tests.support import GENRESTREAM, assert_refused, program, sql

MANIFEST = "genrestream-backup.json"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return data_folder(tmp_path_factory.mktemp("original"))


@pytest.fixture(scope="module")
def backup(original, tmp_path_factory):
    succeed(original.parent, "backup", path := tmp_path_factory.mktemp("safe") / "backup.zip")
    return path


@pytest.fixture
def present(tmp_path):
    """Make a history whose content differs from the backup's."""
    return data_folder(tmp_path / "data", "am")


def aside(history):
    (folder,) = history.parent.glob(f"{history.name}-replaced-*")
    return folder / history.name


def test_an_empty_folder_gets_everything_in_private_files(original, backup, tmp_path):
    result = run_in(folder := tmp_path / "new/data", "restore", backup, umask=0)
    assert "5 segments, 5 clips, 2 added stations, 1 taught model." in result.stdout
    assert state(folder / "history.sqlite") == state(original)
    assert tokens(folder) == tokens(original.parent)
    written = [path for path in tmp_path.rglob("*") if path.is_file() and path.stat().st_size]
    assert [stat.S_IMODE(path.stat().st_mode) for path in written] == [0o600] * 7


def test_the_history_may_have_any_other_name(original, backup, tmp_path):
    (config := tmp_path / "c.toml").write_text('history.path = "a ?#% é/radio.db"', "utf-8")
    succeed(tmp_path / "data", "restore", backup, "--config", config)
    assert state(tmp_path / "a ?#% é/radio.db") == state(original)
    assert tokens(tmp_path / "data") == tokens(original.parent)
    succeed(tmp_path / "data", "backup", again := tmp_path / "again.zip", "--config", config)
    succeed(tmp_path / "data", "restore", again, "--file", tmp_path / "other")
    assert state(tmp_path / "other") == state(original)


def test_a_history_behind_a_link_is_restored_where_the_daemon_looks(original, backup, tmp_path):
    (tmp_path / "data").mkdir()
    (link := tmp_path / "data/history.sqlite").symlink_to(real := tmp_path / "disk/h.db")
    succeed(link.parent, "restore", backup)
    assert link.is_symlink() and state(real)["-clips"] == state(original)["-clips"]
    assert [*StoredStations(link, None).all()] == ["zulu", "alpha"]
    assert "5 clips, 2 added stations" in succeed(link.parent, "backup", tmp_path / "again.zip")


def test_present_data_is_replaced_only_when_asked_and_is_kept(original, backup, present):
    folder = present.parent
    before, old_tokens, old_files = state(present), tokens(folder), files(folder)
    assert_refused(run_in(folder, "restore", backup), "history.sqlite-clips", "token", "--yes")
    terminal, stdin = pty.openpty()
    with closing(os.fdopen(terminal, "wb", 0)) as keyboard, closing(os.fdopen(stdin)):
        keyboard.write(b"n\ny\n")
        assert run_in(folder, "restore", backup, stdin=stdin).returncode == 1
        assert files(folder) == old_files
        said = run_in(folder, "restore", backup, stdin=stdin).stdout
    assert (state(present), tokens(folder)) == (state(original), tokens(original.parent))
    kept = aside(present)
    assert (state(kept), tokens(kept.parent)) == (before, old_tokens) and str(kept.parent) in said
    assert stat.S_IMODE(kept.parent.stat().st_mode) == 0o700

    succeed(folder, "restore", kept, "--yes")  # which undoes it
    assert state(present) == before


def test_this_machines_tokens_can_stay(original, backup, present, tmp_path):
    before = tokens(present.parent)
    assert "--tokens" in succeed(present.parent, "restore", backup, "--file", tmp_path / "look.db")
    succeed(present.parent, "restore", backup, "--yes", "--no-tokens")
    assert tokens(present.parent) == before
    succeed(tmp_path / "roots", "restore", backup, "--yes", "--file", present)
    assert tokens(present.parent) == tokens(original.parent)


def test_stale_logs_leave_with_their_databases(original, backup, present):
    crash_after(present, "UPDATE segments SET genre = 'rock'")
    crash_after(f"{present}-clips", "PRAGMA cache_size = 1; BEGIN; UPDATE clips SET audio = x'00'")
    logs = [Path(f"{present}{suffix}") for suffix in ("-wal", "-shm", "-clips-journal")]
    assert all(log.stat().st_size for log in logs)
    succeed(present.parent, "restore", backup, "--yes")
    assert not any(log.exists() for log in logs) and state(present) == state(original)
    assert sql(aside(present), "SELECT DISTINCT genre FROM segments") == [("rock",)]


def test_a_log_without_its_database_does_no_harm(original, backup, present):
    crash_after(present, "UPDATE segments SET genre = 'rock'")
    present.unlink()
    succeed(present.parent, "restore", backup, "--yes")
    assert state(present) == state(original)


def test_damaged_files_are_replaced(original, backup, present):
    for suffix in SUFFIXES:
        overwrite(f"{present}{suffix}", 0)
    damaged = present.read_bytes()
    succeed(present.parent, "restore", backup, "--yes")
    assert state(present) == state(original) and aside(present).read_bytes() == damaged


def test_side_files_that_the_backup_lacks_are_moved_aside(present, tmp_path):
    bare, before = (
        history_of(tmp_path / "bare/history.sqlite", ("fm", 1e9, 4, "pop")),
        state(present),
    )
    succeed(bare.parent, "backup", tmp_path / "bare.zip")
    succeed(present.parent, "restore", tmp_path / "bare.zip", "--yes")
    assert state(present) == state(bare) and state(aside(present)) == before
    assert len(tokens(present.parent)) == 3


@pytest.mark.parametrize("version", range(1, schema.VERSION + 1))
@pytest.mark.parametrize("how", ["backup", "sqlite3"])
def test_each_version_of_the_history_is_restored_as_it_was(version, how, tmp_path):
    old = version_1(tmp_path / "old/history.sqlite")
    steps = ";".join(schema.STEPS[1:version])
    crash_after(old, f"{steps}; PRAGMA user_version = {version}")
    if how == "backup":
        succeed(old.parent, "backup", tmp_path / "copy")
    else:
        subprocess.run([program("sqlite3"), old, f".backup {tmp_path}/copy"], check=True)
    succeed(tmp_path / "new", "restore", tmp_path / "copy")
    assert state(tmp_path / "new/history.sqlite") == state(old)
    assert sql(old, "PRAGMA user_version") == [(version,)]
    report = ("history", "--since", "2020-01-01", "--until", "2027-01-01", "--csv")
    assert succeed(tmp_path / "new", *report) == succeed(old.parent, *report)


def test_a_plain_copy_replaces_only_the_history(present, tmp_path):
    before, copy = state(present), tmp_path / "copy.sqlite"
    subprocess.run([program("sqlite3"), present, f".backup {copy}"], check=True)
    content = copy.read_bytes()
    crash_after(present, "DELETE FROM segments")
    succeed(present.parent, "restore", copy, "--yes")
    assert state(present) == before and len(tokens(present.parent)) == 3
    assert [*tmp_path.glob("copy*")] == [copy] and copy.read_bytes() == content


def repacked(change):
    """Return a function that changes a backup's (name, content) pairs, with valid checksums."""

    def spoil(path):
        with zipfile.ZipFile(path) as archive:
            members = [(name, archive.read(name)) for name in archive.namelist()]
        with zipfile.ZipFile(path, "w") as archive, warnings.catch_warnings(action="ignore"):
            for name, content in change(members):
                archive.writestr(name, content)

    return spoil


def with_member(name):
    def change(members):
        manifest = json.loads(members[0][1])
        manifest["members"].append(name)
        return [(MANIFEST, json.dumps(manifest)), *members[1:], (name, "text")]

    return repacked(change)


def with_content(wanted, change):
    return repacked(lambda members: [(n, change(c) if n == wanted else c) for n, c in members])


def with_version(number):
    return lambda content: content[:60] + number.to_bytes(4) + content[64:]


def plain(change):
    def spoil(path):
        with zipfile.ZipFile(path) as archive:
            content = archive.read("history.sqlite")
        path.write_bytes(change(content))

    return spoil


SPOILED = {
    "missing": (Path.unlink, "there is no file"),
    "empty": (lambda path: path.write_bytes(b""), "not a genrestream backup"),
    "text": (lambda path: path.write_text("a list"), "not a genrestream backup"),
    "another archive": (repacked(lambda members: members[1:]), "not a genrestream backup"),
    "half": (lambda path: os.truncate(path, path.stat().st_size // 2), "damaged"),
    "all but a byte": (lambda path: os.truncate(path, path.stat().st_size - 1), "damaged"),
    "a clip's byte": (lambda p: overwrite(p, p.read_bytes().index(b"fmfm"), b"x"), "damaged"),
    "newer": (with_content(MANIFEST, lambda _: '{"version": 2}'), "upgrade genrestream"),
    "no manifest": (with_content(MANIFEST, lambda _: "[]"), "damaged"),
    "newer history": (with_content("history.sqlite", with_version(schema.VERSION + 1)), "upgrade"),
    "newer clips": (with_content("clips.sqlite", with_version(99)), "upgrade"),
    "no database": (with_content("stations.sqlite", lambda _: "text" * 500), "damaged"),
    "empty history": (with_content("history.sqlite", lambda _: ""), "damaged"),
    "a file less": (repacked(lambda members: members[:-1]), "missing"),
    "twice": (with_member("token"), "twice"),
    "unknown name": (with_member("notes.txt"), "unexpected file"),
    "in the parent folder": (with_member("../token"), "unexpected file"),
    "plain, short of a page": (plain(lambda content: content[:-4096]), "damaged"),
    "plain, short of a byte": (plain(lambda content: content[:-1]), "damaged"),
    "plain, damaged": (plain(lambda c: c[:4096] + bytes(4096) + c[8192:]), "damaged"),
    "plain, newer": (plain(with_version(schema.VERSION + 1)), "upgrade genrestream"),
    "plain, foreign": (plain(lambda c: c[:68] + bytes(4) + c[72:]), "not a genrestream history"),
}


@pytest.mark.parametrize(("spoil", "words"), SPOILED.values(), ids=SPOILED)
def test_a_bad_backup_is_refused_before_anything_changes(backup, present, tmp_path, spoil, words):
    spoil(bad := Path(shutil.copy(backup, tmp_path / "bad")))
    before = files(tmp_path)
    assert_refused(run_in(present.parent, "restore", bad, "--yes"), str(bad), words)
    assert files(tmp_path) == before


def test_any_changed_byte_is_refused_or_harmless(backup, tmp_path):
    def unpacked(content):
        (tmp_path / "bad").write_bytes(content)
        shutil.rmtree(folder := tmp_path / "out", ignore_errors=True)
        folder.mkdir()
        return unpack(tmp_path / "bad", folder), files(folder)

    content, chance = backup.read_bytes(), random.Random(0)
    expected = unpacked(content)
    for at in (*range(350), *range(len(content) - 800, len(content))):  # headers and directory
        with suppress(GenrestreamError):
            changed = bytes([content[at] ^ chance.randrange(1, 256)])
            assert unpacked(content[:at] + changed + content[at + 1 :]) == expected


def test_a_full_disk_is_refused_and_left_as_it_was(backup, tmp_path):
    command = shlex.join([*GENRESTREAM, "restore", str(backup), "--file", f"{tmp_path}/new/h.db"])
    script = f'mount -t tmpfs -o size=100k none "$0" && {command}; ls -A "$0"'
    unshare = [program("unshare"), "-rm", "sh", "-c", script, tmp_path]
    result = subprocess.run(unshare, capture_output=True, text=True)
    assert "not enough free space" in result.stderr and result.stdout == ""


def test_the_history_itself_and_a_folder_are_refused(backup, present):
    before = files(folder := present.parent)
    assert_refused(run_in(folder, "restore", present, "--yes"), "the history itself")
    assert_refused(run_in(folder, "restore", backup, "--yes", "--file", folder), "not a file")
    assert files(folder) == before


def test_a_history_that_a_backfill_or_another_program_has_open_is_refused(backup, present):
    with closing(History.writer(present)):  # as backfill holds it
        assert_refused(run_in(present.parent, "restore", backup, "--yes"), "in use")
        present.rename(moved := present.with_name("moved"))
        assert_refused(run_in(present.parent, "restore", backup, "--yes"), "in use")
        moved.rename(present)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([program("sqlite3"), present], **pipes) as shell:
        shell.stdin.write(b"SELECT DISTINCT source FROM segments;\n")
        assert shell.stdout.readline() == b"am\n"
        assert_refused(run_in(present.parent, "restore", backup, "--yes"), "in use")
    assert not [*present.parent.glob("*-replaced-*")]


def test_a_daemon_without_sources_keeps_a_restore_away(backup, listen, tmp_path):
    (config := tmp_path / "empty.toml").touch()
    daemon = listen("--config", config)
    assert_refused(run_in(daemon.folder, "restore", backup, "--yes"), "in use")
    daemon.stop()
    assert "5 segments" in succeed(daemon.folder, "restore", backup, "--yes")


KILLED_AT_A_RENAME = """
import os, sys
from genrestream.cli import run
left = [int(sys.argv.pop(1))]
folder = os.path.dirname(sys.argv[-1])  # Python and coverage rename files of their own elsewhere
def count(event, arguments):
    if event == "os.rename" and os.fspath(arguments[1]).startswith(folder):
        left[0] -= 1
        if left[0] < 0:
            os._exit(9)
sys.addaudithook(count)
run()
"""


def test_a_restore_that_is_killed_at_any_step_loses_nothing_and_can_be_run_again(
    original, backup, tmp_path
):
    for step in count():
        present = data_folder(folder := tmp_path / str(step), "am")
        crash_after(present, "UPDATE segments SET genre = 'rock'")
        before = {path.name: data for path, data in files(folder).items() if data}
        arguments = [str(step), "restore", backup, "--yes", "--file", present]
        command = [sys.executable, "-c", KILLED_AT_A_RENAME, *arguments]
        if subprocess.run(command, capture_output=True).returncode == 0:
            break
        if step in (0, 12):
            (config := tmp_path / "empty.toml").touch()
            for other in (("listen", "--config", config, "--port", 0), ("backup", tmp_path / "b")):
                assert run_in(folder, *other).returncode == 1
            assert_refused(run_in(folder, "listen", "--config", config, "--port", 0), "`restore`")
        succeed(folder, "restore", backup, "--yes")
        assert (state(present), tokens(folder)) == (state(original), tokens(original.parent))
        first = min(folder.glob("*-replaced-*"))
        assert {path.name: data for path, data in files(first).items()} == before
        assert not [*folder.glob(".*"), *folder.glob("*-restoring")]
    assert step == 17  # nine files leave, their folder is named, and seven arrive


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")
@pytest.mark.parametrize("is_empty", [True, False])
def test_root_leaves_files_that_the_folders_owner_can_write(backup, tmp_path, is_empty):
    (folder := tmp_path / "service").mkdir()
    os.chown(folder, 8740, 8741)
    if not is_empty:  # root has copied these in
        data_folder(folder, "am")
        for path in folder.glob("*"):
            os.chown(path, *((0, 0) if path.stat().st_size else (8740, 8741)))
    succeed(folder, "restore", backup, "--yes")
    succeed(folder, "forget", "fm", "--until", "2001-09-09T02:00Z", "--yes")
    succeed(folder, "backup", tmp_path / "again.zip")
    assert {(path.stat().st_uid, path.stat().st_gid) for path in folder.iterdir()} == {(8740, 8741)}
    assert {*TOKENS, "history.sqlite-claims"} < {path.name for path in folder.iterdir()}


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")
def test_side_files_that_root_starts_belong_to_the_folders_owner(tmp_path):
    """Otherwise a backfill by root would lock a service out of its clips."""
    os.chown(tmp_path, 8740, 8741)
    history = data_folder(tmp_path)
    assert [Path(f"{history}{suffix}").stat().st_uid for suffix in SUFFIXES[1:]] == [8740] * 3


@pytest.mark.parametrize("names_config", [True, False])
def test_added_stations_follow_to_another_configuration(tmp_path, names_config):
    (old := tmp_path / "old.toml").touch()
    (new := tmp_path / "new.toml").touch()
    history = data_folder(tmp_path / "old", config=old)
    succeed(history.parent, "backup", tmp_path / "b.zip")
    succeed(tmp_path / "new", "restore", tmp_path / "b.zip", *["--config", new] * names_config)
    assert [*StoredStations(tmp_path / "new/history.sqlite", new).all()] == ["zulu", "alpha"]

    succeed(history.parent, "restore", tmp_path / "b.zip", "--yes")  # in place, nothing moves
    assert [len(StoredStations(history, config).all()) for config in (old, new)] == [2, 0]


def test_daemons_that_share_a_history_keep_their_own_stations(tmp_path):
    (first := tmp_path / "first.toml").touch()
    (second := tmp_path / "second.toml").touch()
    history = data_folder(tmp_path / "old", config=first)
    StoredStations(history, second).put("other", {"input": "http://127.0.0.1:9/"})
    succeed(history.parent, "backup", tmp_path / "b.zip")
    said = succeed(tmp_path / "new", "restore", tmp_path / "b.zip", "--config", first)
    assert str(second) in said and state(tmp_path / "new/history.sqlite") == state(history)
