"""Finds and opens ONNX Runtime, on the CPU or on CUDA."""

from importlib import import_module
from pathlib import Path

from magnet.errors import require
from magnet.model.geometry import canvas_side
from magnet.runtime.backends.protocol import GraphBackend
from magnet.runtime.backends.request import Loaded, Request, Source, gpu_index


def probe_cpu() -> str:
    require("onnxruntime", "onnxruntime")
    import_module("magnet.runtime.backends.onnxruntime.api")
    return "usable"


def open_on_cpu(source: Source, request: Request) -> Loaded:
    bundle = source.require_bundle()
    graph = bundle.graph("network", request.precision, "cpu")
    backend = open_graph(graph, request.precision, request.threads)
    return Loaded(backend, request.adapt(bundle.spec), bundle.checksum, len(graph))


def open_graph(graph: bytes | Path, precision: str, threads: int) -> GraphBackend:
    require("onnxruntime", "onnxruntime")
    from magnet.runtime.backends.onnxruntime.cpu import OnnxRuntimeBackend

    return OnnxRuntimeBackend(graph, precision, threads)


def probe_cuda() -> str:
    require("onnxruntime-gpu", "onnxruntime")
    from magnet.runtime.backends.onnxruntime.cuda import require_provider

    require_provider()
    return "usable"


def open_on_cuda(source: Source, request: Request) -> Loaded:
    bundle = source.require_bundle()
    probe_cuda()
    from magnet.runtime.backends.onnxruntime.cuda import OnnxRuntimeCudaBackend

    graph = bundle.graph("network", request.precision, "gpu")
    least_side = canvas_side(1, bundle.spec.network)
    index = gpu_index(request.device)
    backend = OnnxRuntimeCudaBackend(graph, request.precision, index, request.threads, least_side)
    return Loaded(backend, request.adapt(bundle.spec), bundle.checksum, len(graph))
