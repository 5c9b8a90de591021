"""Runs a GPU's file on any CPU, with the rounding that its types call for.

CPU runtimes widen FP16 to FP32 and rework signed INT8, so running these files as they are would
not show what a GPU computes.
"""

import numpy as np
import onnx

from magnet.export.graph import Graph, Rewrite, int_attribute

_SPLITTER = 2**13 + 1  # Veltkamp's split then keeps 11 of FP32's 24 bits, as FP16 does
_INT8 = np.iinfo(np.int8)


def emulate(model: onnx.ModelProto) -> onnx.ModelProto:
    """An FP32 graph that rounds wherever the FP16 or signed INT8 `model` does."""
    graph = Graph(model)
    rewrite = Rewrite(graph)
    halves = [name for name, value in graph.constants.items() if value.dtype == np.float16]
    for name in halves:
        rewrite.constant(name, graph.constants[name], np.float32)
    for node in rewrite.old_nodes:
        name = node.output[0]
        if node.op_type == "QuantizeLinear":
            _quantise(rewrite, node)
        elif node.op_type == "DequantizeLinear" and node.input[0] in graph.constants:
            rewrite.constant(name, _dequantised_weights(graph, node), np.float32)
        elif halves and name in graph.activations:
            _round_to_fp16(rewrite, _compute(rewrite, node, f"{name}/exact"), name)
        else:
            _compute(rewrite, node, name)
    return rewrite.finish()


def _compute(rewrite: Rewrite, node: onnx.NodeProto, output: str) -> str:
    """The node's work in FP32."""
    if node.op_type == "DequantizeLinear":
        return rewrite.add("Mul", node.input[:2], output)
    if node.op_type == "Cast" and int_attribute(node, "to", 0) == onnx.TensorProto.FLOAT16:
        return rewrite.add("Identity", node.input, output)
    node.output[0] = output
    rewrite.nodes.append(node)
    return output


def _quantise(rewrite: Rewrite, node: onnx.NodeProto) -> None:
    name = node.output[0]
    low = rewrite.constant("emulation/low", _INT8.min, np.float32)
    high = rewrite.constant("emulation/high", _INT8.max, np.float32)
    levels = rewrite.add("Div", node.input[:2], f"{name}/levels")
    whole = rewrite.add("Round", [levels], f"{name}/whole")
    rewrite.add("Clip", [whole, low, high], name)


def _dequantised_weights(graph: Graph, node: onnx.NodeProto) -> np.ndarray:
    integers = graph.constants[node.input[0]].astype(np.float32)
    scale = graph.constants[node.input[1]]
    shape = [1] * integers.ndim
    shape[int_attribute(node, "axis", 1)] = -1
    return integers * scale.reshape(shape)


def _round_to_fp16(rewrite: Rewrite, exact: str, output: str) -> None:
    splitter = rewrite.constant("emulation/splitter", _SPLITTER, np.float32)
    wide = rewrite.add("Mul", [exact, splitter], f"{output}/wide")
    rest = rewrite.add("Sub", [wide, exact], f"{output}/rest")
    rewrite.add("Sub", [wide, rest], output)
