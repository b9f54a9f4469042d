import csv
import subprocess
import sys
from dataclasses import FrozenInstanceError
from datetime import UTC, datetime, timedelta
from itertools import groupby

import numpy as np
import pytest
from genrestream import GenrestreamError, Tagger
from genrestream.audio.decoding import read_file
from genrestream.events import label
from genrestream.model.gate import STATES
from genrestream.model.genre_model import Model
from genrestream.sources.demo import prelude
from genrestream.tagging import classify
from genrestream.tagging.analysis import Analysis
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import RATE, hiss, in_blocks, silence, sine

TIMES = ("time", "started", "ended", "id")
NOON = datetime(2026, 1, 1, 12, tzinfo=UTC)


def tag(*parts, model="light", **options):
    """Return the predictions and the segments for blocks of audio. A string sets the title."""
    tagger, events = Tagger(model, **options), []
    for part in parts:
        events += tagger.set_title(part) if isinstance(part, str) else tagger.feed(part)
    events += tagger.flush()
    return [[event for event in events if event.type == kind] for kind in ("prediction", "segment")]


def states(predictions):
    return [state for state, _ in groupby(p.state for p in predictions)]


def test_two_predictions_a_second_and_a_genre_within_three(beat):
    predictions, _ = tag(beat[: 36 * RATE])
    assert [p.position for p in predictions[:4]] == [0.51, 1.005, 1.5, 2.01]
    assert len(predictions) == 72
    assert states(predictions) == ["warming", "music"]
    assert next(p.position for p in predictions if p.genre) < 3
    assert predictions[-1].window == 30
    assert sum(predictions[-1].scores.values()) == pytest.approx(1, abs=0.01)
    assert len(predictions[-1].embedding) == 15
    with pytest.raises(FrozenInstanceError):
        predictions[0].genre = "polka"


@settings(max_examples=10)
@given(st.lists(st.integers(0, 60_000), min_size=1, max_size=5).filter(lambda s: sum(s) > 1000))
def test_block_size_changes_no_event(beat, sizes):
    audio = np.concatenate([beat[: 20 * RATE], silence(9), hiss(15)])
    stereo = (np.column_stack([audio, -0.8 * audio]) * 30_000).astype(np.int16)

    def timeless(*blocks):
        events = [event for kind in tag(*blocks, sample_rate=44_100) for event in kind]
        return [{k: v for k, v in vars(e).items() if k not in TIMES} for e in events]

    assert timeless(*in_blocks(stereo, sizes)) == timeless(stereo)


def test_it_names_the_genre_of_artists_that_it_has_not_heard(gtzan, held_out_model):
    model, clips = Model.load(held_out_model), gtzan("valid")
    answers = [classify([read_file(clip.path)], Analysis(model)) for clip in clips]
    right = np.array([a.genre == clip.label for a, clip in zip(answers, clips, strict=True)])
    assert right.mean() > 0.68
    assert right[[answer.sure for answer in answers]].mean() > 0.8


@pytest.mark.parametrize("model", ["light", "paper"])
@pytest.mark.parametrize(
    ("samples", "state"),
    [
        (silence(8), "silence"),
        (silence(8) + 0.3, "silence"),
        (hiss(8), "noise"),
        (sine(1000, 8), "noise"),
        (sine(50, 8) + sine(150, 8) / 4, "noise"),
    ],
    ids=["silence", "offset", "hiss", "tone", "hum"],
)
def test_what_is_not_music_has_no_genre(model, samples, state):
    predictions, segments = tag(samples, model=model)
    assert {p.state for p in predictions} - {"warming"} == {state}
    assert {(p.genre, p.bpm) for p in predictions} == {(None, None)}
    assert [(s.state, s.start, s.end) for s in segments] == [(state, 0, 8)]


def test_everyday_noise_at_the_start_of_a_stream_is_not_taken_for_an_intro(corpus):
    with (corpus / "extra.csv").open(encoding="utf-8") as file:
        paths = [corpus / row["path"] for row in csv.DictReader(file) if row["set"] == "esc10"]
    model = Model.load("light")
    live = [p.state for path in paths[::2] for p in tag(read_file(path), model=model)[0]]
    assert np.mean([state == "noise" for state in live if state in STATES]) > 0.93


def test_quiet_classical_music_is_not_silence(gtzan):
    clips = [read_file(clip.path) for clip in gtzan("train", "valid", genre="classical")]
    assert "silence" not in states(tag(min(clips, key=np.std))[0])


def test_the_silence_threshold_can_be_set(beat):
    faint = beat[: 5 * RATE] * 0.01
    assert states(tag(faint)[0]) == ["warming", "music"]
    assert states(tag(faint, silence_db=-50)[0]) == ["silence"]


@pytest.mark.parametrize("poison", [np.nan, np.inf, -1e38])
def test_impossible_samples_spoil_nothing_once_they_have_passed(beat, poison):
    clean = np.tile(beat, 4)
    spoiled = clean.copy()
    spoiled[50_000:51_000] = poison
    ours, expected = (tag(samples, sample_rate=48_000)[0] for samples in (spoiled, clean))
    assert np.isfinite([[p.confidence, p.level_db, *p.scores.values()] for p in ours]).all()
    assert ours[-1].scores == pytest.approx(expected[-1].scores, abs=0.002)


