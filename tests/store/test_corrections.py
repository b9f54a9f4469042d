"""The owner's corrections, and how they carry over to later plays of a song."""

import json
import time
from contextlib import closing
from datetime import UTC, datetime

import numpy as np
import pytest
from genrestream import Tagger
from genrestream.audio.conversion import Converter
from genrestream.audio.decoding import read_file
from genrestream.events import long_label
from genrestream.store import corrections, deleting, saving
from genrestream.store.clips import Clips
from genrestream.store.corrections import OwnerLabel
from genrestream.store.history import History
from genrestream.store.records import Clip, ModelName, RecordBatch
from genrestream.store.reports import pack_days
from genrestream.store.rows import rows_between
from genrestream.training.augmentation import on_the_air

from tests.store.histories import at, history_of, version_2
from tests.support import RATE, genrestream, sql

SONG, SLOGAN = "A Band - A Song", "Hit Radio - Only the best"
START, BLUES = "2026-01-05T10:00Z", OwnerLabel("music", "blues")
ALWAYS = (0, 2e9)


def correct(store, ids, label=BLUES):
    with History.changing(store) as history:
        return corrections.correct(history, ids, label)


def labels(store, source="fm"):
    with History.reading(store) as history:
        return [long_label(row) for row in rows_between(history, source, *ALWAYS)]


def ask(store, *options):
    question = ("history", "--file", store, "--since", "2026-01-01", "--json", *options)
    return [json.loads(line) for line in genrestream(*question).stdout.splitlines()]


@pytest.fixture
def plays(tmp_path):
    store = history_of(
        tmp_path / "h",
        ("fm", "2026-01-04T10:00Z", 3, "rock?", SONG),
        ("fm", START, 3, "rock?", SONG),
        ("fm", None, 1, "speech", SONG),
        ("fm", "2026-01-06T10:00Z", 4, "country", SONG),
        ("am", "2026-01-07T10:00Z", 3, "rock?", SONG.upper()),
    )
    with History.changing(store) as history:
        pack_days(history, time.time(), 60)
    return store


def test_later_plays_take_a_correction_and_undo_brings_all_back(plays):
    rows, before = sql(plays, "SELECT * FROM segments"), ask(plays)
    change = correct(plays, ["s1"])
    assert (labels(plays), labels(plays, "am")) == (
        ["unsure", "blues", "speech", "blues"],
        ["blues"],
    )
    am, fm = ask(plays)
    assert (am["shares"]["blues"]["seconds"], fm["shares"]["blues"]["seconds"]) == (180, 420)
    said = [(row["corrected"], row["original"]) for row in fm["segments"]]
    assert said == [(None, None), ("owner", "unsure (rock?)"), (None, None), ("song", "country")]
    assert sql(plays, "SELECT * FROM segments") == rows
    with History.changing(plays) as history:
        pack_days(history, time.time(), 60)
        assert corrections.undo(history, change) == 1
    assert [line["shares"] for line in ask(plays)] == [line["shares"] for line in before]


def test_the_newest_word_holds_and_a_segments_own_beats_its_songs(plays):
    correct(plays, ["s3"], OwnerLabel("music", "electronic", "house"))
    correct(plays, ["s0"])
    assert labels(plays) == ["blues", "blues", "speech", "electronic (house)"]
    correct(plays, ["s0"], OwnerLabel("speech"))
    assert labels(plays)[:2] == ["speech", "unsure"]
    correct(plays, ["s1"], None)
    assert labels(plays)[1] == "rock"


@pytest.mark.parametrize(
    "rows",
    [
        [(4, genre, SLOGAN) for genre in ("pop?", "pop?", "pop?", "pop?")],
        [(3, genre, SLOGAN) for genre in ("pop", "rock", "jazz")],
        [(3, "pop?", SLOGAN), (3, "rock", SONG), (3, "pop?", SLOGAN, 0.4, "another song")],
        [(1, "pop?", SLOGAN), (5, "speech", SLOGAN), (60, "jazz", None), (1, "pop?", SLOGAN)],
        [
            (3, "pop?", "Hits - www.radio.example"),
            (60, "jazz", None),
            (3, "pop?", "Hits - www.radio.example"),
        ],
    ],
    ids=["all along", "over any genre", "between songs", "over talk", "an address"],
)
def test_a_slogan_is_not_a_song(tmp_path, rows):
    store = history_of(
        tmp_path / "h", *[("fm", None if n else START, *r) for n, r in enumerate(rows)]
    )
    before = labels(store)
    correct(store, ["s0"])
    assert labels(store) == ["blues", *before[1:]]
    assert [line["title"] for line in ask(store, "--titles")] in ([], [SONG])


