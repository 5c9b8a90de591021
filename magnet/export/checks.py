"""Runs each exported ONNX file on this machine's CPU runtimes, for `model.parity` to judge."""

from collections.abc import Sequence
from contextlib import closing
from functools import partial

import numpy as np
import onnx

from magnet.export.emulation import emulate
from magnet.export.tensorrt_rules import check_tensorrt_rules
from magnet.model import parity
from magnet.model.artifacts import Artifact
from magnet.model.flags import name_flags
from magnet.model.manifest import FileCheck
from magnet.model.references import Reference
from magnet.model.spec import ModelSpec
from magnet.runtime.backends.graphs import installed_runtimes, open_graph
from magnet.runtime.backends.protocol import GraphBackend
from magnet.runtime.options import usable_cores
from magnet.runtime.result import Outcome
from magnet.runtime.trials import FlaggedMask, try_network, try_pipeline

_FRAME_SIZE = (1000, 900)


def check_network(
    artifact: Artifact, model: onnx.ModelProto, spec: ModelSpec, references: Sequence[Reference]
) -> list[FileCheck]:
    """The file's parity on each runtime at hand. Raises if any is beyond tolerance."""
    onnx.checker.check_model(model, full_check=True)
    if artifact.runtime == "gpu":
        check_tensorrt_rules(model)
    runtimes = installed_runtimes()
    computed_in = artifact.precision
    is_emulated = artifact.runtime == "gpu" or artifact.precision == "fp16"
    if is_emulated:
        model = emulate(model)
        computed_in = "fp32"
        runtimes = runtimes[:1]  # they agree on FP32
    checks = []
    for runtime in runtimes:
        with closing(_open(runtime, model, computed_in)) as backend:
            what = f"{artifact.file} on {runtime}"
            found = try_network(what, backend.infer, artifact.precision, spec, references)
        checks.append(FileCheck(artifact.file, runtime, is_emulated, found))
    return checks


def check_pipeline(
    artifact: Artifact, pipeline: onnx.ModelProto, network: onnx.ModelProto, spec: ModelSpec
) -> list[FileCheck]:
    """Holds a graph of whole frames to the host's steps around `network`, on each runtime."""
    onnx.checker.check_model(pipeline, full_check=True)
    # A CPU widens FP16, whose rounding is checked on the network's own file.
    computed_in = "fp32" if artifact.precision == "fp16" else artifact.precision
    checks = []
    for runtime in installed_runtimes():
        what = f"{artifact.file} on {runtime}"
        with (
            closing(_open(runtime, pipeline, computed_in)) as whole,
            closing(_open(runtime, network, computed_in)) as inner,
        ):
            segment = partial(_segment, what, whole, spec)
            found = try_pipeline(what, segment, inner.infer, spec, _FRAME_SIZE)
        checks.append(FileCheck(artifact.file, runtime, emulated=False, parity=found))
    return checks


def _open(runtime: str, model: onnx.ModelProto, precision: str) -> GraphBackend:
    return open_graph(runtime, model.SerializeToString(), precision, usable_cores())


def _segment(what: str, pipeline: GraphBackend, spec: ModelSpec, frame: np.ndarray) -> FlaggedMask:
    mask, flags, *details = pipeline.outputs(frame)
    if details:
        outcome = Outcome.from_graph(mask, flags, *details)
        from_logits = outcome.placement.mask(outcome.logits, spec.logit_threshold)
        parity.enforce_redrawn(what, outcome.mask, from_logits)
    return FlaggedMask(mask > 0, name_flags(flags))
