"""Writes an ONNX graph node by node. Tensors are known by their names."""

from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper


class Graph:
    def __init__(self) -> None:
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def add(self, operator: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        """Add a node, and return the name of its output. An array as an input is a constant."""
        names = [x if isinstance(x, str) else self._constant(x) for x in inputs]
        output = f"node{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def reshape(self, values: str, *shape: int) -> str:
        return self.add("Reshape", values, np.array(shape))

    def serialise(
        self, patch_shape: list[int | str], output: str, opset: int, notice: str
    ) -> bytes:
        """Return a model whose one input is named `patch`. The notice holds its licence."""
        inputs = [helper.make_tensor_value_info("patch", TensorProto.FLOAT, patch_shape)]
        outputs = [helper.make_tensor_value_info(output, TensorProto.FLOAT, None)]
        graph = helper.make_graph(self._nodes, "encoder", inputs, outputs, self._constants)
        opsets = [helper.make_opsetid("", opset)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=9, doc_string=notice)
        return bytes(model.SerializeToString())

    def _constant(self, array: np.ndarray) -> str:
        name = f"constant{len(self._constants)}"
        kind = np.float32 if array.dtype.kind == "f" else np.int64 if array.itemsize > 1 else None
        self._constants.append(numpy_helper.from_array(np.array(array, kind, order="C"), name))
        return name