def test_a_slogan_that_shows_itself_only_later_takes_nothing(tmp_path):
    store = history_of(tmp_path / "h", ("fm", START, 3, "pop?", SLOGAN))
    correct(store, ["s0"])
    history_of(store, *[("fm", at(START) + 240 * n, 4, "pop", SLOGAN) for n in range(1, 5)])
    assert labels(store) == ["blues", *4 * ["pop"]]


def teaching(store):
    with History.reading(store) as history:
        return [(example.genre, example.song) for example in corrections.teaching_examples(history)]


def broadcast(store, source, start, title, audio):
    """Store what a daemon would, and return the id of the longest segment."""
    tagger = Tagger("light", source=source)
    tagger.set_title(title)
    end = datetime.fromtimestamp(start + len(audio) / RATE, UTC)
    segments = [e for e in tagger.feed(audio, time=end) + tagger.flush() if e.type == "segment"]
    with closing(History.writer(store)) as opened:
        saving.save_batch(
            opened, RecordBatch({s.id: (s, ModelName("light", "")) for s in segments})
        )
    return max(segments, key=lambda s: s.end - s.start).id


@pytest.mark.parametrize("title", [SONG, "Unknown - Unknown", "Radio Nova - Nachtprogramm"])
def test_a_correction_passes_only_to_plays_that_sound_the_same(tmp_path, gtzan, title):
    store, rng = tmp_path / "h", np.random.default_rng(0)
    song, *others = (np.tile(read_file(c.path), 2) for c in gtzan("valid", genre="disco")[:9])
    first = broadcast(store, "fm", at(START), title, song)
    replays = [on_the_air(song, rng)[5 * RATE :], Converter(RATE * 102 // 100).convert(song)]
    for day, audio in enumerate(replays if title == SONG else [], 1):
        broadcast(store, "replays", at(START) + day * 86_400, title, audio)
    for day, audio in enumerate(others[: 1 if title == SONG else None], 3):
        broadcast(store, "others", at(START) + day * 86_400, title, audio)
    correct(store, [first], OwnerLabel("music", "polka"))
    assert "polka" not in labels(store, "others")
    assert labels(store, "replays") == ["polka", "polka"] * (title == SONG)
    assert [line["title"] for line in ask(store, "--titles")] == [SONG] * (title == SONG)


@pytest.mark.parametrize("label", [None, OwnerLabel("music", "jazz"), OwnerLabel("speech")])
@pytest.mark.parametrize(
    "stale",
    [(0.7, "pop", SONG, 0.9, "an advert"), (1, "speech", SONG), (0.2, "rock", SONG)],
    ids=["an advert", "talk", "the last seconds"],
)
def test_only_a_songs_own_play_speaks_for_it(tmp_path, stale, label):
    later = ("am", "2026-01-07T10:00Z", 3, "rock", SONG)
    store = history_of(tmp_path / "h", ("fm", START, 3, "rock", SONG), ("fm", None, *stale), later)
    Clips(store).add([Clip("s0", "fm", 0, 0, b"sound", b"values")], 1e9)
    correct(store, ["s1"], label)
    assert labels(store, "am") == ["rock"]
    correct(store, ["s0"])
    correct(store, ["s1"], label)
    assert (labels(store, "am"), teaching(store)) == (["blues"], [("blues", SONG)])


def test_rows_without_signatures_take_nothing_under_a_title_that_many_songs_share(tmp_path):
    sounds = [
        (128, "A minor"),
        (128, "A minor"),
        (128, "C minor"),
        (126, "F minor"),
        (127, "G major"),
    ]
    rows = [(f"s{n}", at(START) + 3600 * n, 3, "electronic", SLOGAN) for n in range(len(sounds))]
    store = history_of(tmp_path / "h", *rows)
    for n, sound in enumerate(sounds):
        sql(
            store,
            "UPDATE segments SET bpm = ?, key = ?, signature = NULL WHERE id = ?",
            *sound,
            f"s{n}",
        )
    correct(store, ["s0"])
    assert (labels(store, "s1"), ask(store, "--titles")) == (["electronic"], [])


def test_the_same_notes_outweigh_an_unsteady_tempo_and_an_early_repeat_is_a_song(tmp_path):
    rows = [(3, "jazz?", SONG), (3, "rock", "B - Other"), (3, "jazz?", SONG)]
    store = history_of(
        tmp_path / "h", *[("fm", None if n else START, *r) for n, r in enumerate(rows)]
    )
    sql(store, "UPDATE segments SET bpm = iif(id = 's0', 113, 61.8)")
    correct(store, ["s0"])
    assert labels(store) == ["blues", "rock", "blues"]
    assert ask(store, "--titles")[0]["plays"] == 2


def test_only_the_latest_correction_of_a_song_teaches(plays):
    Clips(plays).add([Clip(id, "fm", 0, 0, b"sound", b"values") for id in ("s1", "s3")], 1e9)
    correct(plays, ["s1"])
    correct(plays, ["s3"], OwnerLabel("music", "folk"))
    assert teaching(plays) == [("folk", SONG)]


@pytest.mark.parametrize("migrated", [False, True])
def test_the_corrections_of_history_version_2_read_rightly(tmp_path, migrated):
    store = version_2(tmp_path / "h")
    if migrated:
        History.writer(store).close()
    reports = {report["source"]: report for report in ask(store)}
    passed_on = [
        (source, row["title"], row["label"])
        for source, report in reports.items()
        for row in report["segments"]
        if row["corrected"] == "song"
    ]
    assert passed_on == [("b", SONG, "blues")]
    assert [source for source, report in reports.items() if "jazz" in report["shares"]] == ["a"]
    assert {line["title"]: line["plays"] for line in ask(store, "--titles")} == {
        SONG: 2,
        "B Band - B Song": 2,
    }
    assert ("blues", SONG) in teaching(store) and len(teaching(store)) == 6


def test_a_play_counts_once_however_it_was_cut(tmp_path):
    store = history_of(
        tmp_path / "h",
        ("fm", "2026-01-04T23:58Z", 1, "rock", SONG),
        ("fm", None, 0.2, "speech", SONG),
        ("fm", None, 3, "pop", SONG),  # over midnight
        ("fm", None, 3, "pop", "B - Other"),
        ("fm", None, 0.2, "pop", "C - A snatch"),
        ("am", START, 3, "rock", SONG.lower()),
    )
    plays = [(line["title"].title(), line["plays"]) for line in ask(store, "--titles")]
    assert plays == [(SONG, 2), ("B - Other", 1)]


def test_the_review_has_the_most_doubtful_first_and_each_song_once(tmp_path):
    store = history_of(
        tmp_path / "h",
        ("fm", START, 3, "pop", "B - Sure"),
        ("fm", None, 3, "rock?", SONG, 0.3),
        ("fm", None, 3, "speech"),
        ("am", None, 3, "jazz?", None, 0.2),
        ("am", None, 3, "rock?", SONG, 0.35),
    )

    def doubts():
        with History.reading(store) as history:
            spans = dict.fromkeys(["am", "fm"], ALWAYS)
            return [row.id for row in corrections.most_doubtful(history, spans, 9)]

    assert doubts() == ["s3", "s1", "s0"]
    correct(store, ["s1"])
    assert doubts() == ["s3", "s0"]


def test_descriptors_and_songs_outlast_their_clip_and_their_row_but_not_forgetting(plays):
    clips, kept = Clips(plays), "SELECT segment, descriptors FROM corrections ORDER BY number DESC"
    clips.add([Clip("s1", "fm", 0, 0, b"sound", b"values")], 1e9)
    correct(plays, ["s1"], OwnerLabel("music", "jazz"))
    clips.expire(0, 0)
    correct(plays, ["s1"])
    assert (clips.audio("s1"), sql(plays, kept)[0]) == (None, ("s1", b"values"))
    history_of(plays, ("fm", "2026-01-06T22:00Z", 60, "speech"))
    with closing(History.writer(plays)) as store:
        assert deleting.expire(store, "fm", 1, time.time()) == 3
    assert (labels(plays)[0], sql(plays, kept)) == ("blues", [(None, b"values")])
    genrestream("forget", "fm", "--file", plays, "--yes")
    assert (labels(plays, "am"), sql(plays, kept)) == (["unsure"], [])
    assert sql(plays, "SELECT packed FROM days WHERE source = 'fm' AND packed IS NOT NULL") == []
