"""Tests of what the overlay shows to viewers, and of the errors that the streamer gets."""

import os
import time
from itertools import groupby
from pathlib import Path

import numpy as np
import pytest
from genrestream import Tagger
from genrestream.audio.decoding import read_file
from genrestream.events import KEYS, camelot, to_dict
from playwright.sync_api import expect

from tests.servers import Daemon, broadcast
from tests.store.histories import at
from tests.support import assert_refused, genrestream, pixels_of, wait_for, whole_songs

NOW = {
    **{"type": "prediction", "source": "booth", "state": "music", "genre": "electronic"},
    **{"sure": True, "confidence": 0.9, "style": "house", "style_sure": False},
    **{"bpm": 124.2, "key": "A minor", "title": "An Artist - A Title"},
}
# This script replaces the page's WebSocket and clock. `play` feeds events to the page, and returns
# the visible text of each field after every 0.1 s.
FAKE_SOCKET_AND_CLOCK = """
let time = 0;
const ticks = [];
performance.now = () => time;
window.setInterval = (tick) => ticks.push(tick);
window.WebSocket = class { constructor() { window.socket = this; } close() {} };
const send = (event) => socket.onmessage({ data: JSON.stringify(event) });
const seen = () => Object.fromEntries([...document.querySelectorAll("[data-field]")].map((box) =>
  [box.dataset.field, box.matches("#card.shown .shown") ? box.textContent : ""]));
window.play = (events) => events.flatMap((event) => {
  if (!time) send({ type: "hello", sources: [event.source] });
  send(event);
  return [1, 2, 3, 4, 5].map(() => ((time += 100), ticks.forEach((tick) => tick()), seen()));
});
"""


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with Daemon(["booth=push"], tmp_path_factory.mktemp("data")) as running:
        yield running


@pytest.fixture
def overlay(visit, daemon):
    def show(query="", css="", size=(1280, 720), **changes):
        page = visit(f"{daemon.url}/overlay?{query}", FAKE_SOCKET_AND_CLOCK)
        page.set_viewport_size(dict(zip(("width", "height"), size, strict=True)))
        page.add_style_tag(content=f":root {{ --fade: 0s; {css} }}")
        page.play = lambda *events: page.evaluate("(events) => play(events)", events)
        page.seen = page.play(NOW | changes)[-1]
        return page

    return show


def test_over_whole_songs_nothing_shows_for_under_5_s(overlay, corpus):
    tagger, events = Tagger("light", source="booth"), []
    for name in ("pop-51fc", "electronic-70ce", "latin-aa3e"):
        tagger.set_title(name)
        events += tagger.feed(read_file(corpus / f"songs/{name}.opus"))
    events = [to_dict(event) for event in events if event.type == "prediction"]
    page = overlay("fields=genre,confidence,bpm,key,title", "--fade: 0.6s", state="silence")
    frames = page.play(*events)
    for field in frames[0]:
        *runs, _ = [(text, len([*run])) for text, run in groupby(f[field] for f in frames)]
        assert min(tenths for text, tenths in runs if text) >= 50, field
    assert sum(bool(frame["genre"]) for frame in frames) >= 4 * sum(
        e["sure"] for e in events if e["genre"]
    )


@pytest.mark.parametrize("query", ["", "fields=genre"])
def test_without_titles_it_never_disappears_inside_a_whole_song(overlay, corpus, query):
    tagger, page = Tagger("light", source="booth"), overlay(query, "--fade: 0.6s", state="silence")
    for song in whole_songs(corpus):
        events = [to_dict(event) for event in tagger.feed(song) if event.type == "prediction"]
        # The previous song may stay visible for the first 20 s.
        is_shown = [any(frame.values()) for frame in page.play(*events)][200:]
        gaps = [len([*run]) for shown, run in groupby(is_shown) if not shown][not is_shown[0] :]
        assert max(gaps, default=0) <= 7  # tenths of a second, in which one word fades to the next
        assert query or np.mean(is_shown) > 0.6


def test_the_last_word_stays_until_its_track_ends(overlay):
    page, unsure = (
        overlay(track_start=0, bpm=None, title=None),
        {"sure": False, "bpm": None, "title": None},
    )
    assert page.play(*[NOW | unsure | {"track_start": 0}] * 30)[-1]["genre"] == "electronic"
    assert page.play(*[NOW | unsure | {"track_start": 200}] * 30)[-1]["genre"] == ""


def test_the_style_stands_for_the_genre_when_it_is_sure_and_keys_match_the_terminals(overlay):
    page = overlay("fields=genre,key", style_sure=True)
    assert page.seen["genre"] == "house"
    shown = [page.play(*[NOW | {"key": key}] * 12)[-1]["key"] for key in KEYS]
    assert shown == [f"{camelot(key)} · {key}" for key in KEYS]


def test_tempo_and_title_stay_when_unsure_and_an_empty_overlay_is_invisible(overlay):
    seen = overlay(sure=False).seen
    assert (seen["genre"], seen["bpm"], seen["title"]) == ("", "124 BPM", NOW["title"])
    assert overlay("fields=bpm", sure=False).seen["bpm"] == "124 BPM"
    assert not pixels_of(overlay("fields=title", title=None))[..., 3].any()


def test_a_word_changes_only_once_it_has_faded(overlay):
    page = overlay(css="--fade: 3s")
    words = [frame["genre"] for frame in page.play(*[NOW | {"genre": "jazz"}] * 30)]
    assert [word for word, _ in groupby(words)] == ["electronic", "", "jazz"]
    assert words.count("") >= 30


