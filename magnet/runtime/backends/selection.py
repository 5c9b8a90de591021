"""Delivers the backend that was named, or the fastest one that is right on this machine."""

import platform
from dataclasses import dataclass, replace
from pathlib import Path

from magnet.errors import BackendError, installed, require
from magnet.files import sha256
from magnet.model.bundle import Bundle, graph_file
from magnet.model.finding import ModelFiles
from magnet.model.geometry import canvas_side
from magnet.model.spec import ModelSpec
from magnet.runtime import forks
from magnet.runtime.backends.protocol import Backend, GraphBackend
from magnet.runtime.options import gpu_index

# OpenVINO is the faster on x86-64, but its INT8 on Arm is partial.
_X86 = platform.machine().lower() in ("x86_64", "amd64")
CPU_RUNTIMES = ("openvino", "onnxruntime") if _X86 else ("onnxruntime", "openvino")


@dataclass(frozen=True)
class Loaded:
    backend: Backend
    spec: ModelSpec
    checksum: str
    file_bytes: int  # of the file that runs


@dataclass(frozen=True)
class Request:
    backend: str
    device: str
    precision: str
    threads: int
    diameter: int | None = None
    threshold: float | None = None

    def adapt(self, spec: ModelSpec) -> ModelSpec:
        diameter = self.diameter or spec.preprocessing.diameter
        preprocessing = replace(spec.preprocessing, diameter=diameter)
        threshold = float(self.threshold or spec.threshold)
        return replace(spec, preprocessing=preprocessing, threshold=threshold)


def load(files: ModelFiles, request: Request) -> Loaded:
    bundle = Bundle(files.bundle) if files.bundle else None
    backend, device, precision = request.backend, request.device, request.precision
    if bundle:
        backend = bundle.pinned_backend if backend == "auto" else backend
        precision = bundle.pinned_precision if precision == "auto" else precision
    reasons: dict[str, str] = {}
    for name, where, kind in _choices(bundle, precision):
        if backend in ("auto", name) and device.partition(":")[0] in ("auto", where):
            on = f"cuda:{gpu_index(device)}" if where == "cuda" else "cpu"
            exact = replace(request, backend=name, device=on, precision=kind)
            try:
                return _load_exactly(files, bundle, exact)
            except BackendError as error:
                reasons.setdefault(f"{name} on {where}", str(error))
    causes = "".join(f"\n  {option}: {reason}" for option, reason in reasons.items())
    raise BackendError(
        f"cannot deliver backend {backend}, device {device}, precision {precision}:"
        + (causes or " no backend offers that combination of device and precision")
    )


def _load_exactly(files: ModelFiles, bundle: Bundle | None, request: Request) -> Loaded:
    on_gpu = request.device != "cpu"
    if on_gpu:
        forks.check_cuda_can_start()
    if request.backend == "torch":
        loaded = _load_weights(files.weights, request)
    else:
        loaded = _load_bundle(bundle, request)
    if on_gpu:
        forks.note_cuda_started()
    return loaded


def _choices(bundle: Bundle | None, precision: str) -> list[tuple[str, str, str]]:
    """Every (backend, device, precision) that exists, the preferred first."""
    timed = sorted(bundle.engines if bundle else [], key=lambda record: record.milliseconds or 0)
    framed = ["fp16"] if bundle and bundle.frame_engine else []  # it also spares the host's steps
    engines = dict.fromkeys([*framed, *(record.precision for record in timed), "fp16", "int8"])
    # INT8 is built to be right with or without VNNI. Export cannot check a CPU's 16-bit types.
    on_cpu = ("int8", "fp32") if precision == "auto" else (precision,)
    choices = [
        *(("tensorrt", "cuda", kind) for kind in engines),
        *((runtime, "cpu", kind) for kind in on_cpu for runtime in CPU_RUNTIMES),
        *((name, "cuda", kind) for kind in ("fp16", "fp32") for name in ("onnxruntime", "torch")),
        ("torch", "cpu", "fp32"),
    ]
    return [choice for choice in choices if precision in ("auto", choice[2])]


def open_graph(
    runtime: str, graph: bytes | Path, precision: str, threads: int, cached: bool = False
) -> GraphBackend:
    if runtime == "openvino":
        require_openvino()
        from magnet.runtime.backends.openvino.cpu import OpenVinoBackend

        return OpenVinoBackend(graph, precision, threads, cached)
    require("onnxruntime", "onnxruntime")
    from magnet.runtime.backends.onnxruntime.cpu import OnnxRuntimeBackend

    return OnnxRuntimeBackend(graph, precision, threads)


def require_openvino() -> None:
    if not installed("openvino"):
        raise BackendError("missing openvino; run: pip install openvino")


def installed_runtimes() -> list[str]:
    """The CPU runtimes at hand, fastest first."""
    found = [name for name in CPU_RUNTIMES if installed(name)]
    if not found:
        require("onnxruntime", "onnxruntime")
    return found


def _load_bundle(bundle: Bundle | None, request: Request) -> Loaded:
    name, device = request.backend, request.device
    precision, threads = request.precision, request.threads
    if bundle is None:
        raise BackendError("it needs a bundle; make one with `magnet export`")
    backend: Backend
    spec = request.adapt(bundle.spec)
    if device == "cpu":
        graph = bundle.cpu_graph(precision)
        backend = open_graph(name, graph, precision, threads, cached=True)
    elif name == "tensorrt":
        from magnet.runtime.backends.tensorrt.engine import open_engine

        backend = open_engine(bundle, precision, gpu_index(device), spec == bundle.spec)
        file = next(record.file for record in bundle.engines if record.precision == precision)
        return Loaded(backend, spec, bundle.checksum, (bundle.folder / file).stat().st_size)
    else:
        require("onnxruntime-gpu", "onnxruntime")
        from magnet.runtime.backends.onnxruntime.cuda import OnnxRuntimeCudaBackend

        graph, side = bundle.graph(graph_file(precision)), canvas_side(1, bundle.spec.network)
        backend = OnnxRuntimeCudaBackend(graph, precision, gpu_index(device), threads, side)
    return Loaded(backend, spec, bundle.checksum, len(graph))


def _load_weights(weights: Path | None, request: Request) -> Loaded:
    if weights is None:
        raise BackendError("it needs weights, and a bundle has none")
    require("train", "torch", "safetensors")
    from magnet.network.devices import torch_device
    from magnet.network.weights import load_network

    where = torch_device(request.device)  # first, as `auto` tries GPUs that may not be there
    network, spec = forks.call_with_openmp(lambda: load_network(weights))
    spec = request.adapt(spec)
    backend: Backend
    if request.precision == "fp16":
        from magnet.runtime.backends.pytorch.cuda import TorchCudaBackend

        backend = TorchCudaBackend(network, spec, where)
    else:
        from magnet.runtime.backends.pytorch.eager import TorchBackend

        backend = TorchBackend(network, str(where), request.threads)
    return Loaded(backend, spec, sha256(weights.read_bytes()), weights.stat().st_size)
