"""Libraries as DJs have them."""

import os
import shutil
import tracemalloc
import unicodedata
from pathlib import Path

import pytest
from genrestream import GenrestreamError
from genrestream.training import corpus as corpora
from genrestream.training.corpus import (
    GenreName,
    LibraryOptions,
    Rename,
    normalise_spelling,
    read_corpora,
)
from genrestream.training.extraction import audio_digest
from genrestream.training.libraries.library import first_genre
from hypothesis import given
from hypothesis import strategies as st

from tests.support import ffmpeg, genrestream, sine, sql, write_wav
from tests.training import libraries as write

WITH_PLAYLISTS = (write.rekordbox, write.traktor, write.apple, write.mixxx)
WRITERS = (*WITH_PLAYLISTS, write.export, write.table)
TRACKS = [  # a file, its tag, its artist and its playlist
    ("Café #1/100% & more.mp3", "Drum & Bass", "Ann", "Peak"),
    ("b.flac", "DnB", "Bo, Jr.", "Peak"),
    ("c.m4a", "Drum &amp; Bass", "Cy", "Peak"),
    ("one/01.opus", "House; Deep House", "Дина", "Warm-up"),
    ("two/01.opus", "(17)", "Ed", "Warm-up"),
    ("f.aiff", "", "Flo", "Warm-up"),
]
GENRES = [*["Drum & Bass"] * 3, "House", "Rock"]


@pytest.fixture(scope="module")
def music(tmp_path_factory):
    folder, tone = tmp_path_factory.mktemp("music"), tmp_path_factory.mktemp("tone") / "a.wav"
    write_wav(tone, sine(440, 1))
    for name, genre, artist, _ in TRACKS:
        (folder / name).parent.mkdir(exist_ok=True)
        tags = ("-metadata", f"genre={genre}", "-metadata", f"artist={artist}")
        ffmpeg("-i", tone, *tags, folder / name)
    return folder


def rows_in(folder):
    return [(f"{folder}/{name}", *rest) for name, *rest in TRACKS]


def read(*paths, **choices):
    return read_corpora(paths, LibraryOptions(**choices))


def labelled(corpus):
    return {track.path: (track.label, track.artist) for track in corpus.tracks}


def expected(music, labels=GENRES):
    return {music / t[0]: (label, t[2]) for t, label in zip(TRACKS, labels, strict=False)}


@pytest.mark.parametrize("writer", WRITERS)
def test_a_library_gives_its_tags_and_is_left_as_it_was(music, tmp_path, writer):
    writer(file := tmp_path / "library", rows_in(music))
    before = file.read_bytes()
    corpus = read(file)
    assert labelled(corpus) == expected(music)
    assert (corpus.missing, corpus.unlabelled) == ([], [music / "f.aiff"])
    assert corpus.spellings[GenreName("Drum & Bass")] == {"Drum & Bass": 2, "DnB": 1}
    assert (file.read_bytes(), [*tmp_path.iterdir()]) == (before, [file])


@pytest.mark.parametrize("writer", WITH_PLAYLISTS)
def test_playlists_name_the_genres_by_choice(music, tmp_path, writer):
    writer(file := tmp_path / "library", rows_in(music))
    assert labelled(read(file, labels="playlists")) == expected(music, [t[3] for t in TRACKS])


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("old", ["C:/Users/DJ/MUSIC", "/Users/dj/Music"])
def test_a_library_from_another_machine_is_pointed_at_its_folder(music, tmp_path, writer, old):
    rows = [(unicodedata.normalize("NFD", path), *rest) for path, *rest in rows_in(old)]
    writer(file := tmp_path / "library", [*rows, (f"{old}/three/01.opus", "Polka", "", "Peak")])
    assert len(read(file).missing) == 7
    corpus = read(file, folder=music)
    assert labelled(corpus) == expected(music)
    assert corpus.missing == [Path(f"{old}/three/01.opus")]


def test_a_file_of_the_same_name_in_another_album_is_not_taken_for_a_missing_one(music, tmp_path):
    rows = [(f"/old/{album}/100% & more.mp3", album, "", "") for album in ("Other", "Café #1")]
    write.table(tmp_path / "list", rows)
    assert [track.label for track in read(tmp_path / "list", folder=music).tracks] == ["Café #1"]


