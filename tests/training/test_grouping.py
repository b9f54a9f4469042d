import numpy as np
import pytest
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


@given(st.integers(0, 10_000))
def test_folds_share_out_every_genre_evenly(seed):
    rng = np.random.default_rng(seed)
    labels = np.repeat([0, 1, 2], [200, 40, 5])
    groups = 1000 * labels + np.where(labels == 2, np.arange(245), rng.integers(100, size=245))
    folds = assign_folds(labels, groups, seed=seed)
    for genre in range(3):
        assert np.ptp(np.bincount(folds[labels == genre], minlength=5)) <= 1
