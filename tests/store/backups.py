"""Data folders to back up, and ways to compare them."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing

from genrestream.store.clips import Clips
from genrestream.store.model_versions import ModelVersion, ModelVersions
from genrestream.store.records import Clip, Comparison
from genrestream.store.stations import StoredStations

from tests.store.histories import history_of
from tests.support import genrestream

TOKENS = ("token", "owner-token", "push-token")
SUFFIXES = ("", "-clips", "-stations", "-lessons")


def data_folder(folder, source="fm", config=None):
    """Fill a folder with every kind of stored state for `source`, and return its history."""
    rows = [(source, 1e9 + 600 * n, 4, "jazz", f"Artist {n} - Song") for n in range(5)]
    history = history_of(folder / "history.sqlite", *rows)
    clips = [Clip(f"s{n}", source, n, n + 1, source.encode() * 3000, b"d") for n in range(5)]
    Clips(history).add(clips, 1e9)
    for name in ("zulu", "alpha"):
        StoredStations(history, config).put(name, {"input": f"http://127.0.0.1:9/{source}/{name}"})
    model_version = ModelVersion(1e9, [1], [], Comparison(1, 0, 1, 1.0))
    ModelVersions(history).add("light", "abc", model_version, source.encode())
    ModelVersions(history).use("light", "abc")
    for name in TOKENS:
        (folder / name).write_text(f"the-{name}-of-the-source-{source}\n")
    return history


def run_in(folder, *arguments, **options):
    """Run a command with `folder` as its data folder."""
    env = os.environ | {"GENRESTREAM_DATA": str(folder)}
    return genrestream(*arguments, env=env, **{"stdin": subprocess.DEVNULL} | options)


def succeed(folder, *arguments):
    result = run_in(folder, *arguments)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def dump(path):
    """Return a database's settings and its whole content."""
    with closing(sqlite3.connect(path)) as connection:
        settings = ("user_version", "application_id", "auto_vacuum")
        values = [connection.execute(f"PRAGMA {name}").fetchone() for name in settings]
        return values, [*connection.iterdump()]


def state(history):
    """Return the content of the history and of each side file that exists."""
    paths = {suffix: f"{history}{suffix}" for suffix in SUFFIXES}
    return {suffix: dump(path) for suffix, path in paths.items() if os.path.exists(path)}


def tokens(folder):
    return {name: (folder / name).read_text() for name in TOKENS if (folder / name).exists()}


def files(folder):
    """Return every path below a folder, with the bytes of each file."""
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def crash_after(path, script):
    """Run SQL in a process that dies without closing the database."""
    code = (
        "import os, sqlite3, sys; connection = sqlite3.connect(sys.argv[1]); "
        "connection.executescript(sys.argv[2]); os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", code, path, script], check=True)


def overwrite(path, at, data=b"\xff" * 4096):
    with open(path, "r+b") as file:  # noqa: PTH123
        file.seek(at)
        file.write(data)
