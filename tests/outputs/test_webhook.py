"""Webhooks lose nothing to an outage or a restart, and no event blocks another."""

import json
import signal
from types import SimpleNamespace

import numpy as np
import pytest
from genrestream.outputs import webhook

from tests.outputs.senders import down, output, receiver
from tests.servers import live, reply
from tests.support import (
    RATE,
    encoded,
    hiss,
    silence,
    sql,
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


@pytest.mark.parametrize("colour", ["anull", "lowpass=500:p=1", "aeval=val(0)/9+sin(314*t)/400"])
def test_the_hiss_or_hum_of_a_failed_feed_is_dead_air(listen, tmp_path, colour):
    faint = write_wav(tmp_path / "hiss.wav", hiss(90) * 10 ** (-35 / 20))  # at −55 dB
    (tmp_path / "feed.mp3").write_bytes(encoded(faint, f"-af {colour} -ar 44100 -f mp3"))
    daemon = listen(tmp_path / "feed.mp3", "--speed", 99)
    daemon.finish()
    statuses = [(e["status"], e["reason"]) for e in daemon.seen("status")][2:-1]
    assert statuses == [("dead_air", "only noise for 30 s")]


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
