"""Runs an encoder on ONNX Runtime."""

import os
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

from ..audio import Floats
from ..errors import GenrestreamError
from .spec import Encoder
from .weights import weights_path

GPU_PROVIDERS = ("CUDAExecutionProvider", "ROCMExecutionProvider", "DmlExecutionProvider")


class Runner:
    def __init__(self, encoder: Encoder) -> None:
        """Raises GenrestreamError until the weights have been fetched."""
        path = weights_path(encoder)
        problem = f"the weights of {encoder.name} are not in {path.parent}"
        if os.path.exists(path):
            runtime = _runtime()
            options = runtime.SessionOptions()
            options.intra_op_num_threads, options.log_severity_level = 1, 4
            # Only a costly network has work enough for a GPU.
            providers = [*(_gpu_providers() if encoder.is_costly else ()), "CPUExecutionProvider"]
            with suppress(Exception):  # its errors share no other base
                self._session = runtime.InferenceSession(path, options, providers)
                return
            problem = f"the weights in {path} are damaged or unreadable"
        model = "deep" if encoder.is_costly else "neural"
        raise GenrestreamError(f"{problem}: run `genrestream models get {model}`")

    def run(self, features: Floats) -> Floats:
        """Return the encoder's output. Other Python threads go on meanwhile."""
        (output,) = self._session.run(None, {"patch": features})
        return np.ravel(output)


@cache
def shared_runner(encoder: Encoder) -> Runner:
    """Return the one copy of an encoder's weights that all sources of this process use."""
    return Runner(encoder)


def has_gpu() -> bool:
    return bool(_gpu_providers())


def _gpu_providers() -> list[str]:
    return [name for name in _runtime().get_available_providers() if name in GPU_PROVIDERS]


def _runtime() -> Any:
    import onnxruntime  # 40 MB that `light` can do without

    onnxruntime.disable_telemetry_events()
    return onnxruntime
