"""Which convolutions and tensors of a graph go to INT8, for a CPU and for a GPU.

Layers that read the image or make attention weights stay float: they are cheap and sensitive.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

import onnx

from magnet.export.graph import OUTPUT_CHANNEL_AXIS, Graph, int_attribute

_LEAST_INPUTS = 8  # channels
_LEAST_ON_A_GPU = 16  # channels in or out; below that its INT8 kernels gain nothing
# These only rearrange or interpolate values, and so keep their inputs' range.
_MOVERS = frozenset({"Concat", "DepthToSpace", "MaxPool", "Reshape", "Resize", "Transpose"})
_GPU_MOVERS = frozenset({"MaxPool", "Resize"})  # TensorRT carries a scale through the rest itself


@dataclass(frozen=True)
class Placement:
    graph: Graph
    convolutions: set[str]  # by their outputs
    # Each tensor to quantise, with the measured ones whose largest range gives its scale.
    tensors: dict[str, set[str]]

    @property
    def measured(self) -> list[str]:
        """The tensors whose ranges calibration must supply."""
        return sorted(set().union(*self.tensors.values()))


def place_for_cpu(model: onnx.ModelProto, float_weights: Collection[str]) -> Placement:
    """CPU runtimes fuse a convolution only if both its input and its result are quantised."""
    graph = Graph(model)
    convolutions = _heavy_convolutions(graph, float_weights)
    wanted = set()
    for convolution in convolutions:
        wanted.add(convolution.input[0])
        wanted.update(_results_of(graph, convolution))
    for node in model.graph.node:
        if _is_cell_gate(graph, node):  # it touches as much data as a convolution
            wanted.update(node.input)
    return _with_shared_scales(graph, convolutions, wanted, _MOVERS)


def place_for_gpu(model: onnx.ModelProto, float_weights: Collection[str]) -> Placement:
    """As NVIDIA's guide says: weighted layers' inputs and a sum's residual input, but no output."""
    graph = Graph(model)
    convolutions = [
        convolution
        for convolution in _heavy_convolutions(graph, float_weights)
        if max(_channels(graph, convolution)) >= _LEAST_ON_A_GPU
    ]
    wanted = set()
    for convolution in convolutions:
        wanted.add(convolution.input[0])
        match graph.consumers[convolution.output[0]]:
            case [user] if user.op_type == "Add":
                wanted.update(set(graph.data_inputs(user)) - {convolution.output[0]})
    return _with_shared_scales(graph, convolutions, wanted, _GPU_MOVERS)


def cannot_be_negative(graph: Graph, name: str) -> bool:
    node = graph.producer[name]
    if node.op_type in _MOVERS or node.op_type == "Mul":
        return all(cannot_be_negative(graph, source) for source in graph.data_inputs(node))
    return node.op_type in ("Relu", "Sigmoid", "Pad")  # only GAE's shares are padded


def _heavy_convolutions(graph: Graph, float_weights: Collection[str]) -> list[onnx.NodeProto]:
    found = []
    for node in graph.model.graph.node:
        if node.op_type in OUTPUT_CHANNEL_AXIS and node.input[1] not in float_weights:
            inputs, _ = _channels(graph, node)
            if inputs >= _LEAST_INPUTS:
                found.append(node)
    return found


def _channels(graph: Graph, convolution: onnx.NodeProto) -> tuple[int, int]:
    """In and out."""
    whole, in_a_group = graph.constants[convolution.input[1]].shape[:2]
    other = in_a_group * int_attribute(convolution, "group", 1)
    return (other, whole) if OUTPUT_CHANNEL_AXIS[convolution.op_type] == 0 else (whole, other)


def _is_cell_gate(graph: Graph, node: onnx.NodeProto) -> bool:
    makers = [graph.producer.get(name) for name in graph.data_inputs(node)]
    kinds = [maker.op_type for maker in makers if maker]
    return node.op_type == "Mul" and kinds == ["Reshape", "Reshape"]


def _results_of(graph: Graph, convolution: onnx.NodeProto) -> list[str]:
    """Where its result is rounded: after its ReLU, and around a sum. The logits are not."""
    around_sums: list[str] = []
    name = convolution.output[0]
    while True:
        users = graph.consumers[name]
        if len(users) != 1 or users[0].op_type not in ("Relu", "Add"):
            return [] if _reaches_output(graph, name) else [*around_sums, name]
        if users[0].op_type == "Add":
            around_sums += users[0].input
        name = users[0].output[0]


def _reaches_output(graph: Graph, name: str) -> bool:
    return all(
        user.op_type in _MOVERS and _reaches_output(graph, user.output[0])
        for user in graph.consumers[name]
    )


def _with_shared_scales(
    graph: Graph, convolutions: Iterable[onnx.NodeProto], wanted: set[str], movers: frozenset[str]
) -> Placement:
    """A mover's inputs are quantised too, and at its scale, so that nothing is rounded twice."""
    for node in reversed(graph.model.graph.node):
        if node.output[0] in wanted and node.op_type in movers:
            wanted.update(graph.data_inputs(node))

    groups: dict[str, set[str]] = {}
    for name in graph.activations:
        if name in wanted:
            group = {name}
            maker = graph.producer[name]
            if maker.op_type in movers:
                group.update(*(groups[source] for source in graph.data_inputs(maker)))
            groups.update(dict.fromkeys(group, group))

    measured = {name for name in groups if graph.producer[name].op_type not in movers}
    tensors = {name: group & measured for name, group in groups.items()}
    return Placement(graph, {convolution.output[0] for convolution in convolutions}, tensors)
