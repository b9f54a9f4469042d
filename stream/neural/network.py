"""MSD_musicnn up to its penultimate layer, on ONNX Runtime."""

import os
from contextlib import suppress
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..audio import Floats
from ..audio.filters import hann, triangles
from ..errors import GenrestreamError
from .weights import weights_path

HOP = 256
WINDOW = hann(512)
MELS = 96
EMBEDDING_SIZE = 200

# Slaney's mel scale, in steps of 200/3 Hz up to 1 kHz and in equal ratios above, to 8 kHz.
_LOG_STEP = np.log(6.4) / 27
_MEL = np.linspace(0, 15 + np.log(8) / _LOG_STEP, MELS + 2)
CORNERS_HZ = np.where(_MEL < 15, _MEL * 200 / 3, 1000 * np.exp((_MEL - 15) * _LOG_STEP))
_AREAS = (CORNERS_HZ[2:] - CORNERS_HZ[:-2]) / 2
FILTERS = (triangles(CORNERS_HZ, len(WINDOW), len(WINDOW) // 2 + 1).T / _AREAS).astype(np.float32)


def log_mel(samples: Floats) -> Floats:
    """The network's input, shaped (frames, MELS)."""
    spectrum = np.fft.rfft(sliding_window_view(samples, len(WINDOW))[::HOP] * WINDOW)
    return np.log10(10_000 * (np.abs(spectrum) ** 2 @ FILTERS) + 1)  # type: ignore[no-any-return]


class Network:
    def __init__(self) -> None:
        """Raises GenrestreamError until the weights have been fetched."""
        path = weights_path()
        problem = f"the neural network's weights are not in {path.parent}"
        if os.path.exists(path):
            import onnxruntime  # 40 MB that the other models can do without

            onnxruntime.disable_telemetry_events()
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads, options.log_severity_level = 1, 4
            with suppress(Exception):  # its errors share no other base
                self._session = onnxruntime.InferenceSession(
                    path, options, ["CPUExecutionProvider"]
                )
                return
            problem = f"the neural network's weights in {path} are damaged or unreadable"
        raise GenrestreamError(f"{problem}: run `genrestream models get neural`")

    def embed(self, patch: Floats) -> Floats:
        """The 200 values for a log-mel patch. The network was trained on 187 frames, or 3 s."""
        (embedding,) = self._session.run(None, {"patch": patch[None, None]})
        return np.ravel(embedding)


@cache
def shared_network() -> Network:
    """The one copy of the weights that all sources use."""
    return Network()
