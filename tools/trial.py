"""Uses an installed genrestream as people do. `platforms.py` runs it on each platform.

python tools/trial.py            the weights are fetched, and `default` is `deep`
python tools/trial.py --offline  there is no package index, and `default` is `light`

It imports only what genrestream brings, so that it cannot hide a missing dependency.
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
PATIENCE_S = 1_800  # an emulated CPU takes minutes to compile
FOREIGN = "曲 Новини.wav"  # in no single code page


def run(*arguments):
    return subprocess.check_output([*COMMAND, *arguments], encoding="utf-8", timeout=PATIENCE_S)


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


def get(url):
    with urllib.request.urlopen(url, timeout=PATIENCE_S) as answer:
        return answer.read().decode()


@contextmanager
def daemon(*arguments, port="0"):
    """Yields the process and its port."""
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
    if os.name == "nt":  # Ctrl-C reaches all on the console: the workers, and us too
        signal.signal(signal.SIGINT, lambda *_: None)
        os.kill(0, signal.CTRL_C_EVENT)
    else:
        process.terminate()


def hear(port, sources, token="", **wanted):
    """The models in `hello`, once each of the sources has sent such a prediction."""
    url = f"ws://127.0.0.1:{port}/events?token={token}"
    with connect(url, proxy=None, open_timeout=PATIENCE_S) as client:
        hello, waiting = json.loads(client.recv(PATIENCE_S)), set(sources)
        wanted, deadline = wanted | {"type": "prediction"}, time.monotonic() + PATIENCE_S
        while waiting:
            event = json.loads(client.recv(deadline - time.monotonic()))
            assert event.get("status") != "stalled", event
            if wanted.items() <= event.items():
                waiting.discard(event["source"])
    return set(hello.get("models", {}).values())


def pinned_values(model):
    run("compile")
    reference = runpy.run_path(ROOT / "tests/descriptors/reference.py")
    for family in reference["OWN"]:
        reference["assert_pinned"](family)


def classify(model):
    Path("crate").mkdir()
    # Large enough to be shared among processes.
    write_audio(Path("crate", FOREIGN), four_on_the_floor(128, 15), "pcm_f32le", 96_000)
    write_audio(Path("crate/prelude.wav"), prelude(15), "pcm_f32le", 96_000)
    other, beat = run("classify", "crate").splitlines()
    assert re.match(r"electronic.* 12[78]\.\d BPM.*" + FOREIGN, beat), beat
    assert "electronic" not in other, other
    assert f"as `{model}`" in run("models")
    assert genrestream.classify(Path("crate", FOREIGN)).genre == "electronic"


def write_library():
    for genre, make, bpm in (("straight", four_on_the_floor, 112), ("broken", two_step, 160)):
        Path("library", genre).mkdir(parents=True)
        for n in range(5):
            samples = make(bpm + 5 * n, 8)
            write_audio(Path("library", genre, f"{n}.mp3"), samples, "mp3", 44_100, pitch=n - 2)


def train(model):
    write_library()
    run("train", "library", "-o", "own.npz", "--report", "own.html")
    answer = json.loads(run("classify", f"crate/{FOREIGN}", "--model", "own.npz", "--json"))
    assert answer["genre"] == "straight", answer


def listen(model):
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
            assert process.wait(PATIENCE_S) == 0
        kept = run("history", "one", "--since", "1d", "--timezone", "Asia/Tokyo", "--csv")
        assert all(words in kept for words in ("electronic", "+09:00", station.title)), kept


def no_worker_outlives_the_service(model):
    with Station() as station, daemon("listen", station.url, "--no-history") as (process, _):
        wait_for(lambda: station.listeners)
        process.kill()
        wait_for(lambda: not station.listeners)


def listen_ends_with_its_reader(model):
    with Station() as station, daemon("listen", station.url, "--json") as (process, _):
        assert json.loads(process.stdout.readline())["type"] == "status"
        process.stdout.close()
        assert process.wait(PATIENCE_S) == 0


def demo_and_desk(model):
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
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, Station() as nothing:
        os.chdir(folder)
        os.environ |= {f"GENRESTREAM_{n}": str(Path(folder, n)) for n in ("DATA", "CACHE")}
        os.environ["no_proxy"] = "127.0.0.1"
        if offline:
            os.environ |= {"PIP_CONFIG_FILE": os.devnull, "PIP_INDEX_URL": f"{nothing.url}/none"}
        for step in (step for step in STEPS if only in (None, step.__name__)):
            started = time.monotonic()
            step("light" if offline else "deep")
            print(f"ok  {step.__name__} ({time.monotonic() - started:.0f} s)", flush=True)
        os.chdir(ROOT)


if __name__ == "__main__":
    main()
