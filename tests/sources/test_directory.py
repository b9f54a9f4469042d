import asyncio
import json
import os

import pytest
from genrestream import GenrestreamError
from genrestream.common.urls import is_private_name
from genrestream.sources import directory
from genrestream.sources.directory import Directory

from tests.servers import FakeServer, radio_browser, reply
from tests.support import assert_refused, genrestream

STATIONS = [
    {"name": f"Yano {n}", "url": f"http://radio.example/{n}", "tags": "amapiano,house", "votes": n}
    for n in range(250)
]


def search(words, most):
    return asyncio.run(Directory().search(words, most))


def test_it_pages_names_itself_and_leaves_out_what_cannot_play(station, monkeypatch):
    odd = [
        {"name": "Broken", "url": "http://radio.example/broken", "lastcheckok": 0},
        {"name": "Local file", "url": "file:///music.mp3"},
        {"name": "Twice", "url": STATIONS[-1]["url"]},
    ]
    odd = [entry | {"tags": "amapiano", "votes": 248} for entry in odd]
    named = {"name": "Amapiano FM", "url": "http://radio.example/fm", "tags": "", "votes": 999}
    monkeypatch.setenv(*radio_browser(station, [*STATIONS, *odd, named]).popitem())
    found = [listing.name for listing in search(" Amapiano ", 150)]
    assert found == ["Amapiano FM", *(f"Yano {n}" for n in range(249, 100, -1))]
    assert [request.path.count("hidebroken=true") for request in station.requests] == [1, 1, 1]
    assert all(r.headers["User-Agent"].startswith("genrestream/0.") for r in station.requests)


def test_it_asks_for_the_servers_and_goes_on_to_one_that_answers(station, monkeypatch):
    inside = {"name": "Inside", "url": "http://192.168.1.1/", "tags": "amapiano", "votes": 999}
    radio_browser(station, [*STATIONS, inside])
    working = station.routes["/json/stations/search"]
    station.add("/json/servers", reply(json.dumps([{"ip": "", "name": "localhost"}])))
    station.add(
        "/json/stations/search",
        lambda r: (reply(status=503) if "localhost" in r.headers["Host"] else working)(r),
    )
    monkeypatch.setattr(directory, "ANY_SERVER", station.url)
    monkeypatch.delenv("GENRESTREAM_DIRECTORY", raising=False)
    assert [listing.name for listing in search("amapiano", 1)] == ["Yano 249"]
    hosts = [request.headers["Host"].split(":")[0] for request in station.requests]
    assert hosts == ["127.0.0.1", "localhost", "127.0.0.1", "127.0.0.1"]


@pytest.mark.parametrize(
    "body", ["<html>", "[" * 100_000, '[{"name": 1}]', " " * 5_000_000], ids=len
)
def test_nonsense_is_explained(monkeypatch, body):
    with FakeServer() as server:
        server.add("/json/stations/search", reply(body))
        monkeypatch.setenv("GENRESTREAM_DIRECTORY", server.url)
        with pytest.raises(GenrestreamError, match=r"does not answer: 127\.0\.0\.1 sent"):
            search("house", 5)


def test_which_names_are_private():
    private = ("127.1", "2130706433", "::1", "::ffff:10.0.0.1", "169.254.1.1", "nas", "a.local.")
    assert all(map(is_private_name, private))
    assert not any(map(is_private_name, ("radio.example", "8.8.8.8", "2001:4860::1")))


def test_the_command_prints_text_as_text(station):
    listed = [{"name": "A\x1b[2J\nB", "url": "http://radio.example/a", "tags": "deep house"}]
    env = os.environ | radio_browser(station, listed)
    _, line = genrestream("stations", "deep", "house", env=env).stdout.splitlines()
    assert line.split() == ["A�[2J�B", "ZA", "0", "deep", "house", "http://radio.example/a"]
    assert_refused(genrestream("stations", "polka", env=env), "no working station")
