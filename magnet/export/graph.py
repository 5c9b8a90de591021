"""Reads and rewrites ONNX graphs."""

import copy
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import compose, helper, numpy_helper

OUTPUT_CHANNEL_AXIS = {"Conv": 0, "ConvTranspose": 1}  # of each weighted operator's weights


class Graph:
    """A read-only index."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self.model = model
        self.constants = {
            item.name: numpy_helper.to_array(item) for item in model.graph.initializer
        }
        self.producer = {node.output[0]: node for node in model.graph.node}
        self.consumers: dict[str, list[onnx.NodeProto]] = defaultdict(list)
        # Pixel data in order of computation, as opposed to constants and shape arithmetic.
        self.activations = dict.fromkeys([model.graph.input[0].name])
        for node in model.graph.node:
            if node.op_type != "Shape" and self.data_inputs(node):
                self.activations[node.output[0]] = None
                for name in self.data_inputs(node):
                    self.consumers[name].append(node)

    def data_inputs(self, node: onnx.NodeProto) -> list[str]:
        return [name for name in node.input if name in self.activations]


def int_attribute(node: onnx.NodeProto, name: str, default: int) -> int:
    return next((item.i for item in node.attribute if item.name == name), default)


class Rewrite:
    """A new graph, built node by node while walking an old one."""

    def __init__(self, source: Graph) -> None:
        self.constants = dict(source.constants)
        self.old_nodes = [copy.deepcopy(node) for node in source.model.graph.node]
        self.nodes: list[onnx.NodeProto] = []
        self._source = source

    def constant(self, name: str, value: Any, dtype: type) -> str:
        self.constants[name] = np.asarray(value, dtype)
        return name

    def add(self, operator: str, inputs: Sequence[str], output: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(operator, inputs, [output], output, **attributes))
        return output

    def insert(self, model: onnx.ModelProto, prefix: str, source: str, output: str) -> None:
        """Add a whole graph of one input and one output, between two tensors."""
        inner = compose.add_prefix(model, prefix)
        self.constants |= Graph(inner).constants
        self.add("Identity", [source], inner.graph.input[0].name)
        self.nodes += inner.graph.node
        self.add("Identity", [inner.graph.output[0].name], output)

    def finish(self) -> onnx.ModelProto:
        model = copy.deepcopy(self._source.model)
        used = {name for node in self.nodes for name in node.input}
        del model.graph.node[:], model.graph.initializer[:]
        model.graph.node.extend(self.nodes)
        model.graph.initializer.extend(
            numpy_helper.from_array(value, name)
            for name, value in self.constants.items()
            if name in used
        )
        return model