def test_crates_give_their_files_tags_or_their_own_names(music, tmp_path):
    peak, warm_up = rows_in(music)[:3], rows_in(music)[3:]
    lines = (f"#EXTINF:1,x\r\n{os.path.relpath(p, tmp_path)}\r\n" for p, *_ in peak)
    (tmp_path / "Peak.m3u8").write_text(
        "#EXTM3U\r\n" + "".join(lines).replace("/", "\\"), "utf-8-sig"
    )
    lines = [Path(path).as_uri() for path, *_ in warm_up]
    (tmp_path / "Warm-up.M3U").write_text("\n".join([*lines, "http://127.0.0.1/live"]))
    for paths in (sorted(tmp_path.iterdir()), [tmp_path]):
        assert [track.label for track in read(*paths).tracks] == GENRES
        assert [t.label for t in read(*paths, labels="playlists").tracks] == [t[3] for t in TRACKS]


def test_a_crate_from_windows_or_a_mac_finds_names_with_accents(music, tmp_path):
    path = str(music / TRACKS[0][0])
    for content in (path.encode("cp1252"), unicodedata.normalize("NFD", path).encode()):
        (tmp_path / "a.m3u").write_bytes(content)
        assert [str(track.path) for track in read(tmp_path / "a.m3u").tracks] == [path]


def test_playlists_of_one_name_are_told_apart_by_their_folders(music, tmp_path):
    write.rekordbox(file := tmp_path / "r.xml", rows_in(music))
    second = '</NODE><NODE Type="0" Name="Other"><NODE Name="Peak"'
    file.write_text(file.read_text("utf-8").replace('<NODE Name="Warm-up"', second), "utf-8")
    assert {t.label for t in read(file, labels="playlists").tracks} == {"Sets/Peak", "Other/Peak"}


def test_untagged_files_take_the_name_of_their_crate_or_folder(music, tmp_path):
    (tmp_path / "Amapiano.m3u").write_text(str(music / "f.aiff"))
    (tmp_path / "Gqom").mkdir()
    shutil.copy(music / "f.aiff", tmp_path / "Gqom")
    corpus = read(tmp_path / "Amapiano.m3u", tmp_path / "Gqom")
    assert [track.label for track in corpus.tracks] == ["Amapiano", "Gqom"]


@pytest.mark.parametrize("layout", ["{n}{suffix}", "{artist} - Album/Disc 1/{n}{suffix}"])
def test_a_flat_folder_and_one_of_albums_give_their_tags(music, tmp_path, layout):
    for n, (name, _, artist, _) in enumerate(TRACKS):
        file = tmp_path / layout.format(n=n, artist=artist, suffix=Path(name).suffix)
        file.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(music / name, file)
    assert sorted(track.label for track in read(tmp_path).tracks) == GENRES


def test_folders_of_genres_outrank_tags_unless_told(music):
    assert {track.label for track in read(music).tracks} == {"Café #1", "one", "two"}
    assert labelled(read(music, labels="tags")) == expected(music)


@pytest.mark.parametrize(
    "spellings",
    [
        ("Drum & Bass", "DnB", "drum'n'bass", "D&B", "Drum and Bass", "drum n bass", "D'n'B"),
        ("Hip-Hop", "hip hop", "HipHop", "Hip-Hop/Rap"),
        ("R&B", "RnB", "R 'n' B", "Rhythm & Blues"),
        ("Forró", "forro", "FORRÓ"),
    ],
)
def test_spellings_of_one_genre_are_merged(spellings):
    assert len({*map(normalise_spelling, spellings)}) == 1


def test_other_genres_are_not():
    names = (
        "House",
        "Deep House",
        "Tech House",
        "80s",
        "90s",
        "ポップ",
        "ボップ",
        "рок",
        "🔥",
        "🎹",
    )
    assert len({*map(normalise_spelling, names)}) == len(names)


@pytest.mark.parametrize(
    ("renames", "names"),
    [
        (["DnB=DnB"], ["Drum & Bass", "DnB", "Drum & Bass", "House", "Rock"]),
        (["dnb=Jungle", "Rock="], ["Jungle", "Jungle", "Jungle", "House"]),
        (["d*=house: broken", "*=House"], [*["House: broken"] * 3, "House", "House"]),
    ],
)
def test_the_user_overrules(music, renames, names):
    tracks = read(music, labels="tags", renames=[*map(Rename.parse, renames)]).tracks
    found = {track.path: str(GenreName(track.label, track.style)) for track in tracks}
    assert found == {path: name for path, (name, _) in expected(music, names).items()}


def test_a_mistyped_rename_is_refused(music):
    with pytest.raises(GenrestreamError, match="no genre is spelt 'Huose'"):
        read(music, labels="tags", renames=[Rename.parse("Huose=Techno")])


