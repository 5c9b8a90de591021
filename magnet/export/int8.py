"""Makes an INT8 graph, by putting QuantizeLinear/DequantizeLinear (Q/DQ) pairs where placed."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import onnx

from magnet.export.graph import OUTPUT_CHANNEL_AXIS, Rewrite, int_attribute
from magnet.export.placement import Placement, cannot_be_negative

_SIGNED_LEVELS = 127
_UNSIGNED_LEVELS = 255
_MIDDLE_OF_UINT8 = 128
_LEAST_RANGE = 1e-6
_LEAST_WEIGHT = 1e-8


@dataclass(frozen=True)
class Arithmetic:
    """What a kind of hardware takes."""

    weight_limit: int
    has_unsigned: bool  # which doubles the resolution of a tensor that cannot be negative
    scale_type: type[np.floating]


# Without VNNI, x86 adds two 8x8-bit products in 16 bits. Weights of 7 bits cannot overflow that.
CPU = Arithmetic(weight_limit=63, has_unsigned=True, scale_type=np.float32)
GPU = Arithmetic(weight_limit=_SIGNED_LEVELS, has_unsigned=False, scale_type=np.float16)


def quantise(
    placement: Placement, ranges: Mapping[str, float], arithmetic: Arithmetic
) -> onnx.ModelProto:
    """The Q/DQ graph, with float biases."""
    quantiser = _Quantiser(placement, arithmetic)
    rewrite = quantiser.rewrite
    for node in rewrite.old_nodes:
        name = node.output[0]
        # Every reader takes the rounded tensor, so that its maker need write no other.
        if node.op_type != "Shape":
            node.input[:] = [
                f"{source}/dq" if source in placement.tensors else source for source in node.input
            ]
        if name in placement.convolutions:
            node.input[1] = quantiser.add_weights(node)
        rewrite.nodes.append(node)
        if name in placement.tensors:
            reach = max(_LEAST_RANGE, *(ranges[source] for source in placement.tensors[name]))
            quantiser.add_pair(node, reach)
    return rewrite.finish()


class _Quantiser:
    def __init__(self, placement: Placement, arithmetic: Arithmetic) -> None:
        self.rewrite = Rewrite(placement.graph)
        self._placement = placement
        self._arithmetic = arithmetic

    def add_weights(self, convolution: onnx.NodeProto) -> str:
        """As integers, with a scale for each output channel. Returns their dequantised name."""
        name = convolution.input[1]
        axis = OUTPUT_CHANNEL_AXIS[convolution.op_type]
        limit = self._arithmetic.weight_limit
        weights = self._placement.graph.constants[name].swapaxes(0, axis)
        largest = np.maximum(np.abs(weights).max((1, 2, 3)), _LEAST_WEIGHT)
        scale = self._storable(largest / limit)
        exact = weights / scale[:, None, None, None]
        # Each tap of a transposed convolution makes a pixel of its own, so they have no sum.
        rounded = _round_keeping_sums(exact) if convolution.op_type == "Conv" else np.rint(exact)
        self.rewrite.constant(name, rounded.clip(-limit, limit).swapaxes(0, axis), np.int8)
        inputs = [name, *self._parameters(name, scale, np.int8, 0)]
        return self.rewrite.add("DequantizeLinear", inputs, f"{name}/dq", axis=axis)

    def add_pair(self, maker: onnx.NodeProto, reach: float) -> None:
        name = maker.output[0]
        graph = self._placement.graph
        is_positive = all(cannot_be_negative(graph, item) for item in self._placement.tensors[name])
        is_depthwise = int_attribute(maker, "group", 1) > 1
        dtype: type[np.integer]
        if self._arithmetic.has_unsigned and is_positive:
            levels, dtype, zero = _UNSIGNED_LEVELS, np.uint8, 0
        elif self._arithmetic.has_unsigned and is_depthwise:
            # Or ONNX Runtime computes that convolution in FP32.
            levels, dtype, zero = _SIGNED_LEVELS, np.uint8, _MIDDLE_OF_UINT8
        else:
            levels, dtype, zero = _SIGNED_LEVELS, np.int8, 0
        parameters = self._parameters(name, self._storable(np.array(reach / levels)), dtype, zero)
        rounded = self.rewrite.add("QuantizeLinear", [name, *parameters], f"{name}/q")
        self.rewrite.add("DequantizeLinear", [rounded, *parameters], f"{name}/dq")

    def _storable(self, scale: np.ndarray) -> np.ndarray:
        """In its stored type, and no less than that type's least normal number."""
        scale_type = self._arithmetic.scale_type
        return np.maximum(scale, np.finfo(scale_type).tiny).astype(scale_type)

    def _parameters(self, name: str, scale: np.ndarray, dtype: type, zero: int) -> list[str]:
        return [
            self.rewrite.constant(f"{name}/scale", scale, self._arithmetic.scale_type),
            self.rewrite.constant(f"{name}/zero", np.full(scale.shape, zero), dtype),
        ]


def _round_keeping_sums(exact: np.ndarray) -> np.ndarray:
    """Neighbouring pixels are alike, so what matters most is each kernel's sum.

    It is kept by rounding the closest calls the other way.
    """
    kernels = exact.reshape(*exact.shape[:2], -1)
    rounded = np.rint(kernels)
    missing = np.rint((kernels - rounded).sum(2, keepdims=True))
    direction = np.sign(missing)
    closeness_rank = (direction * (rounded - kernels)).argsort(2).argsort(2)
    rounded += np.where(closeness_rank < np.abs(missing), direction, 0)
    return rounded.reshape(exact.shape)
