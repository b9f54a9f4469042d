"""Measures a real daemon on loopback: `capacity`, `clients`, `faults`, `overload` and `start`."""

import argparse
import asyncio
import json
import os
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from datetime import datetime
from functools import partial
from pathlib import Path
from subprocess import PIPE

import material
import numpy as np
import psutil
import stations
from genrestream.neural.weights import FOLDER_VARIABLE, weights_path
from websockets.asyncio.client import connect

sys.path.append(str(Path(__file__).resolve().parent.parent))
from tests.servers import Daemon, FakeServer, broadcast, running
from tests.support import GENRESTREAM, free_port, is_open, wait_for

SETTLE_S = 35  # until the windows are full


@contextmanager
def daemon_for(urls, *options):
    """A daemon as a service runs it: from a file, with the history on."""
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "stations.toml")
        config.write_text("".join(f'sources.{n} = "{url}"\n' for n, url in enumerate(urls)))
        env = {FOLDER_VARIABLE: str(weights_path().parent)}
        with Daemon(["--config", config, *options], folder, env=env, as_json=False) as daemon:
            yield daemon, psutil.Process(daemon.process.pid)


async def predictions(daemon, seconds, query=""):
    """What one client receives in that time: (source, position, arrival)."""
    received = []
    async with connect(f"ws://127.0.0.1:{daemon.port}/events{query}", proxy=None) as client:
        joined = time.time()
        while time.time() < joined + seconds:
            event, arrival = json.loads(await client.recv()), time.time()
            if event["type"] == "prediction" and arrival > joined + 1:  # past the greeting
                received.append((int(event["source"]), event["position"], arrival))
    return received


def delays_ms(received, origins):
    return 1000 * np.array([at - origins[source] - position for source, position, at in received])


def cpu_s(process):
    return sum(process.cpu_times()[:2])


def megabytes(process):
    return process.memory_info().rss / 1e6


def capacity(seconds):
    rows = []
    for count, length in ((1, 30), (20, 60), (200, seconds)):
        with stations.serving(count) as (urls, origins), daemon_for(urls) as (daemon, process):
            time.sleep(SETTLE_S)
            with stations.decoding_alone() as decoding_shares:
                used, started = cpu_s(process), time.monotonic()
                delays = delays_ms(asyncio.run(predictions(daemon, length)), origins)
                share = (cpu_s(process) - used) / (time.monotonic() - started) / count
                decoding = decoding_shares()
            dropped, memory = daemon.json("/healthz")["dropped_seconds"], megabytes(process)
        timing = " / ".join(f"{ms:.0f}" for ms in np.percentile(delays, [50, 99, 100]))
        cpu = (f"{share:.3%}", *(f"{share / alone:.2f} × {alone:.3%}" for alone in decoding))
        rows.append((count, length, *cpu, f"{memory:.0f}", timing, dropped))
    header = ("Stations", "Seconds", "CPU each", "Against live decoding", "Against batch", "MB")
    material.table((*header, "Delay in ms: median / 99% / most", "Dropped s"), rows)


def clients(seconds):
    async def read_all(daemon, process):
        async def watch_memory():
            await asyncio.sleep(seconds / 2)
            halfway = megabytes(process)
            await asyncio.sleep(seconds / 2)
            return halfway, megabytes(process)

        return await asyncio.gather(
            watch_memory(), *(predictions(daemon, seconds) for _ in range(450))
        )

    with (
        stations.serving(10) as (urls, _),
        daemon_for(urls) as (daemon, process),
        ExitStack() as deaf,
    ):
        time.sleep(5)
        for _ in range(50):
            deaf.enter_context(daemon.deaf_client())
        (halfway, end), *readers = asyncio.run(read_all(daemon, process))
        cut_off = daemon.get("/metrics")[1].split('output="websocket"} ')[1].split()[0]
    gaps = sum(
        int((np.diff([p for s, p, _ in own if s == source]) > 0.6).sum())
        for own in readers
        for source in range(10)
    )
    material.table(
        (
            "Readers",
            "Predictions read",
            "Missed",
            "Deaf clients cut off",
            "MB halfway",
            "MB at the end",
        ),
        [(len(readers), sum(map(len, readers)), gaps, cut_off, f"{halfway:.0f}", f"{end:.0f}")],
    )


def faults(seconds):
    """A healthy station beside a stalled one, garbage, a dead webhook and a deaf client."""
    with stations.serving(1) as (urls, origins), FakeServer() as sick:
        urls += [
            sick.add("/stalls", broadcast(b"")),
            sick.add("/garbage", broadcast(os.urandom(10**7))),
        ]
        hook = sick.add("/hook", lambda request: sick.closed.wait())
        with daemon_for(urls, "--webhook", hook) as (daemon, process), daemon.deaf_client():
            time.sleep(SETTLE_S)
            before = megabytes(process)
            delays = delays_ms(asyncio.run(predictions(daemon, seconds)), origins)
            row = (len(delays), f"{delays.max():.0f}", f"{before:.0f}", f"{megabytes(process):.0f}")
    material.table(("Predictions", "Longest delay in ms", "MB before", "MB after"), [row])


def overload(seconds):
    """Far more `neural` stations than a core can serve."""
    rows = []
    with (
        stations.serving(250) as (urls, _),
        daemon_for(urls, "--model", "neural") as (daemon, process),
    ):
        for third in range(1, 4):
            asyncio.run(predictions(daemon, seconds / 3))
            health, now = daemon.json("/healthz"), daemon.json("/now")["sources"].values()
            times = [
                datetime.fromisoformat(s["prediction"]["time"]) for s in now if s["prediction"]
            ]
            age = time.time() - min(times).timestamp()
            rows.append(
                (
                    round(third * seconds / 3),
                    health["status"],
                    len(times),
                    health["dropped_seconds"],
                    f"{age:.1f}",
                    f"{megabytes(process):.0f}",
                )
            )
    material.table(("After s", "Health", "Live", "Dropped s", "Oldest answer in s", "MB"), rows)


def start(seconds):
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        env = os.environ | {"NUMBA_CACHE_DIR": folder, "GENRESTREAM_DATA": folder}
        for cache in ("cold", "warm", "warm", "warm"):
            port, started = free_port(), time.monotonic()
            with running(*GENRESTREAM, "demo", "--port", port, env=env, stderr=PIPE) as process:
                wait_for(partial(is_open, port), 900)
                waited = time.monotonic() - started
                process.terminate()
                rows.append((cache, f"{waited:.2f}", b"compiling" in process.stderr.read()))
    material.table(("Cache", "Seconds to the open port", "Said that it was compiling"), rows)


if __name__ == "__main__":
    benchmarks = {f.__name__: f for f in (capacity, clients, faults, overload, start)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("--seconds", type=int, default=600)
    options = parser.parse_args()
    benchmarks[options.benchmark](options.seconds)
