"""Write an ONNX graph node by node, with its weights in a file beside it."""

import runpy
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from typing import Any, BinaryIO

import numpy as np

from searchlab.arrays import Floats

_IR_VERSION, _OPSET = 11, 23  # the first with Attention
_ALIGNMENT = 4096  # ONNX Runtime maps each tensor from the file.

Value = str  # the name of a tensor in the graph


@cache
def _messages() -> SimpleNamespace:
    """ONNX's protobuf classes alone. Importing its whole package takes longer than a search."""
    package: Any = find_spec("onnx")
    return SimpleNamespace(**runpy.run_path(str(Path(package.origin).with_name("onnx_ml_pb2.py"))))


class GraphBuilder:
    """For a graph from the tokens of one text to its vector."""

    tokens: Value = "tokens"  # (1, length)

    def __init__(self, weights_file: BinaryIO) -> None:
        self._onnx, self._file = _messages(), weights_file
        self._model = self._onnx.ModelProto(ir_version=_IR_VERSION)
        self._model.opset_import.add(version=_OPSET)
        self._graph = self._model.graph
        self._graph.name = "embedder"

    def node(self, operator: str, *inputs: Value, **attributes: float | str) -> Value:
        return self.node_with_outputs(1, operator, *inputs, **attributes)[0]

    def node_with_outputs(
        self, count: int, operator: str, *inputs: Value, **attributes: float | str
    ) -> list[Value]:
        name = f"{operator}_{len(self._graph.node)}"
        outputs = [f"{name}_{place}" for place in range(count)]
        node = self._graph.node.add(name=name, op_type=operator, input=inputs, output=outputs)
        for key, value in attributes.items():
            if isinstance(value, str):
                node.attribute.add(name=key, type="STRING", s=value.encode())
            elif isinstance(value, int):
                node.attribute.add(name=key, type="INT", i=value)
            else:
                node.attribute.add(name=key, type="FLOAT", f=value)
        return outputs

    def integers(self, *values: int) -> Value:
        return self._tensor(self._onnx.TensorProto.INT64, dims=[len(values)], int64_data=values)

    def weights(self, values: Floats) -> Value:
        offset = self._file.tell() + -self._file.tell() % _ALIGNMENT
        self._file.seek(offset)
        length = self._file.write(np.ascontiguousarray(values, "<f4").data)
        place = {"location": Path(self._file.name).name, "offset": offset, "length": length}
        return self._tensor(
            self._onnx.TensorProto.FLOAT,
            dims=values.shape,
            data_location="EXTERNAL",
            external_data=[{"key": key, "value": str(value)} for key, value in place.items()],
        )

    def save(self, path: Path, vector: Value, dimensions: int) -> None:
        types = self._onnx.TensorProto
        for port, element, size in (
            (self._graph.input.add(name=self.tokens), types.INT64, {"dim_param": "length"}),
            (self._graph.output.add(name=vector), types.FLOAT, {"dim_value": dimensions}),
        ):
            port.type.tensor_type.elem_type = element
            port.type.tensor_type.shape.dim.add(dim_value=1)
            port.type.tensor_type.shape.dim.add(**size)
        path.write_bytes(self._model.SerializeToString())

    def _tensor(self, data_type: int, **fields: Any) -> Value:
        name = f"constant_{len(self._graph.initializer)}"
        self._graph.initializer.add(name=name, data_type=data_type, **fields)
        return name
