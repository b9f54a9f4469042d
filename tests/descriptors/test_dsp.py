import numpy as np
from genrestream.descriptors.dsp import take_logs


def test_logarithms_are_as_precise_as_float32():
    values = np.geomspace(1e-36, 1e38, 100_001).astype(np.float32)
    expected = np.log(values.astype(float))
    take_logs(values)
    np.testing.assert_allclose(values, expected, rtol=3e-7, atol=1e-7)
