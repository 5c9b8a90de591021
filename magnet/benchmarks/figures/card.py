"""What a GPU's figures depend on, beyond what every report says of its machine."""

import subprocess
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version

from magnet.errors import BackendError
from magnet.runtime.backends.request import gpu_index
from magnet.runtime.backends.tensorrt.cuda import gpu_name

_QUERY_SECONDS = 10


def describe_gpu(device: str) -> str | None:
    """Without cuda-bindings, the names of all the machine's cards."""
    with suppress(BackendError):
        return gpu_name(gpu_index(device))
    return _ask_driver("name")


def describe_driver() -> str | None:
    """With the power limit, which decides how fast a card may run."""
    return _ask_driver("driver_version,power.limit")


def triton_version() -> str | None:
    with suppress(PackageNotFoundError):
        return version("triton")
    return None


def _ask_driver(fields: str) -> str | None:
    command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
    try:
        answer = subprocess.check_output(command, text=True, timeout=_QUERY_SECONDS)
    except (OSError, subprocess.SubprocessError):  # a Jetson may lack it
        return None
    return "; ".join(dict.fromkeys(answer.splitlines()))
