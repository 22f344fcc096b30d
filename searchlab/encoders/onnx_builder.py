"""Write an ONNX graph node by node, with its weights in a file beside it."""

from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from onnx import NodeProto, TensorProto, helper

from searchlab.arrays import Floats

_IR_VERSION, _OPSET = 11, 23  # the first with Attention
_ALIGNMENT = 4096  # ONNX Runtime maps each tensor from the file.

Value = str  # the name of a tensor in the graph


class GraphBuilder:
    """For a graph from the tokens of one text to its vector."""

    tokens: Value = "tokens"  # (1, length)

    def __init__(self, weights_file: BinaryIO) -> None:
        self._file = weights_file
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []

    def node(self, operator: str, *inputs: Value, **attributes: Any) -> Value:
        return self.node_with_outputs(1, operator, *inputs, **attributes)[0]

    def node_with_outputs(
        self, count: int, operator: str, *inputs: Value, **attributes: Any
    ) -> list[Value]:
        name = f"{operator}_{len(self._nodes)}"
        outputs = [f"{name}_{place}" for place in range(count)]
        self._nodes.append(helper.make_node(operator, inputs, outputs, name, **attributes))
        return outputs

    def integers(self, *values: int) -> Value:
        return self._constant(data_type=TensorProto.INT64, dims=[len(values)], int64_data=values)

    def integer(self, value: int) -> Value:
        return self._constant(data_type=TensorProto.INT64, dims=[], int64_data=[value])

    def weights(self, values: Floats) -> Value:
        offset = self._file.tell() + -self._file.tell() % _ALIGNMENT
        self._file.seek(offset)
        length = self._file.write(np.ascontiguousarray(values, "<f4").data)
        place = {"location": Path(self._file.name).name, "offset": offset, "length": length}
        return self._constant(
            data_type=TensorProto.FLOAT,
            dims=values.shape,
            data_location=TensorProto.EXTERNAL,
            external_data=[{"key": key, "value": str(value)} for key, value in place.items()],
        )

    def save(self, path: Path, vector: Value, dimensions: int) -> None:
        tokens = helper.make_tensor_value_info(self.tokens, TensorProto.INT64, [1, "length"])
        output = helper.make_tensor_value_info(vector, TensorProto.FLOAT, [1, dimensions])
        graph = helper.make_graph(self._nodes, "embedder", [tokens], [output], self._constants)
        opset = helper.make_opsetid("", _OPSET)
        model = helper.make_model(graph, ir_version=_IR_VERSION, opset_imports=[opset])
        path.write_bytes(model.SerializeToString())

    def _constant(self, **fields: Any) -> Value:
        name = f"constant_{len(self._constants)}"
        self._constants.append(TensorProto(name=name, **fields))
        return name
