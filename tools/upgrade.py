"""Uses release 0.1.0, upgrades it in place, and goes on with all that it has stored.

python tools/upgrade.py    needs Chromium
"""

import json
import os
import shutil
import socket
import sqlite3
from contextlib import closing
from pathlib import Path

import trial
from platforms import ROOT, built_wheel, call, main, new_environment
from playwright.sync_api import expect, sync_playwright
from trial_station import Station

RELEASE = "76f59cd"
CONFIGURATION = """
[defaults]
dead_air_s = 60

[sources]
bundled = "{url}"
own = {{input = "{url}", model = "own.npz"}}

[server]
port = {port}

[history]
keep_days = 400

[[text_file]]
path = "now.txt"
source = "own"
"""


def segments():
    columns = "source, started, ended, state, genre, confidence, sure, title"
    with closing(sqlite3.connect("data/history.sqlite")) as history:
        return set(history.execute(f"SELECT {columns} FROM segments"))


def listen(port, overlay):
    """Returns the models' names."""
    with trial.daemon("listen", "--config", "stations.toml", port=port) as (process, _):
        token = Path("data/token").read_text().strip()
        trial.hear(port, {"own"}, token=token, genre="straight", sure=True)
        models = trial.hear(port, {"bundled"}, token=token, genre="electronic")
        expect(overlay.locator("body")).to_contain_text(
            "straight", ignore_case=True, timeout=60_000
        )
        trial.wait_for(lambda: Path("now.txt").read_text() == "straight")
        process.terminate()
        assert process.wait() == 0
    return models


def upgrade(folder):
    os.chdir(folder)
    os.environ |= {f"GENRESTREAM_{name.upper()}": str(folder / name) for name in ("data", "cache")}
    os.environ.pop("GENRESTREAM_WEIGHTS", None)
    python = new_environment(folder, f"git+{ROOT.as_uri()}@{RELEASE}")
    trial.COMMAND[0] = python
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    trial.write_library()
    trial.run("train", "library", "-o", "own.npz")
    trial.run("overlay", "-o", "overlay.html", "--port", port, "--source", "own")
    with Station() as station, sync_playwright() as playwright:
        Path("stations.toml").write_text(CONFIGURATION.format(url=station.url, port=port))
        overlay = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        overlay.goto((folder / "overlay.html").as_uri())
        listen(port, overlay)
        files = [*map(Path, ("own.npz", "data/token", "stations.toml"))]
        before, contents = segments(), [file.read_bytes() for file in files]

        call(python, "-m", "pip", "install", "-q", built_wheel(folder))
        print(trial.run("--version"), end="")
        trial.run("models", "get", "default")
        overlay.reload()
        assert "straight" not in overlay.inner_text("body").lower()
        assert listen(port, overlay) == {"deep", "own.npz"}
    assert before and before < segments()
    assert contents == [file.read_bytes() for file in files]
    history = json.loads(trial.run("history", "own", "--since", "1d", "--json"))
    assert len(history["segments"]) == sum(row[0] == "own" for row in segments())
    print(f"It went on with its files, and with {len(before)} segments of {len(segments())}.")


if __name__ == "__main__":
    main((upgrade,), __doc__)
