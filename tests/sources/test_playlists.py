"""Playlists, and the links in them."""

from contextlib import suppress

import pytest
from genrestream import GenrestreamError
from genrestream.common.urls import resolve, split_url
from genrestream.sources.radio import playlists
from hypothesis import given
from hypothesis import strategies as st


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
