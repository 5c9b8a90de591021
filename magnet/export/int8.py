"""Makes an INT8 graph by placing QuantizeLinear/DequantizeLinear (Q/DQ) pairs."""

from collections.abc import Collection, Mapping

import numpy as np
import onnx

from magnet.export.graph import Graph, Rewrite, int_attribute

# Without VNNI, x86 adds two 8x8-bit products in 16 bits. Weights of 7 bits cannot overflow that.
_WEIGHT_LIMIT = 63
_MIN_CHANNELS = 8
_MOVERS = frozenset({"Concat", "DepthToSpace", "MaxPool", "Reshape", "Resize", "Transpose"})


class Int8Plan:
    """Which convolutions and tensors of a graph go to INT8.

    Layers that read the image or make attention weights stay float: they are cheap and sensitive.
    """

    def __init__(self, model: onnx.ModelProto, float_weights: Collection[str]) -> None:
        """`float_weights` names the weights of the convolutions that make attention."""
        self._float_weights = float_weights
        self._graph = graph = Graph(model)
        self._convs = {node.output[0]: node for node in model.graph.node if self._is_heavy(node)}
        wanted = set()
        for node in self._convs.values():
            wanted.add(node.input[0])
            wanted.update(self._after(node))
        for node in model.graph.node:
            kinds = [graph.producer[n].op_type for n in graph.data_inputs(node) if n != "image"]
            if node.op_type == "Mul" and kinds == ["Reshape", "Reshape"]:
                wanted.update(node.input)  # GAE's gate, which touches as much data as a convolution
        # Tensors that only move values share their sources' scale, so nothing is rounded twice.
        self._sources: dict[str, set[str]] = {}
        for node in reversed(model.graph.node):
            if node.output[0] in wanted and _moves(node):
                wanted.update(graph.data_inputs(node))
        for name in filter(wanted.__contains__, graph.activations):
            group = {name}
            if _moves(graph.producer[name]):
                group.update(*(self._sources[n] for n in graph.data_inputs(graph.producer[name])))
            self._sources.update(dict.fromkeys(group, group))

    @property
    def measured(self) -> list[str]:
        """The tensors whose ranges calibration must supply."""
        return sorted(name for name in self._sources if not _moves(self._graph.producer[name]))

    def quantise(self, ranges: Mapping[str, float], *, unsigned: bool) -> onnx.ModelProto:
        """The Q/DQ graph, with float biases.

        With `unsigned`, tensors that cannot be negative are UINT8. That doubles their resolution
        and suits CPU kernels, but TensorRT does not accept it.
        """
        rewrite = Rewrite(self._graph)

        def parameters(name: str, scale: np.ndarray, dtype: type, zero: int = 0) -> list[str]:
            return [
                rewrite.constant(f"{name}/scale", scale, np.float32),
                rewrite.constant(f"{name}/zero", np.full(scale.shape, zero), dtype),
            ]

        for node in rewrite.old_nodes:
            name = node.output[0]
            if node.op_type != "Shape":
                node.input[:] = [f"{n}/dq" if n in self._sources else n for n in node.input]
            if name in self._convs:
                weight = node.input[1]
                rewrite.constants[weight], scale = _round_weights(self._graph.constants[weight])
                inputs = [weight, *parameters(weight, scale, np.int8)]
                node.input[1] = rewrite.add("DequantizeLinear", inputs, f"{weight}/dq", axis=0)
            rewrite.nodes.append(node)
            if name in self._sources:
                group = [source for source in self._sources[name] if source in ranges]
                positive = unsigned and all(map(self._is_positive, group))
                reach = max(1e-6, *(ranges[source] for source in group))
                levels, dtype = (255, np.uint8) if positive else (127, np.int8)
                zero = 0
                if unsigned and not positive and int_attribute(node, "group", 1) > 1:
                    dtype, zero = np.uint8, 128  # or ONNX Runtime computes the convolution in FP32
                shared = parameters(name, np.array(reach / levels), dtype, zero)
                rounded = rewrite.add("QuantizeLinear", [name, *shared], f"{name}/q")
                rewrite.add("DequantizeLinear", [rounded, *shared], f"{name}/dq")
        return rewrite.finish()

    def _is_heavy(self, node: onnx.NodeProto) -> bool:
        if node.op_type != "Conv" or node.input[1] in self._float_weights:
            return False
        groups = int_attribute(node, "group", 1)
        return bool(groups * self._graph.constants[node.input[1]].shape[1] >= _MIN_CHANNELS)

    def _after(self, conv: onnx.NodeProto) -> list[str]:
        """Where a convolution's result is rounded: after its ReLU, and around a sum."""
        names: list[str] = []
        name = conv.output[0]
        while len(users := self._graph.consumers[name]) == 1 and users[0].op_type in (
            "Relu",
            "Add",
        ):
            names += users[0].input if users[0].op_type == "Add" else []
            name = users[0].output[0]
        return [] if self._reaches_output(name) else [*names, name]

    def _reaches_output(self, name: str) -> bool:
        users = self._graph.consumers[name]
        return all(_moves(user) and self._reaches_output(user.output[0]) for user in users)

    def _is_positive(self, name: str) -> bool:
        node = self._graph.producer[name]
        if _moves(node) or node.op_type == "Mul":
            return all(map(self._is_positive, self._graph.data_inputs(node)))
        return node.op_type in ("Relu", "Sigmoid", "Pad")  # only GAE's shares are padded


def _round_weights(weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Integers, and a scale for each output channel."""
    scale = np.maximum(np.abs(weight).max((1, 2, 3)), 1e-8) / _WEIGHT_LIMIT
    exact = (weight / scale[:, None, None, None]).reshape(*weight.shape[:2], -1)
    rounded = np.rint(exact)
    # Neighbouring pixels are alike, so what matters most is each kernel's sum. Keep it, by
    # rounding the closest calls the other way.
    missing = np.rint((exact - rounded).sum(2, keepdims=True))
    rank = (np.sign(missing) * (rounded - exact)).argsort(2).argsort(2)
    rounded += np.sign(missing) * (rank < np.abs(missing))
    return rounded.clip(-_WEIGHT_LIMIT, _WEIGHT_LIMIT).astype(np.int8).reshape(weight.shape), scale


def _moves(node: onnx.NodeProto) -> bool:
    """Whether the node only rearranges or interpolates its inputs, and so keeps their range."""
    return node.op_type in _MOVERS