def test_a_cut_is_noticed_soon_and_its_boundary_is_put_where_it_was(clip, held_out_model):
    old, new = (read_file(clip(genre))[: 30 * RATE] for genre in ("classical", "metal"))
    predictions, segments = tag(old, new, model=held_out_model)
    assert next(p.position for p in predictions if p.genre == "metal") < 40
    assert [s.genre for s in segments] == ["classical", "metal"]
    assert segments[0].end == segments[1].start == pytest.approx(30, abs=1.5)


def test_talk_between_songs_is_a_segment_of_its_own(corpus, clip, held_out_model):
    with (corpus / "extra.csv").open(encoding="utf-8") as file:
        talk = next(row for row in csv.DictReader(file) if row["set"] == "gtzan-speech")
    paths = (clip("metal"), corpus / talk["path"], clip("classical"))
    _, segments = tag(*(read_file(path)[: 20 * RATE] for path in paths), model=held_out_model)
    assert [label(s) for s in segments] == ["metal", "speech", "classical"]
    assert [s.start for s in segments] == pytest.approx([0, 20, 40], abs=2)


def test_silence_has_exact_boundaries_and_a_rest_has_none(beat):
    music = beat[: 15 * RATE]
    predictions, segments = tag(music, silence(0.7), music, silence(6), music)
    assert states(predictions) == ["warming", "music", "silence", "warming", "music"]
    assert [s.state for s in segments] == ["music", "silence", "music"]
    assert [s.end for s in segments] == pytest.approx([30.7, 36.7, 51.7], abs=0.5)


def test_a_short_jingle_is_not_lost_in_what_surrounds_it(beat):
    _, segments = tag(hiss(10), beat[: 8 * RATE], silence(5))
    assert [s.state for s in segments] == ["noise", "music", "silence"]
    assert [s.start for s in segments] == pytest.approx([0, 10, 18], abs=1.5)


def test_the_window_lets_go_at_a_new_track(beat):
    predictions, _ = tag("First", beat, "Second", prelude(10))
    assert (predictions[-1].window, predictions[-1].track_start) == pytest.approx((10, 60), abs=1)


@pytest.mark.parametrize("title", [5, b"Song", ["Song"]])
def test_a_title_that_is_not_text_is_refused_and_the_old_one_stays(beat, title):
    tagger = Tagger("light")
    tagger.set_title("Song")
    with pytest.raises(GenrestreamError, match="must be a string or None"):
        tagger.set_title(title)
    assert tagger.feed(beat[: 4 * RATE])[-1].title == "Song"


def test_each_title_has_its_segment(beat):
    _, segments = tag("One", beat[: 30 * RATE], "Two", beat[: 30 * RATE])
    assert [(s.title, s.start, s.end) for s in segments] == [("One", 0, 30), ("Two", 30, 60)]


@pytest.mark.parametrize("late_s", [-4, 4])
def test_a_title_that_is_early_or_late_leaves_no_stub(beat, late_s):
    audio, at = np.concatenate([beat[: 30 * RATE], prelude(30)]), (30 + late_s) * RATE
    _, segments = tag("One", audio[:at], "Two", audio[at:])
    assert [s.title for s in segments] == ["One", "Two"]
    assert segments[0].genre != segments[1].genre


def test_a_slogan_that_alternates_with_the_title_starts_no_more_tracks(beat):
    piece = beat[: 15 * RATE]
    predictions, segments = tag(*["Song", piece, "Radio One", piece] * 4)
    assert predictions[-1].window == 30
    assert len(segments) == 1


@pytest.mark.parametrize("form", ["20:15:{:02}", "{} listeners", "Band - Song [0:{:02}]"])
def test_a_title_that_changes_every_second_holds_nothing_up(beat, form):
    audio = np.concatenate([beat[: 25 * RATE], prelude(35)])
    seconds = enumerate(in_blocks(audio, [RATE]))
    predictions, segments = tag(*(part for n, block in seconds for part in (form.format(n), block)))
    plain_predictions, plain_segments = tag(*["Band - Song"] * ("Song" in form), audio)
    assert [p.genre for p in predictions] == [p.genre for p in plain_predictions]
    assert [(s.genre, s.end) for s in segments] == [(s.genre, s.end) for s in plain_segments]
    assert [bool(s.title) for s in segments] == 2 * ["Song" in form]


@pytest.mark.parametrize("slogans", [["Radio One"], ["Radio One", "All the hits"]])
def test_a_slogan_in_mid_song_leaves_the_song_whole(beat, slogans):
    shown = [part for slogan in slogans for part in (slogan, beat[: 5 * RATE])]
    _, segments = tag("Song", beat[: 30 * RATE], *shown, "Song", beat, "Next", beat[: 20 * RATE])
    assert [s.title for s in segments] == ["Song", "Next"]
    assert segments[1].start == pytest.approx(90 + 5 * len(slogans), abs=0.02)


