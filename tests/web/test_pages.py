"""Tests of the monitor and the overlay, in a real browser against a real daemon."""

import json
import os
import re

import numpy as np
import pytest
from genrestream.audio.decoding import read_file
from playwright.sync_api import expect

from tests.servers import live, reply, with_titles
from tests.support import RATE, free_port, genrestream, pixels_of, wait_for, write_wav

SHOWN = re.compile("shown")


@pytest.fixture(scope="module")
def set_file(clip, tmp_path_factory):
    parts = [read_file(clip(genre)) for genre in ("classical", "metal")]
    return write_wav(tmp_path_factory.mktemp("set") / "set.wav", np.concatenate(parts))


def test_the_genre_appears_changes_and_fades(visit, listen, endless, set_file, held_out_model):
    daemon = listen(endless(set_file, ending="silence"), "--model", held_out_model, "--speed", 3)
    monitor, overlay = visit(daemon.link()), visit(f"{daemon.url}/overlay")
    for genre in ("classical", "metal"):
        expect(monitor.locator("#genre")).to_have_text(genre)
        expect(overlay.locator("#card.shown #genre")).to_have_text(genre)
    expect(overlay.locator("#card")).to_have_css("opacity", "1")
    alpha = pixels_of(overlay)[..., 3]
    assert (alpha == 0).mean() > 0.9 and alpha.max() == 1

    expect(monitor.locator("#warning")).to_have_text("No signal")
    expect(overlay.locator("#card")).to_have_css("opacity", "0")
    for _ in range(2):
        expect(monitor.locator(".segment")).to_have_text(["classical", "metal", "silence"])
        monitor.reload()
    monitor.click("#to-overlay")
    expect(monitor.locator("#overlay-url")).to_have_value(
        f"{daemon.url}/overlay?token={daemon.token()}&source=set"
    )
    monitor.close()
    overlay.close()


def test_pages_recover_and_the_standalone_file_may_come_first(
    visit, listen, endless, clip, held_out_model, tmp_path
):
    port, file = free_port(), tmp_path / "overlay.html"
    env = os.environ | {"GENRESTREAM_DATA": str(tmp_path / "data")}
    assert genrestream("overlay", "-o", file, "--port", port, env=env).returncode == 0
    standalone = visit(file.as_uri())
    daemon = listen(endless(clip("classical")), "--model", held_out_model, port=port)
    monitor, overlay = visit(daemon.url), visit(f"{daemon.url}/overlay")
    for page in (standalone, overlay):
        expect(page.locator("#card.shown #genre")).to_have_text("classical")
    daemon.process.kill()
    expect(monitor.locator("#genre")).to_have_text("Disconnected")
    for page in (standalone, overlay):
        expect(page.locator("#card")).not_to_have_class(SHOWN)
        expect(page.locator("#genre")).to_be_empty()
    listen(endless(clip("metal")), "--model", held_out_model, port=port)
    for page in (standalone, overlay, monitor):
        expect(page.locator("#genre")).to_have_text("metal")
        page.close()


def test_a_title_that_holds_html_shows_as_text(visit, listen, station, beat_mp3):
    title = "<img src=x onerror=alert(1)><b>Bold</b>"
    stream = with_titles(beat_mp3, 8_000, {0: f"StreamTitle='{title}';".encode()})
    url = station.add("/live", live(stream, head="ICY 200 OK\r\nicy-metaint:8000", burst=64_000))
    daemon = listen(f"one={url}", f"two={url}")
    monitor = visit(daemon.url)
    overlay = visit(f"{daemon.url}/overlay?source=two&fields=title,bpm&size=100&layout=bar")
    expect(monitor.locator(".tile .title")).to_have_text([title, title])
    monitor.click(".tile >> nth=1")
    expect(monitor.locator("#heading")).to_have_text("two")
    for page in (monitor, overlay):
        expect(page.locator("#title")).to_have_text(title)
        expect(page.locator("img")).to_have_count(0)
    expect(overlay.locator("#genre")).to_be_hidden()
    expect(overlay.locator("#card")).to_have_css("font-size", "100px")
    overlay.add_style_tag(content="body { --text: rgb(1, 2, 3) }")
    expect(overlay.locator("#bpm")).to_have_css("color", "rgb(1, 2, 3)")
    monitor.close()
    overlay.close()


def test_clipping_is_flagged(visit, listen, endless, beat, tmp_path):
    monitor = visit(listen(endless(write_wav(tmp_path / "hot.wav", 9 * beat[: 30 * RATE]))).url)
    expect(monitor.locator("#warning")).to_have_text("Clipping")
    monitor.close()


