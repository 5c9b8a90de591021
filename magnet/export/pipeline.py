"""Makes the graphs that take a camera's frame: the torch pipeline around an exported network."""

import copy
import json

import onnx
import torch
from onnx import TensorProto, compose, helper
from torch import Tensor, nn

from magnet.export.graph import Graph, Rewrite
from magnet.export.tracing import to_onnx
from magnet.model.flags import GRAPH_FLAGS
from magnet.model.spec import ModelSpec
from magnet.network.frame.pipeline import FramePipeline

_DOMAIN = "magnet"
_OUTPUTS = ("mask", "flags", "logits", "facts")


class _Gap(nn.Module):
    """Marks the network's place, so that one trace serves every precision."""

    def forward(self, image: Tensor) -> Tensor:
        return torch.onnx.ops.symbolic(
            f"{_DOMAIN}::Network", (image,), dtype=image.dtype, shape=image.shape, version=1
        )


class PipelineMaker:
    def __init__(self, spec: ModelSpec) -> None:
        pipeline, free = FramePipeline(_Gap(), spec).eval(), torch.export.Dim.DYNAMIC
        example = torch.zeros(600, 900, 3, dtype=torch.uint8)
        self._outer = to_onnx(pipeline, example, "frame", _OUTPUTS, {0: free, 1: free})
        self._spec, self._side = spec, pipeline.side

    def around(self, network: onnx.ModelProto, *, detailed: bool) -> onnx.ModelProto:
        """With `detailed`, it also gives the logits and geometry that a `Result` needs."""
        inner = compose.add_prefix(network, "network/")
        rewrite = Rewrite(Graph(self._outer))
        rewrite.constants |= Graph(inner).constants
        for node in rewrite.old_nodes:
            if node.domain == _DOMAIN:
                # A constant shape lets a runtime compile the network once, for every frame size.
                shape = rewrite.constant("canvas", (1, 1, self._side, self._side), int)
                rewrite.add("Reshape", [node.input[0], shape], "network/image")
                rewrite.nodes += copy.deepcopy(list(inner.graph.node))
                rewrite.add("Identity", ["network/logits"], node.output[0])
            else:
                rewrite.nodes.append(node)
        model = rewrite.finish()
        del model.opset_import[:]
        model.opset_import.extend(network.opset_import)
        for end, sides in ((model.graph.input[0], [3]), (model.graph.output[0], [])):
            end.type.CopyFrom(
                helper.make_tensor_type_proto(TensorProto.UINT8, ["height", "width", *sides])
            )
        if not detailed:
            del model.graph.output[2:]
        notes = {"magnet": json.dumps(self._spec.to_dict()), "flags": ",".join(GRAPH_FLAGS)}
        helper.set_model_props(model, notes)
        return model
