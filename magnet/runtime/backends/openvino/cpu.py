"""OpenVINO on the CPU."""

import os
from pathlib import Path

import numpy as np

from magnet.errors import BackendError
from magnet.files import sha256
from magnet.runtime.backends.openvino import cache, shuffle
from magnet.runtime.backends.protocol import check_logits_shape
from magnet.runtime.backends.shapes import Shape, ShapeCache
from magnet.runtime.cpu import cpu_flags
from magnet.version import __version__

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"  # read at import

import openvino as ov

_FLOAT_TYPES = {"fp32": "f32", "int8": "f32", "bf16": "bf16", "fp16": "f16"}
_KEPT_SHAPES = 4  # the square canvas, the flat one upright and turned, and a batch of patches


class OpenVinoBackend:
    name = "openvino"
    device = "cpu"
    lanes = 1

    def __init__(
        self, graph: bytes | Path, precision: str, threads: int, is_deployed: bool
    ) -> None:
        """A deployed network serves `infer` alone, and is cached on disk once compiled."""
        self.precision = precision
        self._graph = graph
        self._is_deployed = is_deployed
        self._core = ov.Core()
        abilities = self._core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        if precision.upper() not in abilities:
            raise BackendError(f"this CPU has no {precision} arithmetic that OpenVINO can use")
        self._config = {
            "INFERENCE_PRECISION_HINT": _FLOAT_TYPES[precision],  # the default is the CPU's lowest
            "INFERENCE_NUM_THREADS": threads,
            "PERFORMANCE_HINT": "LATENCY",
            "ENABLE_CPU_PINNING": False,  # pinned processes would all pick the same cores
        }
        # A compiled model suits only the releases and the instructions that it was compiled for.
        limits = [os.environ.get(name) for name in ("ONEDNN_MAX_CPU_ISA", "DNNL_MAX_CPU_ISA")]
        cpu = self._core.get_property("CPU", "FULL_DEVICE_NAME"), cpu_flags(), abilities, limits
        checksum = sha256(graph) if isinstance(graph, bytes) else None
        self._key = checksum, __version__, ov.get_version(), cpu, self._config
        self._requests = ShapeCache(self._request, kept=_KEPT_SHAPES)

    def infer(self, batch: np.ndarray) -> np.ndarray:
        request = self._requests.get(batch.shape)
        output_shape = tuple(request.get_output_tensor().shape)
        side = shuffle.block_side(output_shape, batch.shape) if self._is_deployed else None
        if side:
            outputs = request.infer(batch, share_inputs=batch.flags.writeable, share_outputs=True)
            return shuffle.shuffle(outputs[0], side)
        check_logits_shape(output_shape, batch.shape)
        logits = np.empty(batch.shape, np.float32)
        request.set_output_tensor(ov.Tensor(logits, shared_memory=True))  # spares a copy
        request.infer(batch, share_inputs=batch.flags.writeable, share_outputs=True)
        return logits

    def outputs(self, batch: np.ndarray) -> list[np.ndarray]:
        request = self._requests.get(batch.shape)
        return list(request.infer(batch, share_inputs=batch.flags.writeable).to_tuple())

    def input_shape(self) -> list[int | None]:
        sides = self._core.read_model(self._graph).input().partial_shape
        return [side.get_length() if side.is_static else None for side in sides]

    def close(self) -> None:
        self._requests.clear()
        # It keeps idle threads for the next model, which a forked process would wait for in vain.
        del self._core

    def _request(self, shape: Shape) -> ov.InferRequest:
        key = repr((*self._key, shape))
        if self._is_deployed and (blob := cache.read(key)):
            return self._core.import_model(blob, "CPU", self._config).create_infer_request()
        compiled = self._compile(shape)
        if self._is_deployed:
            cache.write(key, compiled.export_model().getvalue())
        return compiled.create_infer_request()

    def _compile(self, shape: Shape) -> ov.CompiledModel:
        model = self._core.read_model(self._graph)
        model.reshape(list(shape))
        if self._is_deployed:
            shuffle.leave_out_shuffle(model, ov.opset13)
        compiled = self._core.compile_model(model, "CPU", self._config)
        floats = compiled.get_property("INFERENCE_PRECISION_HINT").get_type_name()
        if floats != _FLOAT_TYPES[self.precision]:
            raise BackendError(f"OpenVINO chose {floats} where {self.precision} was asked for")
        if self.precision == "int8" and not _has_int8_convolutions(compiled):
            raise BackendError("OpenVINO runs no convolution in INT8 on this CPU")
        return compiled


def _has_int8_convolutions(compiled: ov.CompiledModel) -> bool:
    layers = (operation.get_rt_info() for operation in compiled.get_runtime_model().get_ops())
    return any(
        layer["layerType"].astype(str) == "Convolution"
        and layer["runtimePrecision"].astype(str) in ("u8", "i8")
        for layer in layers
    )
