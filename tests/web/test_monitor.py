"""Tests that the monitor shows the true state, also after a reload, an outage and a restart."""

import signal
import time
from dataclasses import replace

import numpy as np
import pytest
from genrestream.audio.decoding import read_file
from genrestream.model.genre_model import Cluster, Model
from playwright.sync_api import expect

from tests.servers import live, reply, with_titles
from tests.store.histories import history_of
from tests.support import RATE, encoded, free_port, sql, wait_for, write_wav

PHONE = {"width": 390, "height": 800}


def test_the_set_outlasts_a_restart_and_an_outage_is_a_gap_on_its_clock(
    visit, listen, station, beat_mp3, tmp_path
):
    now, genres = time.time(), ["jazz", "rock", "pop", "blues"] * 10
    rows = [("fm", now - 10_800 + 240 * n, 4, g, f"Act - Song {n}") for n, g in enumerate(genres)]
    history = history_of(tmp_path / "data/history.sqlite", *rows, ("fm", None, 16, "off air"))
    arguments, port = (f"fm={station.add('/live', live(beat_mp3))}",), free_port()
    first = listen(*arguments, port=port)
    page = visit(first.link())
    page.set_viewport_size(PHONE)
    first.expect(state="music")
    first.stop()
    listen(*arguments, port=port)
    segments = page.locator(".segment")
    expect(segments).to_have_count(42)
    assert len(sql(history, "SELECT * FROM segments")) >= 41
    expect(segments.locator("span:visible")).to_contain_text(genres)
    expect(page.locator(".axis span").first).to_be_visible()
    song, gap, after = (
        x.bounding_box() for x in (segments.nth(39), page.locator(".outage"), segments.nth(40))
    )
    minutes = [4 * (box["x"] - song["x"]) / song["width"] for box in (gap, after)]
    assert minutes == pytest.approx([4, 24], abs=1)
    segments.nth(39).dispatch_event("click", {"clientX": song["x"] + 20})
    expect(page.locator("#picked")).to_contain_text("4:00 · blues · Act - Song 39")


def test_the_timeline_follows_the_headline_and_a_new_track_renames_no_old_one(
    visit, listen, station, clip, held_out_model, tmp_path
):
    parts = [read_file(clip(genre))[: 25 * RATE] for genre in ("classical", "metal")]
    audio = encoded(
        write_wav(tmp_path / "set.wav", np.concatenate(parts)),
        "-b:a 64k -id3v2_version 0 -write_xing 0 -f mp3",
    )
    titles = {0: b"StreamTitle='A - One';", 24: b"StreamTitle='B - Two';"}
    head = "ICY 200 OK\r\nicy-metaint:8000"
    route = live(with_titles(audio, 8_000, titles), head=head, burst=176_000, bytes_per_s=8_000)
    daemon = listen(f"fm={station.add('/live', route)}", "--model", held_out_model)
    page = visit(daemon.link())
    expect(page.locator("#genre")).to_have_text("metal")
    page.reload()
    expect(page.locator(".segment")).to_have_text(["classical", "metal"])
    assert not daemon.seen("segment")  # the boundary is not yet settled


def test_twenty_long_names_stay_whole_and_each_keeps_its_colour(
    visit, listen, endless, beat_wav, tmp_path
):
    light = Model.load("light")
    names = ["jazz", *(f"Melodic Death Metal, wave {number}" for number in range(19))]
    clusters = tuple(Cluster(min(number, 19)) for number in range(len(light.clusters)))
    replace(light, genres=tuple(names), clusters=clusters).save(tmp_path / "custom.npz")
    (config := tmp_path / "c.toml").write_text(
        f"sources.custom = {{input = '{endless(beat_wav)}', model = 'custom.npz'}}"
    )
    daemon = listen(f"bundled={endless(beat_wav)}", "--config", config)
    colours = {}
    for source in ("bundled", "custom"):
        page = visit(f"{daemon.url}/?source={source}")
        expect(page.locator("#map-legend")).to_contain_text("jazz")
        read = "(all) => all.map((li) => [li.textContent, li.firstChild.style.color])"
        colours[source] = dict(page.locator("#map-legend li").evaluate_all(read))
    assert list(colours["custom"]) == names and len(set(colours["custom"].values())) == 20
    assert colours["custom"]["jazz"] == colours["bundled"]["jazz"]
    page.set_viewport_size(PHONE)
    expect(page.locator("#ranking")).to_contain_text("Melodic")
    cut = "(all) => all.filter((box) => box.scrollWidth > box.clientWidth + 1).length"
    assert page.locator(".name, #genre, html").evaluate_all(cut) == 0


def test_the_page_knows_an_end_from_a_hang_and_from_an_old_token(
    visit, listen, station, beat_mp3, beat, tmp_path
):
    visit.forgiven.append("401")
    port, url = free_port(), station.add("/live", live(beat_mp3))
    daemon = listen(f"a={url}", f"b={url}", "--host", "127.1", port=port)
    page = visit(f"{daemon.url}/?token={daemon.token()}")
    expect(page.locator("#health")).to_have_text("2 of 2 live")
    daemon.process.send_signal(signal.SIGSTOP)
    expect(page.locator(".tile .word")).to_have_text(2 * ["Not answering"])
    expect(page.locator(".tile [data-tone=bad]")).to_have_count(0)
    daemon.process.send_signal(signal.SIGCONT)
    expect(page.locator("#health")).to_have_text("2 of 2 live")
    daemon.stop()

    (daemon.folder / "token").unlink()
    short = write_wav(tmp_path / "short.wav", beat[: 12 * RATE])
    daemon = listen(short, "--host", "127.1", port=port)
    other = visit(f"{daemon.url}/?token={daemon.token()}")
    expect(page.locator("#health")).to_have_text("Link out of date")
    daemon.finish()
    expect(other.locator("#health")).to_have_text("Finished")
    expect(other.locator(".segment")).to_have_count(1)


def test_a_map_that_failed_to_load_is_requested_again(visit, listen, endless, beat_wav):
    daemon, page = listen(endless(beat_wav)), visit("about:blank")
    page.route("**/map?*", lambda route: route.abort(), times=1)
    page.goto(daemon.url)
    expect(page.locator("#map-legend li")).to_have_count(16)


def test_the_grid_puts_trouble_first_with_all_of_its_reason_and_its_age(
    visit, listen, station, beat_mp3
):
    url, site = station.add("/live", live(beat_mp3)), station.add("/", reply("<html>A site"))
    daemon = listen(f"a={url}", f"b={url}", f"z={site}")
    reason = daemon.expect("status", status="stalled")["reason"]
    page = visit(daemon.url)
    page.set_viewport_size(PHONE)
    expect(page.locator(".tile .source")).to_have_text(["z", "a", "b"])
    words = page.locator(".tile .title").first
    wait_for(lambda: words.text_content() in [f"For {n} s: {reason}" for n in range(3, 60)])
    assert words.evaluate("(box) => box.scrollWidth <= box.clientWidth")
