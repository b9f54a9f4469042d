"""Stations as they are, played by a fake server."""

import itertools
import json
import os
import ssl
import subprocess
import time
from base64 import b64encode

import pytest
from genrestream import GenrestreamError
from genrestream.common.urls import PrivateAddressGuard
from genrestream.sources.radio.decoders import MpegDecoder

from tests.servers import (
    FakeServer,
    broadcast,
    genre_over_websocket,
    live,
    reply,
    with_ranges,
    with_titles,
)
from tests.sources import samples
from tests.sources.tuning import tune_in
from tests.support import encoded, ffmpeg, genrestream, program, wait_for


def test_listen_names_the_genre_of_a_stream(listen, station, clip, held_out_model):
    audio = encoded(clip("metal"), "-b:a 128k -ar 44100 -id3v2_version 0 -f mp3")
    url = station.add("/live", live(audio))
    assert genre_over_websocket(listen(url, "--model", held_out_model)) == "metal"


def test_shoutcast_plays_with_its_titles_in_step(station, beat_mp3):
    blocks = {0: b"StreamTitle='One';", 4: b"StreamTitle='Two';"}
    route = broadcast(with_titles(beat_mp3, 16_000, blocks), head="ICY 200 OK\r\nicy-metaint:16000")
    times, names = zip(*tune_in(station.add("/;", route), 8), strict=True)
    assert names == ("One", "Two")
    assert times == pytest.approx((1, 5), abs=0.05)
    assert station.requests[0].headers["Icy-MetaData"] == "1"


@pytest.mark.parametrize("form", ["adts", "flac", "wav", "mp3", "ac3", "webm -c:a libopus"])
def test_a_stream_of_any_format_plays(station, beat_wav, form):
    assert tune_in(station.add("/live", broadcast(encoded(beat_wav, f"-t 20 -f {form}")))) == []


def test_a_chunked_stream_plays(station, beat_mp3):
    pieces = [beat_mp3[at : at + 999] for at in range(0, 99_900, 999)]
    body = b"".join(b"%x;x=y\r\n%s\r\n" % (len(piece), piece) for piece in pieces)
    route = broadcast(body, head="HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked")
    assert tune_in(station.add("/live", route), 6.1) == []


def test_chained_ogg_goes_on_through_changes_of_rate_channels_and_codec(station, beat_wav):
    links = [
        "-ar 44100 -ac 2 -c:a libvorbis",
        "-ar 16000 -c:a libvorbis",
        "-c:a libopus",
        "-c:a flac",
    ]
    chain = b"".join(
        encoded(beat_wav, f"-t 3 {link} -metadata artist=Björk -metadata title={n} -f ogg")
        for n, link in enumerate(links)
    )
    times, names = zip(*tune_in(station.add("/live", broadcast(chain)), 11.9), strict=True)
    assert names == tuple(f"Björk - {n}" for n in range(4))
    assert times == pytest.approx((0, 3, 6, 9), abs=0.1)


def test_a_playlist_is_told_by_its_body_and_tried_in_order(station, beat_mp3):
    station.add("/live", broadcast(beat_mp3))
    station.add("/inner", reply("live\n", **{"Content-Type": "audio/mpeg"}))
    station.add("/outer", reply("\ufeff[playlist]\nFile1=/gone\nFile2=/inner\nFile3=/never\n"))
    tune_in(station.add("/go", reply(status=302, Location="/outer?id=1")))
    assert [r.path for r in station.requests] == ["/go", "/outer?id=1", "/gone", "/inner", "/live"]


def test_an_entry_that_hangs_does_not_hide_the_next(listen, station, beat_mp3):
    station.add("/hangs", broadcast(b""))
    station.add("/live", live(beat_mp3))
    url = station.add("/list", reply("/hangs\n/live\n"))
    assert listen(url).expect(state="music")


def test_a_playlist_goes_on_from_its_jingle(station, beat_mp3):
    station.add("/jingle", reply(beat_mp3[:16_000]))
    station.add("/live", broadcast(beat_mp3))
    assert tune_in(station.add("/list", reply("/jingle\n/live\n")), 5) == []


