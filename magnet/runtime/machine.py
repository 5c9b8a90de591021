"""What a report must say about where it was measured."""

import platform
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version

from magnet.errors import BackendError
from magnet.io.records import Flattened, optional
from magnet.runtime.backends.tensorrt.cuda import gpu_name
from magnet.runtime.cpu import cpu_flags, cpu_name
from magnet.runtime.options import usable_cores
from magnet.version import __version__

_INSTRUCTIONS = ("avx2", "avx512f", "avx_vnni", "avx512_vnni", "avx512_bf16", "amx_int8", "asimddp")
_PACKAGES = (
    "openvino",
    "onnxruntime",
    "onnxruntime-gpu",
    "tensorrt",
    "tensorrt-rtx",
    "torch",
    "opencv-python-headless",
    "numpy",
)


@dataclass(frozen=True, kw_only=True)
class Machine:
    cpu: str
    instructions: tuple[str, ...]
    cores: int
    system: str
    python: str
    magnet: str
    gpu: str | None = optional()
    packages: Flattened[dict[str, str]]  # the versions of those that are installed


def describe_machine() -> Machine:
    gpu = None
    with suppress(BackendError):
        gpu = gpu_name(0)
    packages = {}
    for package in _PACKAGES:
        with suppress(PackageNotFoundError):
            packages[package] = version(package)
    return Machine(
        cpu=cpu_name(),
        instructions=tuple(name for name in _INSTRUCTIONS if name in cpu_flags()),
        cores=usable_cores(),
        system=f"{platform.system()} {platform.machine()}",
        python=platform.python_version(),
        magnet=__version__,
        gpu=gpu,
        packages=packages,
    )
