"""Webhooks and MQTT lose nothing to an outage or a restart."""

import json
import select
import signal
import socket
import subprocess
import threading
from contextlib import contextmanager, suppress

import numpy as np
import pytest

from tests.outputs.brokers import broker, payloads
from tests.servers import live, reply
from tests.support import RATE, free_port, program, silence, sql, wait_for, write_wav


@pytest.fixture
def show(beat, tmp_path):
    return write_wav(tmp_path / "show.wav", np.tile(np.r_[beat[: 15 * RATE], silence(6)], 3))


def accepted(station):
    return [json.loads(r.body) for r in station.requests if getattr(r, "accepted", False)]


def accept(request):
    request.accepted = True
    reply(status=204)(request)


@pytest.mark.parametrize("status", [503, 404])
def test_a_webhook_that_is_away_gets_everything_in_order_when_it_returns(
    listen, station, endless, show, status
):
    hook = station.add("/hook", reply(status=status))
    daemon = listen(endless(show, ending="silence"), "--speed", 15, "--webhook", hook)
    wait_for(lambda: len(station.requests) > 4, 90)
    assert daemon.logged(f"answered HTTP {status}")
    station.add("/hook", accept)
    wait_for(lambda: daemon.json("/healthz").get("undelivered") == 0)
    daemon.stop()
    assert [e for e in accepted(station) if e["type"] == "segment"] == daemon.seen("segment")


def test_what_a_webhook_missed_is_sent_once_after_a_restart(listen, station, show, beat_wav):
    hook = station.add("/hook", reply(status=503))
    first = listen(show, "--speed", 99, "--webhook", hook)
    assert first.finish() == 0
    assert first.logged("6 events were not delivered, and wait")
    station.add("/hook", accept)
    segments = first.seen("segment")
    for _ in range(2):
        later = listen(beat_wav, "--speed", 99, "--webhook", f"{hook}?token=new")
        later.finish()
        segments += later.seen("segment")
    assert accepted(station) == segments


def test_webhooks_that_differ_only_in_their_query_each_get_everything(listen, station, show):
    hook = station.add("/hook", accept)
    listen(show, "--speed", 99, "--webhook", f"{hook}?a", "--webhook", f"{hook}?b").finish()
    assert sorted(request.path for request in station.requests) == 6 * ["/hook?a"] + 6 * ["/hook?b"]


def test_after_a_crash_a_webhook_gets_what_the_history_has(listen, station, beat_mp3, tmp_path):
    arguments = ("fm=" + station.add("/", live(beat_mp3)), "--webhook", station.add("/h", accept))
    daemon = listen(*arguments)
    ids = wait_for(lambda: sql(tmp_path / "data/history.sqlite", "SELECT id FROM segments"))
    daemon.stop(signal.SIGKILL)
    listen(*arguments)
    assert [(wait_for(lambda: accepted(station))[0]["id"],)] == ids


def test_an_event_that_is_refused_holds_up_no_other(listen, station, show):
    routes = iter([reply(status=422), *5 * [accept]])
    hook = station.add("/hook", lambda request: next(routes)(request))
    daemon = listen(show, "--speed", 99, "--webhook", hook)
    daemon.finish()
    assert accepted(station) == daemon.seen("segment")[1:]
    assert daemon.logged("refused an event with HTTP 422")


def test_without_a_history_the_loss_is_logged(listen, station, show):
    hook = station.add("/hook", reply(status=503))
    daemon = listen(show, "--speed", 99, "--webhook", hook, "--no-history")
    daemon.finish()
    assert daemon.logged("6 events were not delivered, and are lost")


def test_what_a_broker_missed_is_sent_after_a_restart(listen, endless, show, beat_wav):
    port = free_port()
    first = listen(show, "--speed", 99, "--mqtt", f"mqtt://127.0.0.1:{port}")
    first.finish()
    with broker(port) as messages:
        listen(endless(beat_wav), "--mqtt", f"mqtt://127.0.0.1:{port}")
        wait_for(lambda: len(payloads(messages, "show/segment")) >= 6)
    assert list(map(json.loads, payloads(messages, "show/segment"))) == first.seen("segment")


@contextmanager
def faulty_link(port):
    """A relay to the broker, whose `mute` swallows all that is sent until `cut` is set."""

    def relay(client):
        with client, socket.create_connection(("127.0.0.1", port)) as server, suppress(OSError):
            while not link.cut.is_set():
                for ready in select.select([client, server], [], [], 0.05)[0]:
                    if not (data := ready.recv(65_536)):
                        return
                    if not link.mute.is_set():
                        (server if ready is client else client).sendall(data)
        link.mute.clear()
        link.cut.clear()

    def link():
        with suppress(OSError):
            while True:
                relay(door.accept()[0])

    with socket.create_server(("127.0.0.1", 0)) as door:
        link.port, link.mute, link.cut = door.getsockname()[1], threading.Event(), threading.Event()
        threading.Thread(target=link, daemon=True).start()
        yield link


def test_after_a_silent_drop_no_old_state_is_sent_again(listen, endless, show):
    port = free_port()
    with broker(port) as messages, faulty_link(port) as link:
        source = endless(show, ending="silence")
        daemon = listen(source, "--speed", 6, "--mqtt", f"mqtt://127.0.0.1:{link.port}")
        wait_for(lambda: payloads(messages, "/state"))
        link.mute.set()
        daemon.expect("status", status="dead_air")
        before = len(messages)
        link.cut.set()
        wait_for(lambda: payloads(messages[before:], "/state"))
        daemon.expect("segment")  # it is sent after anything that was left from the old connection
        wait_for(lambda: len(payloads(messages, "/segment")) == len(daemon.seen("segment")))
        states = [json.loads(state) for state in payloads(messages[before:], "/state")]
        assert states == [{"label": "silence", "style": None, "status": "dead_air", "title": None}]
        ask = ("-h", "127.0.0.1", "-p", str(port), "-t", "genrestream/+/availability", "-C", "1")
        assert subprocess.check_output([program("mosquitto_sub"), *ask]) == b"online\n"