def test_basic_auth(station, beat_mp3):
    url = station.add("/live", broadcast(beat_mp3))
    tune_in(url.replace("//", "//me:p%40ss@"))
    assert station.requests[0].headers["Authorization"] == "Basic " + b64encode(b"me:p@ss").decode()


@pytest.mark.parametrize(
    ("route", "words"),
    [
        (reply(status=401), "user name and password"),
        (reply(status=302, Location="/live"), "redirects more than 8 times"),
        (reply(status=302, Location="file:///etc/hostname"), "redirects to no http"),
        (reply("/live\n"), "nested more than 3 deep"),
        (reply("file:///etc/hostname\n"), "without http"),
        (reply("Stream is offline."), "without http"),
        (reply("<!doctype html><title>Radio</title>"), "web page"),
        (broadcast(b"#EXTM3U\n" + b"#\n" * 600_000), "more than 1,000,000 bytes"),
        (broadcast(b"", head="HTTP/1.0 200 OK" + "\r\nA: b" * 10_000), "more headers than 128"),
        (broadcast(b"", head="SSH-2.0"), "malformed HTTP"),
        (broadcast(os.urandom(400_000).replace(b"\xff", b"\0")), "not audio"),
        (reply(samples.MEDIA.replace("AES-128", "SAMPLE-AES")), "DRM"),
        (reply(samples.MPD.format("", "<ContentProtection/>")), "DRM"),
        (reply("rtsp://127.0.0.1:1/a\nudp://127.0.0.1:1\n"), "without http"),
        (reply("#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\nfile:///a.ts\n"), "http"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_play_is_refused_with_its_reason(station, route, words):
    with pytest.raises(GenrestreamError, match=words):
        tune_in(station.add("/live", route))


def test_a_script_disguised_as_audio_opens_no_local_file(station, beat_wav, monkeypatch):
    monkeypatch.chdir(beat_wav.parent)
    station.add("/a.ts", reply(f"ffconcat version 1.0\nfile {beat_wav.name}\n"))
    with pytest.raises(GenrestreamError, match="not audio"):
        tune_in(station.add("/list", reply("#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\na.ts\n")))


def test_a_reconnect_starts_from_the_configured_url_and_is_a_break(listen, station, beat_mp3):
    tokens = itertools.count()

    def sign(request):
        token = next(tokens)
        audio = beat_mp3[80_000 * token :][:80_000]
        once = station.add(f"/{token}", broadcast(audio, hang_up=True))
        reply(status=302, Location=once)(request)

    daemon = listen(station.add("/go", sign))
    first, second = wait_for(lambda: daemon.seen("segment")[1:] and daemon.seen("segment"))[:2]
    assert [r.path for r in station.requests[:4]] == ["/go", "/0", "/go", "/1"]
    assert first["end"] == second["start"] == pytest.approx(5, abs=0.1)
    assert first["ended"] <= second["started"]
    after = wait_for(lambda: [p for p in daemon.seen() if p["position"] > first["end"]])
    assert after[0]["state"] == "warming"
    positions = [p["position"] for p in daemon.seen()]
    assert positions == pytest.approx([0.5 * (n + 1) for n in range(len(positions))], abs=0.015)


@pytest.fixture
def tls(tmp_path):
    """A server's context, and the environment of a program that trusts it."""
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    names = "subjectAltName=IP:127.0.0.1,DNS:radio.example"
    request = f"req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext {names}"
    command = [program("openssl"), *request.split(), "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    return context, {"SSL_CERT_FILE": str(certificate)}


def test_tls_needs_a_trusted_certificate_but_no_forward_secrecy(tls, listen, proxy, beat_mp3):
    context, env = tls
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    context.set_ciphers("AES128-GCM-SHA256")
    with FakeServer(context) as secure:
        url = secure.add("/live", live(beat_mp3, head="ICY 200 OK"))
        with pytest.raises(GenrestreamError, match="invalid TLS certificate"):
            tune_in(url)
        tunnelled = url.replace("127.0.0.1", "radio.example")
        daemon = listen(f"direct={url}", f"tunnelled={tunnelled}", env=env)
        assert all(daemon.expect(source=name, state="music") for name in ("direct", "tunnelled"))
    assert [request.command for request in proxy.requests] == ["CONNECT"]


def test_tls_that_fails_names_its_cause(tls, station):
    with pytest.raises(GenrestreamError, match="is its address http"):
        tune_in(station.url.replace("http", "https"))
    context, _ = tls
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    context.set_ciphers("CAMELLIA128-SHA")
    with FakeServer(context) as old, pytest.raises(GenrestreamError, match="too old"):
        tune_in(old.url)


@pytest.mark.parametrize(
    "head",
    [
        "ICY 200 OK\r\nicy-notice1:<BR>This stream requires a player<BR>\r\nicy-name:Caf\xe9",
        "HTTP/1.0 200 OK\nContent-Type: audio/mpeg\nContent-Type: audio/mp3\nice-audio-info: a;b",
        "HTTP/1.1 200 OK\r\nContent-Length: 9223372036854775807\r\nicy-description:",
        "ICY 200 OK\r\nicy-name : a\x01\r\nicy name: b\r\nand so on\r\nContent-Length: -1",
    ],
)
def test_headers_as_servers_send_them(station, beat_mp3, head):
    assert tune_in(station.add("/live", broadcast(beat_mp3, head=head))) == []


def test_a_shoutcast_root_and_an_asx_list_lead_to_the_stream(station, beat_mp3, beat_wav):
    station.add("/", reply(status=302, Location="/index.html?sid=1"))
    station.add("/index.html", reply("<html><title>SHOUTcast Server</title></html>"))
    with pytest.raises(GenrestreamError, match="web page"):
        tune_in(station.url)
    station.add("/;", broadcast(beat_mp3, head="ICY 200 OK"))
    assert tune_in(station.url) == []
    station.add("/wma", broadcast(encoded(beat_wav, "-t 20 -c:a wmav2 -f asf")))
    entry = (
        f'<Entry><REF HREF = "{station.url.replace("http", "mms")}/wma?a&amp;b&region" /></Entry>'
    )
    assert tune_in(station.add("/list", reply(f'<ASX version="3.0">{entry}</ASX>'))) == []
    assert station.requests[-1].path == "/wma?a&b&region"


def test_an_m4a_file_whose_index_comes_last(station, beat_wav, tmp_path):
    ffmpeg("-i", beat_wav, "-b:a", "96k", file := tmp_path / "a.m4a")
    assert file.read_bytes().index(b"moov") > 300_000
    assert tune_in(station.add("/a", with_ranges(file.read_bytes())), 2) == []


def test_cover_art_in_mid_stream_and_latm_from_mid_frame(station, beat_mp3, beat_wav):
    art = samples.id3("A", "B", beat_mp3[:5_000] + bytes(400_000))
    frames = MpegDecoder().split(beat_mp3)
    stream = b"".join([*frames[:80], art, *frames[80:]])
    assert tune_in(station.add("/art", broadcast(stream)), 4) == []
    assert len(MpegDecoder().split(stream)) == len(frames)
    latm = encoded(beat_wav, "-t 9 -c:a aac -f latm")
    assert tune_in(station.add("/latm", broadcast(latm[999:])), 5) == []
    transport = encoded(beat_wav, "-t 20 -f mpegts")
    assert tune_in(station.add("/ts", broadcast(transport[999:]))) == []


def test_adverts_are_marked_in_segments_and_reports(listen, station, beat_mp3, tmp_path):
    song = f"StreamTitle='{next(iter(samples.TITLES))}';".encode()
    advert = b"StreamTitle='Sale';adw_ad='true';durationMilliseconds='7000';"
    stream = with_titles(beat_mp3[: 24 * 16_000], 16_000, {0: song, 7: advert})
    daemon = listen(
        "fm=" + station.add("/", broadcast(stream, head="ICY 200 OK\r\nicy-metaint:16000"))
    )
    wait_for(lambda: daemon.seen()[44:])
    daemon.stop()
    before, during, after = daemon.seen("segment")
    assert [segment["advert"] for segment in (before, during, after)] == [False, True, False]
    assert (before["title"], during["title"]) == ("A Band - A Song", None)
    assert (during["start"], during["end"]) == pytest.approx((8, 15), abs=0.1)
    question = ("history", "--file", tmp_path / "data/history.sqlite", "--since", "1h", "--json")
    report = json.loads(genrestream(*question).stdout)
    seconds = during["end"] - during["start"]
    assert report["shares"]["advert"]["seconds"] == pytest.approx(seconds, abs=0.3)
    assert report["music"]["seconds"] == pytest.approx(24 - seconds, abs=0.5)


@pytest.fixture
def proxy(station, monkeypatch):
    """The server answers for any host. It tunnels to a port on loopback."""
    for name in ("http_proxy", "https_proxy"):
        monkeypatch.setenv(name, station.url.replace("//", "//me:secret@"))
    return station


def test_a_proxy_carries_icy_from_a_name_with_accents_and_a_port(proxy, beat_mp3):
    stream = with_titles(beat_mp3, 8_000, {0: b"StreamTitle='One';"})
    proxy.add("/live", broadcast(stream, head="ICY 200 OK\r\nicy-metaint:8000"))
    assert [title for _, title in tune_in("http://bücher.example:8000/live")] == ["One"]
    (request,) = proxy.requests
    assert request.path == "http://xn--bcher-kva.example:8000/live"
    assert request.headers["Proxy-Authorization"] and not request.headers["Authorization"]
    tune_in(f"{proxy.url}/live")  # which no_proxy names
    assert proxy.requests[-1].path == "/live"


def test_a_public_station_cannot_lead_to_a_private_address():
    """Only the decision is tested: nothing is connected to."""

    def visit(*hosts):
        boundary = PrivateAddressGuard()
        for name, *addresses in hosts:
            boundary.admit_name(name)
            if addresses:
                boundary.admit_addresses(name, addresses)

    public = [("radio.example", "93.184.216.34"), ("93.184.216.34",)]
    private = [(name,) for name in ("127.0.0.1", "0x7f.1", "::ffff:10.0.0.1", "169.254.1.1", "nas")]
    private += [("64:ff9b::a00:1",), ("2002:a00:1::",), ("fec0::1",)]
    private += [("radio.example", "93.184.216.34", "192.168.1.1"), ("cdn.example", "fd00::1")]
    for first, second in itertools.product(public, private):
        visit(second, first, second)
        visit(first, *public)
        with pytest.raises(GenrestreamError, match="private address"):
            visit(first, second)


def test_the_client_asks_for_that_decision_before_it_follows(proxy):
    proxy.add("/go", reply(status=302, Location=f"{proxy.url}/inside"))
    proxy.add("/list", reply(f"{proxy.url}/inside"))
    for path in ("go", "list"):
        with pytest.raises(GenrestreamError, match="private address"):
            tune_in(f"http://radio.example/{path}")
    assert not any("inside" in request.path for request in proxy.requests)


def test_a_head_that_comes_in_pieces_plays_and_one_that_is_cut_off_fails(station, beat_mp3):
    def in_pieces(*pieces):
        def route(request):
            for piece in pieces:
                request.wfile.write(piece)
                time.sleep(0.05)
            request.close_connection = True

        return station.add("/live", route)

    assert (
        tune_in(in_pieces(b"IC", b"Y 200 OK\r\nicy-name: a\r\n\r", b"\n" + beat_mp3[:50_000])) == []
    )
    with pytest.raises(GenrestreamError, match="broke off"):
        tune_in(in_pieces(b"ICY 200 OK\r\nicy-na"))
