import numpy as np
import pytest
import scipy.optimize
from genrestream.training.calibration import minimise_in_box


@pytest.mark.parametrize("centre", [(0.3, 0.7), (-4.2, 1.5), (9, -1)])
def test_the_search_finds_what_scipy_finds(centre):
    def bowl(point):
        x, y = point - centre
        return x**2 + x * y + 2 * y**2

    best = scipy.optimize.minimize(bowl, [0, 0], bounds=[(-8, 4), (0, 1)]).x
    assert minimise_in_box(bowl, np.array([-8, 0]), np.array([4, 1])) == pytest.approx(
        best, abs=0.005
    )
