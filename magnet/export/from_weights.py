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
from magnet.export.checks import check_graph, check_pipeline
from magnet.export.draft import Draft
from magnet.export.fp16 import to_fp16
from magnet.export.int8 import Int8Plan
from magnet.export.pipeline import PipelineMaker
from magnet.export.ranges import peaks
from magnet.export.references import ReferenceSet
from magnet.export.tracing import trace
from magnet.files import sha256
from magnet.model.bundle import (
    BUNDLE_FORMAT,
    CPU_INT8_FILE,
    GPU_PIPELINE_FILE,
    PIPELINE_FILE,
    graph_file,
)
from magnet.model.flags import GRAPH_FLAGS
from magnet.model.metrics import sigmoid
from magnet.network.folding import fold
from magnet.network.weights import load_network, network_checksum
from magnet.runtime.backends.pytorch.eager import TorchBackend
from magnet.runtime.options import usable_cores
from magnet.runtime.verify import reference_logits
from magnet.version import __version__


def draft_from_weights(
    weights: Path,
    precisions: Sequence[str],
    calib: Sequence[Path],
    reference: Sequence[Path],
    pinned: str | None,
    threshold: float | None,
    on_stage: Callable[[str], None],
) -> Draft:
    network, spec = load_network(weights)
    spec = replace(spec, threshold=threshold or spec.threshold)
    checksum = sha256(weights.read_bytes())
    calibrated, held_out = calibration.divide(calib)
    table = None
    if "int8" in precisions and not calib:
        table = calibration.shipped_table(network_checksum(network, spec))

    on_stage("running PyTorch on the reference frames")
    pytorch = TorchBackend(network, "cpu", usable_cores())

    def probability_of(image: np.ndarray, mode: str) -> np.ndarray:
        logits = reference_logits(pytorch.infer, image, mode, spec.network)
        if not np.isfinite(logits).all():
            raise ModelError(f"{weights} gives output that is not finite")
        return sigmoid(logits)

    frames = ReferenceSet(probability_of, spec.preprocessing)
    frames.carry_defaults()
    frames.carry(reference)
    frames.check_only(held_out)

    on_stage("folding and tracing")
    traced = trace(fold(network), spec.network)
    onnx.helper.set_model_props(traced, {"magnet": json.dumps(spec.to_dict())})
    graphs = {graph_file("fp32"): traced} if "fp32" in precisions else {}
    if "fp16" in precisions:
        on_stage("measuring FP16 headroom")
        images = (item.image for item in frames.references)
        graphs[graph_file("fp16")] = to_fp16(traced, peaks(traced, spec.network, images))
    if "int8" in precisions:
        on_stage("quantising" if table else f"calibrating on {len(calibrated)} photographs")
        plan = Int8Plan(traced)
        table = table or calibration.calibrate(traced, spec, calibrated, plan.measured)
        if set(table["ranges"]) != set(plan.measured):
            raise UsageError(
                "this PyTorch traces a graph that the shipped table does not fit; pass --calib"
            )
        graphs[graph_file("int8")] = plan.quantise(table["ranges"], unsigned=False)
        graphs[CPU_INT8_FILE] = plan.quantise(table["ranges"], unsigned=True)

    parity = []
    for name, graph in graphs.items():
        on_stage(f"checking {name}")
        parity += check_graph(name, graph, spec, frames.references)

    on_stage(f"making and checking {PIPELINE_FILE}")
    inner = "int8" if "int8" in precisions and pinned != "fp32" else "fp32"
    sources = {PIPELINE_FILE: CPU_INT8_FILE if inner == "int8" else graph_file("fp32")}
    sources |= {GPU_PIPELINE_FILE: graph_file("fp16")} if "fp16" in precisions else {}
    maker, network_graph = PipelineMaker(spec), graphs.get(sources[PIPELINE_FILE], traced)
    graphs[PIPELINE_FILE] = maker.around(network_graph, detailed=False)
    parity += check_pipeline(PIPELINE_FILE, graphs[PIPELINE_FILE], network_graph, inner, spec)
    if GPU_PIPELINE_FILE in sources:
        on_stage(f"making and checking {GPU_PIPELINE_FILE}")
        for_gpu = maker.around(graphs[sources[GPU_PIPELINE_FILE]], detailed=True)
        graphs[GPU_PIPELINE_FILE] = for_gpu
        # A CPU widens its FP16, whose rounding was checked above.
        parity += check_pipeline(GPU_PIPELINE_FILE, for_gpu, traced, "fp32", spec)

    tools = {name: version(name) for name in ("torch", "onnx", "onnxscript")}
    manifest = {
        "format_version": BUNDLE_FORMAT,
        "spec": spec.to_dict(),
        "weights_sha256": checksum,
        "pin": {"backend": "auto", "precision": "auto"},
        "engines": [],
        "tools": {"magnet": __version__, **tools},
        "pipeline": {"precision": inner, "flags": GRAPH_FLAGS},
        "parity": parity,
        "references": frames.entries,
        "calibration": table,
    }
    draft = Draft(manifest, frames.files)
    for name, graph in graphs.items():
        source = sources.get(name, "weights")
        draft.add(name, graph.SerializeToString(), source, "int8" in name + source, tools)
    return draft
