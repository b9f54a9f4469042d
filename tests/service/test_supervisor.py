import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import genrestream
import psutil
import pytest
from genrestream.model.catalogue import bundled_path
from genrestream.sources.radio.decoders import OggDecoder

from tests.servers import Daemon, broadcast, live, reply
from tests.support import GENRESTREAM, encoded, free_port, program, wait_for

UNIT = Path(__file__).parents[2] / "docs" / "genrestream.service"


def steps(daemon, source):
    return [round(2 * event["position"]) for event in daemon.seen(source=source)]


def test_sick_sources_and_outputs_do_not_touch_a_healthy_one(listen, station, beat_mp3, tmp_path):
    def endless_garbage(request):
        request.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
        while not station.closed.is_set():
            request.wfile.write(os.urandom(65_536))

    healthy = live(beat_mp3)
    routes = {
        "healthy": healthy,
        "stalled": broadcast(beat_mp3[:64_000]),
        "garbage": endless_garbage,
    }
    urls = {name: station.add(f"/{name}", route) for name, route in routes.items()}
    lines = [f'sources.{name} = "{url}"' for name, url in urls.items()]
    hook = station.add("/hook", lambda request: station.closed.wait())
    (tmp_path / "c.toml").write_text(
        "\n".join([*lines, "defaults.stall_s = 3", f"webhook.url = '{hook}'"])
    )
    daemon = listen("--config", tmp_path / "c.toml")
    with daemon.deaf_client():
        daemon.expect("status", source="stalled", status="stalled", reason="no audio for 3 s")
        daemon.expect("status", source="garbage", reason="the station sends data that is not audio")
        before = sum(worker.memory_info().rss for worker in daemon.workers())
        daemon.expect(source="healthy", position=21.0)
        assert sum(worker.memory_info().rss for worker in daemon.workers()) - before < 10e6
    assert steps(daemon, "healthy")[:42] == list(range(1, 43))
    assert [e["status"] for e in daemon.seen("status", source="healthy")] == ["connecting", "live"]
    assert daemon.seen(source="garbage") == []
    health = daemon.json("/healthz")
    assert (health["status"], health["dropped_seconds"]) == ("degraded", 0)
    assert "garbage" in health["not_flowing"]
    assert daemon.json("/now?source=garbage")["label"] == "offline"


def test_a_sender_faster_than_real_time_is_held_back(
    listen, station, endless, beat_wav, beat_mp3, tmp_path
):
    """A file that plays beside the station shows that the machine could have gone faster."""
    url = station.add("/live", broadcast(beat_mp3 * 60))
    file = f"{{input = '{endless(beat_wav)}', speed = 1000}}"
    (config := tmp_path / "c.toml").write_text(f'sources = {{radio = "{url}", file = {file}}}')
    daemon = listen("--config", config)
    daemon.expect(source="radio", position=30.0)

    def position(source):
        return (daemon.json(f"/now?source={source}")["prediction"] or {"position": 0})["position"]

    started, radio_start, file_start = time.monotonic(), position("radio"), position("file")

    def allowed():
        return 70 + 1.1 * (time.monotonic() - started)  # the rest of one read, and real time

    wait_for(lambda: position("file") - file_start > 5 * allowed())
    assert position("radio") - radio_start < allowed()


def test_an_hour_of_silence_in_a_few_bytes_is_not_decoded_at_once(beat_wav):
    decoder, data = OggDecoder(), encoded(beat_wav, "-af volume=0,apad -t 1200 -c:a flac -f ogg")
    list(decoder.decode(data))
    assert decoder.seconds < 75
    assert decoder.seconds + decoder.skipped_s == pytest.approx(1200, abs=1)


def test_a_full_disk_under_standard_output_stops_nothing(beat_wav):
    command = [*GENRESTREAM, "listen", beat_wav, "--port", "0", "--speed", "30"]
    with Path("/dev/full").open("wb") as full:
        log = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True).stderr
    assert log.count("No space left") == 1


