from itertools import groupby

import numpy as np
import pytest
import scipy.signal
from genrestream.sources.demo import four_on_the_floor
from genrestream.tagging.live import SteadyChoice
from hypothesis import given
from hypothesis import strategies as st

from tests.support import RATE, hiss
from tests.tagging.test_tagger import tag


def runs(values):
    return [value for value, _ in groupby(values)]


def followed(confidences):
    choice = SteadyChoice()
    return [choice.follow(("a", "b"), row, 0.66, 0.33, 1.5) for row in confidences]


@given(st.integers(0, 1000))
def test_confidence_that_hovers_about_the_threshold_turns_sure_only_once(seed):
    confidences = [0.6, *np.random.default_rng(seed).uniform(0.51, 0.8, 400)]
    assert runs(followed([c, 1 - c] for c in confidences)) == [(0, False), (0, True)]


def test_a_clear_rival_takes_over_at_once_and_a_narrow_one_is_unsure():
    answers = followed([[0.9, 0.1], [0.05, 0.95], [0.55, 0.45], [0.62, 0.38]])
    assert answers == [(0, True), (1, True), (1, True), (0, False)]


def test_the_tempo_outlasts_a_long_breakdown(beat):
    wash = scipy.signal.fftconvolve(beat[: 20 * RATE], hiss(4))  # its notes, without any pulse
    predictions, (segment,) = tag(beat, 0.3 * wash * beat.std() / wash.std(), beat)
    assert runs(p.bpm and round(p.bpm / 4) * 4 for p in predictions if p.genre) == [None, 128]
    assert segment.bpm == pytest.approx(128, abs=0.5)


def test_the_tempo_follows_a_pitch_fader():
    steady = four_on_the_floor(124, 150)
    speeds = np.interp(np.arange(140 * RATE), [40 * RATE, 90 * RATE], [1, 132 / 124])
    predictions, _ = tag(np.interp(speeds.cumsum(), np.arange(len(steady)), steady))
    bpms = [p.bpm for p in predictions if p.bpm]
    assert (bpms[0], bpms[-1]) == pytest.approx((124, 132), abs=0.5)
    assert np.abs(np.diff(bpms)).max() < 4
