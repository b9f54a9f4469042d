"""HLS and DASH stations."""

import asyncio
import random
import selectors
from fractions import Fraction
from itertools import count, pairwise

import av
import numpy as np
import pytest
from genrestream import GenrestreamError
from genrestream.sources.inlet import Inlet, Title
from genrestream.sources.radio import dash, playlists
from genrestream.sources.radio.decoders import DecodedPart
from genrestream.sources.radio.playlists import EncryptionKey, Location
from genrestream.sources.radio.repeats import PlayedAudio, RepeatedParts
from genrestream.sources.radio.segmented import EdgeFollower, PartTitles

from tests.servers import reply, running
from tests.sources import samples
from tests.sources.tuning import serve_folder, tune_in
from tests.support import RATE, encoded, ffmpeg, program, sql, wait_for

BASE = "http://127.0.0.1/a/list"


def playlist(*parts, head="", ended=True):
    lines = (part if part.startswith("#") else f"#EXTINF:1,\n{part}" for part in parts)
    return "\n".join(["#EXTM3U\n#EXT-X-TARGETDURATION:1", head, *lines, "#EXT-X-ENDLIST" * ended])


@pytest.fixture(scope="module")
def second(beat_wav):
    return encoded(beat_wav, "-t 0.96 -c:a aac -f mpegts")


@pytest.mark.parametrize("kind", ["mpegts", "fmp4"])
def test_live_hls_from_ffmpeg_with_segments_that_have_no_extension(
    station, beat_wav, tmp_path, kind
):
    options = f"-f hls -hls_time 1 -hls_list_size 4 -hls_segment_type {kind} -master_pl_name master"
    command = ("-re", "-i", beat_wav, *options.split(), "-hls_segment_filename", "part%d", "media")
    serve_folder(station, tmp_path)
    with running(program("ffmpeg"), *command, cwd=tmp_path):
        wait_for((tmp_path / "part2").exists)
        tune_in(f"{station.url}/master", 4)
    fetched = [int(r.path[5:]) for r in station.requests if r.path.startswith("/part")]
    assert fetched == list(range(fetched[0], fetched[0] + len(fetched)))
    assert len(fetched) >= 4


def test_hls_titles_come_with_their_segments(station, beat_wav, tmp_path):
    ffmpeg("-i", beat_wav, "-t", 1, tmp_path / "a.ts")
    ffmpeg(
        "-i", beat_wav, "-t", 1, "-metadata", "title=Tagged", "-write_id3v2", 1, tmp_path / "b.aac"
    )
    parts = '#EXTINF:1,title="Song",artist="Band"\na.ts\n#EXTINF:1,\nb.aac\n#EXT-X-ENDLIST\n'
    (tmp_path / "list").write_text(f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n{parts}")
    serve_folder(station, tmp_path)
    assert [title for _, title in tune_in(f"{station.url}/list", 1.9)] == ["Band - Song", "Tagged"]


@pytest.mark.parametrize(
    "options",
    [
        "-f hls -hls_time 1 -hls_key_info_file info",
        "-f hls -hls_time 1 -hls_flags single_file -hls_segment_type fmp4",
        "-f dash -seg_duration 1",
        "-f dash -seg_duration 1 -use_timeline 0",
        "-f dash -seg_duration 1 -single_file 1",
    ],
)
def test_keys_ranges_and_dash_from_ffmpeg(station, beat_wav, tmp_path, monkeypatch, options):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "key").write_bytes(bytes(range(16)))
    (tmp_path / "info").write_text("key\nkey")
    ffmpeg("-i", beat_wav, "-t", 3, "-c:a", "aac", *options.split(), "./list")
    serve_folder(station, tmp_path)
    assert tune_in(f"{station.url}/list", 1.5) == []


def test_live_dash_from_ffmpeg(station, beat_wav, tmp_path):
    options = "-c:a aac -f dash -seg_duration 1 -window_size 4 ./list"
    serve_folder(station, tmp_path)
    with running(program("ffmpeg"), "-re", "-i", beat_wav, *options.split(), cwd=tmp_path):
        wait_for(lambda: [*tmp_path.glob("*2.m4s")])
        tune_in(f"{station.url}/list", 4)
    fetched = [int(r.path[-9:-4]) for r in station.requests if "chunk" in r.path]
    assert len(fetched) >= 4 and {b - a for a, b in pairwise(fetched)} == {1}


