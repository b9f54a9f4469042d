"""Checks an installed genrestream by running it as a user would.

python tools/trial.py            downloads the weights, and expects `default` to be `deep`
python tools/trial.py --offline  has no package index, and expects `default` to be `light`

`platforms.py` runs this script on each platform. The script imports only genrestream and its
dependencies, so that it cannot hide a missing dependency. Each function in `STEPS` takes the
name of the expected default model.
"""

import argparse
import json
import os
import platform
import re
import runpy
import signal
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path
from subprocess import PIPE

import genrestream
from genrestream.sources.demo import four_on_the_floor, prelude, two_step
from trial_station import Station, write_audio
from websockets.sync.client import connect

ROOT = Path(__file__).resolve().parents[1]
COMMAND = [sys.executable, "-m", "genrestream"]
TIMEOUT_S = 1_800  # an emulated CPU takes minutes to compile
UNICODE_NAME = "曲 Новини.wav"  # no single Windows code page holds all these characters


def run(*arguments):
    """Run a genrestream command, and return its standard output."""
    return subprocess.check_output([*COMMAND, *arguments], encoding="utf-8", timeout=TIMEOUT_S)


def wait_for(condition):
    deadline = time.monotonic() + TIMEOUT_S
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


def get(url):
    with urllib.request.urlopen(url, timeout=TIMEOUT_S) as answer:
        return answer.read().decode()


@contextmanager
def daemon(*arguments, port="0"):
    """Start a genrestream command that serves HTTP, and yield its process and port.

    On exit, kill the process, and fail if its log shows an unexpected error.
    """
    log = Path(f"{time.monotonic()}.log")
    with (
        log.open("wb") as file,
        subprocess.Popen(
            [*COMMAND, *arguments, "--port", port], stdout=PIPE, stderr=file
        ) as process,
    ):
        try:
            wait_for(lambda: b"/events" in log.read_bytes() or process.poll() is not None)
            yield process, re.search(r":(\d+)/events", log.read_text("utf-8"))[1]
        except BaseException:
            print(log.read_text("utf-8"))
            raise
        finally:
            process.kill()
    assert not re.search("Traceback|unexpected", text := log.read_text("utf-8")), text


def interrupt(process):
    """Ask the process to stop cleanly: with Ctrl-C on Windows, and with SIGTERM elsewhere."""
    if os.name == "nt":  # Ctrl-C reaches every process on the console, including this one
        signal.signal(signal.SIGINT, lambda *_: None)
        os.kill(0, signal.CTRL_C_EVENT)
    else:
        process.terminate()


def hear(port, sources, token="", **wanted):
    """Wait until every source has sent a prediction that has the `wanted` field values.

    Return the names of the models in the daemon's `hello` event.
    """
    url = f"ws://127.0.0.1:{port}/events?token={token}"
    with connect(url, proxy=None, open_timeout=TIMEOUT_S) as client:
        hello, waiting = json.loads(client.recv(TIMEOUT_S)), set(sources)
        wanted, deadline = wanted | {"type": "prediction"}, time.monotonic() + TIMEOUT_S
        while waiting:
            event = json.loads(client.recv(deadline - time.monotonic()))
            assert event.get("status") != "stalled", event
            if wanted.items() <= event.items():
                waiting.discard(event["source"])
    return set(hello.get("models", {}).values())


def pinned_values(model):
    """Check that the descriptors have their reference values on this platform."""
    run("compile")
    reference = runpy.run_path(ROOT / "tests/descriptors/reference.py")
    for family in reference["OWN"]:
        reference["assert_pinned"](family)


def classify(model):
    """Check `classify` from the command line and from Python, with a non-ASCII file name."""
    Path("crate").mkdir()
    # The files are large enough for `classify` to use several processes.
    write_audio(Path("crate", UNICODE_NAME), four_on_the_floor(128, 15), "pcm_f32le", 96_000)
    write_audio(Path("crate/prelude.wav"), prelude(15), "pcm_f32le", 96_000)
    other, beat = run("classify", "crate").splitlines()
    assert re.match(r"electronic.* 12[78]\.\d BPM.*" + UNICODE_NAME, beat), beat
    assert "electronic" not in other, other
    assert f"as `{model}`" in run("models")
    assert genrestream.classify(Path("crate", UNICODE_NAME)).genre == "electronic"


