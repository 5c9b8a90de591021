"""Turns a folded network into an FP32 ONNX graph with a free batch, height and width."""

import logging
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import onnx
import torch
from torch import nn

from magnet.export.graph import OUTPUT_CHANNEL_AXIS, Graph
from magnet.model.spec import NetworkConfig

OPSET = 18  # no newer than the graph needs, since runtimes' GPU kernels lag behind ONNX


@contextmanager
def _quiet_exporter() -> Iterator[None]:
    """Silences the exporter's remarks on its own internals and on torchvision's absence."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logger.setLevel(level)


def to_onnx(
    module: nn.Module,
    example: torch.Tensor,
    input_name: str,
    output_names: Sequence[str],
    free_sizes: dict[int, Any] | None = None,
) -> onnx.ModelProto:
    with _quiet_exporter():
        program = torch.onnx.export(
            module,
            (example,),
            input_names=[input_name],
            output_names=output_names,
            opset_version=OPSET,
            dynamic_shapes=(free_sizes,) if free_sizes else None,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    graph = model.graph
    # The exporter's notes hold stack traces, and so paths of the machine that exported.
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        part.ClearField("metadata_props")
    graph.ClearField("value_info")
    return model


def trace(folded: nn.Module, config: NetworkConfig) -> onnx.ModelProto:
    # Sizes of one would be frozen into the graph, and equal sizes tied together.
    example = torch.zeros(2, 1, 5 * config.cell, 6 * config.cell)
    rows, columns = (torch.export.Dim(name, min=4) for name in ("rows", "columns"))
    sizes = {0: torch.export.Dim("batch"), 2: config.cell * rows, 3: config.cell * columns}
    model = to_onnx(folded, example, "image", ["logits"], sizes)
    shape = onnx.helper.make_tensor_type_proto(
        onnx.TensorProto.FLOAT, ["batch", 1, "height", "width"]
    )
    for end in (*model.graph.input, *model.graph.output):
        end.type.CopyFrom(shape)
    _name_by_layer(model)
    return model


def _name_by_layer(model: onnx.ModelProto) -> None:
    """Name tensors after the convolution before them, so that tables outlive torch's numbering."""
    index = Graph(model)
    layer_of = {"image": "image"}
    renamed = {}
    uses = Counter[str]()
    for node in model.graph.node:
        output = node.output[0]
        if output not in index.activations or output == "logits":
            continue
        if node.op_type in OUTPUT_CHANNEL_AXIS:
            layer_of[output] = node.input[1].removesuffix(".weight")
        else:
            layer_of[output] = layer_of[index.data_inputs(node)[0]]
        name = f"{layer_of[output]}/{node.op_type}"
        node.name = renamed[output] = f"{name}{uses[name]}" if uses[name] else name
        uses[name] += 1
    for node in model.graph.node:
        node.input[:] = [renamed.get(name, name) for name in node.input]
        node.output[:] = [renamed.get(name, name) for name in node.output]