def test_timed_id3_in_mpeg_ts_and_in_event_boxes(station, second, beat_wav, tmp_path):
    (tmp_path / "plain.ts").write_bytes(second)
    with av.open(tmp_path / "plain.ts") as plain, av.open(tmp_path / "a.ts", "w") as tagged:
        audio = tagged.add_stream_from_template(plain.streams.audio[0])
        tag = av.Packet(samples.id3("Ann", "Über"))
        tag.stream = tagged.add_data_stream("timed_id3")
        tag.pts, tag.dts, tag.time_base = 0, 0, Fraction(1, 90_000)
        tagged.mux(tag)
        for packet in (packet for packet in plain.demux() if packet.size):
            packet.stream = audio
            tagged.mux(packet)
    mp4 = encoded(beat_wav, "-t 1 -c:a aac -movflags empty_moov+default_base_moof -f mp4")
    at = mp4.index(b"moof") - 4
    (tmp_path / "init").write_bytes(mp4[:at])
    (tmp_path / "b").write_bytes(samples.emsg(samples.id3("Bo", "Two")) + mp4[at:])
    (tmp_path / "list").write_text(playlist("a.ts", '#EXT-X-MAP:URI="init"', "b"))
    serve_folder(station, tmp_path)
    assert [title for _, title in tune_in(f"{station.url}/list", 1.5)] == ["Ann - Über", "Bo - Two"]


@pytest.mark.parametrize("form", ["adts", "mp3 -id3v2_version 0 -write_xing 0"])
@pytest.mark.parametrize("first", [b"", samples.id3("Ann", "One")], ids=["bare", "tagged"])
def test_id3_in_the_middle_of_packed_audio(station, beat_wav, form, first):
    half = encoded(beat_wav, f"-t 0.9 -ar 48000 -f {form}")
    misread = "Кино".encode("cp1251").decode("latin-1")
    station.add("/a", reply(first + half + samples.id3(misread, "Two", bytes(3000)) + half))
    url = station.add("/list", reply(playlist("a")))
    assert tune_in(url, 1.8, charset="cp1251") == [
        *[(0, "Ann - One")] * bool(first),
        (pytest.approx(0.93, abs=0.05), "Кино - Two"),
    ]


def test_a_cookie_the_default_sound_and_a_reload_that_fails_and_then_moves(station, second):
    def with_cookie(route):
        return lambda r: (route if r.headers["Cookie"] == "pass=a/b=" else reply(status=403))(r)

    def numbered(first):
        head = f"#EXT-X-MEDIA-SEQUENCE:{10**16 + first}"
        return reply(playlist(*map(str, range(first, first + 3)), head=head, ended=False))

    answers = iter([numbered(0), reply(status=503)])
    moved = reply(status=302, Location="/new/main")
    station.add("/main", with_cookie(lambda request: next(answers, moved)(request)))
    station.add("/new/main", with_cookie(numbered(2)))
    for path in ("/0", "/1", "/2", "/new/3", "/new/4"):
        station.add(path, with_cookie(reply(second)))
    tune_in(station.add("/master", reply(samples.MASTER, **{"Set-Cookie": "pass=a/b="})), 3.5)
    parts = [request.path for request in station.requests if request.path[-1].isdigit()]
    assert parts == ["/0", "/1", "/2", "/new/3", "/new/4"]


def test_missing_segments_are_retried_then_recorded_and_raise_no_alert(
    listen, station, second, tmp_path
):
    tries = count()
    station.add("/good", reply(second))
    station.add("/flaky", lambda r: (reply(second) if next(tries) else reply(status=404))(r))
    station.add("/empty", reply(b"G" * 500))
    good = ["good"] * 3
    parts = [*good, "flaky", "gone", "empty", "#EXT-X-GAP", "never", *good * 99]
    url = station.add("/list", reply(playlist(*parts)))
    (config := tmp_path / "c.toml").write_text(f'sources.fm = {{input = "{url}", stall_s = 5}}')
    daemon = listen("--config", config)
    wait_for(lambda: daemon.seen()[12:])
    daemon.stop()
    assert [e["status"] for e in daemon.seen("status")] == ["connecting", "live", "ended"]
    paths = [request.path for request in station.requests]
    assert [paths.count(path) for path in ("/flaky", "/gone", "/empty", "/never")] == [2, 3, 3, 0]
    query = "SELECT ended - started, reason FROM outages"
    ((seconds, reason),) = sql(tmp_path / "data/history.sqlite", query)
    assert 2 < seconds < 6 and "404" in reason


