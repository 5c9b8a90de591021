"""From weights to checked ONNX files and their reference frames. This step needs torch."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import numpy as np
import onnx

from magnet.errors import ModelError, UsageError
from magnet.export import calibration
from magnet.export.checks import check_network, check_pipeline
from magnet.export.draft import Draft
from magnet.export.fp16 import to_fp16
from magnet.export.int8 import Int8Plan
from magnet.export.options import Options
from magnet.export.pipeline import PipelineMaker
from magnet.export.ranges import peaks
from magnet.export.references import ReferenceSet
from magnet.export.tracing import trace
from magnet.files import sha256
from magnet.model.artifacts import (
    CPU_INT8_NETWORK,
    FP16_NETWORK,
    FP32_NETWORK,
    GPU_INT8_NETWORK,
    GPU_PIPELINE,
    Artifact,
    cpu_pipeline_around,
)
from magnet.model.flags import GRAPH_FLAGS
from magnet.model.manifest import Calibration, FileCheck, Manifest, PipelineRecord
from magnet.model.metrics import sigmoid
from magnet.network.folding import attention_weights, fold
from magnet.network.weights import load_network, network_checksum
from magnet.runtime.backends.pytorch.eager import TorchBackend
from magnet.runtime.options import usable_cores
from magnet.runtime.trials import reference_logits
from magnet.version import __version__

_TOOLS = ("torch", "onnx", "onnxscript")


def draft_from_weights(
    weights: Path, precisions: Sequence[str], options: Options, on_stage: Callable[[str], None]
) -> Draft:
    maker = _Maker(weights, precisions, options, on_stage)
    maker.make_references()
    maker.make_networks()
    maker.make_pipelines()
    return maker.draft()


class _Maker:
    """Each file is checked as soon as its kind is made, so that a fault costs no more time."""

    def __init__(
        self,
        weights: Path,
        precisions: Sequence[str],
        options: Options,
        on_stage: Callable[[str], None],
    ) -> None:
        self._weights = weights
        self._precisions = precisions
        self._options = options
        self._on_stage = on_stage
        self._network, spec = load_network(weights)
        self._spec = replace(spec, threshold=options.threshold or spec.threshold)
        self._pytorch = TorchBackend(self._network, "cpu", usable_cores())
        self._frames = ReferenceSet(self._probability_of, spec.preprocessing)
        self._calibration_photographs, self._held_out = calibration.divide(options.calib)
        self._calibration: Calibration | None = None
        if "int8" in precisions and not options.calib:
            checksum = network_checksum(self._network, spec)
            self._calibration = calibration.shipped_calibration(checksum)
        self._graphs: dict[Artifact, onnx.ModelProto] = {}
        self._checks: list[FileCheck] = []

    def make_references(self) -> None:
        self._on_stage("running PyTorch on the reference frames")
        self._frames.carry_defaults()
        self._frames.carry(self._options.reference)
        self._frames.check_only(self._held_out)

    def make_networks(self) -> None:
        self._on_stage("folding and tracing")
        folded = fold(self._network)
        self._traced = trace(folded, self._spec.network)
        onnx.helper.set_model_props(self._traced, {"magnet": json.dumps(self._spec.to_dict())})
        if "fp32" in self._precisions:
            self._graphs[FP32_NETWORK] = self._traced
        if "fp16" in self._precisions:
            self._make_fp16()
        if "int8" in self._precisions:
            self._make_int8(attention_weights(folded))
        for artifact, graph in self._graphs.items():
            self._on_stage(f"checking {artifact.file}")
            self._checks += check_network(artifact, graph, self._spec, self._frames.references)

    def make_pipelines(self) -> None:
        is_int8 = "int8" in self._precisions and self._options.pin_precision != "fp32"
        inner = CPU_INT8_NETWORK if is_int8 else FP32_NETWORK
        network = self._graphs.get(inner, self._traced)
        self._cpu_pipeline = for_cpu = cpu_pipeline_around(inner)
        self._on_stage(f"making and checking {for_cpu.file}")
        maker = PipelineMaker(self._spec)
        self._add_pipeline(for_cpu, maker.around(network, detailed=False), network)
        if "fp16" in self._precisions:
            self._on_stage(f"making and checking {GPU_PIPELINE.file}")
            graph = maker.around(self._graphs[FP16_NETWORK], detailed=True)
            self._add_pipeline(GPU_PIPELINE, graph, self._traced)

    def draft(self) -> Draft:
        tools = {name: version(name) for name in _TOOLS}
        manifest = Manifest(
            spec=self._spec,
            weights_sha256=sha256(self._weights.read_bytes()),
            tools={"magnet": __version__, **tools},
            pipeline=PipelineRecord(self._cpu_pipeline.precision, GRAPH_FLAGS),
            parity=tuple(self._checks),
            references=tuple(self._frames.entries),
            calibration=self._calibration,
            provenance={},
            files={},
        )
        draft = Draft(manifest, self._frames.files)
        for artifact, graph in self._graphs.items():
            draft.add(artifact, graph.SerializeToString(), tools)
        return draft

    def _probability_of(self, image: np.ndarray, mode: str) -> np.ndarray:
        logits = reference_logits(self._pytorch.infer, image, mode, self._spec.network)
        if not np.isfinite(logits).all():
            raise ModelError(f"{self._weights} gives output that is not finite")
        return sigmoid(logits)

    def _make_fp16(self) -> None:
        self._on_stage("measuring FP16 headroom")
        images = (reference.image for reference in self._frames.references)
        found = peaks(self._traced, self._spec.network, images)
        self._graphs[FP16_NETWORK] = to_fp16(self._traced, found)

    def _make_int8(self, float_weights: set[str]) -> None:
        plan = Int8Plan(self._traced, float_weights)
        if self._calibration is None:
            photographs = self._calibration_photographs
            self._on_stage(f"calibrating on {len(photographs)} photographs")
            self._calibration = calibration.calibrate(
                self._traced, self._spec, photographs, plan.measured
            )
        self._on_stage("quantising")
        ranges = self._calibration.ranges
        if set(ranges) != set(plan.measured):
            raise UsageError(
                "this PyTorch traces a graph that the shipped table does not fit; pass --calib"
            )
        self._graphs[GPU_INT8_NETWORK] = plan.quantise(ranges, unsigned=False)
        self._graphs[CPU_INT8_NETWORK] = plan.quantise(ranges, unsigned=True)

    def _add_pipeline(
        self, artifact: Artifact, graph: onnx.ModelProto, network: onnx.ModelProto
    ) -> None:
        self._checks += check_pipeline(artifact, graph, network, self._spec)
        self._graphs[artifact] = graph
