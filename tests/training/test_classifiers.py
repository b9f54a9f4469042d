import numpy as np
import pytest
from genrestream.model.classifiers import RangeClassifier
from genrestream.training.classifiers import (
    PULSE_CLARITY,
    information_gain,
    paper_threshold,
    rank_by_pulse_clarity,
    thirds_of_range,
)

# Quinlan's weather data (1986): whether to play, on each of fourteen days.
PLAY = np.array([0, 0, 1, 1, 1, 0, 1, 0, 1, 1, 1, 1, 1, 0])
OUTLOOK = np.array([0, 0, 1, 2, 2, 2, 1, 0, 0, 2, 0, 1, 1, 2])
HUMIDITY = np.array([0, 0, 0, 0, 1, 1, 1, 0, 1, 1, 1, 0, 1, 0])


def test_the_worked_example():
    assert information_gain(OUTLOOK, PLAY) == pytest.approx((0.247, 1.577, 0.156), abs=1e-3)
    assert information_gain(HUMIDITY, PLAY) == pytest.approx((0.152, 1.0, 0.152), abs=1e-3)


def test_a_constant_scores_nothing():
    assert information_gain(thirds_of_range(np.full(14, 44_100.0)), PLAY) == (0, 0, 0)


def test_bins_and_the_threshold_formula():
    assert thirds_of_range(np.array([0, 2.9, 3.1, 5.9, 6.1, 9])).tolist() == [0, 0, 1, 1, 2, 2]
    assert paper_threshold(10, 2) == 8


def test_what_follows_pulse_clarity_ranks_first():
    clarity, chance = np.random.default_rng(0).random((2, 300))
    columns = {PULSE_CLARITY: clarity, "chance": chance, "twin": -clarity, "rate": np.ones(300)}
    ranking = rank_by_pulse_clarity(columns, np.arange(300) % 3)
    assert [ranked.name for ranked in ranking] == ["twin", "chance", "rate"]
    assert ranking[0].by_genre == pytest.approx([1, 1, 1])


def test_a_sound_outside_every_range_is_unclassified():
    ranges = RangeClassifier(*np.array([[[0], [8]], [[1], [9]], [[7], [10]]], np.float32))
    readings = [ranges.place(np.array([value], np.float32)) for value in (6.5, 9, 20)]
    assert [(r.evidence.argmax(), r.classified) for r in readings] == [
        (0, True),
        (1, True),
        (1, False),
    ]
