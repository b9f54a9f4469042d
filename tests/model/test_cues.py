from itertools import pairwise

import numpy as np
import pytest
from genrestream.model import cues
from hypothesis import given, settings
from hypothesis import strategies as st

WIDTHS = [5, 30]


def plain_pair_cues(view, step, candidate):
    """Compare one step with the snapshots on each side of a candidate."""
    taken = np.arange(0, step + 1, cues.SNAPSHOT_STEPS)[::-1][: cues.SNAPSHOTS]
    cosines = view[taken] @ view[step]
    before, after = cosines[taken < candidate], cosines[taken >= candidate][2:]
    if not len(before):
        return [0, 0, 0, 0]
    near, far = before[: cues.NEAR_SNAPSHOTS], before[: cues.FAR_SNAPSHOTS]
    return [near.mean(), far.mean(), before.max(), after.mean() if len(after) else 0]


@settings(max_examples=10)
@given(st.integers(0, 10_000), st.integers(1, 450))
def test_each_range_holds_the_plain_means_of_its_steps(seed, steps):
    rng = np.random.default_rng(seed)
    views = [rng.normal(0.5, 1, (steps, width)) for width in WIDTHS]
    measures, found = rng.random((steps, 2), np.float32), cues.Cues(WIDTHS, 2)
    for row, measured in zip(np.hstack(views, dtype=np.float32), measures, strict=True):
        found.add(row, measured)
    views = [view / np.linalg.norm(view, axis=1, keepdims=True) for view in views]

    padded = np.vstack([np.zeros((cues.BEFORE[-1], 2)), measures[:-1]])[::-1]
    for means, (start, end) in zip(found.before, pairwise([0, *cues.BEFORE]), strict=True):
        assert means[:2] == pytest.approx(padded[start:end].mean(axis=0), abs=1e-5)
    for means, (start, end) in zip(found.after, pairwise([0, *cues.AFTER]), strict=True):
        if (candidate := steps - end) >= 0:
            heard = range(candidate + start, steps)
            pairs = [[plain_pair_cues(view, step, candidate) for view in views] for step in heard]
            assert means[:2] == pytest.approx(measures[heard].mean(axis=0), abs=1e-5)
            assert means[-8:] == pytest.approx(np.mean(pairs, axis=0).ravel(), abs=0.015)


def test_a_chorus_that_returns_shows_in_the_cues_of_the_bridge_before_it():
    chorus, bridge, other = np.eye(3, dtype=np.float32)

    def highest_similarity_across_the_bridges_start(ending):
        found = cues.Cues([3], 0)
        for view in 60 * [chorus] + 80 * [bridge] + 24 * [ending]:
            found.add(view, np.zeros(0, np.float32))
        return found.after[-1, -2]

    assert highest_similarity_across_the_bridges_start(chorus) == pytest.approx(1)
    assert highest_similarity_across_the_bridges_start(other) == 0
