import numpy as np
import pytest
from genrestream.training.evaluation import accuracy_interval, calibration_error


def test_the_interval_is_wilsons_and_widens_when_artists_decide():
    right = np.arange(100) < 80
    assert accuracy_interval(right, np.arange(100)) == pytest.approx((0.711, 0.867), abs=1e-3)
    assert accuracy_interval(right, np.arange(100) // 10) == pytest.approx((0.490, 0.943), abs=1e-3)


def test_calibration_error_by_hand():
    confidences, right = np.array([0.9, 0.9, 0.6, 0.6]), np.array([1, 0, 1, 1])
    assert calibration_error(confidences, right) == pytest.approx(0.4)
