"""Compresses short clips of audio with Opus."""

from io import BytesIO

import av
import numpy as np

from . import SAMPLE_RATE_HZ, Floats

# Use only Opus's CELT mode, at the lowest complexity, so a clip takes a few milliseconds.
OPTIONS = {"application": "lowdelay", "compression_level": "0", "frame_duration": "60"}
BITS_PER_S = 24_000


def encode_opus(samples: Floats) -> bytes:
    """Return the bytes of an Ogg Opus file that holds these 16 kHz mono samples."""
    frame = av.AudioFrame.from_ndarray(samples.astype(np.float32)[None], "flt", "mono")
    frame.sample_rate, frame.pts = SAMPLE_RATE_HZ, 0
    with av.open(file := BytesIO(), "w", format="ogg") as container:
        stream = container.add_stream("libopus", SAMPLE_RATE_HZ, OPTIONS, layout="mono")
        stream.bit_rate, stream.format = BITS_PER_S, frame.format
        container.mux([*stream.encode(frame), *stream.encode()])
    return file.getvalue()
