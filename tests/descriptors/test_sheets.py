from unittest.mock import patch

import numpy as np
from genrestream.audio.filterbanks import filter_spans
from genrestream.descriptors import SETS, Step, Texture
from genrestream.descriptors.simd.lanes import ROW
from genrestream.descriptors.simd.sheets import apply_filters
from genrestream.descriptors.simd.spectrum import Spectrum
from hypothesis import given
from hypothesis import strategies as st


@given(st.integers(1, 40), st.integers(1, 200), st.integers(0, 1000))
def test_applying_filters_is_a_matrix_product(outputs, inputs, seed):
    rng = np.random.default_rng(seed)
    filters = np.triu(np.tril(1 + rng.random((outputs, outputs + inputs), np.float32), inputs))
    source, target = rng.random((outputs + inputs, ROW), np.float32), np.empty((outputs, ROW), "f4")
    apply_filters(filters, filter_spans(filters), source, target)
    np.testing.assert_allclose(target, filters @ source, rtol=1e-5)


@given(left_over=st.integers(0, 7_999))
def test_the_spare_lanes_change_no_descriptor(beat, left_over):
    powers = Spectrum.powers

    def described(junk):
        def spoiled(spectrum, step):
            sheet = powers(spectrum, step)
            sheet[:, spectrum.windows(step) :] = junk
            return sheet

        step, texture = Step(), Texture(SETS["light"] + SETS["paper"] + SETS["gain-ratio"])
        with patch.object(Spectrum, "powers", spoiled):
            for _ in step.advance(beat[: 24_000 + left_over]):
                texture.add(step)
            if step.finish():
                texture.add(step)
        return texture.describe()

    np.testing.assert_array_equal(described(np.nan), described(1e9))
