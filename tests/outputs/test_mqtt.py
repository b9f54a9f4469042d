"""MQTT, against a real broker."""

import asyncio
import json
import resource
import select
import socket
import ssl
import subprocess
import threading
from contextlib import ExitStack, contextmanager, suppress
from urllib.parse import urlsplit

import pytest
from genrestream.outputs import mqtt, webhook
from genrestream.outputs.mqtt import BrokerConnection

from tests.outputs.brokers import broker, payloads
from tests.outputs.senders import down, output
from tests.servers import FakeServer, live, running
from tests.support import (
    encoded,
    free_port,
    program,
    wait_for,
)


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


@pytest.mark.parametrize("oversized", ["an event", "the announcement"])
def test_a_message_over_a_brokers_limit_holds_up_no_other(tmp_path, monkeypatch, oversized):
    if oversized == "the announcement":
        monkeypatch.setattr(mqtt.Mqtt, "sources_changed", lambda self: self._send("a", "x" * 2000))
    port, names = free_port(), "abcd" if oversized == "an event" else "acd"
    (config := tmp_path / "mosquitto.conf").write_text(
        f"max_packet_size 1000\nlistener {port} 127.0.0.1\nallow_anonymous true\n"
    )
    with (
        broker(port, config) as messages,
        output(mqtt.Mqtt, mqtt.MqttSettings(f"mqtt://127.0.0.1:{port}")) as publisher,
    ):
        for name in names:
            publisher.notify(down(name, "x" * 2_000 * (name == "b")))
        publisher.until(lambda: len(publisher.outbox) == len(names) - 3)
        wait_for(lambda: len(payloads(messages, "/alert")) >= 3)
    assert [json.loads(alert)["alert"]["id"] for alert in payloads(messages, "/alert")] == [*"acd"]
    assert publisher.outbox.lost == 0


def test_a_certificate_that_is_not_trusted_is_named_as_the_cause(tmp_path, caplog):
    key, certificate, port = tmp_path / "key.pem", tmp_path / "certificate.pem", free_port()
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test"
    command = [program("openssl"), *request.split(), "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    server = ("s_server", "-quiet", "-accept", f"127.0.0.1:{port}", "-key", key)
    with running(program("openssl"), *server, "-cert", certificate, "-www", port=port):
        for name, kind, settings in (
            ("MQTT", mqtt.Mqtt, mqtt.MqttSettings(f"mqtts://127.0.0.1:{port}")),
            ("webhook", webhook.Webhook, webhook.WebhookSettings(f"https://127.0.0.1:{port}")),
        ):
            caplog.clear()
            with output(kind, settings) as sender:
                sender.notify(down("fm"))
                sender.until(lambda: caplog.messages)
            assert f"{name}: 127.0.0.1 has an invalid TLS certificate: self" in caplog.messages[0]


def test_a_port_without_tls_is_named_as_the_cause(caplog):
    with FakeServer() as plain:
        plain.finish_request = lambda client, _: (client.recv(9999), client.sendall(b"no TLS here"))
        with output(mqtt.Mqtt, mqtt.MqttSettings(plain.url.replace("http", "mqtts"))) as sender:
            sender.until(lambda: caplog.messages)
    assert "is its address mqtt, not mqtts?" in caplog.messages[0]


def test_a_burst_passes_both_ways_over_tls_and_closing_ends_the_thread(tmp_path, monkeypatch):
    key, certificate, port = tmp_path / "key.pem", tmp_path / "certificate.pem", free_port()
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    command = [program("openssl"), *request.split(), "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    (config := tmp_path / "mosquitto.conf").write_text(
        f"user root\nlistener {port} 127.0.0.1\nallow_anonymous true\n"  # root may read the key
        f"certfile {certificate}\nkeyfile {key}\n"
    )
    context = ssl.create_default_context(cafile=certificate)
    monkeypatch.setattr("genrestream.outputs.mqtt.tls_context", lambda: context)
    sent = [b"%d" % number for number in range(100)] + [bytes(8_000_000)]

    async def echo():
        received, url = asyncio.Queue(), urlsplit(f"mqtts://127.0.0.1:{port}")
        connection = BrokerConnection(url, "a", will="will", on_message=received.put_nowait)
        async with asyncio.timeout(20):
            await connection.connected()
            connection.subscribe("echo")
            await asyncio.gather(*(connection.publish("echo", p, retain=False) for p in sent))
            assert [await received.get() for _ in sent] == sent
        connection.close()

    with running(program("mosquitto"), "-c", config, port=port):
        asyncio.run(echo())
        wait_for(lambda: "mqtt" not in [thread.name for thread in threading.enumerate()])
