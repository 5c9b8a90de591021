"""Finds and opens PyTorch. The probes do not import it, which alone would take seconds."""

import runpy
from importlib.util import find_spec
from pathlib import Path

from magnet.errors import BackendError, require
from magnet.files import sha256
from magnet.runtime import forks
from magnet.runtime.backends.protocol import Backend
from magnet.runtime.backends.request import Loaded, Request, Source


def probe_cpu() -> str:
    require("train", "torch", "safetensors")
    return "installed"


def probe_cuda() -> str:
    state = probe_cpu()
    package = find_spec("torch")
    assert package and package.origin
    build = runpy.run_path(str(Path(package.origin).with_name("version.py")))
    if not build["cuda"]:
        raise BackendError("this torch has no CUDA; install a build that has")
    return state


def open_model(source: Source, request: Request) -> Loaded:
    weights = source.require_weights()
    probe_cpu()
    from magnet.network.devices import torch_device
    from magnet.network.weights import load_network

    device = torch_device(request.device)  # first, as `auto` tries GPUs that may not be there
    network, spec = forks.call_with_openmp(lambda: load_network(weights))
    spec = request.adapt(spec)
    backend: Backend
    if request.precision == "fp16":
        from magnet.runtime.backends.pytorch.cuda import TorchCudaBackend

        backend = TorchCudaBackend(network, spec, device)
    else:
        from magnet.runtime.backends.pytorch.eager import TorchBackend

        backend = TorchBackend(network, str(device), request.threads)
    return Loaded(backend, spec, sha256(weights.read_bytes()), weights.stat().st_size)
