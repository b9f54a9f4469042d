"""A message that a destination cannot take holds up no other, and nothing is lost for it."""

import asyncio
import json
import re
import subprocess
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import repeat
from types import SimpleNamespace

import pytest
from apprise.plugins.custom_json import NotifyJSON
from apprise.plugins.discord import NotifyDiscord
from genrestream.events import Alert, fields_of
from genrestream.outputs import mqtt, notify, webhook
from genrestream.outputs.live_state import LiveState
from genrestream.outputs.outbox import Outbox
from genrestream.store.records import QueuedMessage
from msgspec.json import encode

from tests.outputs.brokers import broker, payloads
from tests.servers import FakeServer, reply, running
from tests.support import free_port, program, wait_for

REASON = "cannot reach stream.a-long-name-of-a-broadcaster.example: Connection refused; " * 2


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(notify, "GATHER_S", 0.02)
    monkeypatch.setattr(NotifyJSON, "request_rate_per_sec", 0)
    for module in (webhook, mqtt):
        monkeypatch.setattr(module, "retry_delays", lambda: repeat(0.02))
        monkeypatch.setattr(module, "FAREWELL_S", 0.02)


@contextmanager
def output(kind, settings):
    """A real output, whose event loop runs while the test waits for something."""

    def until(condition):
        async def wait():
            async with asyncio.timeout(20):
                while not condition():
                    await asyncio.sleep(0.01)

        runner.run(wait())

    outbox = Outbox(settings.destination)
    with asyncio.Runner() as runner:
        sender = kind(settings, LiveState(outboxes={settings.destination: outbox}))
        task = runner.get_loop().create_task(sender.run())
        yield SimpleNamespace(notify=sender.notify, outbox=outbox, until=until)
        assert not task.done()


def down(source, reason=REASON, *, over=False):
    alert = Alert(source, source, "down", datetime.now(UTC) - timedelta(hours=1), None, reason)
    if over:
        alert = replace(alert, ended=datetime.now(UTC), recovered=True)
    return QueuedMessage(
        source + "-end" * over, source, encode({"alert": fields_of(alert)}).decode()
    )


def receiver(station, takes, *, status=400, path="/"):
    """Its URL, and the list of the bodies that it took."""
    taken = []

    def route(request):
        if takes(body := json.loads(request.body)):
            taken.append(body)
            reply()(request)
        elif status:  # or else it hangs up
            reply(status=status)(request)

    return station.add(path, route), taken


def chat(url):
    return output(notify.Notify, notify.NotifySettings(url.replace("http", "json")))


def named(messages, key="message"):
    return re.findall(r"(?m)^(fm\d+)\w* is down", "\n".join(message[key] for message in messages))


@pytest.mark.parametrize("count", [20, 300])
def test_discord_is_told_of_each_station_once_within_its_limit(station, monkeypatch, count):
    monkeypatch.setattr(NotifyDiscord, "notify_url", station.url)
    path = f"/{'1' * 18}/{'t' * 64}"
    _, taken = receiver(station, lambda body: len(body["content"]) <= 2_000, path=path)
    names = [f"fm{n}" for n in range(count)]
    with output(notify.Notify, notify.NotifySettings(f"discord:/{path}")) as discord:
        for name in names:
            discord.notify(down(name))
        discord.until(lambda: not discord.outbox)
    assert named(taken, "content") == names
    assert len(station.requests) == len(taken) <= 2 + count // 100


@pytest.mark.parametrize(
    "limits",
    [
        {"body_maxlen": 160, "title_maxlen": 0},  # an SMS
        {"body_maxlen": 1_024, "title_maxlen": 60},
        {"body_max_line_count": 2},
    ],
    ids=str,
)
@pytest.mark.parametrize("overflow", ["upstream", "split", "truncate"])
def test_each_limit_of_a_service_is_kept(station, monkeypatch, limits, overflow):
    def takes(body):
        fits = len(body["message"].encode()) <= NotifyJSON.body_maxlen
        return fits and len(body["title"]) <= NotifyJSON.title_maxlen

    for name, limit in limits.items():
        monkeypatch.setattr(NotifyJSON, name, limit)
    url, taken = receiver(station, takes)
    with chat(f"{url}?overflow={overflow}") as service:
        for n in range(20):
            service.notify(down(f"fm{n}" + "ü" * 2 * n, "ошибка " * 100 * (n % 3)))
        service.until(lambda: not service.outbox)
    assert named(taken) == [f"fm{n}" for n in range(20)]
    assert len(station.requests) == len(taken)


