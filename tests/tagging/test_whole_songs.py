"""Tests that a whole song gets one steady answer, and that an event's fields agree."""

import csv
from itertools import pairwise

import numpy as np
import pytest
from genrestream.audio.decoding import read_file
from genrestream.events import label
from genrestream.model.evidence import bundled_certainty
from genrestream.model.genre_model import Model
from genrestream.tagging import classify
from genrestream.tagging.analysis import Analysis

from tests.support import RATE, silence
from tests.tagging.test_tagger import tag


@pytest.fixture(scope="module")
def songs(corpus):
    """Return the predictions and the segments of each `dev` song."""
    with (corpus / "recent-songs.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["split"] == "dev"]
    return [tag(read_file(corpus / row["path"])) for row in rows]


def assert_consistent(predictions):
    for p in predictions:
        if p.genre:
            best = max(p.scores.values())
            assert (
                p.scores[p.genre]
                >= best / (bundled_certainty().lead.item() if p.sure else 1) - 0.002
            ), p
            assert p.confidence >= p.scores[p.genre] - 1 / len(p.scores) - 0.001, p
        assert p.sure or not p.style_sure
        assert bool(p.style) == (p.genre == "electronic") or "electronic" not in p.scores


def test_the_label_and_the_tempo_hold_still(songs):
    changes, jumps = [], []
    for predictions, _ in songs:
        heard = [p for p in predictions if p.state != "warming"]
        changes.append(sum(a != b for a, b in pairwise(map(label, heard))))
        jumps.append(
            sum(abs(np.log(a / b)) > 0.04 for a, b in pairwise(p.bpm for p in heard if p.bpm))
        )
    assert np.mean(changes) <= 3 and np.mean(jumps) <= 0.5


def test_a_song_is_mostly_one_segment(songs):
    longest = [max(s.end - s.start for s in segments) / segments[-1].end for _, segments in songs]
    assert np.median(longest) > 0.9


def test_an_intro_is_music_from_the_first_answer(songs):
    for predictions, _ in songs:
        assert not {"noise", "speech"} & {p.state for p in predictions if p.position <= 10}


def test_no_prediction_contradicts_its_own_scores(songs):
    for predictions, _ in songs:
        assert_consistent(predictions)


def test_a_first_guess_does_not_outlast_the_evidence(corpus):
    predictions, (segment,) = tag(read_file(next(corpus.rglob("country.00020.mp3"))))
    assert_consistent(predictions)
    assert segment.genre == "country"


def test_after_a_cut_the_answer_is_the_one_that_scores(clip, held_out_model):
    old, new = (read_file(clip(genre)) for genre in ("classical", "metal"))
    assert_consistent(tag(old, new, old, model=held_out_model)[0])


def test_a_new_title_never_stands_under_the_old_genre(clip, held_out_model):
    old, new = (read_file(clip(genre)) for genre in ("classical", "metal"))
    predictions, _ = tag("Adagio", old, "Riff", new, model=held_out_model)
    assert {label(p) for p in predictions if p.title == "Riff"} - {"unsure"} == {"metal"}
    assert next(p.position for p in predictions if p.title == "Riff") < 33.5


@pytest.mark.parametrize("part", ["intro", "outro"])
def test_a_segment_has_the_label_of_all_of_its_song(clip, held_out_model, part):
    piano, song = read_file(clip("classical"))[: 9 * RATE], np.tile(read_file(clip("metal")), 3)
    audio = np.concatenate([piano, song] if part == "intro" else [song, piano])
    _, segments = tag("Song", audio, model=held_out_model)
    assert label(max(segments, key=lambda s: s.end - s.start)) == "metal"
    assert classify([audio], Analysis(Model.load(held_out_model))).genre == "metal"


@pytest.mark.parametrize("titled", [False, True])
@pytest.mark.parametrize("ending", ["jingle, talk", "jingle, song", "outro", "loud track"])
def test_a_segments_answer_does_not_depend_on_how_it_ends(clip, corpus, ending, titled):
    jingle, talk = read_file(clip("disco"))[: 6 * RATE], read_file(min(corpus.rglob("acomic.*")))
    rest = {
        "jingle, talk": [jingle, talk],
        "jingle, song": [jingle, "Next", read_file(clip("hiphop"))],
        "outro": [read_file(clip("classical"))[: 8 * RATE], silence(3)],
        "loud track": ["Next", (8 * read_file(clip("hiphop"))[: 9 * RATE]).clip(-1, 1), talk],
    }[ending]
    for genre in ("metal", "country", "reggae"):
        song = np.tile(read_file(clip(genre, 1)), 4)
        parts = [part for part in ("Song", song, *rest) if titled or not isinstance(part, str)]
        alone, segment = (
            max(tag(*audio)[1], key=lambda s: s.end - s.start) for audio in ([song], parts)
        )
        assert (label(segment), segment.key) == (label(alone), alone.key) and alone.key
        assert segment.bpm == pytest.approx(alone.bpm, rel=0.01)
        assert segment.confidence == pytest.approx(alone.confidence, abs=0.1)


def test_no_segment_has_a_state_that_its_sound_does_not_support(gtzan, corpus):
    talk = read_file(min(corpus.rglob("acomic.*")))
    for rap in gtzan("valid", genre="hiphop")[::3]:
        _, segments = tag(talk[: 3 * RATE], read_file(rap.path), talk[: 4 * RATE])
        assert all(s.confidence >= 1 / 3 for s in segments if not s.genre)
        assert max(segments, key=lambda s: s.end - s.start).state == "music"
