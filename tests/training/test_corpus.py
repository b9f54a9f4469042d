import csv
import io
import os
import unicodedata

import pytest
from genrestream import GenrestreamError
from genrestream.training.corpus import LibraryOptions, Track, read_corpora
from genrestream.training.libraries import read_library
from hypothesis import given
from hypothesis import strategies as st

CLEAN = 'path,label,artist\nhouse/a.mp3,deep house,Ann\ndnb/b.mp3,drum & bass,"Bo, Jr."\n'


def read(folder, text):
    (folder / "list.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    for name in ("house/a.mp3", "dnb/b.mp3", "0.mp3", "1.mp3", "2.mp3", "3.mp3"):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).touch()
    return read_corpora([folder / "list.csv"], LibraryOptions()).tracks


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("/", "\\"),
        "My crates,,\n\n" + CLEAN.replace("\n", "\n,,\n\n"),
        "sep=;\nArtist; LABEL ;Path;BPM\nAnn;deep  house;house/a.mp3;1,5\n"
        "Bo, Jr.;drum & bass;dnb/b.mp3\n",
        "File\tGenre\tArtist\nhouse/a.mp3\tdeep house\tAnn\ndnb/b.mp3\tdrum & bass\tBo, Jr.",
        CLEAN + CLEAN.replace("deep house", "Deep House"),
        CLEAN.replace("artist", "artist,style,era").replace("Ann", "Ann,N/A,?"),
    ],
    ids=["clean", "excel", "mac", "backslashes", "title", "semicolons", "tabs", "twice", "n/a"],
)
def test_a_list_as_people_save_it(tmp_path, text):
    assert read(tmp_path, text) == [
        Track(tmp_path / "house/a.mp3", "deep house", "Ann"),
        Track(tmp_path / "dnb/b.mp3", "drum & bass", "Bo, Jr."),
    ]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "is empty"),
        ("a.mp3,house\n", "no header"),
        ("path,label\n", "lists no tracks"),
        ("Title\npath,label\na.mp3,house\nb.mp3,\n", "line 4: no label"),
        ('path,label\na.mp3,"house\nb.mp3,techno\n', "quotes"),
        ("path,label\nOne, Two.mp3,house\n", "line 2: more cells"),
        ("path,label\né.mp3,house".encode("cp1252"), "CSV UTF-8"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_an_ambiguous_list_is_explained(tmp_path, text, words):
    with pytest.raises(GenrestreamError, match=words):
        read(tmp_path, text)


@given(
    st.lists(st.text("ab ,;\"'é\t", min_size=1).map(lambda s: f"a{s}b"), min_size=1, max_size=4),
    st.sampled_from(",;\t"),
)
def test_whatever_a_spreadsheet_writes_is_read_back(tmp_path_factory, artists, separator):
    text = io.StringIO()
    rows = [(f"{n}.mp3", "house", artist) for n, artist in enumerate(artists)]
    csv.writer(text, delimiter=separator).writerows([("path", "label", "artist"), *rows])
    tracks = read(tmp_path_factory.mktemp("list"), text.getvalue())
    assert [track.artist for track in tracks] == artists


@pytest.mark.parametrize("name", ["рок".encode("cp1251"), b"rock\x01", b" "])
def test_a_folder_whose_name_cannot_be_shown_is_refused(tmp_path, name):
    (genre := tmp_path / os.fsdecode(name)).mkdir()
    (genre / "a.mp3").touch()
    with pytest.raises(GenrestreamError, match=r"not UTF-8.*rename it") as refusal:
        read_library(tmp_path, None, print)
    assert repr(name)[1:] in str(refusal.value)


@pytest.mark.parametrize("links", [1, 1_100])
def test_links_that_run_in_a_circle_are_missing_files(tmp_path, links):
    for n in range(links):
        (tmp_path / f"{n}.mp3").symlink_to(f"{(n + 1) % links}.mp3")
    (tmp_path / "list.csv").write_text("path,label\n0.mp3,house")
    assert read_corpora([tmp_path / "list.csv"], LibraryOptions()).missing == [tmp_path / "0.mp3"]


def test_a_real_folder(tmp_path):
    label = unicodedata.normalize("NFD", "Forró")  # as macOS spells it
    audio = [f"{label}/...Album/Disc 1/01.MP3", f"{label}/b.flac", "house/a.m4a"]
    other = ["house/cover.jpg", "house/.DS_Store", "house/._a.m4a", "__MACOSX/house/a.m4a", "x.mp3"]
    for name in audio + other:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "house/loop").symlink_to(tmp_path)
    found = [
        (str(track.path.relative_to(tmp_path)), track.label)
        for track in read_corpora([tmp_path], LibraryOptions()).tracks
    ]
    assert sorted(found) == sorted(zip(audio, ["Forró", "Forró", "house"], strict=True))
