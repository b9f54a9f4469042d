from itertools import combinations, pairwise, product

import numpy as np
import pytest
from genrestream.model.track_model import (
    KINDS,
    MAX_FIT_SCORE,
    MAX_START_SCORE,
    OPEN_STEPS,
    backward,
    divide,
    end_chances,
)
from hypothesis import given
from hypothesis import strategies as st


def every_division(starts, fits, lengths, transitions, age, opening):
    """Yield the first item's kind and end, and the weight, by plain multiplication."""
    steps, kinds = fits.shape
    for count in range(steps):
        for cuts, order in product(
            combinations(range(1, steps), count), product(range(kinds), repeat=count + 1)
        ):
            spans, weight = [*pairwise([0, *cuts, steps])], opening[order[0]]
            for number, (kind, (start, end)) in enumerate(zip(order, spans, strict=True)):
                weight *= fits[start:end, kind].prod()
                if number:
                    weight *= starts[start, kind] * transitions[order[number - 1], kind]
                if end < steps:
                    length = end - start + (0 if number else age)
                    weight *= lengths[kind, min(length, lengths.shape[1] - 1)]
            yield order[0], spans[0][1], weight


@given(st.integers(0, 10_000), st.integers(1, 6), st.integers(0, 12))
def test_the_chances_are_those_of_all_divisions_counted_one_by_one(seed, steps, age):
    rng = np.random.default_rng(seed)
    starts, fits = rng.lognormal(0, 1, (2, steps, 2))
    lengths, transitions, opening = rng.random((2, 9)), rng.random((2, 2)), rng.random(2)
    lengths[:, 0] = 0
    expected = np.zeros((2, steps + 1))
    for kind, end, weight in every_division(starts, fits, lengths, transitions, age, opening):
        expected[kind, end] += weight
    products, endings, _ = backward(starts, fits, lengths, transitions, np.ones(2))
    found = end_chances(0, age, opening, lengths, products, endings)
    assert found == pytest.approx(expected / expected.sum())


def divided(starts, fits, age=0, least=4):
    kinds = fits.shape[1]
    lengths = np.tile(np.arange(601) >= least, (kinds, 1)).astype(float)
    order = np.ones((kinds, kinds))
    items, chance = divide(starts, fits, lengths, order, age, np.ones(kinds), np.arange(kinds))
    return items.tolist(), chance


def test_a_boundary_that_could_be_anywhere_in_a_crossfade_is_put_in_its_middle():
    starts = np.full((100, 1), 1e-9)
    starts[30:60] = 0.5  # no single one of these would outweigh going on
    (_, (_, start)), chance = divided(starts, np.ones((100, 1)), age=300, least=40)
    assert 43 <= start <= 47 and chance == pytest.approx(15 / 16)


def test_a_doubtful_boundary_is_none():
    starts = np.full((100, 1), 1e-9)
    starts[50] = 0.25
    assert divided(starts, np.ones((100, 1))) == ([[0, 0]], pytest.approx(0.8))


def test_a_lasting_change_of_kind_is_an_item_and_a_brief_one_is_not():
    fits = np.tile([1, 0.1], (100, 1))
    fits[20:23] = fits[60:80] = [0.1, 1]
    assert divided(np.full((100, 2), 1e-3), fits)[0] == [[0, 0], [1, 60], [0, 80]]


@given(st.integers(0, 10_000), st.sampled_from([0.0, 0.03, 0.5, 1.0]))
def test_the_most_extreme_scores_neither_overflow_nor_vanish(seed, share):
    rng = np.random.default_rng(seed)
    starts = np.exp(
        np.where(rng.random((OPEN_STEPS, KINDS)) < share, MAX_START_SCORE, -MAX_START_SCORE)
    )
    fits = np.exp(-2 * MAX_FIT_SCORE * (rng.random((OPEN_STEPS, KINDS)) < rng.choice([0.5, 1])))
    items, chance = divided(starts, fits, age=1000)
    assert 0 < chance <= 1 + 1e-9
    assert all(later - start >= 4 for (_, start), (_, later) in pairwise(items[1:]))