def test_tags_take_the_names_of_a_model_that_is_extended(music):
    known = [GenreName("electronic"), GenreName("rock"), GenreName("electronic", "drum and bass")]
    tracks = read(music, labels="tags", known=known).tracks
    assert {GenreName(t.label, t.style) for t in tracks} == {*known[1:], GenreName("House")}


def test_a_track_in_two_playlists_is_left_out_until_one_is(music, tmp_path):
    (tmp_path / "All.m3u").write_text("\n".join(path for path, *_ in rows_in(music)))
    (tmp_path / "Peak.m3u").write_text(str(music / "b.flac"))
    assert read(tmp_path, labels="playlists").disputed == {music / "b.flac": ["All", "Peak"]}
    corpus = read(tmp_path, labels="playlists", renames=[Rename.parse("All=")])
    assert [(t.path, t.label) for t in corpus.tracks] == [(music / "b.flac", "Peak")]


def test_a_long_tail_and_a_surplus_are_left_out(monkeypatch):
    monkeypatch.setattr(corpora, "MOST_GENRES", 3)
    monkeypatch.setattr(corpora, "MOST_TRACKS", 31)
    sizes = {"huge": 100, "large": 10, "small": 6, "rare": 4, "known": 1}
    tracks = [corpora.Track(Path(f"{g}{n}"), g) for g, size in sizes.items() for n in range(size)]
    (corpus := corpora.Corpus(tracks)).trim(["known"])
    assert (corpus.too_few, corpus.too_many, corpus.surplus) == ({"rare": 4}, {"small": 6}, 80)
    assert [t.label for t in corpus.tracks] == ["huge"] * 20 + ["large"] * 10 + ["known"]


