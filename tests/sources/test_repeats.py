"""Nothing that a station sends again is heard again, and whatever is new does play."""

import signal

import pytest

from tests.servers import broadcast, reply
from tests.sources.tones import Listener, Playlist, tone
from tests.support import sql, wait_for

both_kinds = pytest.mark.parametrize("kind", ["hls", "dash"])
MASTER = "#EXTM3U\n#EXT-X-STREAM-INF:BANDWIDTH=2\na/list\n#EXT-X-STREAM-INF:BANDWIDTH=1\nb/list\n"


@both_kinds
def test_a_playlist_that_stops_and_then_ends_is_heard_once(station, kind):
    playlist = Playlist(station, kind=kind).show([5, 6])
    listener = Listener(playlist.url)
    assert listener.connect(2) == [5, 6]
    assert listener.connect() == []
    playlist.show([5, 6], ended=True)
    assert listener.connect() == []
    playlist.show([5, 6, 7])
    assert listener.connect(1) == [7]


@pytest.mark.parametrize(
    ("tones", "first", "names", "new"),
    [
        pytest.param([3, 4], None, None, [], id="an older copy, never heard"),
        pytest.param([4, 5], None, None, [], id="an older copy"),
        pytest.param([5, 6], 900, [5, 6], [], id="a jump with the same URIs"),
        pytest.param([6, 7], 5, "ab", [7], id="numbers and names for each session"),
        pytest.param([8, 9], 5, None, [8, 9], id="a restart with the same numbers and names"),
        pytest.param([8, 9], 900, [5, 6], [8, 9], id="a jump with the same names"),
    ],
)
def test_on_reconnecting_the_audio_decides_what_is_new(station, tones, first, names, new):
    playlist = Playlist(station).show([5, 6])
    listener = Listener(playlist.url)
    assert listener.connect(2) == [5, 6]
    playlist.show(tones, first, names=names)
    assert listener.connect(len(new)) == new


@both_kinds
def test_a_station_whose_numbers_start_again_plays_on(station, kind):
    playlist = Playlist(station, kind=kind).show([5, 6], 1000)
    listener = Listener(playlist.url)
    assert listener.connect(2) == [5, 6]
    playlist.show([8, 9], 0)
    assert listener.connect() == []  # until it moves, it may be a very old copy
    playlist.then([9, 10], 1)
    assert listener.connect(3) == [8, 9, 10]
    playlist.show([10, 11], 2).then([12, 13], 0)
    assert listener.connect(3) == [11, 12, 13]


def test_a_sequence_number_that_runs_on_over_the_same_segments(station):
    playlist = Playlist(station).show([5, 6])
    for first in (6, 7, 50):
        playlist.then([5, 6], first, names=[5, 6])
    playlist.then([6, 7], 51, names=[6, 7])
    assert Listener(playlist.url).connect(3) == [5, 6, 7]


def test_an_edge_that_lags_is_followed_from_where_the_other_stopped(station):
    playlist = Playlist(station).show([5, 6])
    listener = Listener(playlist.url)
    assert listener.connect(2) == [5, 6]
    playlist.show([3, 4]).then([4, 5]).then([5, 6]).then([6, 7])
    assert listener.connect(1) == [7]


def test_an_advert_that_is_aired_again_is_heard_again(station):
    playlist = Playlist(station).show([1, 1, 2], 0, names=["ad", "ad", "a"])
    playlist.then([1, 2, 1], 1, names=["ad", "a", "ad"])
    assert Listener(playlist.url).connect(4) == [1, 1, 2, 1]


@pytest.mark.parametrize("first", [0, 5, 400])
def test_a_dynamic_manifest_that_turns_static_whatever_its_times(station, first):
    playlist = Playlist(station, kind="dash").show([5, 6])
    playlist.then([5, 6], first, names="ab", ended=True)
    listener = Listener(playlist.url)
    assert listener.connect(2) == [5, 6]
    assert listener.connect() == []


