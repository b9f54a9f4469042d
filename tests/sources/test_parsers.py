"""The parsers of what stations send."""

from contextlib import suppress
from io import BytesIO

import av
import numpy as np
import pytest
from genrestream import GenrestreamError
from genrestream.audio.decoding import decode_container
from genrestream.common.urls import resolve, split_url
from genrestream.sources.inlet import Title
from genrestream.sources.radio import playlists
from genrestream.sources.radio.decoders import MpegDecoder, OggDecoder
from genrestream.sources.radio.titles import IcySplitter, clean_title
from hypothesis import given
from hypothesis import strategies as st

from tests.servers import with_titles
from tests.sources import samples
from tests.support import RATE, encoded, in_blocks

BARE_MP3 = "-id3v2_version 0 -write_xing 0 -f mp3"
CODECS = {
    "mp3": (MpegDecoder, f"-ar 44100 -q:a 4 {BARE_MP3}"),
    "mpeg-2": (MpegDecoder, f"-ar 22050 -b:a 32k {BARE_MP3}"),
    "mpeg-2.5": (MpegDecoder, f"-ar 12000 {BARE_MP3}"),
    "mp2": (MpegDecoder, "-ar 48000 -f mp2"),
    "aac": (MpegDecoder, "-ar 44100 -ac 2 -f adts"),
    "latm": (MpegDecoder, "-ar 44100 -c:a aac -f latm"),
    "vorbis": (OggDecoder, "-ar 44100 -c:a libvorbis -f ogg"),
    "opus": (OggDecoder, "-c:a libopus -f ogg"),
    "flac": (OggDecoder, "-c:a flac -f ogg"),
}
sizes = st.lists(st.integers(1, 9_000), min_size=1, max_size=4).filter(lambda s: sum(s) > 50)


@pytest.fixture(scope="module")
def streams(beat_wav):
    return {name: encoded(beat_wav, f"-t 3 {options}") for name, (_, options) in CODECS.items()}


def decoded(decoder, *pieces):
    parts = [part for piece in pieces for part in decoder.decode(piece)]
    return np.concatenate([np.zeros(0), *(p for p in parts if not isinstance(p, Title))])


@pytest.mark.parametrize("name", CODECS)
@given(sizes=sizes)
def test_any_cut_of_a_stream_decodes_as_ffmpeg_decodes_the_file(streams, name, sizes):
    ours = decoded(CODECS[name][0](), *in_blocks(streams[name], sizes))
    with av.open(BytesIO(streams[name])) as container:
        theirs = np.concatenate(list(decode_container(container)))
    assert len(ours) == pytest.approx(len(theirs), abs=0.1 * RATE)
    np.testing.assert_allclose(ours[: 2 * RATE], theirs[: 2 * RATE], atol=1e-3)


@pytest.mark.parametrize("name", CODECS)
@given(seed=st.integers(0, 1000))
def test_damage_raises_nothing_but_our_own_error(streams, name, seed):
    data, rng = np.frombuffer(streams[name], np.uint8).copy(), np.random.default_rng(seed)
    data[rng.integers(rng.choice([200, len(data)]), size=5)] = rng.integers(256, size=5)
    with suppress(GenrestreamError):
        assert np.isfinite(decoded(CODECS[name][0](), data.tobytes())).all()


@given(st.integers(0, 1000))
def test_garbage_makes_no_sound_and_the_stream_after_it_does(streams, seed):
    decoder, garbage = MpegDecoder(), np.random.default_rng(seed).bytes(50_000)
    assert len(decoded(decoder, garbage)) == 0
    assert len(decoded(decoder, streams["aac"][777:])) / RATE == pytest.approx(3, abs=0.3)


def test_rate_and_codec_may_change_in_mid_stream(streams):
    audio = decoded(MpegDecoder(), *(streams[name] for name in ("mpeg-2", "mp3", "aac", "mp2")))
    assert len(audio) / RATE == pytest.approx(12, abs=0.4)


