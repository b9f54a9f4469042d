"""The log agrees with a running order of whole songs, which no bundled model has heard."""

import csv
from itertools import pairwise

import numpy as np
import pytest
from genrestream import Tagger
from genrestream.audio.decoding import read_file
from genrestream.model.genre_model import Model
from genrestream.tagging import classify
from genrestream.tagging.analysis import Analysis

from tests.support import RATE, in_blocks, whole_songs
from tests.tagging.test_tagger import tag


@pytest.fixture(scope="module")
def songs(corpus):
    return whole_songs(corpus)


@pytest.fixture(scope="module")
def talk(corpus):
    with (corpus / "extra.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["set"] == "gtzan-speech"]
    return [read_file(corpus / row["path"]) for row in rows[:4]]


def starts_of(parts):
    return np.cumsum([0, *map(len, parts[:-1])]) / RATE


def found(starts, segments, within_s=3):
    return [any(abs(s.start - start) <= within_s for s in segments) for start in starts]


def test_songs_and_links_without_titles_are_rows_of_their_own(songs, talk):
    parts = [*songs[:2], talk[0][: 9 * RATE], *songs[2:5], talk[1], *songs[5:]]
    _, segments = tag(*parts)
    assert sum(found(starts_of(parts), segments)) >= len(parts) - 1
    assert len(segments) <= len(parts) + 3
    links = [s.end - s.start for s in segments if s.state == "speech"]
    assert links == pytest.approx([9, 30], abs=4)


def test_a_jingle_between_two_songs_is_mostly_part_of_neither(songs, clip):
    genres = ("metal", "disco", "jazz", "reggae", "country", "blues")
    fade = np.minimum(np.linspace(7, 0, 7 * RATE, dtype=np.float32), 1)
    jingles = [read_file(clip(genre))[: 7 * RATE] * fade for genre in genres]
    parts = [part for pair in zip(songs, jingles, strict=False) for part in pair] + songs[-1:]
    _, segments = tag(*(0.1 * part / part.std() for part in parts))
    edges = np.reshape(found(starts_of(parts)[1:], segments, within_s=2), (-1, 2))
    assert edges.all(axis=1).sum() >= 4


@pytest.mark.parametrize("late_s", [0, 12])
def test_a_late_title_names_its_song_and_does_not_move_its_start(songs, late_s):
    audio, edges = np.concatenate(songs[:3]), starts_of(songs[:3])
    pieces = np.split(audio, ((edges[1:] + late_s) * RATE).astype(int))
    _, segments = tag(*(part for pair in zip("ABC", pieces, strict=True) for part in pair))
    assert [s.title for s in segments] == list("ABC")
    assert [s.start for s in segments] == pytest.approx(edges, abs=3)


@pytest.mark.parametrize("slogan", ["Radio One", "Radio One - All the hits"])
@pytest.mark.parametrize("at_s", [30, 60, 90])
def test_a_slogan_for_20_s_in_mid_song_leaves_one_segment(songs, at_s, slogan):
    whole = [song for song in songs if len(tag("A - Song", song)[1]) == 1]
    assert len(whole) >= 5
    for song in whole:
        before, under, after = np.split(song, [at_s * RATE, (at_s + 20) * RATE])
        _, segments = tag("A - Song", before, slogan, under, "A - Song", after)
        assert [s.title for s in segments] == ["A - Song"]


@pytest.mark.parametrize(
    "titles",
    [
        [(0, "A - Song"), (60, "Radio - The best mix"), (80, None)],
        [(10, "A - Song")],
        [(0, "Radio"), (15, "A - Song")],
        [(0, "A - Song"), (30, "   ")],
        [(at, f"Now playing {at}") for at in range(0, 110, 5)],
    ],
    ids=["slogan, blank", "late", "slogan first", "spaces", "scrolling"],
)
def test_titles_that_name_no_new_track_leave_a_song_whole(songs, titles):
    for song in songs[:3]:
        pieces = np.split(song[: 110 * RATE], [at * RATE for at, _ in titles])
        tagger = Tagger("light")
        events = tagger.feed(pieces[0])
        for (_, title), piece in zip(titles, pieces[1:], strict=True):
            events += tagger.set_title(title) + tagger.feed(piece)
        (segment,) = [event for event in events if event.type == "segment"] + tagger.flush()
        assert segment.title == "A - Song" or len(titles) > 3


def test_no_open_segment_is_empty(songs):
    tagger = Tagger("light")
    tagger.feed(songs[0][: 30 * RATE])
    tagger.set_advert(True)
    tagger.feed(songs[0][:100])
    assert tagger.open_segment is None


def test_a_segment_is_sent_within_a_minute_of_its_end(songs, talk):
    tagger, waits = Tagger("light"), []
    for block in in_blocks(np.concatenate([songs[0], talk[0], songs[1], songs[2]]), [RATE // 2]):
        waits += [tagger.position - e.end for e in tagger.feed(block) if e.type == "segment"]
    assert len(waits) == 3 and max(waits) <= 60


def test_the_open_segment_is_the_one_that_is_sent_later(songs):
    tagger = Tagger("light")
    tagger.feed(np.concatenate([songs[0], songs[1][: 40 * RATE]]))
    unfinished, boundary = tagger.open_segment, tagger.tentative_boundary
    (segment,) = [e for e in tagger.feed(songs[1][40 * RATE : 70 * RATE]) if e.type == "segment"]
    assert (unfinished.id, unfinished.genre, unfinished.bpm) == (
        segment.id,
        segment.genre,
        segment.bpm,
    )
    assert abs((boundary - segment.ended).total_seconds()) <= 2


def test_a_file_and_its_segment_have_one_tempo_and_key_and_a_range_only_doubles_or_halves(songs):
    model = Model.load("light")
    for song in songs[:3]:
        answer, row = (
            classify([song], Analysis(model)),
            max(tag(song)[1], key=lambda s: s.end - s.start),
        )
        assert (row.bpm, row.key) == (pytest.approx(answer.bpm, abs=0.2), answer.key)
        for low, high in ((70, 140), (100, 200), (120, 130)):
            bpm = classify([song], Analysis(model, bpm_range=(low, high))).bpm
            assert np.log2(bpm / answer.bpm) == pytest.approx(
                round(np.log2(bpm / answer.bpm)), abs=0.002
            )
            assert low <= bpm <= high or high < 2 * low


def test_drum_and_bass_is_not_counted_at_half_its_tempo(corpus):
    audio = read_file(corpus / "ishkur/260937f1.opus")
    answer = classify([audio], Analysis(Model.load("light")))
    predictions, (segment,) = tag(np.tile(audio, 5))
    assert (answer.style, answer.style_sure) == ("drum and bass", True)
    assert [answer.bpm, segment.bpm, predictions[-1].bpm] == pytest.approx([170] * 3, abs=1.5)


def test_the_tempo_never_vanishes_in_a_song(songs):
    for song in songs:
        bpms = [p.bpm for p in tag(song)[0]]
        assert bpms[-1] and not any(a and not b for a, b in pairwise(bpms))