def test_what_a_media_playlist_says():
    first, second, third = playlists.parse_hls(samples.MEDIA, BASE, 0).parts
    assert (first.order, third.order) == (18446744073709551000, 18446744073709551002)
    assert (first.link, second.link, third.link) == (
        Location("a", (5, 10)),
        Location("a", (15, 20)),
        None,
    )
    assert (first.init, first.key) == (
        Location("init", (1, 9)),
        EncryptionKey(Location("key"), bytes(15) + b"\1"),
    )
    assert (first.break_s, second.ends_break, third.key) == (30, True, None)
    assert playlists.parse_hls(samples.MEDIA.replace(",IV=0x01", ""), BASE, 0).parts[1].key.iv[
        8:
    ].hex() == (f"{18446744073709551001:x}")
    assert [url[19:] for url in playlists.variants(samples.MASTER, BASE)] == [
        "main",
        "other",
        "small",
        "large",
    ]


@pytest.mark.parametrize("tag", ["MEDIA-SEQUENCE", "MEDIA-SEQUENCE:", "BYTERANGE:@", "KEY"])
def test_a_tag_without_its_value_raises_nothing_but_our_own_error(tag):
    with pytest.raises(GenrestreamError, match="malformed"):
        playlists.parse_hls(playlist("a", head=f"#EXT-X-{tag}"), BASE, 0)


def test_a_sloppy_playlist_with_a_second_key_for_drm():
    keys = '#EXT-X-KEY:METHOD=AES-128,URI="k"\n#EXT-X-KEY:METHOD=SAMPLE-AES,KEYFORMAT="com.drm"'
    text = playlist('#EXTINF:6 id="x",A\x85B\na', head=keys)
    ((_, seconds, link, _, key, title, *_),) = playlists.parse_hls(text, BASE, 0).parts
    assert (seconds, link, key.link, title) == (6, Location("a"), Location("k"), "A B")


@pytest.mark.parametrize(
    "tags",
    [
        {1: '#EXT-X-CUE-OUT:DURATION="2"'},
        {1: "#EXT-X-CUE-OUT:0", 3: "#EXT-X-CUE-IN"},
        {1: "#EXT-X-CUE-OUT-CONT:5/7", 2: "#EXT-X-CUE-OUT-CONT:6/7"},
    ],
)
def test_a_marked_break_outranks_a_title_which_then_comes_back(tags):
    lines = (f"{tags.get(n, '#')}\n#EXTINF:1,Show\n{n}" for n in range(5))
    titles, parts = PartTitles(), playlists.parse_hls(playlist(*lines), BASE, 0).parts
    said = [titles.apply(part, [Title("Show")] * (part.order == 2)) for part in parts]
    assert said == [[Title("Show")], [Title(None, 2)], [Title(None, 2)], [Title("Show")], []]


def test_a_token_that_expires_is_renewed_while_the_reserve_plays(station, second):
    tokens = count()

    def sign(request):
        token = next(tokens)
        head = f"#EXT-X-MEDIA-SEQUENCE:{2 * token}"
        answers = iter([reply(playlist(*["/part"] * 3, head=head, ended=False))] * 2)
        url = station.add(
            f"/{token}", lambda request_again: next(answers, reply(status=403))(request_again)
        )
        reply(status=302, Location=url)(request)

    station.add("/part", reply(second))
    assert tune_in(station.add("/start", sign), 5) == []