@pytest.mark.parametrize("position", ["bottom-left", "top-right", "top-center"])
def test_a_long_title_stays_on_the_screen_without_a_margin(overlay, position):
    page = overlay(f"position={position}", "--margin: 0", (800, 600), title="Long " * 60)
    box = page.locator("#card").bounding_box()
    assert (box["x"], box["width"]) == (0, 800)
    assert box["y"] == pytest.approx(0 if "top" in position else 600 - box["height"], abs=0.1)


def test_a_large_genre_shrinks_to_fit(overlay):
    name = overlay("size=110", size=(800, 600)).locator("#name")
    assert name.evaluate("(name) => name.scrollWidth <= name.clientWidth && name.clientWidth > 500")


def test_the_text_layout_keeps_a_background_clear_and_dark_text_sharp(overlay):
    page = overlay("layout=text", "--background: rgb(0 0 0 / 0.6)")
    alpha = pixels_of(page)[..., 3]
    assert np.median(alpha[alpha > 0]) == pytest.approx(0.6, abs=0.01)
    image = pixels_of(overlay("layout=text&fields=title", "--text: #111"))
    halo = image[(image[..., 3] > 0.05) & (image[..., 3] < 0.5)]
    assert np.median(halo[:, 0]) > 0.9


def test_a_bar_takes_a_margin_and_a_radius(overlay):
    card = overlay("layout=bar", "--margin: 20px; --radius: 9px").locator("#card")
    assert (card.bounding_box()["x"], card.bounding_box()["width"]) == (20, 1240)
    expect(card).to_have_css("border-radius", "9px")


def test_options_as_people_type_them(overlay, visit, daemon, tmp_path):
    page = overlay("layout=Bar&size=72px&Fields=Genre, BPM")
    expect(page.locator("#card")).to_have_css("font-size", "72px")
    assert page.locator("#card").bounding_box()["width"] == 1280
    assert [field for field, text in page.seen.items() if text] == ["genre", "bpm"]

    def write(*options):
        env = os.environ | {"GENRESTREAM_DATA": str(daemon.folder)}
        return genrestream("overlay", "-o", tmp_path / "o.html", *options, env=env)

    for option, value in (("fields", "genere"), ("position", "left-right"), ("host", "a b")):
        assert_refused(write(f"--{option}", value), option)
    assert not (tmp_path / "o.html").exists()
    write("--position", "Top-Right", "--source", "Booth", "--host", f"127.0.0.1:{daemon.port}")
    page = visit((tmp_path / "o.html").as_uri())
    wait_for(lambda: "genrestream_clients 1" in daemon.get("/metrics")[1])
    box = page.locator("#card").bounding_box()
    assert box["x"] > 1000 and box["y"] < 50


def test_mistakes_are_told_to_the_streamer_and_never_on_the_stream(visit, daemon, tmp_path):
    visit.forgiven.append("403")
    env = os.environ | {"GENRESTREAM_DATA": str(tmp_path)}  # a data folder with a different token
    genrestream("overlay", "-o", tmp_path / "old.html", "--port", daemon.port, env=env)
    addresses = [
        f"{daemon.url}/overlay?source=bootj&layout=<b>&postion=top",
        (tmp_path / "old.html").as_uri(),
    ]
    pages, desk = [*map(visit, addresses)], visit(daemon.url)
    for words in ("'bootj'; there are: booth", "not '<b>'", "'postion'", "out of date"):
        expect(desk.locator("#complaints")).to_contain_text(words)
        assert sum(words in line for line in daemon.log) == 1
    assert not any(pixels_of(page)[..., 3].any() for page in pages)
    status, page = daemon.get(
        "/overlay?token=old", {"Host": "other.example", "Accept": "text/html"}
    )
    assert status == 403 and "<title>genrestream overlay" in page


def test_a_reload_during_a_stall_brings_nothing_back(listen, station, beat_mp3, tmp_path):
    url = station.add("/", broadcast(beat_mp3[:200_000]))
    (tmp_path / "c.toml").write_text(f'sources.fm = {{input = "{url}", stall_s = 600}}')
    daemon = listen("--config", tmp_path / "c.toml")
    daemon.expect(state="music")
    wait_for(lambda: time.time() - at(daemon.seen()[-1]["time"]) > 3)
    with daemon.connect() as client:
        assert ['"hello"' in client.recv(60), '"status"' in client.recv(60)] == [True, True]
        with pytest.raises(TimeoutError):
            client.recv(0.5)


def test_the_editor_previews_and_gives_the_url_and_the_file(visit, daemon):
    page = visit(f"{daemon.url}/#owner={daemon.token('owner-token')}")
    page.get_by_role("link", name="Overlay").click()
    page.get_by_label("Position").select_option("top-right")
    page.get_by_label("Key").check()
    page.get_by_label("Text", exact=True).fill("#102030")
    for ground in ("bright", "dark"):
        frame = page.frame_locator(f".{ground} iframe")
        expect(frame.locator("#key")).to_have_text("8A · A minor")
        expect(frame.locator("#genre")).to_have_css("color", "rgb(16, 32, 48)")
    page.reload()
    url = page.locator("#overlay-url").input_value()
    assert "position=top-right" in url and "text=102030" in url and "preview" not in url
    with page.expect_download() as download:
        page.get_by_role("button", name="Download the file").click()
    file = Path(download.value.path()).read_text("utf-8")
    assert all(
        words in file for words in (daemon.token(), "source=booth", "top-right", "class Slot")
    )
