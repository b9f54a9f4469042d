"""Audio of any format, rate and layout becomes 16 kHz mono."""

import numpy as np
from numpy.typing import NDArray

SAMPLE_RATE_HZ = 16_000

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Integers = NDArray[np.int64]
