"""Notifications keep within a service's limits, and no alert blocks another."""

import re

import pytest
from apprise.plugins.custom_json import NotifyJSON
from apprise.plugins.discord import NotifyDiscord
from genrestream.outputs import notify

from tests.outputs.senders import down, output, receiver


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
