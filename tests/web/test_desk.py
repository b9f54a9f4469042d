"""Tests of the desk's history views in a real browser, compared with the `history` command."""

import csv
import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from genrestream.audio.opus import encode_opus
from genrestream.store.clips import Clips
from genrestream.store.records import Clip
from playwright.sync_api import expect

from tests.servers import live, reply, running, with_titles
from tests.store.histories import history_of
from tests.support import GENRESTREAM, RATE, free_port, genrestream, sql, wait_for

SONG, MARKUP = "A Band - A Song", "=1+1 <img src=x onerror=alert(1)> - <b>Bold</b>"
DAY = "view=log&source=fm&day=2026-01-05"
WEEK = "since=2026-01-05&until=2026-01-12"
KEEP_CLIP = """() => {
  const { play } = Audio.prototype;
  Audio.prototype.play = function () { return play.call((window.clip = this)); };
}"""


@pytest.fixture
def desk(listen, visit, tmp_path, beat):
    """Start a daemon with a history and no sources. Return a function that opens a view."""
    history = history_of(
        tmp_path / "data/history.sqlite",
        ("fm", "2026-01-05T06:00Z", 180, "jazz"),
        ("fm", None, 4, "rock?", SONG, 0.3),
        ("fm", None, 56, "speech"),
        ("fm", None, 120, "off air"),
        ("fm", None, 5, "electronic/house", MARKUP),
        ("fm", None, 3, "pop?", None, 0.5),
        ("fm", "2026-01-06T09:00Z", 4, "rock?", SONG, 0.4),
        ("am", "2026-01-07T23:00Z", 120, "blues"),
    )
    Clips(history).add([Clip("s1", "fm", 0, 0, encode_opus(beat[: 9 * RATE]), b"")], 1e9)
    (config := tmp_path / "c.toml").touch()

    def start(*options):
        view.daemon = listen("--config", config, *options, port=port, env={"TZ": "UTC"})

    def view(query):
        return visit(f"{view.daemon.url}/?{query}#owner={view.daemon.token('owner-token')}")

    def ask(*options):
        return genrestream("history", "--file", history, "--timezone", "UTC", *options).stdout

    port = free_port()
    view.start, view.history, view.ask = start, history, ask
    start()
    return view


def lines(page):
    return page.locator(".lines:not(.detail) .line:not(.gap)")


def downloaded(page, link):
    with page.expect_download() as download:
        page.get_by_role("link", name=link, exact=True).click()
    return Path(download.value.path()).read_text("utf-8-sig")


def test_a_day_shows_what_the_store_has_and_can_be_searched_and_sent(desk):
    page, stored = desk(DAY), json.loads(desk.ask("fm", "--day", "2026-01-05", "--json"))
    times = [row["started"][11:19] for row in stored["segments"]]
    expect(lines(page).locator("time")).to_have_text(times)
    expect(lines(page).locator(".song")).to_have_text(
        [r["title"] or "" for r in stored["segments"]]
    )
    expect(lines(page).nth(3).locator(".label")).to_have_text("electronic · house")
    expect(page.locator("[data-figure=Monitored] output")).to_have_text(
        f"{stored['monitored']:.1%}"
    )
    expect(page.locator(".gap")).to_contain_text("Off air for 2 h 0 min")
    expect(page.locator("img")).to_have_count(0)
    whole, gap = (page.locator(name).bounding_box() for name in (".band", ".outage"))
    hours = [24 * px / whole["width"] for px in (gap["x"] - whole["x"], gap["width"])]
    assert hours == pytest.approx([10, 2], abs=0.05)
    assert downloaded(page, "CSV") == desk.ask("fm", "--day", "2026-01-05", "--csv")

    page.locator(".segment").first.click()
    page.get_by_label("Search").fill("a BAND")
    page.get_by_role("link", name="Week").click()
    page.get_by_label("Search").fill("a BAND")
    for _ in range(2):
        expect(lines(page).locator("time")).to_have_text(["Mon 5 09:00:00", "Tue 6 09:00:00"])
        expect(page.locator(".band")).to_have_count(7)
        page.reload()
    page.get_by_label("Search").fill("")
    page.get_by_label("Label").select_option("house")
    expect(lines(page).locator(".song")).to_have_text([MARKUP])
    assert next(csv.DictReader(downloaded(page, "CSV").splitlines()))["title"] == f"'{MARKUP}"
    page.go_back()
    expect(page.locator(".detail .label")).to_have_text("jazz")


