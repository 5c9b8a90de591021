"""Makes a typed FP16 graph, with FP32 at its two ends."""

from collections.abc import Mapping

import numpy as np
import onnx
from onnx import TensorProto

from magnet.export.graph import Graph, Rewrite

_LARGEST = float(np.finfo(np.float16).max)
_HEADROOM = 4  # for photographs unlike those that were measured
_INNER_ENDS = {"image": "image/fp16", "logits": "logits/fp16"}
_FP16_SCALES_OPSET = 19  # the first in which Q/DQ take FP16


def risk_of_overflow(model: onnx.ModelProto, peaks: Mapping[str, float]) -> str | None:
    """Which weight or tensor comes near FP16's limit, if any does. `peaks` are the tensors'."""
    constants = Graph(model).constants
    sizes = dict(peaks)
    for name, value in constants.items():
        if value.dtype == np.float32:
            sizes[name] = float(np.abs(value).max())
    for name, size in sizes.items():
        if not size * _HEADROOM < _LARGEST:
            return f"{name} reaches {size:.4g}, within {_HEADROOM}x of overflow at {_LARGEST:.0f}"
    return None


def to_fp16(model: onnx.ModelProto) -> onnx.ModelProto:
    """Of a Q/DQ graph, whose scales must be FP16 already, it converts all that is not INT8."""
    graph = Graph(model)
    rewrite = Rewrite(graph)
    rewrite.add("Cast", ["image"], _INNER_ENDS["image"], to=TensorProto.FLOAT16)
    for node in rewrite.old_nodes:
        for index, name in enumerate(node.input):
            value = graph.constants.get(name)
            # Resize takes its scales in FP32 whatever it resizes.
            if value is not None and value.dtype == np.float32 and node.op_type != "Resize":
                node.input[index] = rewrite.constant(f"{name}/fp16", value, np.float16)
        node.input[:] = [_INNER_ENDS.get(name, name) for name in node.input]
        node.output[:] = [_INNER_ENDS.get(name, name) for name in node.output]
        rewrite.nodes.append(node)
    rewrite.add("Cast", [_INNER_ENDS["logits"]], "logits", to=TensorProto.FLOAT)
    converted = rewrite.finish()
    if any(node.op_type == "QuantizeLinear" for node in converted.graph.node):
        (opset,) = converted.opset_import
        opset.version = _FP16_SCALES_OPSET
    return converted
