"""Runs encoders on ONNX Runtime."""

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
    """An encoder's network, loaded into an ONNX Runtime session.

    Creating a runner raises GenrestreamError if the weights are missing or damaged.
    """

    def __init__(self, encoder: Encoder) -> None:
        path = weights_path(encoder)
        problem = f"the weights of {encoder.name} are not in {path.parent}"
        if os.path.exists(path):
            runtime = _import_runtime()
            options = runtime.SessionOptions()
            options.intra_op_num_threads, options.log_severity_level = 1, 4
            # Only a costly encoder does enough work to gain from a GPU.
            providers = [*(gpu_providers() if encoder.is_costly else ()), "CPUExecutionProvider"]
            with suppress(Exception):  # ONNX Runtime's errors have no narrower base class
                self._session = runtime.InferenceSession(path, options, providers)
                return
            problem = f"the weights in {path} are damaged or unreadable"
        model = "deep" if encoder.is_costly else "neural"
        raise GenrestreamError(f"{problem}: run `genrestream models get {model}`")

    def run(self, features: Floats) -> Floats:
        """Return the encoder's output as a vector. The GIL is released while the network runs."""
        (output,) = self._session.run(None, {"patch": features})
        return np.ravel(output)


@cache
def shared_runner(encoder: Encoder) -> Runner:
    """Return the encoder's runner, which is loaded once and shared by the whole process."""
    return Runner(encoder)


def gpu_providers() -> list[str]:
    """Return the names of the GPU backends that the installed ONNX Runtime has, if any."""
    return [name for name in _import_runtime().get_available_providers() if name in GPU_PROVIDERS]


def _import_runtime() -> Any:
    import onnxruntime  # takes 40 MB of memory, which the `light` model does not need

    onnxruntime.disable_telemetry_events()
    return onnxruntime