def test_a_report_has_the_figures_of_the_command_and_prints_without_its_controls(desk):
    page = desk(f"view=reports&{WEEK}&by=daypart")
    period = ("--since", "2026-01-05", "--until", "2026-01-12")
    expect(page.locator(".side-by-side a")).to_have_text(["am", "fm"])
    assert downloaded(page, "CSV") == desk.ask(*period, "--by", "daypart", "--csv")
    assert downloaded(page, "All titles as CSV") == desk.ask(*period, "--titles", "--csv")
    expect(page.locator(".titles li")).to_have_text([f"{SONG}2", f"{MARKUP}1"])
    page.locator(".side-by-side a").last.click()
    for by in ("hour", "hour-of-day", "weekday", "day"):
        page.get_by_label("Group by").select_option(by)
        answers = [*map(json.loads, desk.ask("fm", *period, "--by", by, "--json").splitlines())]
        expect(page.locator("tbody tr")).to_have_count(len(answers))
        cells = page.locator("tbody td:nth-child(3)").all_text_contents()
        shown = [None if cell == "–" else float(cell[:-1]) / 100 for cell in cells]
        music = [row["music"]["share"] if row["monitored"] else None for row in answers]
        assert shown == pytest.approx(music, abs=0.0006)
    page.locator(".plot").click(position={"x": 20, "y": 20})
    expect(page.locator(".chart .caption")).to_contain_text(
        "Mon 5 Jan · 25.6% monitored · jazz 48.9%"
    )
    assert page.pdf().startswith(b"%PDF")
    page.emulate_media(media="print")
    expect(page.locator("nav")).to_be_hidden()
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")


def test_the_owner_hears_corrects_and_undoes_and_a_restart_keeps_it(desk):
    page = desk(f"{DAY}&week=1")
    labels, plays = lines(page).locator(".label"), page.locator(".play")
    page.evaluate(KEEP_CLIP)
    plays.click()
    wait_for(lambda: page.evaluate("window.clip?.currentTime > 0.2 && clip.duration > 8.9"))
    lines(page).nth(1).get_by_role("button", name="Change").click()
    page.keyboard.type("blu\n")
    expect(lines(page).last.locator(".verdict")).to_have_text("same song")
    expect(labels.nth(1)).to_have_text("bluesunsure (rock?)")
    for number in (0, 4):
        lines(page).nth(number).get_by_role("checkbox").check()
    page.get_by_role("button", name="Change…").click()
    page.keyboard.type("<i>amapiano\n")
    expect(labels.filter(has_text="<i>amapiano")).to_have_count(2)
    page.locator("#toast").get_by_role("button", name="Undo").click()
    expect(labels.first).to_have_text("jazz")

    desk.daemon.stop()
    desk.start()
    page.reload()
    expect(lines(page).locator(".verdict")).to_have_text(
        ["90%", "corrected", "90%", "90%", "50%", "same song"]
    )
    assert "fm,blues,480.0" in desk.ask("fm", "--since", "2026-01-01", "--shares", "--csv")
    lines(page).nth(1).get_by_role("button", name="Undo").click()
    expect(labels.last).to_have_text("unsure, perhaps rock")