def test_only_decoded_frames_tell_the_rate_of_he_aac():
    """FFmpeg cannot encode HE-AAC, so this is a silent frame with an empty SBR extension."""
    bits = "000 0000 01100100 0 00 0 000000 0 0 0 0" + "110 0011 1101" + "0" * 20 + "111"
    bits = bits.replace(" ", "")
    body = int(bits + "0" * (-len(bits) % 8), 2).to_bytes(-(-len(bits) // 8))
    header = (0xFFF15C40_001FFC | (7 + len(body)) << 13).to_bytes(7)  # says 22,050 Hz
    decoder = MpegDecoder()
    seconds = len(decoded(decoder, (header + body) * 100)) / RATE
    assert decoder._codecs["aac"].sample_rate == 44_100
    assert seconds == pytest.approx(100 * 1024 / 22_050, abs=0.01)


def titles(block, charset=None):
    parts = IcySplitter(4, charset).split(with_titles(b"abcd", 4, {0: block}))
    return [part.text for part in parts if isinstance(part, Title)]


@pytest.mark.parametrize(
    ("sent", "meant"),
    [
        ("StreamTitle='Beyoncé';".encode("latin-1"), "Beyoncé"),
        ("StreamTitle='Beyoncé – 東京';".encode(), "Beyoncé – 東京"),
        (b"StreamTitle='Don&#8217;t &amp; <b>';", "Don’t & <b>"),
        (b"StreamTitle='Don\x92t';", "Don’t"),
        (b"StreamTitle='Guns N' Roses - Don't Cry';StreamUrl='x';", "Guns N' Roses - Don't Cry"),
        (b"StreamTitle='Rockin'; Rollin'';", "Rockin'; Rollin'"),
        (b"StreamTitle='two\r\nlines\x1b[31m';", "two lines"),
        (b"StreamTitle='" + b"x" * 3000 + b"';", "x" * 500),
        (b"StreamTitle=' - ';", None),
    ],
)
def test_titles_come_out_as_they_were_meant(sent, meant):
    assert titles(sent) == [meant]


@pytest.mark.parametrize("encoding", ["cp1251", "utf-8"])
def test_a_station_can_be_given_its_charset_and_still_send_utf_8(encoding):
    assert titles("StreamTitle='Новини';".encode(encoding), "cp1251") == ["Новини"]


@pytest.mark.parametrize("relay", ["latin-1", "sloppy-windows-1252", "entities"])
@pytest.mark.parametrize(
    ("title", "charset"),
    [
        ("Кино – Группа крови", "cp1251"),
        ("Би-2 - Live", "cp1251"),
        ("Ёлка - Її пісня", "cp1251"),
        ("Ελλάδα", "cp1253"),
        ("夜曲 - 周杰伦", "gbk"),
    ],
)
def test_a_charset_that_a_relay_took_for_latin_1(title, charset, relay):
    misread = title.encode(charset).decode(relay.replace("entities", "latin-1"))
    sent = misread.encode("ascii" if relay == "entities" else "utf-8", "xmlcharrefreplace")
    assert titles(b"StreamTitle='" + sent + b"';", charset) == [title]


@pytest.mark.parametrize(
    "title", ["Beyoncé - Déjà Vu", "Ágætis byrjun", "Voyage à Paris", "Hyvää yötä", "Ночь"]
)
def test_a_charset_leaves_alone_what_is_right_in_utf_8_or_was_encoded_twice(title):
    for sent in (title.encode(), title.encode().decode("latin-1").encode()):
        assert titles(b"StreamTitle='" + sent + b"';", "cp1251") == [title]


@given(st.text("абвгдеёжзийклмнопрстуфхцчшщыэюя", min_size=4, max_size=12))
def test_any_russian_word_survives_a_relay(word):
    misread = f"DJ - {word.title()}".encode("cp1251").decode("latin-1")
    assert titles(f"StreamTitle='{misread}';".encode(), "cp1251") == [f"DJ - {word.title()}"]


@pytest.mark.parametrize(("record", "meant"), samples.TITLES.items())
def test_a_playout_systems_record_gives_its_title_or_an_advert(record, meant):
    assert clean_title(record) == meant


@given(
    st.binary(min_size=200, max_size=600),
    st.integers(1, 60),
    st.lists(st.integers(1, 99), min_size=1),
)
def test_any_cut_of_an_icy_stream_gives_its_audio_and_titles_in_order(audio, interval, sizes):
    stream = with_titles(audio, interval, {0: b"StreamTitle='A';", 2: b"StreamTitle='B';"})
    splitter, heard, found = IcySplitter(interval, None), b"", []
    for part in (part for piece in in_blocks(stream, sizes) for part in splitter.split(piece)):
        if isinstance(part, Title):
            found.append((len(heard), part.text))
        else:
            heard += part
    assert heard == audio[: len(audio) // interval * interval]
    assert found == [(interval, "A"), (3 * interval, "B")]


@pytest.mark.parametrize(
    "text",
    [
        "#EXTM3U\r\n#EXTINF:-1,Name\r\nfile:///etc/hostname\r\n\r\n a?x=1&y=2 \r\nhttp://127.0.0.2/b\r\n",
        "[Playlist]\nFile1=concat:a|b\nfile2 = a?x=1&y=2\nTitle2=Name\nFile3=http://127.0.0.2/b\n",
        "<playlist><location>a?x=1&amp;y=2</location><location>http://127.0.0.2/b</location>",
        "; by us\r[playlist]\rFile1=a?x=1&y=2\rFile2=http://127.0.0.2/b",
        "<ASX><location><![CDATA[a?x=1&y=2]]></location><ref href=http://127.0.0.2/b>",
    ],
    ids=["m3u", "pls", "xspf", "sloppy pls", "sloppy markup"],
)
def test_a_playlist_gives_its_http_entries_in_order(text):
    found = playlists.entries(text, "http://127.0.0.1/lists/radio")
    assert found == ["http://127.0.0.1/lists/a?x=1&y=2", "http://127.0.0.2/b"]


fragments = st.sampled_from(
    [
        *'\n:/[]@=,"<>é\0',
        "file",
        "http",
        "[playlist]",
        "File1",
        "#EXTINF",
        "#EXT-X-MAP",
        "9" * 30,
        "#EXT-X-MEDIA-SEQUENCE",
        "#EXT-X-TARGETDURATION",
    ]
)


@given(st.lists(fragments, max_size=40).map("".join))
def test_no_playlist_leads_anywhere_but_to_http(text):
    base = "http://127.0.0.1/"
    with suppress(GenrestreamError):
        for url in (*playlists.entries(text, base), *playlists.variants(text, base)):
            assert split_url(url).scheme in ("http", "https")
        assert all(0 < part.seconds <= 120 for part in playlists.parse_hls(text, base, 0).parts)


def test_credentials_follow_a_link_only_to_the_same_server():
    base = "http://me:secret@127.0.0.1:8000/list"
    assert resolve(base, "http://127.0.0.1:8000/live") == "http://me:secret@127.0.0.1:8000/live"
    assert resolve(base, "http://127.0.0.1:9000/live") == "http://127.0.0.1:9000/live"
    assert resolve(base, "http://127.0.0.1:9000/;") == "http://127.0.0.1:9000/;"
    assert resolve(base, "//127.0.0.2:8000/live") == "http://127.0.0.2:8000/live"
