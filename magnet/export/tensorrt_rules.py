"""Standard TensorRT's rules for a graph. TensorRT-RTX lets some breaches through."""

from collections.abc import Iterator

import numpy as np
import onnx
from onnx import TensorProto

from magnet.errors import ModelError
from magnet.export.graph import OUTPUT_CHANNEL_AXIS, Graph, int_attribute


def check_tensorrt_rules(model: onnx.ModelProto) -> None:
    graph = Graph(model)
    for node in model.graph.node:
        for breach in _breaches(graph, node):
            raise ModelError(f"{node.output[0]} does not suit TensorRT: {breach}")


def _breaches(graph: Graph, node: onnx.NodeProto) -> Iterator[str]:
    if node.op_type != "Cast" and _uint8_inputs(graph) & set(node.input):
        yield f"a UINT8 input may feed only a cast, and not {node.op_type}"
    if node.op_type == "CumSum":
        yield "before release 10.8 it runs CumSum one row at a time"
    elif node.op_type in OUTPUT_CHANNEL_AXIS:
        yield from _convolution_breaches(graph, node)
    elif node.op_type in ("QuantizeLinear", "DequantizeLinear"):
        yield from _quantisation_breaches(graph, node)


def _uint8_inputs(graph: Graph) -> set[str]:
    inputs = graph.model.graph.input
    return {item.name for item in inputs if item.type.tensor_type.elem_type == TensorProto.UINT8}


def _quantisation_breaches(graph: Graph, node: onnx.NodeProto) -> Iterator[str]:
    is_an_activation = node.input[0] not in graph.constants
    scale = graph.constants.get(node.input[1])
    zero = graph.constants.get(node.input[2]) if len(node.input) > 2 else None
    if scale is None or not (np.isfinite(scale) & (scale > 0)).all():
        yield "its scale must be a positive constant"
    elif is_an_activation and scale.size > 1:
        yield "an activation must have one scale"
    # Without a zero point ONNX means UINT8.
    if zero is None or zero.dtype != np.int8:
        yield "it must be signed INT8"
    elif zero.any():
        yield "its zero point must be 0"


def _convolution_breaches(graph: Graph, conv: onnx.NodeProto) -> Iterator[str]:
    weights = graph.producer.get(conv.input[1])
    bias = graph.producer.get(conv.input[2]) if len(conv.input) > 2 else None
    if bias is not None and bias.op_type == "DequantizeLinear":
        yield "its bias must be float"
    if weights is not None and weights.op_type == "DequantizeLinear":
        scale = graph.constants.get(weights.input[1])
        axis = int_attribute(weights, "axis", 1) % 4
        if scale is not None and scale.size > 1 and axis != OUTPUT_CHANNEL_AXIS[conv.op_type]:
            yield f"its weight scales lie on axis {axis}, not on the output channels"
