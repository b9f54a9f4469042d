"""Benchmarks a real daemon and its workers, with simulated stations on the loopback interface."""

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
from multiprocessing import get_context
from pathlib import Path
from subprocess import PIPE

import material
import numpy as np
import psutil
import stations
from genrestream.encoders import WHISPER
from genrestream.encoders.weights import FOLDER_VARIABLE, weights_path
from websockets.asyncio.client import connect

sys.path.append(str(Path(__file__).resolve().parent.parent))
from tests.servers import Daemon, FakeServer, broadcast, running
from tests.support import GENRESTREAM, free_port, genrestream, is_open, sql, wait_for

SETTLE_S = 35  # long enough to fill the texture windows


@contextmanager
def daemon_for(urls, *options, model="light", as_json=False, settings=""):
    """Start a daemon that listens to `urls`, and yield the `Daemon`.

    As in a real service, the sources are in a configuration file and the history is on. Each source
    is named by its index in `urls`. `settings` holds extra lines for the configuration file.
    """
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "stations.toml")
        sources = (f'sources.{n} = "{url}"' for n, url in enumerate(urls))
        config.write_text("\n".join([settings, *sources]))
        env = {FOLDER_VARIABLE: str(weights_path(WHISPER).parent)}
        arguments = ["--config", config, "--model", model, *options]
        with Daemon(arguments, folder, env=env, as_json=as_json) as daemon:
            yield daemon


async def predictions(daemon, seconds, query=""):
    """Collect the predictions that one WebSocket client receives in `seconds`.

    Return a list of (source number, position in the audio, Unix time of arrival).
    """
    received = []
    async with connect(f"ws://127.0.0.1:{daemon.port}/events{query}", proxy=None) as client:
        joined = time.time()
        while time.time() < joined + seconds:
            event, arrival = json.loads(await client.recv()), time.time()
            if event["type"] == "prediction" and arrival > joined + 1:  # skip the initial state
                received.append((int(event["source"]), event["position"], arrival))
    return received


def delays_ms(received, origins):
    """Return the milliseconds from the sending of each prediction's audio to its arrival.

    `received` comes from `predictions`. `origins` holds the Unix time at which each station's audio
    began.
    """
    return 1000 * np.array([at - origins[source] - position for source, position, at in received])


def cpu_s(daemon):
    """Return the CPU seconds that the daemon and its workers have used so far."""
    processes = (psutil.Process(daemon.process.pid), *daemon.workers())
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def megabytes(daemon):
    return daemon.memory() / 1e6


def all_live(daemon):
    """Wait until the daemon receives audio from every source."""
    wait_for(lambda: not daemon.json("/healthz")["not_flowing"], 300)


def capacity(options):
    """Measure the CPU use, memory and prediction delay of a daemon with many stations.

    The delay leaves out HLS stations, because an HLS client always plays behind the live audio.
    """
    non_hls = options.stations - options.hls
    with (
        stations.serving(options.stations, hls=options.hls) as (urls, origins),
        daemon_for(urls, model=options.model) as daemon,
    ):
        all_live(daemon)
        time.sleep(SETTLE_S)
        with stations.decoding_alone() as decoding_shares:
            used, started = cpu_s(daemon), time.monotonic()
            received = asyncio.run(predictions(daemon, options.seconds))
            delays = delays_ms([item for item in received if item[0] < non_hls], origins)
            share = (cpu_s(daemon) - used) / (time.monotonic() - started) / len(urls)
            decoding = decoding_shares()
        row = {
            "Workers": len(daemon.workers()),
            "CPU each": f"{share:.3%}",
            "Against live decoding": f"{share / decoding[0]:.2f} × {decoding[0]:.3%}",
            "Against batch": f"{share / decoding[1]:.2f} × {decoding[1]:.3%}",
            "MB (PSS)": f"{megabytes(daemon):.0f}",
            "Delay in ms: median, 99%, most": np.percentile(delays, [50, 99, 100]).round(),
            "Dropped s": daemon.json("/healthz")["dropped_seconds"],
            "Predictions a second from each": f"{len(received) / options.seconds / len(urls):.2f}",
            "Heard by the encoder": daemon.json("/healthz")["encoder_share"],
            "Stalls": sum("stalled" in line for line in daemon.log),
        }
    material.table(row, [row.values()])