def write_library():
    """Write a small training library of two synthetic genres to the folder `library`."""
    for genre, make, bpm in (("straight", four_on_the_floor, 112), ("broken", two_step, 160)):
        Path("library", genre).mkdir(parents=True)
        for n in range(5):
            samples = make(bpm + 5 * n, 8)
            write_audio(Path("library", genre, f"{n}.mp3"), samples, "mp3", 44_100, pitch=n - 2)


def train(model):
    """Train a model, and check its answer for a file that the `classify` step wrote."""
    write_library()
    run("train", "library", "-o", "own.npz", "--report", "own.html")
    answer = json.loads(run("classify", f"crate/{UNICODE_NAME}", "--model", "own.npz", "--json"))
    assert answer["genre"] == "straight", answer


def listen(model):
    """Check a daemon with two workers: events, metrics, reloading, health, stopping and history."""
    config = Path("stations.toml")
    with Station() as station:
        config.write_text(f'sources.one = "{station.url}"\nsources.two = "{station.url}"\n')
        with daemon("listen", "--config", config, "--workers", "2") as (process, port):
            assert hear(port, {"one", "two"}, genre="electronic", title=station.title) == {model}
            assert "genrestream_workers 2.0" in get(f"http://127.0.0.1:{port}/metrics")
            config.write_text(f'{config.read_text()}sources.three = "{station.url}"\n')
            run("reload", "--port", port)
            hear(port, {"three"}, genre="electronic")
            assert json.loads(run("health", "--port", port))["sources"] == 3
            interrupt(process)
            assert process.wait(TIMEOUT_S) == 0
        history = run("history", "one", "--since", "1d", "--timezone", "Asia/Tokyo", "--csv")
        assert all(words in history for words in ("electronic", "+09:00", station.title)), history


def no_worker_outlives_the_service(model):
    with Station() as station, daemon("listen", station.url, "--no-history") as (process, _):
        wait_for(lambda: station.listeners)
        process.kill()
        wait_for(lambda: not station.listeners)


def listen_ends_with_its_reader(model):
    """Check that `listen --json` exits cleanly when its standard output is closed."""
    with Station() as station, daemon("listen", station.url, "--json") as (process, _):
        assert json.loads(process.stdout.readline())["type"] == "status"
        process.stdout.close()
        assert process.wait(TIMEOUT_S) == 0


def demo_and_desk(model):
    """Check that `demo` classifies its audio, and serves the desk's files and a report."""
    with daemon("demo") as (_, port):
        assert hear(port, {"demo"}, genre="electronic") == {model}
        site = f"http://127.0.0.1:{port}"
        waiting, seen = set(re.findall(r'"web/(.+?)"', get(site))), set()
        while waiting:
            seen.add(name := waiting.pop())
            waiting |= set(re.findall(r'from "\./(.+?)"', get(f"{site}/web/{name}"))) - seen
        assert {"desk.css", "charts.js"} <= seen
        token = Path(os.environ["GENRESTREAM_DATA"], "token").read_text().strip()
        report = json.loads(get(f"{site}/api/report?since=7d&by=daypart&token={token}"))
        assert report["together"]["music"]["share"] > 0.5


STEPS = (
    *(pinned_values, classify, train, listen),
    *(no_worker_outlives_the_service, listen_ends_with_its_reader, demo_and_desk),
)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--offline", action="store_true")
    parser.add_argument("--only", choices=[step.__name__ for step in STEPS])
    offline, only = vars(parser.parse_args()).values()
    print(f"{platform.platform()}, Python {platform.python_version()}, {genrestream.__file__}")
    for name in [name for name in os.environ if name.startswith("GENRESTREAM_")]:
        del os.environ[name]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, Station() as station:
        os.chdir(folder)
        os.environ |= {f"GENRESTREAM_{n}": str(Path(folder, n)) for n in ("DATA", "CACHE")}
        os.environ["no_proxy"] = "127.0.0.1"
        if offline:
            os.environ |= {"PIP_CONFIG_FILE": os.devnull, "PIP_INDEX_URL": f"{station.url}/none"}
        for step in (step for step in STEPS if only in (None, step.__name__)):
            started = time.monotonic()
            step("light" if offline else "deep")
            print(f"ok  {step.__name__} ({time.monotonic() - started:.0f} s)", flush=True)
        os.chdir(ROOT)


if __name__ == "__main__":
    main()
