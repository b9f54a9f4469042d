"""Keeps the latest values of a stream in a ring buffer."""

import numpy as np

from ..common.jit import kernel
from . import Floats


class RingBuffer:
    """A ring buffer of the latest `capacity` float32 values, in memory that is allocated once.

    Each value is stored twice, `capacity` apart, so the latest values are always one plain slice.
    """

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._values = np.zeros(2 * capacity, np.float32)
        self._next = 0

    def write(self, values: Floats) -> None:
        """Append values, overwriting the oldest."""
        self._next = _write(self._values, self._next, values)

    def latest(self, count: int) -> Floats:
        """Return a view of the newest `count` values, oldest first.

        If fewer values have been written, the view starts with zeros.
        """
        end = self._next + self._capacity
        return self._values[end - count : end]


@kernel
def _write(stored: Floats, at: int, values: Floats) -> int:
    """Write the values at index `at` of both halves of `stored`, and return the next index."""
    capacity = len(stored) // 2
    while len(values):
        count = min(len(values), capacity - at)
        for copy in (stored[at:], stored[at + capacity :]):
            for i in range(count):
                copy[i] = values[i]
        values, at = values[count:], (at + count) % capacity
    return at