def clips(options):
    """Measure the cost of storing clips, by running one daemon with clips and one without.

    Both daemons listen to the same stations at the same time.
    """
    with (
        stations.serving(options.stations) as (urls, _),
        daemon_for(urls, model=options.model) as with_clips,
        daemon_for(urls, model=options.model, settings="history.clips_mb = 0") as without_clips,
    ):
        daemons = (with_clips, without_clips)
        for daemon in daemons:
            all_live(daemon)
        before = np.array([*map(cpu_s, daemons)])
        time.sleep(options.seconds)
        used = [*map(cpu_s, daemons)] - before
        query = "SELECT count(*), avg(length(audio) + length(descriptors)) FROM clips"
        ((count, size),) = sql(with_clips.folder / "history.sqlite-clips", query)
        extra_mb = megabytes(with_clips) - megabytes(without_clips)
        row = {
            "CPU with clips ÷ without": f"{used[0] / used[1]:.3f}",
            "MB more for each": f"{extra_mb / len(urls):.1f}",
            "Clips an hour for each": round(3600 * count / len(urls) / options.seconds),
            "kB each": round(size / 1000),
        }
    material.table(row, [row.values()])


def kills(options):
    """Kill one of two workers repeatedly, and measure how soon its sources are live again.

    The sources of the other worker should miss no predictions.
    """
    waits, interrupted = [], set()
    with (
        stations.serving(50) as (urls, _),
        daemon_for(urls, "--workers", 2, as_json=True) as daemon,
    ):
        all_live(daemon)
        spared = daemon.workers()[0]
        for _ in range(options.count):
            time.sleep(0.5)
            before, started = len(daemon.events), time.monotonic()
            next(worker for worker in daemon.workers() if worker != spared).kill()
            wait_for(lambda before=before: len(daemon.seen("status", before, status="live")) == 25)
            waits.append(time.monotonic() - started)
            interrupted |= {event["source"] for event in daemon.seen("status", before)}
        daemon.stop()
        history = daemon.folder / "history.sqlite"
        stored = {id.partition(".")[0] for (id,) in sql(history, "SELECT id FROM segments")}
        (off_air,) = sql(history, "SELECT count(*) FROM outages")[0]
        arguments = ("--file", history, "--since", "2020-01-01", "--json")
        reports = list(map(json.loads, genrestream("history", *arguments).stdout.splitlines()))
    others = [report["source"] for report in reports if report["source"] not in interrupted]
    intervals = [np.diff([event["position"] for event in daemon.seen(source=s)]) for s in others]
    segments = {event["id"] for event in daemon.seen("segment")}
    row = {
        "Kills": len(waits),
        "Seconds until all are live: median, most": np.percentile(waits, [50, 100]).round(1),
        "Segments sent; not stored": f"{len(segments)}; {len(segments - stored)}",
        "Outages blamed on stations": off_air,
        "Other sources": len(others),
        "Predictions that they missed": sum((gaps > 0.6).sum() for gaps in intervals),
    }
    material.table(row, [row.values()])


def blackout(options):
    """Disconnect all stations, bring them back together, and measure how soon all are live."""
    on_air = get_context("spawn").Value("b", True, lock=False)
    with (
        stations.serving(options.stations, on_air) as (urls, _),
        daemon_for(urls, model=options.model) as daemon,
    ):
        all_live(daemon)
        on_air.value = False
        wait_for(lambda: len(daemon.json("/healthz")["not_flowing"]) == len(urls))
        time.sleep(3)
        on_air.value, started = True, time.monotonic()
        all_live(daemon)
        waited = time.monotonic() - started
        time.sleep(options.seconds)
        row = (len(urls), f"{waited:.1f}", daemon.json("/healthz")["dropped_seconds"])
    material.table(("Stations", "Seconds until all are live", "Dropped s"), [row])


