import numpy as np
import pytest
import scipy.signal
from genrestream.audio.convolution import fft_convolve, lowpass
from hypothesis import given
from hypothesis import strategies as st

from tests.support import hiss


@given(st.floats(0, 0.9999), st.floats(-2, 2))
def test_smoothing_is_a_one_pole_filter(keep, start):
    expected = scipy.signal.lfilter([1 - keep], [1, -keep], hiss(0.1), zi=[keep * start])[0]
    assert lowpass(hiss(0.1), keep, start=start) == pytest.approx(expected, abs=1e-9)


@given(st.integers(1, 9_000), st.integers(1, 300))
def test_convolving_in_blocks_equals_the_sum(length, taps):
    samples, response = hiss(1)[:length], hiss(1, seed=1)[:taps]
    assert fft_convolve(samples, response) == pytest.approx(
        np.convolve(samples, response), abs=1e-5
    )
