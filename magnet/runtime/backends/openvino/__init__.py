"""Finds and opens OpenVINO."""

from importlib import import_module
from pathlib import Path

from magnet.errors import BackendError, installed
from magnet.runtime.backends.protocol import GraphBackend
from magnet.runtime.backends.request import Loaded, Request, Source


def probe() -> str:
    _require_openvino()
    import_module("magnet.runtime.backends.openvino.cpu")
    return "usable"


def open_model(source: Source, request: Request) -> Loaded:
    bundle = source.require_bundle()
    # OpenVINO narrows the FP32 file by itself, and that one has the form that suits a CPU.
    has_fp32 = bundle.manifest.find("network", "fp32", "cpu") is not None
    narrows = request.precision == "bf16" or (request.precision == "fp16" and has_fp32)
    stored_precision = "fp32" if narrows else request.precision
    graph = bundle.graph("network", stored_precision, "cpu")
    backend = open_graph(graph, request.precision, request.threads, is_deployed=True)
    return Loaded(backend, request.adapt(bundle.spec), bundle.checksum, len(graph))


def open_graph(
    graph: bytes | Path, precision: str, threads: int, is_deployed: bool = False
) -> GraphBackend:
    _require_openvino()
    from magnet.runtime.backends.openvino.cpu import OpenVinoBackend

    return OpenVinoBackend(graph, precision, threads, is_deployed)


def _require_openvino() -> None:
    if not installed("openvino"):
        raise BackendError("missing openvino; run: pip install openvino")
