import numpy as np
import pytest
import scipy.optimize
from genrestream.training.calibration import lowest_point
from genrestream.training.evaluation import accuracy_interval, calibration_error
from genrestream.training.extraction import EXCERPT_SAMPLES, excerpts
from genrestream.training.grouping import assign_folds, group_tracks, lead_artist
from hypothesis import given
from hypothesis import strategies as st


@pytest.mark.parametrize(
    ("credit", "artist"),
    [
        ("Beyoncé feat. Jay-Z", "beyonce"),
        ("Bob Marley & The Wailers", "bob marley"),
        (" THE  Clash (ft. X)", "clash"),
        ("Calibre, DRS", "calibre"),
        ("Calibre x DRS", "calibre"),
        ("Beatles, The", "beatles"),
        ("Miles Davis Quintet", "miles davis"),
        ("AC/DC", "ac dc"),
        ("!!!", "!!!"),
        ("Various Artists", ""),
    ],
)
def test_one_spelling_for_an_artist(credit, artist):
    assert lead_artist(credit) == artist


@given(st.integers(0, 10_000))
def test_no_artist_or_recording_stands_in_two_folds(seed):
    rng = np.random.default_rng(seed)
    labels, artists = np.arange(90) % 3, rng.integers(60, size=90).astype(str)
    recordings = np.where(rng.random(90) < 0.1, rng.integers(90, size=90), np.arange(90))
    groups, crowded = group_tracks(labels, artists, recordings)
    folds = assign_folds(labels, groups)
    assert (crowded, set(folds)) == ([], set(range(5)))
    for keys in (artists, recordings):
        assert all(len(set(folds[keys == key])) == 1 for key in keys)


def test_a_genre_of_one_artist_is_folded_by_track_but_copies_stay_together():
    artists, recordings = ["solo"] * 4 + ["a", "a", "b", "c"], np.array([0, 0, 2, 3, 4, 5, 6, 7])
    groups, crowded = group_tracks(np.repeat([0, 1], 4), artists, recordings)
    assert crowded == [0]
    assert np.unique(groups, return_inverse=True)[1].tolist() == [0, 0, 1, 2, 3, 3, 4, 5]


def test_the_interval_is_wilsons_and_widens_when_artists_decide():
    right = np.arange(100) < 80
    assert accuracy_interval(right, np.arange(100)) == pytest.approx((0.711, 0.867), abs=1e-3)
    assert accuracy_interval(right, np.arange(100) // 10) == pytest.approx((0.490, 0.943), abs=1e-3)


def test_calibration_error_by_hand():
    confidences, right = np.array([0.9, 0.9, 0.6, 0.6]), np.array([1, 0, 1, 1])
    assert calibration_error(confidences, right) == pytest.approx(0.4)


@pytest.mark.parametrize(
    ("stretches", "expected"), [(1, [0]), (7, [0, 2, 4, 6]), (240, [24, 88, 144, 208])]
)
def test_a_track_of_any_length_gives_four_excerpts_at_most(stretches, expected):
    wobble = np.resize(np.float32([0, 0.5]), EXCERPT_SAMPLES)
    assert [e[0] for e in excerpts(wobble + n for n in range(stretches))] == expected


@given(st.integers(0, 10_000))
def test_folds_share_out_every_genre_evenly(seed):
    rng = np.random.default_rng(seed)
    labels = np.repeat([0, 1, 2], [200, 40, 5])
    groups = 1000 * labels + np.where(labels == 2, np.arange(245), rng.integers(100, size=245))
    folds = assign_folds(labels, groups, seed=seed)
    for genre in range(3):
        assert np.ptp(np.bincount(folds[labels == genre], minlength=5)) <= 1


@pytest.mark.parametrize("centre", [(0.3, 0.7), (-4.2, 1.5), (9, -1)])
def test_the_search_finds_what_scipy_finds(centre):
    def bowl(point):
        x, y = point - centre
        return x**2 + x * y + 2 * y**2

    best = scipy.optimize.minimize(bowl, [0, 0], bounds=[(-8, 4), (0, 1)]).x
    assert lowest_point(bowl, np.array([-8, 0]), np.array([4, 1])) == pytest.approx(best, abs=0.005)
