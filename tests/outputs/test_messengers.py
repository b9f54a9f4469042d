"""Webhooks, MQTT, OSC and the text file, each against a real receiver."""

import asyncio
import json
import os
import resource
import socket
import subprocess
from contextlib import ExitStack
from urllib.parse import urlsplit

import numpy as np
import pytest
from genrestream.events import camelot
from genrestream.outputs.mqtt import BrokerConnection
from pythonosc.osc_message import OscMessage

from tests.outputs.brokers import broker, payloads
from tests.servers import live, reply
from tests.support import (
    RATE,
    assert_refused,
    encoded,
    free_port,
    genrestream,
    hiss,
    program,
    silence,
    wait_for,
    write_wav,
)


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
        *("dead_air", "silence", "live", "music", "silence"),
    ]
    alert = daemon.events.index(daemon.expect("status", status="dead_air"))
    assert daemon.events[alert + 1]["position"] == pytest.approx(25, abs=0.6)


def test_mqtt_with_discovery_a_will_and_a_broker_that_dies(listen, station, beat_wav):
    port = free_port()
    quiet = encoded(beat_wav, "-af volume=0 -b:a 32k -id3v2_version 0 -f mp3")
    url = station.add("/live", live(quiet, burst=8_000, bytes_per_s=4_000))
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


def test_a_broker_is_reached_with_over_a_thousand_sockets_open():
    async def publish(port):
        link = BrokerConnection(
            urlsplit(f"mqtt://127.0.0.1:{port}"), "a", will="will", on_message=print
        )
        await link.connected()
        await link.unless_lost(link.publish("crowded", "yes", retain=False))
        link.close()

    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    with broker(port := free_port()) as messages, ExitStack() as stack:
        for _ in range(1_100):
            stack.enter_context(socket.socket())
        asyncio.run(publish(port))
        wait_for(lambda: payloads(messages, "crowded"))


def test_two_daemons_share_a_broker(listen, endless, beat_wav):
    port = free_port()
    with broker(port) as messages:
        one, _ = (
            listen(f"{name}={endless(beat_wav)}", "--mqtt", f"mqtt://127.0.0.1:{port}")
            for name in "ab"
        )
        wait_for(lambda: len(payloads(messages, "/genre/config")) >= 2)
        one.expect(state="music")
        one.stop()
        wait_for(lambda: "offline" in payloads(messages, "/availability"))
        availability = {t: payload for t, payload in messages if t.endswith("/availability")}
        assert sorted(availability.values()) == ["offline", "online"]
        assert json.loads(payloads(messages, "genrestream/a/segment")[0])["state"] == "music"


def test_an_osc_receiver_gets_the_documented_messages(listen, endless, beat_wav):
    with socket.socket(type=socket.SOCK_DGRAM) as receiver:
        receiver.bind(("127.0.0.1", 0))
        receiver.settimeout(60)
        daemon = listen(endless(beat_wav), "--osc", receiver.getsockname()[1])
        rounds = [{}]
        while not (len(rounds) > 9 and rounds[-1].get("state") == "offline"):
            message = OscMessage(receiver.recv(1024))
            name = message.address.removeprefix("/genrestream/")
            rounds += [{}] if name == "state" else []
            (rounds[-1][name],) = message.params
            if rounds[-1].get("bpm"):
                daemon.stop()
    last = daemon.seen()[-1]
    assert [own.pop("track") for own in rounds if "track" in own] == [1]
    assert rounds[-2] == pytest.approx(
        {
            "state": "music",
            "genre": last["genre"] if last["sure"] else "unsure",
            "style": last["style"] if last["style_sure"] else "",
            "confidence": last["confidence"],
            "sure": int(last["sure"]),
            "bpm": last["bpm"],
            "level": last["level_db"],
            "genre_number": ([*last["scores"]].index(last["genre"]) + 1) * last["sure"],
            "key": last["key"] or "",
            "camelot": camelot(last["key"]) if last["key"] else "",
            "title": last["title"] or "",
            **{f"score/{genre}": score for genre, score in last["scores"].items()},
        }
    )


def test_the_text_file_follows_its_source_and_is_emptied_at_the_end(
    listen, endless, beat_wav, tmp_path
):
    (tmp_path / "c.toml").write_text(
        f'sources = {{first = "demo:", deck = "{endless(beat_wav)}"}}\n'
        '[text_file]\npath = "now.txt"\nsource = "deck"\ntemplate = "{source}: {bpm} BPM"'
    )
    daemon, text = listen("--config", tmp_path / "c.toml", "--speed", 3), tmp_path / "now.txt"
    wait_for(lambda: text.exists() and text.read_text() == "deck: 128 BPM")
    daemon.stop()
    assert text.read_text() == ""
    assert sorted(path.name for path in tmp_path.iterdir()) == ["c.toml", "data", "now.txt"]


@pytest.mark.parametrize(
    "content", [b"ID3\xff\xfb" * 999, b"my notes", None], ids=["mp3", "notes", "pipe"]
)
def test_a_text_file_replaces_nothing_that_is_not_its_own(tmp_path, content):
    path = tmp_path / "show.mp3"
    path.write_bytes(content) if content else os.mkfifo(path)
    result = genrestream("listen", "demo:", "--speed", 99, "--port", 0, "--text-file", path)
    assert_refused(result, "holds something else")
    assert path.read_bytes() == content if content else path.is_fifo()


def test_a_text_file_that_a_killed_run_left_is_taken_up_through_a_link(tmp_path):
    (tmp_path / "real.txt").write_text("jazz")
    (link := tmp_path / "now.txt").symlink_to("real.txt")
    result = genrestream("listen", "demo:", "--speed", 99, "--port", 0, "--text-file", link)
    assert (result.returncode, link.is_symlink(), link.read_text()) == (0, True, "")


@pytest.mark.parametrize("colour", ["anull", "lowpass=500:p=1", "aeval=val(0)/9+sin(314*t)/400"])
def test_the_hiss_or_hum_of_a_failed_feed_is_dead_air(listen, tmp_path, colour):
    faint = write_wav(tmp_path / "hiss.wav", hiss(90) * 10 ** (-35 / 20))  # at −55 dB
    (tmp_path / "feed.mp3").write_bytes(encoded(faint, f"-af {colour} -ar 44100 -f mp3"))
    daemon = listen(tmp_path / "feed.mp3", "--speed", 99)
    daemon.finish()
    statuses = [(e["status"], e["reason"]) for e in daemon.seen("status")][2:-1]
    assert statuses == [("dead_air", "only noise for 30 s")]


def test_a_line_passes_for_a_title_only_after_a_crash(listen, endless, beat_wav, tmp_path):
    (config := tmp_path / "c.toml").write_text("text_file = {path = 'now', template = '{title}'}")
    (text := tmp_path / "now").write_text("https://me:password@radio.example")
    assert_refused(genrestream("listen", "demo:", "--config", config), "holds something else")
    text.write_text("")
    daemon = listen(endless(beat_wav), "--config", config)
    daemon.expect(state="music")
    daemon.stop(9)
    text.write_text("A Band - A Song")
    assert listen(endless(beat_wav), "--config", config).stop() == 0
    assert text.read_text() == ""