def clients(options):
    """Measure missed predictions and memory with 450 clients that read and 50 that never read."""

    async def read_all(daemon):
        async def watch_memory():
            await asyncio.sleep(options.seconds / 2)
            halfway = megabytes(daemon)
            await asyncio.sleep(options.seconds / 2)
            return halfway, megabytes(daemon)

        return await asyncio.gather(
            watch_memory(), *(predictions(daemon, options.seconds) for _ in range(450))
        )

    with (
        stations.serving(10) as (urls, _),
        daemon_for(urls) as daemon,
        ExitStack() as stack,
    ):
        time.sleep(5)
        for _ in range(50):
            stack.enter_context(daemon.deaf_client())
        (halfway, end), *readers = asyncio.run(read_all(daemon))
        cut_off = daemon.get("/metrics")[1].split('output="websocket"} ')[1].split()[0]
    gaps = sum(
        int((np.diff([p for s, p, _ in received if s == source]) > 0.6).sum())
        for received in readers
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


def faults(options):
    """Measure the prediction delay of a healthy station while other things fail.

    One station stalls, another sends random bytes, a webhook never answers and a WebSocket client
    never reads.
    """
    with stations.serving(1) as (urls, origins), FakeServer() as faulty:
        urls += [
            faulty.add("/stalls", broadcast(b"")),
            faulty.add("/garbage", broadcast(os.urandom(10**7))),
        ]
        hook = faulty.add("/hook", lambda request: faulty.closed.wait())
        with daemon_for(urls, "--webhook", hook) as daemon, daemon.deaf_client():
            time.sleep(SETTLE_S)
            before = megabytes(daemon)
            delays = delays_ms(asyncio.run(predictions(daemon, options.seconds)), origins)
            row = (len(delays), f"{delays.max():.0f}", f"{before:.0f}", f"{megabytes(daemon):.0f}")
    material.table(("Predictions", "Longest delay in ms", "MB before", "MB after"), [row])


def overload(options):
    """Report the health and memory of a daemon that has too many stations for `neural`.

    Set `--stations` to far more than the machine can serve.
    """
    rows = []
    with (
        stations.serving(options.stations) as (urls, _),
        daemon_for(urls, model="neural") as daemon,
    ):
        for third in range(1, 4):
            asyncio.run(predictions(daemon, options.seconds / 3))
            health, now = daemon.json("/healthz"), daemon.json("/now")["sources"].values()
            times = [
                datetime.fromisoformat(s["prediction"]["time"]) for s in now if s["prediction"]
            ]
            age = time.time() - min(times).timestamp()
            rows.append(
                (
                    round(third * options.seconds / 3),
                    health["status"],
                    len(times),
                    health["dropped_seconds"],
                    f"{age:.1f}",
                    f"{megabytes(daemon):.0f}",
                )
            )
    material.table(("After s", "Health", "Live", "Dropped s", "Oldest answer in s", "MB"), rows)


def start(options):
    """Measure the time until `listen` opens its port, with an empty and a filled kernel cache."""
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        env = os.environ | {"NUMBA_CACHE_DIR": folder, "GENRESTREAM_DATA": folder}
        for cache in ("cold", "warm", "warm", "warm"):
            port, started = free_port(), time.monotonic()
            with running(
                *GENRESTREAM,
                "listen",
                "demo:",
                "--model",
                "light",
                "--port",
                port,
                env=env,
                stderr=PIPE,
            ) as process:
                wait_for(partial(is_open, port), 900)
                waited = time.monotonic() - started
                process.terminate()
                rows.append((cache, f"{waited:.2f}", b"compiling" in process.stderr.read()))
    material.table(("Cache", "Seconds to the open port", "Said that it was compiling"), rows)


if __name__ == "__main__":
    benchmarks = {
        f.__name__: f for f in (capacity, clips, kills, blackout, clients, faults, overload, start)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("--seconds", type=int, default=600)
    parser.add_argument("--stations", type=int, default=200)
    parser.add_argument("--hls", type=int, default=0, help="how many of the stations use HLS")
    parser.add_argument("--model", default="light")
    parser.add_argument("--count", type=int, default=100, help="how many times to kill a worker")
    options = parser.parse_args()
    benchmarks[options.benchmark](options)