def test_the_review_works_by_keyboard(desk):
    page, query = desk(f"view=review&{WEEK}"), "SELECT segment, genre FROM corrections"
    card = page.locator(".review-card")
    expect(card.get_by_role("button", name="Confirm")).to_be_visible()
    page.keyboard.press("Space")
    expect(card.locator(".play")).to_have_attribute("aria-pressed", "true")
    page.keyboard.press("Enter")
    expect(card).to_have_attribute("data-id", "s5")  # this confirmed the song's other play too
    page.keyboard.press("c")
    expect(page.get_by_label("Label")).to_be_focused()
    page.keyboard.type("jazz\n")
    expect(card).not_to_have_attribute("data-id", "s5")
    assert sql(desk.history, query) == [("s1", "rock"), ("s5", "jazz")]
    page.keyboard.press("u")
    expect(card).to_have_attribute("data-id", "s5")
    page.keyboard.press("t")
    wait_for(lambda: sql(desk.history, query) == [("s1", "rock"), ("s5", None)])


def test_a_colleagues_link_reads_everything_and_changes_nothing(desk, visit):
    desk.daemon.stop()
    desk.start("--host", "127.1")
    token = desk.daemon.token()
    page = visit(f"{desk.daemon.url}/?{DAY}&token={token}")
    page.set_viewport_size({"width": 390, "height": 800})
    for view, part in (
        ("Reports", "h1"),
        ("Review", ".review"),
        ("Alerts", ".empty"),
        ("Stations", ".choices"),
        ("Log", ".band"),
    ):
        page.get_by_role("link", name=view, exact=True).click()
        expect(page.locator(f"#view {part}").first).to_be_visible()
        expect(page.locator(".owner:visible")).to_have_count(0)
        assert token in page.url and page.evaluate("document.documentElement.scrollWidth") <= 390
    before = desk.history.read_bytes()
    for method, path in (
        *(("POST", path) for path in ("corrections", "trials", "alerts/test")),
        *(("DELETE", "corrections/x"), ("PATCH", "sources/fm")),
    ):
        assert desk.daemon.send(method, f"/api/{path}", {"segments": ["s1"]}, token=token)[0] == 403
    assert desk.history.read_bytes() == before
    assert desk.daemon.get("/api/clips/s1", {})[0] == 401


def test_a_name_keeps_its_known_spelling_and_a_filled_outage_shrinks(desk):
    label = {"segments": ["s1"], "genre": "Electronic", "style": "HOUSE"}
    desk.daemon.send("POST", "/api/corrections", label)
    assert sql(desk.history, "SELECT genre, style FROM corrections") == [("electronic", "house")]
    sql(desk.history, "UPDATE segments SET started = started - 3600 WHERE id = 's4'")
    (gap,) = desk.daemon.json("/api/segments?source=fm&day=2026-01-05")["outages"]
    assert gap["to"] - gap["from"] == 3600


def test_a_bad_request_is_explained_and_changes_nothing(desk):
    for method, path, body, status in (
        ("GET", "segments?source=nobody", None, 404),
        ("GET", "segments?source=fm&since=2020-01-01", None, 400),
        ("GET", "report?by=year", None, 400),
        ("GET", "report?since=0001-01-01", None, 400),
        ("POST", "corrections", {"segments": ["s1", "gone"], "genre": "jazz"}, 400),
        ("POST", "corrections", {"segments": ["s1"], "genre": " "}, 400),
        ("POST", "corrections", {"segments": ["s1"] * 1001}, 400),
        ("DELETE", "corrections/none", None, 404),
    ):
        answer = desk.daemon.send(method, f"/api/{path}", body)
        assert answer[0] == status and answer[1]["detail"], path
    assert sql(desk.history, "SELECT * FROM corrections") == []


