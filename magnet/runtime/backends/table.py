"""Every backend, on each kind of device. Selection, the options, the survey and `bench` read this.

A backend's `probe` and `open` import its runtime only when they are called.
"""

import platform
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

from magnet.model.bundle import Bundle
from magnet.runtime.backends import onnxruntime, openvino, pytorch, tensorrt
from magnet.runtime.backends.protocol import GraphBackend
from magnet.runtime.backends.request import Loaded, Request, Source


class Tier(IntEnum):
    """`auto` tries every precision of one tier before the next."""

    ENGINE = 0  # built for this very machine
    CPU = 1
    GPU = 2
    REFERENCE = 3


@dataclass(frozen=True, kw_only=True)
class Row:
    name: str
    device: str  # "cpu" or "cuda"
    tier: Tier
    precisions: tuple[str, ...]  # those that `auto` may take, the preferred first
    on_request: tuple[str, ...] = ()  # those that export cannot check, which must be named
    probe: Callable[[], str]  # its state on this machine; raises `BackendError` with the fix
    open: Callable[[Source, Request], Loaded]
    # If it runs any ONNX file: from the file, a precision and a number of threads.
    open_graph: Callable[[bytes | Path, str, int], GraphBackend] | None = None
    # If a bundle knows better which of `precisions` to try first.
    preferred: Callable[[Bundle], Sequence[str]] = lambda bundle: ()

    def offers(self, precision: str) -> bool:
        return precision in self.precisions or precision in self.on_request


_OPENVINO = Row(
    name="openvino",
    device="cpu",
    tier=Tier.CPU,
    precisions=("int8", "fp32"),  # INT8 is built to be right with or without VNNI
    on_request=("fp16", "bf16"),
    probe=openvino.probe,
    open=openvino.open_model,
    open_graph=openvino.open_graph,
)
_ONNXRUNTIME = Row(
    name="onnxruntime",
    device="cpu",
    tier=Tier.CPU,
    precisions=("int8", "fp32"),
    probe=onnxruntime.probe_cpu,
    open=onnxruntime.open_on_cpu,
    open_graph=onnxruntime.open_graph,
)
# OpenVINO is the faster on x86-64, but its INT8 on Arm is partial.
_IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
_CPU_ROWS = (_OPENVINO, _ONNXRUNTIME) if _IS_X86 else (_ONNXRUNTIME, _OPENVINO)

# Within a tier and a precision, the earlier row wins.
ROWS = (
    *_CPU_ROWS,
    Row(
        name="onnxruntime",
        device="cuda",
        tier=Tier.GPU,
        precisions=("fp16", "fp32"),
        probe=onnxruntime.probe_cuda,
        open=onnxruntime.open_on_cuda,
    ),
    Row(
        name="tensorrt",
        device="cuda",
        tier=Tier.ENGINE,
        precisions=("fp16", "int8"),
        probe=tensorrt.probe,
        open=tensorrt.open_model,
        preferred=tensorrt.fastest_first,
    ),
    Row(
        name="torch",
        device="cpu",
        tier=Tier.REFERENCE,
        precisions=("fp32",),
        probe=pytorch.probe_cpu,
        open=pytorch.open_model,
    ),
    Row(
        name="torch",
        device="cuda",
        tier=Tier.GPU,
        precisions=("fp16", "fp32"),
        probe=pytorch.probe_cuda,
        open=pytorch.open_model,
    ),
)


def names() -> list[str]:
    return list(dict.fromkeys(row.name for row in ROWS))


def precisions() -> list[str]:
    offered = (precision for row in ROWS for precision in (*row.precisions, *row.on_request))
    return list(dict.fromkeys(offered))
