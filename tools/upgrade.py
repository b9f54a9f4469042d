"""Uses an earlier release, upgrades it in place, and checks that all its stored data still works.

python tools/upgrade.py from_0_2    also adds a station, corrects songs and teaches a model first
python tools/upgrade.py from_0_1

Both need Chromium.
"""

import json
import os
import shutil
import socket
import sqlite3
import urllib.request
from contextlib import closing, contextmanager
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import trial
from genrestream.audio import SAMPLE_RATE_HZ
from genrestream.sources.demo import two_step
from platforms import ROOT, built_wheel, call, main, new_environment
from playwright.sync_api import expect, sync_playwright
from trial_station import Station, write_audio

RELEASE_0_1, RELEASE_0_2 = "76f59cd", "b67b548"
SONGS = 8  # enough corrections to teach a new genre
CONFIGURATION = """
[defaults]
dead_air_s = 60

[sources]
bundled = "{url}"
custom = {{input = "{url}", model = "custom.npz"}}

[server]
port = {port}

[history]
keep_days = 400

[[text_file]]
path = "now.txt"
source = "custom"
"""


def segments():
    columns = "source, started, ended, state, genre, confidence, sure, title"
    with closing(sqlite3.connect("data/history.sqlite")) as history:
        return set(history.execute(f"SELECT {columns} FROM segments"))


def request(port, method, path, body=None):
    """Send a request with the owner's token, and return the bytes of the reply."""
    token = Path("data/owner-token").read_text().strip()
    data = None if body is None else json.dumps(body).encode()
    url, headers = f"http://127.0.0.1:{port}/api/{path}", {"Authorization": f"Bearer {token}"}
    with urllib.request.urlopen(urllib.request.Request(url, data, headers, method=method)) as reply:
        return reply.read()


@contextmanager
def listening(port, overlay):
    """Run the daemon until its outputs work, and yield the names of the models that it uses."""
    with trial.daemon("listen", "--config", "stations.toml", port=port) as (process, _):
        token = Path("data/token").read_text().strip()
        trial.hear(port, {"custom"}, token=token, genre="straight", sure=True)
        models = trial.hear(port, {"bundled"}, token=token, genre="electronic")
        expect(overlay.locator("body")).to_contain_text(
            "straight", ignore_case=True, timeout=60_000
        )
        trial.wait_for(lambda: Path("now.txt").read_text() == "straight")
        yield models
        process.terminate()
        assert process.wait() == 0


def record_songs():
    """Put some songs into the history, with their clips, under the source `songs`."""
    gap = np.zeros(4 * SAMPLE_RATE_HZ, np.float32)
    songs = [part for n in range(SONGS) for part in (two_step(150 + 4 * n, 60), gap)]
    file = f"songs-{datetime.now() - timedelta(hours=3):%Y-%m-%d_%H-%M-%S}.mp3"
    write_audio(file, np.concatenate(songs), "mp3", 44_100)
    trial.run("backfill", "songs", file, "--model", "light")


def use_the_desk(port, url):
    """Add a station, correct the songs, and teach the corrections to the station's model."""
    request(port, "POST", "sources", {"name": "added", "input": url, "model": "light"})
    ids = [row["id"] for row in song_rows(port)]
    request(port, "POST", "corrections", {"segments": ids, "genre": "garage"})
    request(port, "POST", "models/light/lessons")
    trial.wait_for(lambda: not light_model(port)["learning"])
    assert light_model(port)["lessons"], light_model(port)
    request(port, "PUT", "models/light", {"lesson": light_model(port)["lessons"][0]["id"]})


def song_rows(port):
    rows = json.loads(request(port, "GET", "segments?source=songs&since=1d"))["segments"]
    return [row for row in rows if row["state"] == "music"]


def light_model(port):
    models = json.loads(request(port, "GET", "models"))["models"]
    return next(model for model in models if model["id"] == "light")


def desk_state(port):
    """Return what `use_the_desk` has stored, as the API gives it."""
    model = light_model(port)
    songs = [
        (row["id"], row["genre"], request(port, "GET", f"clips/{row['id']}"))
        for row in song_rows(port)
    ]
    assert len(songs) == SONGS and {genre for _, genre, _ in songs} == {"garage"}
    assert model["sources"] == ["added"] and model["lesson"]
    return songs, model["lesson"], model["lessons"]


def upgrade(folder, release, *, has_desk):
    os.chdir(folder)
    os.environ |= {f"GENRESTREAM_{name.upper()}": str(folder / name) for name in ("data", "cache")}
    os.environ.pop("GENRESTREAM_WEIGHTS", None)
    python = new_environment(folder, f"git+{ROOT.as_uri()}@{release}")
    trial.COMMAND[0] = python
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    trial.write_library()
    trial.run("train", "library", "-o", "custom.npz")
    trial.run("overlay", "-o", "overlay.html", "--port", port, "--source", "custom")
    if has_desk:
        record_songs()
    with Station() as station, sync_playwright() as playwright:
        Path("stations.toml").write_text(CONFIGURATION.format(url=station.url, port=port))
        overlay = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        overlay.goto((folder / "overlay.html").as_uri())
        with listening(port, overlay):
            if has_desk:
                use_the_desk(port, station.url)
                stored = desk_state(port)
        files = [*map(Path, ("custom.npz", "data/token", "stations.toml"))]
        before, contents = segments(), [file.read_bytes() for file in files]

        # Between releases the version is still the earlier one's, and pip would then do nothing.
        wheel = built_wheel(folder)
        call(python, "-m", "pip", "install", "-q", "--force-reinstall", "--no-deps", wheel)
        call(python, "-m", "pip", "install", "-q", wheel)
        trial.run("models", "get", "default")
        overlay.reload()
        assert "straight" not in overlay.inner_text("body").lower()
        with listening(port, overlay) as models:
            assert models - {"light+corrections"} == {"deep", "custom.npz"}
            if has_desk:
                assert "light+corrections" in models and desk_state(port) == stored
    assert before and before < segments()
    assert contents == [file.read_bytes() for file in files]
    history = json.loads(trial.run("history", "custom", "--since", "1d", "--json"))
    assert len(history["segments"]) == sum(row[0] == "custom" for row in segments())
    print(f"The upgrade kept every file, and all {len(before)} segments of the earlier release.")


def from_0_2(folder):
    upgrade(folder, RELEASE_0_2, has_desk=True)


def from_0_1(folder):
    upgrade(folder, RELEASE_0_1, has_desk=False)


if __name__ == "__main__":
    main((from_0_2, from_0_1), __doc__)