# This script exposes the page's WebSocket and timer, so that a test can simulate hours quickly.
TAP = """
const Real = WebSocket;
window.WebSocket = class extends Real { constructor(url) { super(url); window.tapped = this; } };
window.setInterval = (tick) => (window.tick = tick);
"""
FEED = """([prediction, hour]) => {
  const genres = Object.keys(prediction.scores);
  const send = (event) => tapped.onmessage({ data: JSON.stringify(event) });
  for (let step = 7200 * hour; step < 7200 * (hour + 1); step++) {
    const [position, genre] = [step / 2, genres[Math.floor(step / 24) % genres.length]];
    const event = { ...prediction, position, genre, sure: true, title: `Song ${step >> 6}` };
    send({ ...event, embedding: event.embedding.map((x) => x * Math.sin(step)) });
    const span = { start: position - 12, end: position, started: event.time, ended: event.time };
    if (step % 24 === 23) send({ ...event, ...span, type: "segment" });
    if (step % 120 === 0) tick();
  }
}"""


@pytest.mark.parametrize("path", ["/", "/overlay"])
def test_six_hours_of_events_leave_nodes_and_memory_flat(visit, listen, endless, beat_wav, path):
    daemon = listen(endless(beat_wav))
    prediction = daemon.expect(state="music")
    page = visit(f"{daemon.url}{path}?token={daemon.token()}", TAP)
    wait_for(lambda: page.evaluate("tapped.readyState === 1"))
    tools = page.context.new_cdp_session(page)
    readings = []
    for hour in range(6):
        page.evaluate(FEED, [prediction, hour])
        tools.send("HeapProfiler.collectGarbage")
        nodes = tools.send("Memory.getDOMCounters")["nodes"]
        readings.append((nodes, tools.send("Runtime.getHeapUsage")["usedSize"]))
    page.close()
    (nodes, heap), (last_nodes, last_heap) = readings[1], readings[-1]
    assert last_nodes <= nodes + 50  # an hour adds 300 segments
    assert last_heap <= heap + 300_000


def test_the_printed_link_signs_the_owner_in_and_leaves_an_address_to_share(
    visit, listen, tmp_path
):
    (tmp_path / "none.toml").touch()
    daemon = listen("--config", tmp_path / "none.toml", "--host", "127.1")
    page = visit(daemon.logged("monitor").split()[-1])
    expect(page.locator("#genre")).to_have_text("No sources")
    expect(page.locator("#sign-out")).to_be_visible()
    assert page.url == f"{daemon.url}/?token={daemon.token()}"
    page.reload()
    page.click("#sign-out")
    assert page.evaluate("localStorage.length") == 0

    page.goto(f"{page.url}#owner=from-an-earlier-run")
    expect(page.locator("#notice")).to_have_text("Your sign-in has expired")
    page.set_viewport_size({"width": 360, "height": 640})
    for query, heading in (("", "needs a token"), ("?token=old", "out of date")):
        page.goto(daemon.url + query)
        expect(page.locator("h1")).to_contain_text(heading)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.close()
    visit.complaints[:] = [text for text in visit.complaints if "401" not in text]


def test_another_sites_page_reads_now_with_the_token_and_changes_nothing(
    visit, listen, station, tmp_path
):
    (tmp_path / "none.toml").touch()
    daemon = listen("--config", tmp_path / "none.toml")
    monitor = visit(daemon.logged("monitor").split()[-1])
    expect(monitor.locator("#sign-out")).to_be_visible()
    other = visit(station.add("/", reply("<p>A fan site", **{"Content-Type": "text/html"})))

    def fetch(path, **options):
        script = "([url, options]) => fetch(url, options).then((r) => r.status, () => 'blocked')"
        return other.evaluate(script, [daemon.url + path, options])

    reader, owner = (
        {"Authorization": f"Bearer {daemon.token(n)}"} for n in ("token", "owner-token")
    )
    assert fetch(f"/now?token={daemon.token()}") == fetch("/now", headers=reader) == 200
    assert (fetch("/now"), fetch("/metrics", headers=reader)) == (403, "blocked")
    change = {
        "method": "POST",
        "body": json.dumps({"input": station.url}),
        "credentials": "include",
    }
    assert fetch("/api/sources", **change, headers=owner) == "blocked"
    fetch("/api/sources", **change, mode="no-cors")
    assert daemon.json("/now") == {"sources": {}}
    monitor.close()
    other.close()
    visit.complaints.clear()  # the browser logs each refusal
