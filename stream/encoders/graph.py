"""Builds ONNX models. The `onnx` package is loaded only when a `Graph` is created."""

from typing import Any

import numpy as np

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
