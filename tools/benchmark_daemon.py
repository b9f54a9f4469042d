"""Measures a real daemon, with all its processes, on loopback."""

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

SETTLE_S = 35  # until the windows are full


@contextmanager
def daemon_for(urls, *options, model="light", as_json=False, settings=""):
    """A daemon as a service runs it: from a file, with the history on."""
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "stations.toml")
        sources = (f'sources.{n} = "{url}"' for n, url in enumerate(urls))
        config.write_text("\n".join([settings, *sources]))
        env = {FOLDER_VARIABLE: str(weights_path(WHISPER).parent)}
        arguments = ["--config", config, "--model", model, *options]
        with Daemon(arguments, folder, env=env, as_json=as_json) as daemon:
            yield daemon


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


def cpu_s(daemon):
    processes = (psutil.Process(daemon.process.pid), *daemon.workers())
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def megabytes(daemon):
    return daemon.memory() / 1e6


def all_live(daemon):
    wait_for(lambda: not daemon.json("/healthz")["not_flowing"], 300)


def capacity(options):
    """The delay is of the stations that are not HLS, which is played from behind."""
    plain = options.stations - options.hls
    with (
        stations.serving(options.stations, hls=options.hls) as (urls, origins),
        daemon_for(urls, model=options.model) as daemon,
    ):
        all_live(daemon)
        time.sleep(SETTLE_S)
        with stations.decoding_alone() as decoding_shares:
            used, started = cpu_s(daemon), time.monotonic()
            received = asyncio.run(predictions(daemon, options.seconds))
            delays = delays_ms([own for own in received if own[0] < plain], origins)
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
    """Two daemons side by side, with the same programme, of which one keeps clips."""
    with (
        stations.serving(options.stations) as (urls, _),
        daemon_for(urls, model=options.model) as keeping,
        daemon_for(urls, model=options.model, settings="history.clips_mb = 0") as plain,
    ):
        daemons = (keeping, plain)
        for daemon in daemons:
            all_live(daemon)
        before = np.array([*map(cpu_s, daemons)])
        time.sleep(options.seconds)
        used = [*map(cpu_s, daemons)] - before
        kept = "SELECT count(*), avg(length(audio) + length(descriptors)) FROM clips"
        ((count, size),) = sql(keeping.folder / "history.sqlite-clips", kept)
        row = {
            "CPU with clips ÷ without": f"{used[0] / used[1]:.3f}",
            "MB more for each": f"{(megabytes(keeping) - megabytes(plain)) / len(urls):.1f}",
            "Clips an hour for each": round(3600 * count / len(urls) / options.seconds),
            "kB each": round(size / 1000),
        }
    material.table(row, [row.values()])


def kills(options):
    """Kills one of two workers, over and over. The other's sources must miss nothing."""
    waits, harmed = [], set()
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
            harmed |= {event["source"] for event in daemon.seen("status", before)}
        daemon.stop()
        history = daemon.folder / "history.sqlite"
        rows = {id.partition(".")[0] for (id,) in sql(history, "SELECT id FROM segments")}
        (off_air,) = sql(history, "SELECT count(*) FROM outages")[0]
        day = ("--file", history, "--since", "2020-01-01", "--json")
        reports = list(map(json.loads, genrestream("history", *day).stdout.splitlines()))
    others = [report["source"] for report in reports if report["source"] not in harmed]
    steps = [np.diff([event["position"] for event in daemon.seen(source=s)]) for s in others]
    segments = {event["id"] for event in daemon.seen("segment")}
    row = {
        "Kills": len(waits),
        "Seconds until all are live: median, most": np.percentile(waits, [50, 100]).round(1),
        "Segments sent; not stored": f"{len(segments)}; {len(segments - rows)}",
        "Outages blamed on stations": off_air,
        "Other sources": len(others),
        "Predictions that they missed": sum((own > 0.6).sum() for own in steps),
    }
    material.table(row, [row.values()])


def blackout(options):
    """Every station drops at once, and returns at once."""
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
        ExitStack() as deaf,
    ):
        time.sleep(5)
        for _ in range(50):
            deaf.enter_context(daemon.deaf_client())
        (halfway, end), *readers = asyncio.run(read_all(daemon))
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


def faults(options):
    """A healthy station beside a stalled one, garbage, a dead webhook and a deaf client."""
    with stations.serving(1) as (urls, origins), FakeServer() as sick:
        urls += [
            sick.add("/stalls", broadcast(b"")),
            sick.add("/garbage", broadcast(os.urandom(10**7))),
        ]
        hook = sick.add("/hook", lambda request: sick.closed.wait())
        with daemon_for(urls, "--webhook", hook) as daemon, daemon.deaf_client():
            time.sleep(SETTLE_S)
            before = megabytes(daemon)
            delays = delays_ms(asyncio.run(predictions(daemon, options.seconds)), origins)
            row = (len(delays), f"{delays.max():.0f}", f"{before:.0f}", f"{megabytes(daemon):.0f}")
    material.table(("Predictions", "Longest delay in ms", "MB before", "MB after"), [row])


def overload(options):
    """Give it far more `neural` stations than the machine can serve."""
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
    parser.add_argument("--hls", type=int, default=0, help="of those stations")
    parser.add_argument("--model", default="light")
    parser.add_argument("--count", type=int, default=100, help="of kills")
    options = parser.parse_args()
    benchmarks[options.benchmark](options)
