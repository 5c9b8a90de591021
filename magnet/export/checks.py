"""Holds each exported file to PyTorch."""

from collections.abc import Sequence
from contextlib import closing
from typing import Any

import numpy as np
import onnx

from magnet.errors import ParityError
from magnet.export.emulation import emulate
from magnet.export.qdq_rules import check_tensorrt_rules
from magnet.model.bundle import CPU_INT8_FILE, Reference, graph_file
from magnet.model.flags import name_flags
from magnet.model.metrics import Overlap
from magnet.model.parity import MIN_DICE
from magnet.model.spec import ModelSpec
from magnet.runtime.backends.selection import installed_runtimes, open_graph
from magnet.runtime.options import usable_cores
from magnet.runtime.result import Outcome
from magnet.runtime.verify import verify, verify_pipeline

_FRAME_SIZE = (1000, 900)


def check_graph(
    name: str, model: onnx.ModelProto, spec: ModelSpec, references: Sequence[Reference]
) -> list[dict[str, Any]]:
    """The file's parity on each runtime at hand. Raises if any is beyond tolerance."""
    onnx.checker.check_model(model, full_check=True)
    precision, runtimes = name.split(".")[1], installed_runtimes()
    if name == graph_file("int8"):
        check_tensorrt_rules(model)
    emulated = name not in (graph_file("fp32"), CPU_INT8_FILE)
    graph = (emulate(model) if emulated else model).SerializeToString()
    rows = []
    for runtime in runtimes[:1] if emulated else runtimes:
        backend = open_graph(runtime, graph, "fp32" if emulated else precision, usable_cores())
        parity = verify(f"{name} on {runtime}", backend.infer, precision, spec, references)
        backend.close()
        rows.append({"file": name, "runtime": runtime, "emulated": emulated, **parity})
    return rows


def check_pipeline(
    name: str, pipeline: onnx.ModelProto, network: onnx.ModelProto, precision: str, spec: ModelSpec
) -> list[dict[str, Any]]:
    """Holds a graph of whole frames to the host's steps around `network`, on each runtime."""
    onnx.checker.check_model(pipeline, full_check=True)

    def on(runtime: str) -> dict[str, Any]:
        whole, inner = (
            open_graph(runtime, graph.SerializeToString(), precision, usable_cores())
            for graph in (pipeline, network)
        )

        def segment(frame: np.ndarray) -> tuple[np.ndarray, tuple[str, ...]]:
            mask, flags, *details = whole.outputs(frame)
            if details:  # a result's probability and field come from these, so they must agree
                outcome = Outcome.from_graph(mask, flags, *details)
                redrawn = outcome.placement.mask(outcome.logits, spec.logit_threshold)
                if Overlap.of(redrawn, outcome.mask).dice < MIN_DICE["fp16"]:
                    raise ParityError(f"{name} on {runtime}: its logits do not give its mask")
            return mask > 0, name_flags(flags)

        with closing(whole), closing(inner):
            what = f"{name} on {runtime}"
            parity = verify_pipeline(what, segment, inner.infer, spec, _FRAME_SIZE)
        return {"file": name, "runtime": runtime, "emulated": False, **parity}

    return [on(runtime) for runtime in installed_runtimes()]
