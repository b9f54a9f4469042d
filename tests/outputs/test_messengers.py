"""Webhooks, MQTT, OSC and the text file, each against a real receiver."""

import json
import socket
import subprocess
import threading
from contextlib import contextmanager

import numpy as np
import pytest
from pythonosc.osc_message import OscMessage

from tests.servers import broadcast, reply, running
from tests.support import RATE, encoded, free_port, program, silence, wait_for, write_wav


def test_a_webhook_gets_segments_and_one_alert_at_each_end_of_dead_air(
    listen, station, beat, tmp_path
):
    music = beat[: 15 * RATE]
    gap = write_wav(tmp_path / "gap.wav", np.concatenate([music, silence(20), music, silence(6)]))
    answers = iter([503, 204, 204, 204, 204, 204, 204, 204])
    hook = station.add("/hook", lambda request: reply(status=next(answers))(request))
    (tmp_path / "c.toml").write_text(f'defaults.dead_air_s = 10\n[[webhook]]\nurl = "{hook}"')
    daemon = listen(gap, "--config", tmp_path / "c.toml", "--speed", 15)
    assert daemon.finish() == 0
    bodies = [json.loads(request.body) for request in station.requests]
    assert [body.get("state") or body["status"] for body in bodies] == [
        *("music", "music"),  # refused once, and sent again
        *("dead_air", "live", "silence", "music", "silence"),
    ]
    alert = daemon.events.index(daemon.expect("status", status="dead_air"))
    assert daemon.events[alert + 1]["position"] == pytest.approx(25, abs=0.6)


@contextmanager
def broker(port):
    """Mosquitto, and a list of the (topic, payload) that pass through it."""
    messages = []
    subscribe = (program("mosquitto_sub"), "-h", "127.0.0.1", "-p", port, "-t", "#", "-F", "%j")
    with (
        running(program("mosquitto"), "-p", port, port=port),
        running(*subscribe, stdout=subprocess.PIPE) as subscriber,
    ):
        lines = map(json.loads, subscriber.stdout)
        pairs = ((line["topic"], line["payload"]) for line in lines)
        threading.Thread(target=lambda: [messages.append(p) for p in pairs], daemon=True).start()
        yield messages


def payloads(messages, ending):
    return [payload for topic, payload in messages if topic.endswith(ending)]


def test_mqtt_with_discovery_a_will_and_a_broker_that_dies(listen, station, beat_wav):
    port = free_port()
    quiet = encoded(beat_wav, "-af volume=0 -b:a 32k -id3v2_version 0 -f mp3")
    url = station.add("/live", broadcast(quiet, burst=8_000, bytes_per_s=4_000))
    with broker(port) as messages:
        daemon = listen(f"Jazz FM={url}", "--mqtt", f"mqtt://127.0.0.1:{port}")
        wait_for(lambda: "silence" in str(payloads(messages, "genrestream/Jazz FM/state")))
        discovery = json.loads(payloads(messages, "/genre/config")[0])
        assert discovery["state_topic"] == "genrestream/Jazz FM/state"
        assert payloads(messages, discovery["availability_topic"]) == ["online"]

        states, announced = (len(payloads(messages, end)) for end in ("/state", "/genre/config"))
        birth = ("-h", "127.0.0.1", "-p", str(port), "-t", "homeassistant/status", "-m", "online")
        subprocess.run([program("mosquitto_pub"), *birth], check=True)
        wait_for(lambda: len(payloads(messages, "/genre/config")) > announced)
        daemon.expect(after=len(daemon.events) + 3)
        assert len(payloads(messages, "/state")) == states  # only changes are published
    wait_for(lambda: daemon.logged("MQTT: cannot reach"))
    with broker(port) as messages:
        wait_for(lambda: payloads(messages, "/state") and payloads(messages, "/genre/config"))
        daemon.process.kill()
        wait_for(lambda: payloads(messages, "/availability") == ["online", "offline"])


def test_two_daemons_share_a_broker(listen, beat_wav):
    port = free_port()
    with broker(port) as messages:
        one, _ = (
            listen(f"{name}={beat_wav}", "--mqtt", f"mqtt://127.0.0.1:{port}") for name in "ab"
        )
        wait_for(lambda: len(payloads(messages, "/genre/config")) >= 2)
        one.expect(state="music")
        one.stop()
        wait_for(lambda: "offline" in payloads(messages, "/availability"))
        availability = {t: payload for t, payload in messages if t.endswith("/availability")}
        assert sorted(availability.values()) == ["offline", "online"]
        assert json.loads(payloads(messages, "genrestream/a/segment")[0])["state"] == "music"


def test_an_osc_receiver_gets_the_documented_messages(listen, beat_wav):
    with socket.socket(type=socket.SOCK_DGRAM) as receiver:
        receiver.bind(("127.0.0.1", 0))
        receiver.settimeout(60)
        daemon = listen(beat_wav, "--speed", 10, "--osc", receiver.getsockname()[1])
        rounds = [{}]
        while not (len(rounds) > 9 and rounds[-1].get("state") == "offline"):
            message = OscMessage(receiver.recv(1024))
            name = message.address.removeprefix("/genrestream/")
            rounds += [{}] if name == "state" else []
            (rounds[-1][name],) = message.params
    daemon.finish()
    last = daemon.seen()[-1]
    assert rounds[-2] == pytest.approx(
        {
            "state": "music",
            "genre": last["genre"] if last["sure"] else "unsure",
            "confidence": last["confidence"],
            "sure": int(last["sure"]),
            "bpm": last["bpm"],
            "level": last["level_db"],
            **{f"score/{genre}": score for genre, score in last["scores"].items()},
        }
    )


def test_the_text_file_follows_its_source_and_is_emptied_at_the_end(listen, beat_wav, tmp_path):
    (tmp_path / "c.toml").write_text(
        f'sources = {{first = "demo:", deck = "{beat_wav}"}}\n'
        '[text_file]\npath = "now.txt"\nsource = "deck"\ntemplate = "{source}: {bpm} BPM"'
    )
    daemon, text = listen("--config", tmp_path / "c.toml", "--speed", 3), tmp_path / "now.txt"
    wait_for(lambda: text.exists() and text.read_text() == "deck: 128 BPM")
    daemon.stop()
    assert text.read_text() == ""
    assert sorted(path.name for path in tmp_path.iterdir()) == ["c.toml", "data", "now.txt"]