def test_what_a_dash_manifest_says():
    def parts(description, kind='mediaPresentationDuration="PT1M"'):
        return dash.parse(samples.MPD.format(kind, description), BASE, 1060).parts

    assert parts(samples.BY_NUMBER, samples.LIVE)[-1].link == Location("media/a-156")
    assert len(parts(samples.BY_NUMBER)) == 10
    timed = parts(samples.BY_TIME)
    assert [(p.link.reference[6:], p.seconds) for p in timed] == [
        ("2", 2),
        ("4", 2),
        ("6", 3),
        ("9", 3),
    ]
    assert timed[0].init == Location("media/96")
    assert [p.link for p in parts(samples.BY_LIST)] == [
        Location("media/", (10, 10)),
        Location("media/b"),
    ]


class FastClock(selectors.DefaultSelector):
    """An event loop's time leaps to whatever it would wait for."""

    now = 0.0

    def select(self, timeout=None):
        self.now += timeout
        return []


class Simulated:
    """A live playlist of six parts, each of which holds its own number."""

    def __init__(
        self, clock, part_s, *, failing=0.0, late_s=0.0, pace=1.0, target_s=None, stale_s=0
    ):
        vars(self).update(locals())
        self.random, self.missing = random.Random(0), set()

    async def request(self):
        chance = self.random.random()
        await asyncio.sleep(self.random.uniform(2, 8) if chance < self.failing / 2 else 0.1)
        if chance > 1 - self.failing / 2:
            raise GenrestreamError("HTTP 503")

    async def reload(self):
        await self.request()
        behind_s = self.late_s * (self.clock.now % 60 > 40)
        behind_s += 30 * (self.clock.now % 900 > 900 - self.stale_s)  # an old copy
        newest = 10 + int((self.clock.now - behind_s) * self.pace / self.part_s)
        lines = (f"#EXTINF:{self.part_s},\n{n}" for n in range(newest - 6, newest))
        head = f"#EXT-X-TARGETDURATION:{self.target_s or self.part_s}"
        return playlists.parse_hls(
            "\n".join([head, f"#EXT-X-MEDIA-SEQUENCE:{newest - 6}", *lines]), BASE, 0
        )

    async def load(self, part, base):
        await self.request()
        if (self.failing or self.stale_s) and part.order % 250 == 249:
            self.missing.add(part.order)
            await asyncio.sleep(999 * (part.order % 500 == 249))  # some of them hang
            raise GenrestreamError("HTTP 404")
        sound = np.broadcast_to(np.float32(part.order), self.part_s * RATE)
        return DecodedPart([sound], str(part.order))

    async def digest(self, part, base):
        return (await self.load(part, base)).digest


@pytest.mark.parametrize(
    ("hours", "longest_pause_s", "station"),
    [
        (24, 5, {"part_s": 6, "failing": 0.02}),
        (0.5, 0.3, {"part_s": 2, "late_s": 5}),
        (0.5, 8, {"part_s": 2, "stale_s": 10}),
        (0.5, 0.3, {"part_s": 60}),
        (0.5, 0.3, {"part_s": 4, "target_s": 60}),
        (6, 0.3, {"part_s": 4, "late_s": 5, "pace": 0.9997}),
    ],
)
def test_a_simulated_station_never_stalls_and_loses_only_what_is_missing(
    hours, longest_pause_s, station
):
    loop = asyncio.SelectorEventLoop(clock := FastClock())
    loop.time, simulated, times, heard = lambda: clock.now, Simulated(clock, **station), [], {}
    excused_s, inlet = [], Inlet(lambda: None, may_drop=False)
    inlet.on_gap = lambda seconds, reason: excused_s.append(seconds)

    def put(piece):
        times.append(clock.now - sum(excused_s))
        heard[int(piece[0])] = heard.get(int(piece[0]), 0) + len(piece)

    async def listen():
        inlet.put = put
        async with asyncio.timeout(3600 * hours):
            follower = EdgeFollower(simulated, inlet, RepeatedParts(PlayedAudio()))
            await follower.run(await simulated.reload())

    with pytest.raises(TimeoutError):
        loop.run_until_complete(listen())
    loop.close()
    assert np.diff(times).max() < longest_pause_s
    *whole, last = heard
    assert {*range(whole[0], last)} - {*whole} == {n for n in simulated.missing if n < last}
    assert {heard[n] for n in whole} == {station["part_s"] * RATE} and whole == sorted(whole)
    assert len(heard) + len(excused_s) >= 0.99 * 3600 * hours / station["part_s"]