def test_a_signal_ends_it_while_a_named_pipe_has_no_writer(listen, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    daemon = listen(tmp_path / "pipe")
    daemon.expect("status", status="connecting")
    assert daemon.stop() == 0


def test_sighup_changes_only_what_has_changed(listen, station, beat_mp3, tmp_path):
    config = tmp_path / "c.toml"

    def configure(*names):
        urls = {name: station.add(f"/{name}", live(beat_mp3)) for name in names}
        config.write_text("".join(f'sources.{name} = "{url}"\n' for name, url in urls.items()))

    configure("kept", "removed")
    daemon = listen("--config", config)
    daemon.expect(source="removed", state="music")
    for bad in ("sources = [", f"sources.x = {{input = 'mic', model = '{'x' * 300}'}}"):
        config.write_text(bad)
        daemon.log.clear()
        daemon.process.send_signal(signal.SIGHUP)
        wait_for(lambda: daemon.logged("the old configuration runs on"))
    assert list(daemon.json("/now")["sources"]) == ["kept", "removed"]
    configure("kept", "added")
    daemon.process.send_signal(signal.SIGHUP)
    daemon.expect(source="added", state="music")
    assert daemon.seen("segment", source="removed")
    assert list(daemon.json("/now")["sources"]) == ["kept", "added"]
    assert [request.path for request in station.requests].count("/kept") == 1
    assert not daemon.seen("segment", source="kept")


def test_sighup_takes_up_a_changed_model_for_just_its_sources(listen, station, beat_mp3, tmp_path):
    url, model = station.add("/", live(beat_mp3)), tmp_path / "club.npz"
    (config := tmp_path / "c.toml").write_text(
        f'sources = {{other = "{url}", own = {{input = "{url}", model = "club.npz"}}}}'
    )
    shutil.copy(bundled_path("paper"), model)
    daemon = listen("--config", config)
    assert len(daemon.expect(source="own")["scores"]) == 10

    model.write_bytes(b"half of a copy")
    daemon.process.send_signal(signal.SIGHUP)
    wait_for(lambda: daemon.logged("club.npz is damaged"))
    daemon.workers()[0].kill()  # its successor gets the model that was running
    daemon.expect("status", source="own", reason="its worker was killed")
    assert len(daemon.expect(source="own", after=len(daemon.events))["scores"]) == 10

    shutil.copy(bundled_path("light"), model)
    daemon.process.send_signal(signal.SIGHUP)
    wait_for(lambda: len(daemon.seen(source="own")[-1]["scores"]) == 16)
    assert [e["source"] for e in daemon.seen("status", status="ended")] == ["own"]


def test_sighup_during_the_start_waits_until_it_can_reload(station, beat_mp3, tmp_path):
    config = tmp_path / "c.toml"
    config.write_text(f'sources.fm = "{station.add("/", live(beat_mp3))}"')
    daemon = Daemon(["--config", config], tmp_path)
    maps = psutil.Process(daemon.process.pid).memory_maps
    wait_for(lambda: any("numpy" in part.path for part in maps()))  # it has begun to import
    daemon.process.send_signal(signal.SIGHUP)
    with daemon:
        wait_for(lambda: daemon.logged("reloaded"))


def test_secrets_in_urls_appear_nowhere(listen, station, beat_mp3, tmp_path):
    station.add("/s3cret/live", live(beat_mp3))
    station.add("/s3cret/refused", reply(status=403))
    base, closed = station.url.replace("//", "//me:s3cret@"), f"me:s3cret@127.0.0.1:{free_port()}"
    urls = [f"{base}/s3cret/{path}?key=s3cret" for path in ("live", "refused")]
    outputs = ("--webhook", urls[1], "--mqtt", f"mqtt://{closed}")
    daemon = listen(*urls, f"http://{closed}/?s3cret", *outputs)
    daemon.expect(state="music")
    wait_for(lambda: daemon.logged("webhook") and daemon.logged("MQTT"))
    pages = [
        daemon.get(path) for path in ("/now", "/metrics", "/healthz", "/api/alerts", "/api/sources")
    ]
    daemon.stop()
    stored = (tmp_path / "data/history.sqlite").read_bytes()
    assert b"music" in stored
    assert "s3cret" not in str([daemon.events, daemon.log, pages, stored])


def test_systemd_hears_of_readiness_and_health_even_with_every_station_down(listen):
    with (
        tempfile.TemporaryDirectory() as folder,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager,
    ):
        manager.bind(f"{folder}/notify")
        manager.settimeout(60)
        env = {"NOTIFY_SOCKET": f"{folder}/notify", "WATCHDOG_USEC": "600000"}
        daemon = listen(f"http://127.0.0.1:{free_port()}/", env=env)
        while manager.recv(99) != b"READY=1":
            pass
        assert daemon.get("/healthz")[0] == 503
        assert [manager.recv(99) for _ in range(3)] == [b"WATCHDOG=1"] * 3


def test_systemd_accepts_the_unit(tmp_path):
    installed = Path(sys.executable).parent / "genrestream"
    unit = tmp_path / UNIT.name
    unit.write_text(UNIT.read_text().replace("/opt/genrestream/bin/genrestream", str(installed)))
    result = subprocess.run([program("systemd-analyze"), "verify", unit], capture_output=True)
    assert (result.returncode, result.stdout + result.stderr) == (0, b"")


def test_kernels_compile_with_nowhere_to_cache_them(tmp_path):
    """A file where each cache folder would be stops even root from writing there."""
    package = tmp_path / "genrestream"
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(genrestream.__file__).parent, package, ignore=ignored)
    (package / "audio/__pycache__").touch()
    (tmp_path / "home").touch()
    env = {"HOME": str(tmp_path / "home")}
    code = (
        "import numpy as np; from genrestream.audio import ring; r = ring.RingBuffer(2);"
        "r.write(np.ones(1, 'f')); print(ring.__file__, r.latest(2))"
    )
    output = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=env, text=True)
    assert output == f"{package}/audio/ring.py [0. 1.]\n"


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_it_cleanly_with_the_open_segment(listen, endless, beat_wav, how):
    daemon = listen(endless(beat_wav), "--speed", 4)
    daemon.expect(state="music")
    assert daemon.stop(how) == 0
    assert [event["type"] for event in daemon.events[-2:]] == ["segment", "status"]