def test_a_refused_notification_holds_up_no_later_one(station, monkeypatch):
    monkeypatch.setattr(notify, "RETRIES_S", (3600,))
    url, taken = receiver(station, lambda body: "fm0" not in body["message"])
    with chat(url) as service:
        service.notify(down("fm0"))
        service.until(lambda: station.requests)
        service.notify(down("fm1"))
        service.until(lambda: taken and len(service.outbox) == 1)
    assert (named(taken), service.outbox.lost) == (["fm1"], 0)


def test_only_the_alert_that_a_service_refuses_is_given_up(station, monkeypatch):
    monkeypatch.setattr(notify, "RETRIES_S", (0,) * 7)
    url, taken = receiver(station, lambda m: len(m["message"]) < 500 and "fm7 " not in m["message"])
    with chat(url) as service:
        for n in range(20):
            service.notify(down(f"fm{n}"))
        service.until(lambda: not service.outbox)
    assert sorted(named(taken)) == sorted(f"fm{n}" for n in range(20) if n != 7)
    assert service.outbox.lost == 1


def test_a_long_outage_of_a_service_loses_no_alert(station, monkeypatch):
    monkeypatch.setattr(notify, "RETRIES_S", (0, 0))
    url, taken = receiver(station, lambda _: len(station.requests) > 9, status=503)
    with chat(url) as service:
        service.notify(down("fm0"))
        service.until(lambda: not service.outbox)
    assert named(taken) == ["fm0"]


def test_the_end_of_an_alert_does_not_overtake_its_start(station, monkeypatch):
    monkeypatch.setattr(notify, "RETRIES_S", (3600,))
    url, taken = receiver(station, lambda _: len(station.requests) > 1, status=503)
    with chat(url) as service:
        service.notify(down("fm"))
        service.until(lambda: station.requests)
        service.notify(down("fm", over=True))
        service.until(lambda: not service.outbox)
    assert [m["title"] for m in taken] == ["genrestream: fm is down", "genrestream: fm is back"]


@pytest.mark.parametrize("status", [500, 403, 502, None])
def test_events_that_a_webhook_fails_on_wait_while_the_others_pass(station, monkeypatch, status):
    fails_on = {"a", "b", "e"}
    url, taken = receiver(station, lambda m: m["alert"]["id"] not in fails_on, status=status)
    with output(webhook.Webhook, webhook.WebhookSettings(url)) as hook:
        for name in "abcdef":
            hook.notify(down(name))
        hook.until(lambda: len(hook.outbox) == 3)
        assert [message["alert"]["id"] for message in taken] == [*"cdf"]
        fails_on.clear()
        monkeypatch.setattr(
            "genrestream.outputs.outbox.time", SimpleNamespace(monotonic=lambda: 1e12)
        )
        hook.notify(down("g"))
        hook.until(lambda: not hook.outbox)
    assert sorted(message["alert"]["id"] for message in taken) == [*"abcdefg"]


@pytest.mark.parametrize("failures", range(1, 9))
def test_a_webhook_that_fails_on_everything_for_a_while_gets_each_event_once(station, failures):
    url, taken = receiver(station, lambda _: len(station.requests) > failures, status=500)
    with output(webhook.Webhook, webhook.WebhookSettings(url)) as hook:
        for name in "abcd":
            hook.notify(down(name))
        hook.until(lambda: not hook.outbox)
    assert sorted(message["alert"]["id"] for message in taken) == [*"abcd"]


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
