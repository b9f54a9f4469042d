"""Tests of teaching from corrections and of the station search, in a real browser."""

import json
from itertools import pairwise

import msgspec
import pytest
from genrestream import Tagger
from genrestream.audio.decoding import read_file
from genrestream.model.genre_model import Model
from genrestream.store.clips import Clips
from genrestream.store.records import Clip
from genrestream.worker.clips import stored_window
from playwright.sync_api import expect

from tests.servers import live, radio_browser
from tests.store.histories import history_of
from tests.support import assert_refused, encoded, free_port, genrestream, wait_for

COUNT = 8
NEW = "<i>yano</i>"


@pytest.fixture
def history(corpus, tmp_path):
    """Return a history of folk segments with descriptors, and one of their audio files.

    No bundled model knows folk.
    """
    rows = [("fm", 1e9 + 600 * n, 4, "pop?", f"Artist {n} - Song") for n in range(COUNT)]
    path, clips = history_of(tmp_path / "data/history.sqlite", *rows), []
    folk = (
        line for line in (corpus / "wide.csv").read_text("utf-8").splitlines() if ",folk," in line
    )
    files = [corpus / line.split(",")[0] for line in folk if ",dev," in line][:COUNT]
    for n, file in enumerate(files):
        (tagger := Tagger("light")).feed(read_file(file))
        window = msgspec.msgpack.encode(stored_window(tagger.texture, tagger.texture.heard))
        clips.append(Clip(f"s{n}", "fm", 0, 0, b"", window))
    Clips(path).add(clips, 1e9)
    return path, files[0]


def test_the_owner_teaches_switches_without_a_gap_and_goes_back(
    history, listen, visit, station, tmp_path
):
    path, song = history
    command = ("train", "--extend", "light", "--corrections", "--file", path, "-o", tmp_path / "m")
    assert_refused(genrestream(*command), "no corrections")
    url = station.add("/", live(encoded(song, "-ar 44100 -b:a 128k -id3v2_version 0 -f mp3")))
    (config := tmp_path / "c.toml").write_text(f'sources.fm = "{url}"\nhistory.clips_days = 36_000')
    daemon = listen("--config", config, port=(port := free_port()))
    segments = [f"s{n}" for n in range(COUNT)]
    assert daemon.send("POST", "/api/corrections", {"segments": segments, "genre": NEW})[0] == 201
    assert daemon.send("POST", "/api/models/light/lessons", token=daemon.token())[0] == 403

    page = visit(f"{daemon.url}/?view=review#owner={daemon.token('owner-token')}")
    page.get_by_role("button", name="Learn the corrections").click()
    taught, original = page.locator("li.version").first, page.locator("li.version").last
    expect(taught).to_contain_text(f"a test on {COUNT} corrections", timeout=300_000)
    expect(taught).to_contain_text("The previous model got 0 (0%)")
    expect(original).to_contain_text("In use")
    assert not any(NEW in event["scores"] for event in daemon.seen())

    taught.get_by_role("button", name="Use this one").click()
    daemon.expect(genre=NEW)
    original.get_by_role("button", name="Use the original").click()
    wait_for(lambda: NEW not in daemon.seen()[-1]["scores"])
    taught.get_by_role("button", name="Use this one").click()
    expect(taught).to_contain_text("In use")
    assert all(0.4 < b["position"] - a["position"] < 0.6 for a, b in pairwise(daemon.seen()))
    assert "warming" not in {event["state"] for event in daemon.seen()[10:]}
    assert len(station.requests) == 1

    daemon.stop()
    daemon = listen("--config", config, port=port)
    assert NEW in daemon.expect()["scores"]
    assert daemon.json("/api/sources/fm")["model"] == "light+corrections"
    assert daemon.json("/map")["points"][NEW]
    assert not any(json.loads(daemon.get("/map", {})[1])["points"].values())

    facts = json.loads(genrestream(*command, "--json").stdout)
    assert (
        facts["comparison"] == daemon.json("/api/models")["models"][0]["lessons"][0]["comparison"]
    )
    assert NEW in Model.load(tmp_path / "m").genres


def test_a_station_is_found_only_when_asked_and_added(listen, visit, station, beat_mp3, tmp_path):
    url = station.add("/live", live(beat_mp3))
    env = radio_browser(station, [{"name": "<b>Yano</b> FM!", "url": url, "tags": "amapiano"}])
    (config := tmp_path / "c.toml").touch()
    daemon = listen("--config", config, env=env)
    assert daemon.send("POST", "/api/searches", {"words": "a"}, token=daemon.token())[0] == 403
    page = visit(f"{daemon.url}/?view=stations#owner={daemon.token('owner-token')}")
    page.get_by_label("Genre or name").fill("amapiano")
    assert not station.requests
    page.get_by_role("button", name="Search Radio Browser").click()
    expect(page.locator(".found b")).to_have_text("<b>Yano</b> FM!")
    page.get_by_role("button", name="Choose").click()
    expect(page.locator(".message")).to_contain_text("The stream works")
    page.get_by_role("button", name="Add", exact=True).click()
    daemon.expect(source="b Yano b FM")
