import json
import time
from datetime import UTC, datetime, timedelta

import pytest
from genrestream.outputs.live_state import LiveState
from genrestream.service.alerts import RECOVERY_S, Alerts, judge_format
from genrestream.service.history_reader import HistoryReader
from genrestream.sources.source import SourceSettings
from genrestream.store.records import SegmentRow

from tests.outputs.brokers import broker, payloads
from tests.servers import broadcast, live, reply
from tests.store.histories import history_of
from tests.support import assert_refused, free_port, genrestream, sql, wait_for


def posted(station, path):
    return [json.loads(request.body) for request in station.requests if request.path == path]


def alerts_in(messages):
    return [(m["alert"]["kind"], bool(m["alert"]["ended"])) for m in messages if "alert" in m]


def test_a_day_of_flapping_makes_a_few_messages_and_calm_ends_it(monkeypatch):
    news, start, seconds = [], datetime.now(UTC), 0
    monkeypatch.setattr("genrestream.service.alerts.time.monotonic", lambda: seconds)
    alerts = Alerts(
        LiveState(), HistoryReader(), lambda alert, is_news: is_news and news.append(alert)
    )
    for seconds in range(0, 86_400, 600):
        alerts.settle(seconds)
        alerts.begin("fm", "down", "no audio", start + timedelta(seconds=seconds))
        alerts.recover("fm", "down", start + timedelta(seconds=seconds + 5))
    assert [bool(alert.ended) for alert in news] == [False, True, False, True, False]
    alerts.settle(seconds + RECOVERY_S[-1])
    assert (news[-1].ended, news[-1].times) == (start + timedelta(seconds=seconds + 5), 142)


@pytest.mark.parametrize(
    ("minutes", "verdict"),
    [
        ({"jazz": 20, "rock": 30, "speech": 10}, "off"),
        ({"jazz": 26, "rock": 24, "speech": 10}, "neither"),
        ({"jazz": 10, "electronic/house": 6, "rock": 10, "pop?": 34}, "back"),
        ({"rock": 10, "speech": 50}, None),
        ({"rock": 40}, None),
    ],
)
def test_a_format_is_judged_on_enough_sure_music(minutes, verdict):
    rows, now = [], 0
    for label, length in minutes.items():
        genre, _, style = label.rstrip("?").partition("/")
        kind = ("speech", None) if label == "speech" else ("music", genre)
        span = (now, now := now + 60 * length)
        rows.append(
            SegmentRow(
                "fm", *span, *kind, 0.5, "?" not in label, None, style=style, style_sure=bool(style)
            )
        )
    result = judge_format(rows, SourceSettings("-", expect=("Jazz", "house")), now)
    assert (result and ("off" if result.off else "back" if result.back else "neither")) == verdict


def test_an_outage_is_told_once_everywhere_also_across_a_restart(
    listen, station, beat_mp3, tmp_path
):
    url, port = station.add("/live", reply(status=503)), free_port()
    hook, chat = (station.add(path, reply(status=200)) for path in ("/hook", "/s3cret"))
    (config := tmp_path / "c.toml").write_text(
        f"sources.fm = '{url}'\nwebhook = {{url = '{hook}', segments = false}}\n"
        f"mqtt.url = 'mqtt://127.0.0.1:{port}'\n"
        f"notify = {{url = '{chat.replace('http', 'json')}', after_s = 1}}"
    )
    with broker(port) as messages:
        first = listen("--config", config)
        assert wait_for(lambda: posted(station, "/s3cret"))[0]["title"] == "genrestream: fm is down"
        wait_for(lambda: first.json("/healthz")["undelivered"] == 0)
        first.stop()
        daemon = listen("--config", config)
        daemon.expect("status", status="stalled")
        station.add("/live", live(beat_mp3))
        wait_for(lambda: len(posted(station, "/s3cret")) == 2)
        assert "fm is back. The trouble lasted 0 min" in posted(station, "/s3cret")[1]["message"]
        assert [m["status"] for m in posted(station, "/hook")] == ["stalled", "live"]
        by_mqtt = [*map(json.loads, payloads(messages, "fm/alert"))]
        assert alerts_in(by_mqtt) == [("down", False), ("down", True)]
        (listed,) = daemon.json("/api/alerts")["alerts"]
        assert listed["ended"] == by_mqtt[1]["alert"]["ended"] and "503" in listed["reason"]

        station.add("/hook", reply(status=500))
        results = daemon.send("POST", "/api/alerts/test")[1]["outputs"]
        assert [bool(result["problem"]) for result in results] == [True, False, False]
        assert "This is a test" in posted(station, "/s3cret")[2]["message"]
    assert "s3cret" not in str(
        [results, daemon.log, sql(daemon.folder / "history.sqlite", "SELECT * FROM outbox")]
    )


def test_a_station_that_keeps_hanging_up_floods_nobody(listen, station, beat_mp3):
    def route(request):
        broadcast(beat_mp3[1_000 * len(station.requests) :][:200_000], hang_up=True)(request)

    hook = station.add("/hook", reply())
    daemon = listen(f"fm={station.add('/live', route)}", "--webhook", hook)
    wait_for(lambda: len(daemon.seen("status", status="stalled")) >= 4)
    daemon.stop()
    assert alerts_in(posted(station, "/hook")) == [("down", False), ("down", True), ("down", False)]


def test_a_station_that_is_paused_while_down_has_not_recovered(listen, station, tmp_path):
    chat = station.add("/chat", reply()).replace("http", "json")
    (config := tmp_path / "c.toml").write_text(f"notify = {{url = '{chat}', after_s = 0}}")
    daemon = listen("--config", config)
    daemon.send("PUT", "/api/sources/fm", {"input": station.url, "timezone": "Asia/Tokyo"})
    daemon.expect("status", status="stalled")
    daemon.send("PATCH", "/api/sources/fm", {"paused": True})
    told = wait_for(lambda: [m for m in posted(station, "/chat") if "lasted" in m["message"]])[0]
    assert "fm is no longer watched" in told["message"] and "JST" in told["message"]
    assert told["type"] == "warning"


def test_off_format_counts_corrections_and_ends(listen, station, beat_mp3, tmp_path):
    history_of(tmp_path / "data/history.sqlite", ("fm", time.time() - 115, 1.8, "rock"))
    url, hook = station.add("/live", live(beat_mp3)), station.add("/hook", reply())
    (config := tmp_path / "c.toml").write_text(
        f"sources.fm = {{input = '{url}', expect = ['jazz'], expect_minutes = 2}}"
    )
    daemon = listen("--config", config, "--webhook", hook)
    (start,) = wait_for(lambda: posted(station, "/hook"))
    assert start["type"] == "alert" and start["alert"]["reason"].endswith("mostly rock")
    assert daemon.send("POST", "/api/corrections", {"segments": ["s0"], "genre": "jazz"})[0] == 201
    wait_for(lambda: len(posted(station, "/hook")) == 2)
    assert alerts_in(posted(station, "/hook")) == [("off_format", False), ("off_format", True)]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("sources.fm = {input = 'demo:', expect = ['jaz']}", "does not know 'jaz'"),
        ("sources.fm = {input = 'demo:', timezone = 'Mars'}", "not a time zone"),
        ("notify.url = 'pigeon://s3cret'", "Apprise"),
    ],
)
def test_a_mistake_in_the_settings_is_refused(tmp_path, text, words):
    (config := tmp_path / "c.toml").write_text(text)
    result = genrestream("listen", "--config", config, "--port", 0)
    assert_refused(result, words)
    assert "s3cret" not in result.stderr
