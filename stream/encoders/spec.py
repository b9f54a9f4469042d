"""The parts from which each encoder's module is built: its specification and its ONNX graph.

The `onnx` package is loaded only when a `Graph` is created.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from ..audio import Floats

OnProgress = Callable[[int], None]  # called with the number of bytes downloaded so far


class WeightsSource(Protocol):
    """The place where an encoder's authors publish its weights."""

    @property
    def file_name(self) -> str:
        """Return the name of the published file, which a user can copy to an offline machine."""

    def download(self, partial: Path, on_progress: OnProgress) -> bytes:
        """Download and return the weights. Raises GenrestreamError.

        A source that can resume a download keeps the bytes received so far in the file `partial`.
        """

    def read(self, file: Path) -> bytes:
        """Return the weights from a local copy of the published file.

        Raises OSError if the file is unreadable, and may raise GenrestreamError if it is not the
        published file.
        """


@dataclass(frozen=True, eq=False)
class Encoder:
    """The specification of a pretrained network: how to get, convert and run its weights."""

    name: str  # also the name of its descriptor family
    credit: str  # a sentence that names its makers and its licence
    source: WeightsSource
    sha256: str  # of the weights that the source returns
    download_bytes: int
    file_name: str  # of the converted ONNX model
    convert: Callable[[bytes], bytes]  # converts the source's weights to an ONNX model
    features: Callable[[Floats], Floats]  # converts a few seconds (a patch) to the model's input
    width: int  # the number of values in its output
    patch_steps: int  # the length of a patch, in steps of 0.5 s
    first_patch_steps: int  # the length of a stream's first patch
    # The first patches of a track are back to back. Then the interval grows, up to this limit.
    longest_pause_steps: int
    # Set only for a costly encoder: after this many steps it starts to skip audio, even in a file.
    costly_after_steps: int | None = None

    @property
    def is_costly(self) -> bool:
        """Return whether the encoder is so slow that the daemon runs it only on spare CPU time.

        A model that uses a costly encoder must also be able to answer without it.
        """
        return self.costly_after_steps is not None


def scale_to_rms(samples: Floats, rms: float) -> Floats:
    """Return the samples without their DC offset, scaled to the given RMS level."""
    return np.asarray((samples - samples.mean()) * (rms / (samples.std() + 1e-9)))


FLOAT = 1  # the number by which ONNX names the 32-bit floating-point type


class Graph:
    """An ONNX graph that is built node by node. Methods take and return tensors by name."""

    def __init__(self) -> None:
        import onnx  # slow to load, and needed only to convert newly downloaded weights

        self._onnx = onnx
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def add(self, operator: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        """Add a node, and return the name of its output. An array input becomes a constant."""
        names = [x if isinstance(x, str) else self._add_constant(x) for x in inputs]
        output = f"node{len(self._nodes)}"
        self._nodes.append(self._onnx.helper.make_node(operator, names, [output], **attributes))
        return output

    def reshape(self, values: str, *shape: int) -> str:
        return self.add("Reshape", values, np.array(shape))

    def serialise(
        self, patch_shape: list[int | str], output: str, opset: int, licence: str
    ) -> bytes:
        """Return the graph as the bytes of an ONNX model, whose only input is named `patch`.

        `licence` is stored as the model's doc string.
        """
        helper = self._onnx.helper
        inputs = [helper.make_tensor_value_info("patch", FLOAT, patch_shape)]
        outputs = [helper.make_tensor_value_info(output, FLOAT, None)]
        graph = helper.make_graph(self._nodes, "encoder", inputs, outputs, self._constants)
        opsets = [helper.make_opsetid("", opset)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=9, doc_string=licence)
        return bytes(model.SerializeToString())

    def _add_constant(self, array: np.ndarray) -> str:
        """Store an array as float32, int64 or unchanged 8-bit integers, and return its name."""
        name = f"constant{len(self._constants)}"
        dtype = np.float32 if array.dtype.kind == "f" else np.int64 if array.itemsize > 1 else None
        array = np.array(array, dtype, order="C")
        self._constants.append(self._onnx.numpy_helper.from_array(array, name))
        return name
