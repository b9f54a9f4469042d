"""The titles that stations send."""

import pytest
from genrestream.sources.inlet import Title
from genrestream.sources.radio.titles import IcySplitter, clean_title
from hypothesis import given
from hypothesis import strategies as st

from tests.servers import with_titles
from tests.sources import samples
from tests.support import in_blocks

sizes = st.lists(st.integers(1, 9_000), min_size=1, max_size=4).filter(lambda s: sum(s) > 50)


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


@pytest.mark.parametrize(("milliseconds", "seconds"), [(7_000, 7), (9_999_999, 600)])
def test_an_advert_lasts_as_long_as_stated_but_at_most_ten_minutes(milliseconds, seconds):
    block = b"StreamTitle='';adw_ad='true';durationMilliseconds='%d';" % milliseconds
    parts = IcySplitter(4, None).split(with_titles(b"abcd", 4, {0: block}))
    assert [part for part in parts if isinstance(part, Title)] == [Title(None, seconds)]
