import numpy as np
import pytest
from genrestream.training.extraction import EXCERPT_SAMPLES, pick_excerpts


@pytest.mark.parametrize(
    ("stretches", "expected"), [(1, [0]), (7, [0, 2, 4, 6]), (240, [24, 88, 144, 208])]
)
def test_a_track_of_any_length_gives_four_excerpts_at_most(stretches, expected):
    wobble = np.resize(np.float32([0, 0.5]), EXCERPT_SAMPLES)
    assert [e[0] for e in pick_excerpts(wobble + n for n in range(stretches))] == expected
