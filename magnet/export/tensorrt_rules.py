"""Standard TensorRT's rules for Q/DQ graphs. TensorRT-RTX lets some breaches through."""

from collections.abc import Iterator

import numpy as np
import onnx

from magnet.errors import ModelError
from magnet.export.graph import Graph, int_attribute

_OUTPUT_CHANNEL_AXIS = {"Conv": 0, "ConvTranspose": 1}


def check_tensorrt_rules(model: onnx.ModelProto) -> None:
    graph = Graph(model)
    for node in model.graph.node:
        for breach in _breaches(graph, node):
            raise ModelError(f"TensorRT would reject {node.output[0]}: {breach}")


def _breaches(graph: Graph, node: onnx.NodeProto) -> Iterator[str]:
    if node.op_type in _OUTPUT_CHANNEL_AXIS:
        yield from _convolution_breaches(graph, node)
    elif node.op_type in ("QuantizeLinear", "DequantizeLinear"):
        values, scale, zero = (graph.constants.get(name) for name in [*node.input, ""][:3])
        if scale is None or not (np.isfinite(scale) & (scale > 0)).all():
            yield "its scale must be a positive constant"
        elif values is None and scale.size > 1:
            yield "an activation must have one scale"
        # Without a zero point ONNX means UINT8.
        if zero is None or zero.dtype != np.int8:
            yield "it must be signed INT8"
        elif zero.any():
            yield "its zero point must be 0"


def _convolution_breaches(graph: Graph, conv: onnx.NodeProto) -> Iterator[str]:
    weights, bias = (graph.producer.get(name) for name in [*conv.input, ""][1:3])
    if bias is not None and bias.op_type == "DequantizeLinear":
        yield "its bias must be float"
    if weights is not None and weights.op_type == "DequantizeLinear":
        scale = graph.constants.get(weights.input[1])
        axis = int_attribute(weights, "axis", 1) % 4
        if scale is not None and scale.size > 1 and axis != _OUTPUT_CHANNEL_AXIS[conv.op_type]:
            yield f"its weight scales lie on axis {axis}, not on the output channels"
