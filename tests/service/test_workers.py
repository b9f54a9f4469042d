"""Real workers that crash, hang and are killed."""

import json
import os
import signal
import subprocess
import sys
from itertools import pairwise

import psutil
import pytest
from genrestream.service.pool import CrashBisector
from hypothesis import given
from hypothesis import strategies as st

from tests.servers import live, reply
from tests.store.histories import stored
from tests.support import RATE, genrestream, is_running, sql, wait_for, write_wav


def worker_of(daemon, port):
    """The one that is connected from that port."""
    return next(w for w in daemon.workers() for c in w.net_connections() if c.laddr.port == port)


@pytest.mark.parametrize(
    ("how", "words"),
    [
        (signal.SIGKILL, "was killed"),
        (signal.SIGSEGV, "crashed (Segmentation fault)"),
        (signal.SIGSTOP, "hung"),
    ],
)
def test_a_lost_worker_is_replaced_and_the_others_miss_nothing(
    listen, station, beat_mp3, how, words
):
    urls = [f"{name}={station.add(f'/{name}', live(beat_mp3, burst=16_000))}" for name in "ab"]
    daemon = listen(*urls, "--workers", 2)
    daemon.expect(source="a", position=9.0)
    port = next(request.client_address[1] for request in station.requests if request.path == "/a")
    worker_of(daemon, port).send_signal(how)
    lost = daemon.expect("status", source="a", status="connecting", reason=f"its worker {words}")
    daemon.expect(source="a", state="music", after=daemon.events.index(lost))
    assert len(daemon.workers()) == 2 and "workers_lost_total 1.0" in daemon.get("/metrics")[1]
    assert daemon.stop() == 0

    steps = [round(2 * event["position"]) for event in daemon.seen(source="b")]
    assert steps == list(range(1, len(steps) + 1))
    assert [e["status"] for e in daemon.seen("status", source="b")] == [
        "connecting",
        "live",
        "ended",
    ]
    assert all(p["position"] < q["position"] for p, q in pairwise(daemon.seen(source="a")))
    before, after = daemon.seen("segment", source="a")
    assert before["end"] >= 5 and after["start"] >= before["end"]
    history = daemon.folder / "history.sqlite"
    assert len(stored(history, "a")) == 2 and sql(history, "SELECT * FROM outages") == []
    period = ("--since", before["started"], "--until", after["ended"])
    report = json.loads(genrestream("history", "a", "--file", history, *period, "--json").stdout)
    assert report["not_monitored_seconds"] > 0


def test_a_file_goes_on_where_it_was_and_a_pipe_ends_with_the_reason(
    listen, endless, beat, tmp_path
):
    file = write_wav(tmp_path / "set.wav", beat[: 40 * RATE])
    daemon = listen(file, f"pipe={endless(file)}", "--speed", 5)
    daemon.expect(source="set", position=9.0)
    daemon.workers()[0].kill()
    assert daemon.finish() == 1
    assert daemon.seen("segment", source="set")[-1]["end"] == pytest.approx(40, abs=0.01)
    assert "a pipe cannot" in daemon.seen("status", source="pipe")[-1]["reason"]


def test_a_source_that_keeps_killing_workers_is_set_aside(listen, station, beat_mp3):
    def poison(request):
        worker_of(daemon, request.client_address[1]).send_signal(signal.SIGSEGV)

    url = station.add("/live", live(beat_mp3))
    daemon = listen(*(f"{name}={url}" for name in "abc"))
    daemon.send("PUT", "/api/sources/poison", {"input": station.add("/poison", poison)})
    verdict = wait_for(lambda: daemon.seen("status", status="stalled"), 180)[0]
    assert verdict["source"] == "poison"
    assert "set aside" in verdict["reason"] and "Segmentation fault" in verdict["reason"]
    wait_for(lambda: daemon.json("/healthz")["not_flowing"] == ["poison"])
    assert len(daemon.workers()) == 1
    station.add("/poison", live(beat_mp3))
    daemon.send("PUT", "/api/sources/poison", {"input": f"{station.url}/poison"})
    daemon.expect(source="poison")


def test_a_lost_worker_ends_no_alert_and_a_hung_one_holds_up_no_stop(listen, station):
    hook = station.add("/hook", reply(status=204))
    daemon = listen(f"{station.url}/missing", "--webhook", hook)
    daemon.expect("status", status="stalled")
    daemon.workers()[0].kill()
    wait_for(lambda: len(daemon.seen("status", status="stalled")) == 2)
    (old,) = daemon.workers()
    old.kill()
    wait_for(lambda: set(daemon.workers()) - {old}).pop().suspend()
    daemon.process.terminate()
    wait_for(lambda: "stopping" in str(daemon.send("POST", "/api/sources", {})))
    assert daemon.finish() == 0
    posted = [json.loads(r.body)["status"] for r in station.requests if r.path == "/hook"]
    assert posted == ["stalled"]


@given(st.integers(1, 400), st.data())
def test_halving_finds_the_guilty_one_in_few_losses(count, data):
    sources = {str(n) for n in range(count)}
    guilty, bisector = data.draw(st.sampled_from(sorted(sources))), CrashBisector()
    together = sources
    for loss in range(count.bit_length() + 4):
        verdict = bisector.judge(together, alone=len(together) == 1, now=loss)
        if verdict.guilty:
            break
        together = next((set(group) for group in verdict.trials if guilty in group), sources)
    assert verdict.guilty == guilty


def test_losses_that_lie_hours_apart_convict_nobody():
    bisector = CrashBisector()
    assert not any(bisector.judge({"a"}, alone=True, now=7200 * n).guilty for n in range(9))


@pytest.mark.parametrize("state", [signal.SIGCONT, signal.SIGSTOP], ids=["working", "hung"])
def test_no_worker_outlives_a_service_that_is_killed(listen, station, beat_mp3, state):
    url = station.add("/", live(beat_mp3))
    daemon = listen(f"a={url}", f"b={url}", "--workers", 2)
    daemon.expect(source="b")
    workers = daemon.workers()
    for worker in workers:
        worker.send_signal(state)
    daemon.process.kill()
    assert len(workers) == 2
    wait_for(lambda: not any(map(is_running, workers)))


def test_one_source_costs_one_worker_and_the_service_loads_no_kernel(listen, beat_wav, tmp_path):
    os.link(beat_wav, odd := tmp_path / os.fsdecode(b"caf\xe9.wav"))
    daemon = listen(odd, "--workers", 4)
    daemon.expect(state="music")
    assert len(daemon.workers()) == 1
    mapped = " ".join(part.path for part in psutil.Process(daemon.process.pid).memory_maps())
    assert "numpy" in mapped and "llvmlite" not in mapped and "libavcodec" not in mapped


def test_a_pipe_that_the_shell_opened_reaches_the_worker(beat_wav):
    command = f"'{sys.executable}' -m genrestream listen <(cat '{beat_wav}') --speed 99 --port 0"
    result = subprocess.run(["bash", "-c", command], capture_output=True, text=True, timeout=120)
    assert result.returncode == 0 and "BPM" in result.stdout
