"""Makes the graphs that take a camera's frame: the torch pipeline around an exported network."""

import json
from functools import cache

import onnx
import torch
from onnx import TensorProto, helper
from torch import Tensor, nn

from magnet.export.graph import Graph, Rewrite
from magnet.export.tracing import to_onnx
from magnet.model.flags import GRAPH_FLAGS
from magnet.model.spec import ModelSpec
from magnet.network.frame.pipeline import FramePipeline
from magnet.network.frame.running_sums import RunningSums

_DOMAIN = "magnet"
_OUTPUTS = ("mask", "flags", "logits", "facts")
_PLAIN_OUTPUTS = 2  # firmware reads only the first of those
_EXAMPLE_SHAPE = (600, 900)
_ANY_SIZE = {0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC}


class _Gap(nn.Module):
    """Marks the network's place, so that one trace serves every precision."""

    def forward(self, image: Tensor) -> Tensor:
        return torch.onnx.ops.symbolic(
            f"{_DOMAIN}::Network", (image,), dtype=image.dtype, shape=image.shape, version=1
        )


class PipelineMaker:
    def __init__(self, spec: ModelSpec) -> None:
        pipeline = FramePipeline(_Gap(), spec).eval()
        example = torch.zeros(*_EXAMPLE_SHAPE, 3, dtype=torch.uint8)
        self._outer = to_onnx(pipeline, example, "frame", _OUTPUTS, _ANY_SIZE)
        self._spec = spec
        self._side = pipeline.side

    def around(self, network: onnx.ModelProto, *, for_gpu: bool) -> onnx.ModelProto:
        """A GPU's also gives the logits and facts that a `Result` needs."""
        rewrite = Rewrite(Graph(self._outer))
        for node in rewrite.old_nodes:
            if node.domain == _DOMAIN:
                # A constant shape lets a runtime compile the network once, for every frame size.
                shape = rewrite.constant("canvas", (1, 1, self._side, self._side), int)
                image = rewrite.add("Reshape", [node.input[0], shape], "canvas/image")
                rewrite.insert(network, "network/", image, node.output[0])
            elif for_gpu and node.op_type == "CumSum":
                assert rewrite.constants[node.input[1]] == 0, "it must run down the rows"
                rewrite.insert(_running_sums(), f"{node.name}/", node.input[0], node.output[0])
            else:
                rewrite.nodes.append(node)
        model = rewrite.finish()
        if for_gpu:
            _take_sizes_after_the_cast(model)
        else:
            del model.graph.output[_PLAIN_OUTPUTS:]
        del model.opset_import[:]
        model.opset_import.extend(network.opset_import)
        _declare_bytes(model.graph.input[0], ["height", "width", 3])
        _declare_bytes(model.graph.output[0], ["height", "width"])
        notes = {"magnet": json.dumps(self._spec.to_dict()), "flags": ",".join(GRAPH_FLAGS)}
        helper.set_model_props(model, notes)
        return model


@cache
def _running_sums() -> onnx.ModelProto:
    return to_onnx(RunningSums().eval(), torch.zeros(_EXAMPLE_SHAPE), "rows", ["sums"], _ANY_SIZE)


def _declare_bytes(end: onnx.ValueInfoProto, shape: list[str | int]) -> None:
    end.type.CopyFrom(helper.make_tensor_type_proto(TensorProto.UINT8, shape))


def _take_sizes_after_the_cast(model: onnx.ModelProto) -> None:
    """The exporter reads sizes off the input, but TensorRT lets a UINT8 input feed only a cast."""
    readers = [node for node in model.graph.node if "frame" in node.input]
    cast = next(node for node in readers if node.op_type == "Cast")
    for node in readers:
        if node.op_type == "Shape":
            node.input[0] = cast.output[0]
    model.graph.node.remove(cast)
    model.graph.node.insert(0, cast)
