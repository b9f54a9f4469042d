import numpy as np
from genrestream.audio.ring import RingBuffer
from hypothesis import given
from hypothesis import strategies as st


@given(st.integers(1, 50), st.lists(st.integers(0, 120), max_size=10))
def test_the_ring_holds_the_latest_values(capacity, sizes):
    ring, written = RingBuffer(capacity), [0.0] * capacity
    for size in sizes:
        values = np.arange(len(written), len(written) + size, dtype=np.float32)
        ring.write(values)
        written += values.tolist()
        assert ring.latest(capacity).tolist() == written[-capacity:]