@pytest.mark.parametrize(
    ("seconds", "others"),
    [(10, ["Radio One"]), (15, ["Radio One"]), (10, ["Radio One", "The Breakfast Show"])],
)
def test_a_title_that_takes_turns_with_slogans_names_its_track(beat, seconds, others):
    turns = [shown for song in "AB" for shown in 3 * [song, *others]]
    _, segments = tag(*(part for shown in turns for part in (shown, beat[: seconds * RATE])))
    middle = pytest.approx(seconds * len(turns) / 2, abs=0.5)
    assert [(s.title, s.start) for s in segments] == [("A", 0), ("B", middle)]


def test_a_count_of_listeners_starts_no_track(beat):
    parts = (part for n in range(4) for part in (f"Song ({n} listeners)", beat[: 20 * RATE]))
    assert len(tag(*parts)[1]) == 1


@settings(max_examples=15)
@given(st.lists(st.tuples(st.integers(0, 4), st.floats(0.1, 20)), min_size=1, max_size=8))
def test_segments_tile_the_audio(beat, plan):
    sounds = (beat, prelude(), hiss(20), silence(20))
    parts = [sounds[i][: int(s * RATE)] if i < 4 else f"Title {s}" for i, s in plan]
    predictions, segments = tag(*parts, beat[: 4 * RATE])
    assert [s.start for s in segments] == [0] + [s.end for s in segments[:-1]]
    assert all(s.start < s.end for s in segments)
    assert 0 <= segments[-1].end - predictions[-1].position < 0.52


def test_time_follows_the_callers_clock_and_position_outlasts_a_break(beat):
    tagger = Tagger()
    first = tagger.feed(beat[: 6 * RATE], time=NOON)[-1]
    (segment,) = tagger.flush()
    second = tagger.feed(beat[: 3 * RATE], time=NOON + timedelta(hours=1))[-1]
    assert (segment.started, segment.ended, first.time) == (NOON - timedelta(seconds=6), NOON, NOON)
    assert (second.position, second.time) == (9, NOON + timedelta(hours=1))
    assert tagger.open_segment.started == second.time - timedelta(seconds=3)


@pytest.mark.parametrize("jump_s", [50, 8 * 3600, -3600])
def test_a_gap_or_a_clock_that_is_set_ends_a_segment(beat, jump_s):
    tagger, events = Tagger(), []
    for second, block in enumerate(in_blocks(beat[: 45 * RATE], [RATE]), 1):
        events += tagger.feed(block, time=NOON + timedelta(0, second + jump_s * (second > 20)))
    segments = [e for e in events if e.type == "segment"] + tagger.flush()
    times = [(time - NOON).total_seconds() for s in segments for time in (s.started, s.ended)]
    assert times == [0, 20, 20 + jump_s, 45 + jump_s]


@pytest.mark.parametrize("ppm", [-500, 500])
def test_a_senders_clock_does_not_carry_the_times_away(ppm):
    tagger, minute, segments = Tagger(), silence(60), []
    for minutes in range(1, 6 * 60 + 1):  # uncorrected, that would be 11 s
        now = NOON + timedelta(minutes=minutes * (1 + ppm / 1e6))
        segments += [e for e in tagger.feed(minute, time=now) if e.type == "segment"]
    (segment,) = segments + tagger.flush()
    assert abs(segment.ended - now) < timedelta(seconds=3)


def test_listening_loads_nothing_that_only_training_needs():
    daemon = ("cli.downloads", "cli.views", "service.supervisor", "sources.kinds", "web.server")
    code = f"import sys, {', '.join(f'genrestream.{name}' for name in daemon)}; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"genrestream.training.dataset", "onnx", "sounddevice"} & set(modules)


KERNELS_AFTER_WARM_UP = """
import gc, sys
import numpy as np
from numba.core.dispatcher import Dispatcher
from genrestream import Tagger
from genrestream.model.genre_model import Model
from genrestream.tagging.tagger import warm_up

def loaded():
    kernels = (item for item in gc.get_objects() if type(item) in Dispatcher.__subclasses__())
    return {f"{kernel.__name__}{types}" for kernel in kernels for types in kernel.signatures}

warm_up(model := Model.load(sys.argv[1]))
before, tagger, audio = loaded(), Tagger(model), np.load(sys.argv[2])
events = []
for number, block in enumerate(np.array_split(audio, 4)):
    events += tagger.set_title(f"Song {number}") + tagger.feed(block)
events += tagger.flush()
assert before and any(event.bpm and event.key for event in events)
print(*loaded() - before, sep="\\n", end="")
"""


@pytest.mark.parametrize("model", ["light", "paper"])
def test_warm_up_leaves_no_kernel_to_load_while_audio_waits(beat, tmp_path, model):
    np.save(path := tmp_path / "a.npy", np.concatenate([beat, prelude(30), hiss(10), silence(5)]))
    command = [sys.executable, "-c", KERNELS_AFTER_WARM_UP, model, path]
    assert subprocess.check_output(command, text=True) == ""
