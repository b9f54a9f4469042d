import numpy as np
import pytest
from genrestream import GenrestreamError, Tagger, defaults
from genrestream.descriptors.families.rhythm import Rhythm
from genrestream.descriptors.tempo import find_tempo, fold_tempo
from genrestream.sources.demo import four_on_the_floor, two_step

from tests.support import RATE, hiss, sine, texture_of


def tempo(samples):
    texture = texture_of([Rhythm], samples)
    found = find_tempo(texture.sums(Rhythm), texture.steps)
    return found and found.bpm


@pytest.mark.parametrize("seconds", [6, 30])
@pytest.mark.parametrize("bpm", [123.4, 128, 140, 174])
@pytest.mark.parametrize("style", [four_on_the_floor, two_step])
def test_a_dance_beat_reads_within_half_a_beat_a_minute(style, bpm, seconds):
    assert tempo(style(bpm, seconds)) == pytest.approx(bpm, abs=0.5)


@pytest.mark.parametrize("bpm", [60, 87, 128, 174])
def test_a_click_track(bpm):
    clicks = hiss(20) * (np.arange(20 * RATE) % (60 * RATE / bpm) < 200) + 0.01 * hiss(20, 1)
    assert tempo(clicks) == pytest.approx(bpm, abs=0.5)


@pytest.mark.parametrize(
    ("bpm", "style", "bpm_range", "expected"),
    [
        (174, None, (70, 140), 87),
        (174, None, (120, 190), 174),
        (128.8, None, (70, 140), 128.8),
        (55, None, (150, 300), 220),
        (100, None, (120, 130), 100),  # no octave fits, and this is the nearest
        (85, "drum and bass", defaults.BPM_RANGE, 170),
        (85, "drum and bass", (70, 140), 85),
        (70, "dubstep", defaults.BPM_RANGE, 140),
        (85, "downtempo", defaults.BPM_RANGE, 85),
    ],
)
def test_the_style_and_then_the_range_choose_the_octave(bpm, style, bpm_range, expected):
    assert fold_tempo(bpm, style, bpm_range) == expected


@pytest.mark.parametrize("samples", [hiss(4), hiss(30), sine(440, 20)], ids=["4 s", "30 s", "tone"])
def test_there_is_no_tempo_without_a_pulse(samples):
    assert tempo(samples) is None


@pytest.mark.parametrize("bpm_range", [(180, 90), (10, 100), (100, 100), (np.nan, 100)])
def test_an_unusable_range_is_refused(bpm_range):
    with pytest.raises(GenrestreamError, match="BPM range"):
        Tagger("light", bpm_range=bpm_range)
