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
    # OpenVINO narrows an FP32 file to bf16 by itself.
    stored_precision = "fp32" if request.precision == "bf16" else request.precision
    graph = bundle.graph("network", stored_precision, "cpu")
    backend = open_graph(graph, request.precision, request.threads, cached=True)
    return Loaded(backend, request.adapt(bundle.spec), bundle.checksum, len(graph))


def open_graph(
    graph: bytes | Path, precision: str, threads: int, cached: bool = False
) -> GraphBackend:
    _require_openvino()
    from magnet.runtime.backends.openvino.cpu import OpenVinoBackend

    return OpenVinoBackend(graph, precision, threads, cached)


def _require_openvino() -> None:
    if not installed("openvino"):
        raise BackendError("missing openvino; run: pip install openvino")