@pytest.mark.parametrize(("index", "first"), [(MASTER, 5), ("a/list\nb/list\n", 700)])
def test_another_variant_or_entry_plays_only_once_it_moves(station, index, first):
    Playlist(station, "/a").show([5, 6]).then([5, 6], ended=True)
    other = Playlist(station, "/b", bit_rate=24_000).show([5, 6], first, ended=True)
    listener = Listener(station.add("/index", reply(index)))
    assert listener.connect(2) == [5, 6]
    other.show([5, 6], first)
    assert listener.connect() == []
    other.show([7, 8], first + 2).then([8, 9], first + 3)
    assert listener.connect(3) == [7, 8, 9]


def test_each_recording_of_a_playlist_plays_once(station):
    Playlist(station, "/a").show([1, 2], 0, ended=True)
    Playlist(station, "/b").show([3, 4], 0, ended=True)
    station.add("/file", reply(tone(5) + tone(6)))
    listener = Listener(station.add("/index", reply("a/list\nb/list\nfile\n")))
    assert listener.connect(6) == [1, 2, 3, 4, 5, 6]
    assert listener.connect() == []


@pytest.mark.parametrize("ending", ["length", "hang-up", "silence"])
def test_a_url_that_serves_the_same_audio_again_is_heard_once(station, ending):
    def serve(*numbers):
        data = b"".join(map(tone, numbers))
        route = reply(data) if ending == "length" else broadcast(data, hang_up=ending == "hang-up")
        return station.add("/file", route)

    listener = Listener(serve(1, 2, 3))
    assert listener.connect(3) == [1, 2, 3]
    assert listener.connect() == []
    assert ending == "silence" or "sent before" in str(listener.error)
    serve(4, 5, 6)
    assert listener.connect(3) == [4, 5, 6]


def test_a_file_goes_on_from_where_it_broke_off(station):
    data = b"".join(map(tone, range(8)))
    head = f"HTTP/1.0 200 OK\r\nContent-Length: {len(data)}"
    listener = Listener(station.add("/file", broadcast(data[: len(data) * 3 // 4], head=head)))
    before = listener.connect()
    station.add("/file", reply(data))
    assert before + listener.connect(8 - len(before)) == list(range(8))


@pytest.mark.parametrize(("kind", "ended"), [("hls", False), ("dash", True)])
def test_a_stale_station_is_stored_once_and_stays_down_through_restarts(
    listen, station, tmp_path, kind, ended
):
    playlist = Playlist(station, kind=kind, seconds=1.024).show([1, 2, 3])
    playlist.then([1, 2, 3], ended=ended)
    (config := tmp_path / "c.toml").write_text(
        f'sources.fm = {{input = "{playlist.url}", stall_s = 3}}'
    )

    def rows(query):
        return sql(tmp_path / "data/history.sqlite", query)

    def assert_down_after_a_new_attempt(daemon, after=0):
        daemon.expect("status", after, status="stalled")
        seen = len(station.requests)
        wait_for(lambda: station.requests[seen + 3 :])
        assert not daemon.seen("status", after, status="live")

    daemon = listen("--config", config)
    daemon.expect("status", status="live")
    stalled = daemon.events.index(daemon.expect("status", status="stalled"))
    assert_down_after_a_new_attempt(daemon, stalled)
    killed = len(daemon.events)
    daemon.workers()[0].send_signal(signal.SIGKILL)
    assert_down_after_a_new_attempt(daemon, killed)
    daemon.stop(signal.SIGKILL)
    assert_down_after_a_new_attempt(daemon := listen("--config", config))
    assert rows("SELECT sum(ended - started) FROM segments") == [(pytest.approx(3, abs=0.3),)]
    assert rows("SELECT kind, ended FROM alerts") == [("down", None)]

    playlist.show([4, 5, 6], 1)
    wait_for(lambda: rows("SELECT 1 FROM alerts WHERE recovered"))
