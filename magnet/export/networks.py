"""Makes a network's ONNX graphs: in its CPU form for FP32 and INT8, and its plain one for GPUs."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import onnx
from torch import nn

from magnet.errors import ParityError, UsageError
from magnet.export import int8
from magnet.export.calibration import calibrate
from magnet.export.fp16 import risk_of_overflow, to_fp16
from magnet.export.placement import Placement, place_for_cpu, place_for_gpu
from magnet.export.ranges import peaks
from magnet.export.tracing import trace
from magnet.model.manifest import Calibration
from magnet.model.spec import ModelSpec
from magnet.network.cpu_form import cpu_form
from magnet.network.folding import attention_weights, fold


class NetworkMaker:
    """Tracing is slow, so each form is traced only once it is needed."""

    def __init__(
        self,
        network: nn.Module,
        spec: ModelSpec,
        images: Sequence[np.ndarray],
        on_stage: Callable[[str], None],
    ) -> None:
        """`images` are working images, on which FP16's headroom is measured."""
        self._folded = fold(network)
        self._spec = spec
        self._images = images
        self._on_stage = on_stage

    @cached_property
    def fp32(self) -> onnx.ModelProto:
        self._on_stage("tracing for CPUs")
        return self._trace(cpu_form(self._folded))

    def fp16(self) -> onnx.ModelProto:
        if self._risk_of_overflow:
            raise ParityError(f"fp16: {self._risk_of_overflow}; leave fp16 out of --precision")
        return to_fp16(self._for_gpu)

    def calibrate(self, photographs: Sequence[Path]) -> Calibration:
        placements = self._cpu_placement, self._gpu_placement
        self._on_stage(f"calibrating on {len(photographs)} photographs")
        return calibrate(*placements, self._spec, photographs)

    def cpu_int8(self, calibration: Calibration) -> onnx.ModelProto:
        return _quantise(self._cpu_placement, calibration.ranges, int8.CPU)

    def gpu_int8(self, calibration: Calibration) -> onnx.ModelProto:
        ranges = calibration.gpu_ranges or {}
        if self._risk_of_overflow:  # what is not INT8 must then stay FP32
            return _quantise(self._gpu_placement, ranges, replace(int8.GPU, scale_type=np.float32))
        return to_fp16(_quantise(self._gpu_placement, ranges, int8.GPU))

    @cached_property
    def _for_gpu(self) -> onnx.ModelProto:
        self._on_stage("tracing for GPUs")
        return self._trace(self._folded)

    @cached_property
    def _risk_of_overflow(self) -> str | None:
        graph = self._for_gpu
        self._on_stage("measuring FP16 headroom")
        return risk_of_overflow(graph, peaks(graph, self._spec.network, self._images))

    @cached_property
    def _cpu_placement(self) -> Placement:
        return place_for_cpu(self.fp32, attention_weights(self._folded))

    @cached_property
    def _gpu_placement(self) -> Placement:
        return place_for_gpu(self._for_gpu, attention_weights(self._folded))

    def _trace(self, form: nn.Module) -> onnx.ModelProto:
        graph = trace(form, self._spec.network)
        onnx.helper.set_model_props(graph, {"magnet": json.dumps(self._spec.to_dict())})
        return graph


def _quantise(
    placement: Placement, ranges: Mapping[str, float], arithmetic: int8.Arithmetic
) -> onnx.ModelProto:
    if set(ranges) != set(placement.measured):
        raise UsageError(
            "this PyTorch traces a graph that the shipped table does not fit; pass --calib"
        )
    return int8.quantise(placement, ranges, arithmetic)
