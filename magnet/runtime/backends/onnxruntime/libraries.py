"""Finds what the CUDA provider needs. ONNX Runtime itself only logs what is missing."""

import ctypes
import io
import sys
import threading
from contextlib import redirect_stdout
from functools import cache
from typing import Any

from magnet.errors import BackendError
from magnet.runtime import forks
from magnet.runtime.backends.onnxruntime.api import ort

PROVIDER = "CUDAExecutionProvider"

_VERSIONS_PER_MAJOR = 1000  # the driver gives CUDA 12.8 as 12080
_EXTRAS = {12: "onnxruntime-gpu-cu12", 13: "onnxruntime-gpu"}  # by major version of CUDA
if sys.platform == "win32":
    _DRIVER = "nvcuda.dll"
    _LIBRARIES = ("cudart64_{}.dll", "cublasLt64_{}.dll", "cublas64_{}.dll", "cudnn64_9.dll")
else:
    _DRIVER = "libcuda.so.1"
    _LIBRARIES = (
        "libcudart.so.{}",
        "libcublasLt.so.{}",
        "libcublas.so.{}",
        "libcurand.so.10",
        "libcudnn.so.9",
    )

_preloading = threading.Lock()


def require_cuda() -> None:
    """Load the driver, CUDA's libraries and cuDNN, or raise with the one at fault and the fix."""
    if PROVIDER not in ort.get_available_providers():
        raise BackendError(
            "this build has no CUDA provider; in the magnet checkout, run: "
            'pip uninstall onnxruntime && pip install ".[onnxruntime-gpu]"'
        )
    if not ort.cuda_version:  # a build from source may not say; the first inference will tell
        return
    major = int(ort.cuda_version.partition(".")[0])
    _start_driver(major)
    with _preloading:
        _preload(ort)
    for pattern in _LIBRARIES:
        name = pattern.format(major)
        try:
            load_library(name)
        except OSError as error:
            raise BackendError(f"{name} does not load ({error}); {_install_for(major)}") from error


def load_library(name: str) -> Any:
    """One that is loaded already is found by its name, wherever it lies."""
    return ctypes.CDLL(name, winmode=0)  # on Windows, search PATH too


def _start_driver(needed_major: int) -> None:
    try:
        driver = load_library(_DRIVER)
    except OSError as error:
        raise BackendError(
            "no NVIDIA driver is installed; install one, on a machine with a GPU"
        ) from error
    forks.check_cuda_can_start()
    if status := driver.cuInit(0):
        name = ctypes.c_char_p()
        driver.cuGetErrorName(status, ctypes.pointer(name))
        raise BackendError(f"cuInit failed with {(name.value or b'error').decode()} ({status})")
    forks.note_cuda_started()

    version = ctypes.c_int()
    driver.cuDriverGetVersion(ctypes.pointer(version))
    major = version.value // _VERSIONS_PER_MAJOR
    if major < needed_major:
        fix = f"update it, or {_install_for(major)}" if major in _EXTRAS else "update it"
        raise BackendError(
            f"this build needs CUDA {needed_major}, and the driver has CUDA {major}; {fix}"
        )


@cache
def _preload(api: Any) -> None:
    """The libraries that pip installs are on no search path."""
    with redirect_stdout(io.StringIO()):  # it prints its failures, and raises none
        api.preload_dlls()


def _install_for(major: int) -> str:
    extra = _EXTRAS.get(major, "onnxruntime-gpu")
    return f'in the magnet checkout, run: pip install ".[{extra}]"'
