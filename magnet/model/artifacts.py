"""The network files that a bundle may hold. What each is gets declared, never read off its name."""

from dataclasses import dataclass
from typing import Literal

Kind = Literal["network", "pipeline"]  # from a working image to logits, or a frame to its mask
# An ONNX file is shaped for a CPU, a GPU or either. An engine runs in TensorRT alone.
Runtime = Literal["cpu", "gpu", "any", "tensorrt"]

WEIGHTS = "weights"  # the source of a file that was made from no other


@dataclass(frozen=True)
class Artifact:
    file: str
    kind: Kind
    precision: str  # of its network
    runtime: Runtime
    source: str = WEIGHTS

    @property
    def is_engine(self) -> bool:
        return self.runtime == "tensorrt"

    @property
    def is_calibrated(self) -> bool:
        return self.precision == "int8"


FP32_NETWORK = Artifact("model.fp32.onnx", "network", "fp32", "any")
FP16_NETWORK = Artifact("model.fp16.onnx", "network", "fp16", "any")
GPU_INT8_NETWORK = Artifact("model.int8.onnx", "network", "int8", "gpu")
CPU_INT8_NETWORK = Artifact("cpu.int8.onnx", "network", "int8", "cpu")
GPU_PIPELINE = Artifact("pipeline.fp16.onnx", "pipeline", "fp16", "gpu", FP16_NETWORK.file)
PIPELINE_FILE = "pipeline.onnx"


def cpu_pipeline_around(network: Artifact) -> Artifact:
    return Artifact(PIPELINE_FILE, "pipeline", network.precision, "cpu", network.file)


def engine_from(source: Artifact) -> Artifact:
    file = "pipeline.engine" if source.kind == "pipeline" else f"model.{source.precision}.engine"
    return Artifact(file, source.kind, source.precision, "tensorrt", source.file)
