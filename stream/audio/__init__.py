"""Decodes audio of any format, sample rate and channel layout into 16 kHz mono samples."""

import numpy as np
from numpy.typing import NDArray

from ..errors import GenrestreamError

SAMPLE_RATE_HZ = 16_000
STEP_S = 0.5  # the length of a step, which is the time between two predictions
LOWEST_RATE_HZ, HIGHEST_RATE_HZ = 4_000, 768_000
MOST_CHANNELS = 64

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Integers = NDArray[np.int64]


def check_rate(sample_rate: int) -> None:
    """Raise GenrestreamError if the sample rate is outside the range of 4 to 768 kHz."""
    if not LOWEST_RATE_HZ <= sample_rate <= HIGHEST_RATE_HZ:
        raise GenrestreamError(
            f"a sample rate of {sample_rate} Hz is not usable: "
            f"give one from {LOWEST_RATE_HZ} to {HIGHEST_RATE_HZ}"
        )
