import csv
from itertools import pairwise

import numpy as np
import pytest
from genrestream import Tagger
from genrestream.audio.decoding import read_file
from genrestream.events import KEYS, camelot
from genrestream.model.genre_model import Model
from genrestream.tagging import classify
from genrestream.tagging.analysis import Analysis
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.mixes import beat_matched_mix
from tests.support import RATE, sine


@pytest.fixture(scope="module")
def light():
    return Model.load("light")


def cadences(number, cents):
    """Return the chords I, IV, V, I in the key KEYS[number], detuned by `cents`."""
    tonic, third = 54 + (number + 6) % 12 + cents / 100, 4 - number // 12
    chords = [(0, third, 7), (5, 5 + third, 12), (7, 11, 14), (0, third, 7)]
    bars = (
        sum(
            sine(440 * 2 ** ((tonic + note - 69) / 12) * partial, 1) / (6 * partial)
            for note in (chord[0] - 12, *chord)
            for partial in (1, 2, 3)
        )
        for chord in chords * 4
    )
    return np.concatenate([bar * np.linspace(1, 0.2, RATE, dtype=np.float32) for bar in bars])


@settings(max_examples=12)
@given(st.integers(0, 23), st.floats(-35, 35))
def test_cadences_are_in_their_key_whatever_the_tuning(light, number, cents):
    assert classify([cadences(number, cents)], Analysis(light)).key == KEYS[number]


def test_the_camelot_wheel():
    known = {"C major": "8B", "A minor": "8A", "B major": "1B", "G# minor": "1A", "C# minor": "12A"}
    assert {key: camelot(key) for key in known} == known
    assert len({*map(camelot, KEYS)}) == 24


def test_real_clips_that_were_not_fitted_to_are_mostly_in_their_key(light, corpus, gtzan):
    with (corpus / "keys.csv").open(encoding="utf-8") as file:
        keys = {corpus / row["path"]: row["key"] for row in csv.DictReader(file)}
    clips = [c.path for c in gtzan("valid") if "#" not in keys.get(c.path, "#")][::2]
    said = [classify([read_file(path)], Analysis(light)).key for path in clips]
    assert np.mean([keys[path] == key for path, key in zip(clips, said, strict=True)]) > 0.5


def test_a_song_keeps_its_key_and_its_segment_has_it(light, corpus):
    tagger = Tagger(light)
    events = [*tagger.feed(read_file(corpus / "songs/pop.opus")), *tagger.flush()]
    keys = [event.key for event in events if event.type == "prediction" and event.key]
    assert len(keys) > 0.7 * len(events) and sum(a != b for a, b in pairwise(keys)) <= 1
    songs = [event for event in events if event.type == "segment" and event.end - event.start > 60]
    assert [song.key for song in songs] == keys[-1:]


def test_the_tracks_of_a_beat_matched_mix_are_parted_inside_their_crossfades(light, corpus):
    with (corpus / "wide.csv").open(encoding="utf-8") as file:
        rows = [r for r in csv.DictReader(file) if (r["style"], r["split"]) == ("house", "dev")]
    clips = [read_file(corpus / row["path"]) for row in rows[:16]]
    tracks = [(clip, classify([clip], Analysis(light)).bpm) for clip in clips]
    tracks = [(clip, bpm) for clip, bpm in tracks if bpm and 120 <= bpm <= 130][:7]
    audio, fades = beat_matched_mix(tracks, np.random.default_rng(0))
    tagger = Tagger(light)
    events = [*tagger.feed(audio), *tagger.flush()]
    starts = [event.start for event in events if event.type == "segment"][1:]
    assert len(fades) == 6 and len(starts) <= 7
    assert sum(any(begin <= start <= end for start in starts) for begin, end in fades) >= 5
    announced = {event.track_start for event in events if event.type == "prediction"} - {None}
    assert sum(any(begin <= at <= end for at in announced) for begin, end in fades) >= 5
