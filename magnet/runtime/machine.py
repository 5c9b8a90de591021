"""What a report must say about where it was measured."""

import platform
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from magnet.errors import BackendError
from magnet.runtime.backends.tensorrt.cuda import gpu_name
from magnet.runtime.cpu import cpu_flags, cpu_name
from magnet.runtime.options import usable_cores
from magnet.version import __version__

_INSTRUCTIONS = ("avx2", "avx512f", "avx_vnni", "avx512_vnni", "avx512_bf16", "amx_int8", "asimddp")


def describe_machine() -> dict[str, Any]:
    machine = {
        "cpu": cpu_name(),
        "instructions": [name for name in _INSTRUCTIONS if name in cpu_flags()],
        "cores": usable_cores(),
        "system": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
        "magnet": __version__,
    }
    with suppress(BackendError):
        machine["gpu"] = gpu_name(0)
    for package in (
        "openvino",
        "onnxruntime",
        "onnxruntime-gpu",
        "tensorrt",
        "tensorrt-rtx",
        "torch",
        "opencv-python-headless",
        "numpy",
    ):
        with suppress(PackageNotFoundError):
            machine[package] = version(package)
    return machine
