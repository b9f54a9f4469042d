"""Writes an ONNX graph node by node. Tensors are known by their names."""

from typing import Any

import numpy as np

FLOAT = 1  # the number by which ONNX names the 32-bit floating-point type


class Graph:
    def __init__(self) -> None:
        import onnx  # it is slow to load, and only the conversion of new weights needs it

        self._onnx = onnx
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def add(self, operator: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        """Add a node, and return the name of its output. An array as an input is a constant."""
        names = [x if isinstance(x, str) else self._constant(x) for x in inputs]
        output = f"node{len(self._nodes)}"
        self._nodes.append(self._onnx.helper.make_node(operator, names, [output], **attributes))
        return output

    def reshape(self, values: str, *shape: int) -> str:
        return self.add("Reshape", values, np.array(shape))

    def serialise(
        self, patch_shape: list[int | str], output: str, opset: int, notice: str
    ) -> bytes:
        """Return a model whose one input is named `patch`. The notice holds its licence."""
        helper = self._onnx.helper
        inputs = [helper.make_tensor_value_info("patch", FLOAT, patch_shape)]
        outputs = [helper.make_tensor_value_info(output, FLOAT, None)]
        graph = helper.make_graph(self._nodes, "encoder", inputs, outputs, self._constants)
        opsets = [helper.make_opsetid("", opset)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=9, doc_string=notice)
        return bytes(model.SerializeToString())

    def _constant(self, array: np.ndarray) -> str:
        name = f"constant{len(self._constants)}"
        kind = np.float32 if array.dtype.kind == "f" else np.int64 if array.itemsize > 1 else None
        self._constants.append(
            self._onnx.numpy_helper.from_array(np.array(array, kind, order="C"), name)
        )
        return name