LAUGHS = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"<DJ_PLAYLISTS><COLLECTION><TRACK Loc", "damaged or cut short"),
        (b"<NML>" + b"<NODE>" * 100_000, "nested more than 100"),
        (f'<!DOCTYPE a [<!ENTITY e0 "a">{LAUGHS}]><plist>&e10;</plist>'.encode(), "entities"),
        (b'<?xml version="1.0" encoding="what"?><NML/>', "damaged"),
        (b"<html></html>", "not from rekordbox"),
        (b"<plist><array/></plist>", "lists no tracks"),
        (b"SQLite format 3\0" + bytes(5_000), "is not Mixxx's library"),
        (200_000_001, "over 200,000,000 bytes"),
        (b"path,label\n" + b"a,b\n" * 300_000, "more than 200,000"),
        ("#\tTrack Title\tGenre\n1\ta\tb".encode("utf-16"), "`Location` and `Genre`"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_damaged_huge_or_nested_library_is_refused(tmp_path, content, words):
    with (tmp_path / "library").open("wb") as file:
        file.truncate(content) if isinstance(content, int) else file.write(content)
    with pytest.raises(GenrestreamError, match=words):
        read(tmp_path / "library")


def test_a_database_that_never_ends_is_refused(tmp_path):
    sql(tmp_path / "db", "CREATE TABLE track_locations AS SELECT 1 AS id, '' AS location")
    sql(
        tmp_path / "db",
        "CREATE VIEW library (id, location, genre, artist, mixxx_deleted) AS WITH n (i) AS "
        "(SELECT 1 UNION ALL SELECT i FROM n) SELECT i, i, i, i, i FROM n",
    )
    with pytest.raises(GenrestreamError, match="is not Mixxx's library"):
        read(tmp_path / "db")


@pytest.mark.parametrize("writer", WRITERS)
@given(st.data())
def test_any_damage_gives_tracks_or_a_refusal(music, tmp_path_factory, writer, data):
    writer(file := tmp_path_factory.mktemp("damaged") / "library", rows_in(music))
    whole = file.read_bytes()
    start, length = data.draw(st.integers(0, len(whole))), data.draw(st.integers(0, 40))
    file.write_bytes(whole[:start] + data.draw(st.binary(max_size=8)) + whole[start + length :])
    try:
        assert all(track.path.exists() and track.label for track in read(file).tracks)
    except GenrestreamError as error:
        assert str(file) in str(error)


@pytest.mark.parametrize("name", [name for name, *_ in TRACKS[:4]] + ["f.aiff"])
def test_a_track_is_known_again_after_retagging_and_not_after_editing(music, tmp_path, name):
    retagged, edited = (tmp_path / f"{stem}{Path(name).suffix}" for stem in "ab")
    tags = ("-metadata", f"comment={'x' * 5_000}", "-metadata", "genre=Polka")
    old_kind = ("-write_id3v1", 1) * name.endswith("mp3")
    ffmpeg("-i", music / name, "-c", "copy", *tags, *old_kind, retagged)
    ffmpeg("-i", music / name, "-af", "volume=0.9", edited)
    assert audio_digest(music / name) == audio_digest(retagged) != audio_digest(edited)


def test_list_shows_what_was_merged_and_left_out(music, tmp_path):
    write.rekordbox(tmp_path / "r.xml", [*rows_in(music), ("/gone.mp3", "House", "", "")])
    shown = genrestream("train", tmp_path / "r.xml", "--list", "--extend", "default").stdout
    lines = [" ".join(line.split()) for line in shown.splitlines()]
    assert "rock 1 known Rock" in lines
    assert "electronic 4 known Drum & Bass | DnB (3, as its style drum and bass)" in lines
    assert lines[lines.index("Missing, and left out (1):") + 1] == "/gone.mp3"


@pytest.mark.parametrize("writer", [write.rekordbox, write.traktor, write.apple])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("stray", ["\x04", "\0", "\ufffe", "&#4;", "&#x1B;", "&#0;", "&#55357;"])
def test_a_character_that_xml_forbids_is_dropped(music, tmp_path, writer, encoding, stray):
    writer(file := tmp_path / "library", rows_in(music))
    text = file.read_text("utf-8").replace("UTF-8", encoding.removesuffix("-sig"))
    file.write_text(
        text.replace("Ann", f"A{stray}&#110;&#x6E;").replace("DnB", f"DnB{stray}"), encoding
    )
    assert labelled(read(file)) == expected(music)


@pytest.mark.parametrize("offset", range(-6, 2))
def test_a_forbidden_character_is_dropped_wherever_a_large_file_has_it(music, tmp_path, offset):
    write.rekordbox(file := tmp_path / "library", rows_in(music))
    before, after = file.read_bytes().split(b"<COLLECTION>")
    start = (before + b"<COLLECTION>").ljust(1_000_000 + offset)
    file.write_bytes(start + b"&#x04;" + after)
    assert labelled(read(file)) == expected(music)


def test_a_playlist_from_vlc_finds_escaped_names_and_real_ones_with_a_percent_sign(tmp_path):
    entries = {
        "My%20Music/Caf%C3%A9%20%231.mp3": "My Music/Café #1.mp3",
        "100%25%20sure.mp3": "100% sure.mp3",
        "as%20downloaded.mp3": "as%20downloaded.mp3",
        "escaped%2520twice.mp3": "escaped%20twice.mp3",
        "50%de%.mp3": "50%de%.mp3",
    }
    (folder := tmp_path / "a%20b").joinpath("My Music").mkdir(parents=True)
    for name in entries.values():
        (folder / name).touch()
    for playlist in (folder / "Set.m3u8", tmp_path / "Moved.m3u8"):
        playlist.write_text("\n".join(["#EXTM3U", *entries]))
    files = [folder / name for name in entries.values()]
    assert [track.path for track in read(folder / "Set.m3u8").tracks] == files
    assert [track.path for track in read(tmp_path / "Moved.m3u8", folder=folder).tracks] == files


@pytest.mark.parametrize(
    "words",
    [
        ("Artista", "Genere", "Posizione"),
        ("Interpret", "Genre", "Speicherort"),
        ("Artiste", "Genre", "Emplacement"),
        ("Artista", "Género", "Ubicación"),
        ("Artiest", "Genre", "Locatie"),
        ("Исполнитель", "Жанр", "Расположение"),
        ("アーティスト", "ジャンル", "場所"),
    ],
    ids=lambda words: words[2],
)
def test_a_text_export_is_read_in_any_language(music, tmp_path, words):
    artist, genre, location = words
    lines = [f"#\tTitolo\t{artist}\tLabel\t{genre}\tNome file\t{location}\tBPM"] + [
        f'{n}\t"Open quote\t{artist}\tA Company\t{genre}\t{Path(path).name}\t{path}\t124'
        for n, (path, genre, artist, _) in enumerate(rows_in(music))
    ]
    (tmp_path / "Set.txt").write_text("\r\n".join(lines), "utf-16")
    assert labelled(read(tmp_path / "Set.txt")) == expected(music)


@pytest.mark.parametrize("header", ["Track Title\tLabel\tLocation", "Titel\tLabel\tSpeicherort"])
def test_a_record_company_is_not_taken_for_a_genre(tmp_path, header):
    (tmp_path / "Set.txt").write_text(f"#\t{header}\n1\tOne\tA Company\t/a.mp3", "utf-16")
    with pytest.raises(GenrestreamError, match="`Location` and `Genre`"):
        read(tmp_path / "Set.txt")


@pytest.mark.parametrize("writer", [write.rekordbox, write.apple, write.export, write.playlist])
@pytest.mark.parametrize(
    "location",
    [
        "file://localhostapple-music:tracks:1",
        "file://localhost/tidal:tracks:1",
        "file://localhost/v4/catalog/tracks/1/",
        "spotify:track:a1",
        "netsearch://dz1",
        "HTTP://127.0.0.1/live.mp3",
    ],
)
def test_a_streamed_track_is_no_missing_file(music, tmp_path, writer, location):
    file = tmp_path / ("library.m3u" if writer is write.playlist else "library")
    writer(file, [*rows_in(music), ("/streamed", "Pop", "", "Peak")])
    encoding = "utf-16" if writer is write.export else "utf-8"
    text = file.read_text(encoding).replace("file://localhost/streamed", "/streamed")
    file.write_text(text.replace("/streamed", location), encoding)
    corpus = read(file)
    assert (labelled(corpus), corpus.missing) == (expected(music), [])


def test_a_file_with_a_colon_in_its_name_is_not_streamed(tmp_path):
    (file := tmp_path / "Re:Mix.mp3").touch()
    (tmp_path / "Set.m3u").write_text(file.name)
    assert [track.path for track in read(tmp_path / "Set.m3u").tracks] == [file]


@pytest.mark.parametrize(
    "tag", ["Other", "(12)", "(255)", "misc.", "Unclassifiable", "Sonstige", "www.mp3.example"]
)
def test_a_catch_all_is_no_genre_unless_it_is_asked_for(music, tmp_path, tag):
    write.table(file := tmp_path / "list", [(music / "b.flac", tag, "", "")])
    assert (read(file).tracks, read(file).unlabelled) == ([], [music / "b.flac"])
    name = first_genre(tag)
    for choices in ({"renames": [Rename.parse(f"{name}={name}")]}, {"known": [GenreName(name)]}):
        assert [track.label for track in read(file, **choices).tracks] == [name]


HUGE = 20_000_000
OVERSIZED = {
    "cells.csv": (lambda: b"ab," * (HUGE // 3), "line 1: the row has over 100,000"),
    "late.csv": (lambda: b"path,label\n" + b"a,b\n" * 300 + b"," * HUGE, "line 302: the row"),
    "quoted.csv": (lambda: b"path,label\n" + (b'"\n"' + b"," * 997) * (HUGE // 1000), "the row"),
    "line.m3u": (lambda: b"a/" * (HUGE // 2), "over 4,096 characters"),
    "deep.m3u": (lambda: (b"a/" * 999 + b"a\n") * (HUGE // 2000), "100 folders"),
    "text.xml": (lambda: b"<plist><string>" + b"ab " * (HUGE // 3), "over 1,000,000 bytes"),
    "attributes.xml": (
        lambda: b"<NML " + b"".join(b'a%d="" ' % n for n in range(HUGE // 50)) + b"/>",
        "over 1,000,000 bytes",
    ),
    "names.xml": (
        lambda: b"<NML>" + b"".join(b"<a%d/>" % n for n in range(HUGE // 50)) + b"</NML>",
        "over 1,000 kinds",
    ),
    "defaults.xml": (lambda: b'<!DOCTYPE NML [<!ATTLIST a b CDATA "c">]><NML/>', "attributes"),
}


@pytest.mark.parametrize("name", OVERSIZED)
def test_an_endless_line_is_refused_in_little_memory(tmp_path, monkeypatch, name):
    monkeypatch.setattr("genrestream.training.libraries.library.LARGEST_BYTES", HUGE + 9_999)
    content, words = OVERSIZED[name]
    (tmp_path / name).write_bytes(content())
    tracemalloc.start()
    try:
        with pytest.raises(GenrestreamError, match=words):
            read(tmp_path / name)
        assert tracemalloc.get_traced_memory()[1] < 4 * HUGE
    finally:
        tracemalloc.stop()


def test_a_small_database_with_huge_values_is_refused(tmp_path):
    write.mixxx(tmp_path / "db", [("/a.mp3", "ab " * 1_000_000, "", "Peak")])
    with pytest.raises(GenrestreamError, match="too big"):
        read(tmp_path / "db")