def test_a_station_is_tried_added_edited_paused_and_removed(desk, station, beat_mp3, visit):
    stream = with_titles(beat_mp3, 8_000, {0: f"StreamTitle='{MARKUP}';".encode()})
    url = station.add("/live", live(stream, head="ICY 200 OK\r\nicy-metaint:8000"))
    page = desk("view=stations")
    page.get_by_label("URL", exact=True).fill(station.add("/page", reply("<html>A station's site")))
    expect(page.locator(".message")).to_contain_text("The stream does not work: this is a web page")
    page.get_by_label("URL", exact=True).fill(url)
    expect(page.locator(".message")).to_have_text(f"The stream works. Now playing: {MARKUP}")
    page.get_by_label("Name", exact=True).fill("Beat FM")
    page.get_by_role("button", name="Add", exact=True).click()
    desk.daemon.expect(source="Beat FM", state="music")
    expect(page.locator(".station .pill")).to_have_text("Live")

    page.get_by_role("button", name="Edit").click()
    page.get_by_label("Time zone").fill("Mars")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("dialog [role=alert]")).to_contain_text("not a time zone")
    visit.complaints.clear()
    page.get_by_label("Time zone").fill("Asia/Tokyo")
    page.get_by_label("Dayparts").fill("early shift 5:00, late 17:30")
    page.get_by_label("techno").check()
    page.get_by_role("button", name="Save").click()
    expect(page.locator(".station")).to_contain_text("expects techno · Asia/Tokyo")
    page.get_by_role("button", name="Pause").click()
    expect(page.locator(".station .pill")).to_have_text("Paused")

    desk.daemon.stop()
    requests = len(station.requests)
    desk.start()
    desk.daemon.expect("status", reason="paused")
    assert (len(station.requests), desk.daemon.json("/healthz")["status"]) == (requests, "ok")
    page.get_by_role("button", name="Resume").click()
    expect(page.locator(".station .pill")).to_have_text("Live")
    page.get_by_role("button", name="Remove").click()
    page.locator("dialog").get_by_role("button", name="Remove").click()
    expect(page.locator("#view .choices a")).to_have_text(["am", "Beat FM", "fm"])
    question = ("history", "Beat FM", "--file", desk.history, "--since", "1d", "--by", "daypart")
    assert re.search(r"JST\n.*early shift.*late", genrestream(*question).stdout, re.S)


def test_alerts_are_listed_with_their_end_and_can_be_tested(desk, station, beat_mp3):
    desk.daemon.stop()
    desk.start(f"fm={station.url}/live", "--webhook", station.add("/hook", reply()))
    page = desk("view=alerts")
    expect(page.locator(".alert")).to_contain_text(re.compile("Down.*404.*for "))
    expect(page.locator("nav .badge:visible")).to_have_text("1")
    station.add("/live", live(beat_mp3))
    expect(page.locator(".alert .lasted")).to_contain_text("lasted")
    page.get_by_role("button", name="Send a test").click()
    expect(page.locator(".results")).to_have_text("Webhook on 127.0.0.1: delivered")


def test_the_demo_has_a_filled_desk_that_is_marked_and_leaves_nothing(visit, tmp_path):
    port, folders = free_port(), [tmp_path / "data", tmp_path / "temporary"]
    folders[1].mkdir()
    env = dict(zip(("GENRESTREAM_DATA", "TMPDIR"), map(str, folders), strict=True))
    (browser := tmp_path / "browser").write_text(f'#!/bin/sh\necho "$1" > {tmp_path}/opened\n')
    browser.chmod(0o755)
    command = (*GENRESTREAM, "demo", "--open", "--speed", 99, "--port", port)
    with running(
        *command, env=os.environ | env | {"BROWSER": str(browser)}, stdout=subprocess.DEVNULL
    ) as demo:
        opened = tmp_path / "opened"
        page = visit(wait_for(lambda: opened.exists() and opened.read_text(), 300))
        expect(page.locator("#genre")).to_have_text("Finished")
        page.get_by_role("link", name="Reports").click()
        expect(page.locator(".side-by-side a")).to_have_count(4)
        expect(page.locator("#made-up")).to_be_visible()
        page.close()
        demo.terminate()
        demo.wait()
    assert [path.name for folder in folders for path in sorted(folder.iterdir())] == [
        "owner-token",
        "push-token",
        "token",
    ]
