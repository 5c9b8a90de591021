"""The CUDA driver calls that the TensorRT backend needs, with errors raised and memory owned."""

import ctypes
import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import numpy as np

from magnet.errors import BackendError, require
from magnet.runtime import forks

_NAME_BYTES = 256


def load_driver() -> Any:
    require("tensorrt", "cuda.bindings")
    from cuda.bindings import driver

    return driver


def gpu_name(index: int) -> str:
    """Its model and compute capability. Unlike opening a `Gpu`, this creates no context."""
    cu = load_driver()
    device = _device(cu, index)
    padded_name = _call(cu.cuDeviceGetName, _NAME_BYTES, device)
    name = padded_name.partition(b"\0")[0].decode()
    facts = cu.CUdevice_attribute
    read = cu.cuDeviceGetAttribute
    major = _call(read, facts.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device)
    minor = _call(read, facts.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device)
    return f"{name} (compute {major}.{minor})"


class Gpu:
    """One device's primary context, which torch and TensorRT share, and all allocated in it."""

    def __init__(self, index: int) -> None:
        self._cu = cu = load_driver()
        self._device = _device(cu, index)
        self._context = _call(cu.cuDevicePrimaryCtxRetain, self._device)
        self._owned = ExitStack()

    @contextmanager
    def current(self) -> Iterator[None]:
        """Everything below needs this. It works on any thread and restores the caller's context."""
        _call(self._cu.cuCtxPushCurrent, self._context)
        try:
            yield
        finally:
            _call(self._cu.cuCtxPopCurrent)

    def stream(self) -> int:
        flags = int(self._cu.CUstream_flags.CU_STREAM_NON_BLOCKING)
        stream = _call(self._cu.cuStreamCreate, flags)
        self._owned.callback(_call, self._cu.cuStreamDestroy, stream)
        return int(stream)

    def allocate(self, size: int) -> int:
        address = _call(self._cu.cuMemAlloc, max(size, 1))
        self._owned.callback(_call, self._cu.cuMemFree, address)
        return int(address)

    def pinned(self, shape: tuple[int, ...], dtype: type) -> np.ndarray:
        """Page-locked host memory, valid until `close`."""
        size = math.prod(shape) * np.dtype(dtype).itemsize
        address = _call(self._cu.cuMemHostAlloc, size, 0)
        self._owned.callback(_call, self._cu.cuMemFreeHost, address)
        memory = (ctypes.c_byte * size).from_address(int(address))
        return np.ndarray(shape, dtype, memoryview(memory))

    def upload(self, target: int, pinned: np.ndarray, stream: int) -> None:
        _call(self._cu.cuMemcpyHtoDAsync, target, pinned.ctypes.data, pinned.nbytes, stream)

    def download(self, pinned: np.ndarray, source: int, stream: int) -> None:
        _call(self._cu.cuMemcpyDtoHAsync, pinned.ctypes.data, source, pinned.nbytes, stream)

    def wait(self, stream: int) -> None:
        _call(self._cu.cuStreamSynchronize, stream)

    def capture(self, enqueue: Callable[[], None], stream: int) -> Any:
        """What `enqueue` puts on the stream, as a launchable graph. A failure spares the stream."""
        cu = self._cu
        # Thread-local, or other threads' allocations would be errors for as long as this lasts.
        mode = cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        _call(cu.cuStreamBeginCapture, stream, mode)
        try:
            enqueue()
        except BaseException:
            with suppress(BackendError):  # it would hide the cause
                partial_graph = _call(cu.cuStreamEndCapture, stream)
                _call(cu.cuGraphDestroy, partial_graph)
            raise
        graph = _call(cu.cuStreamEndCapture, stream)
        try:
            return _call(cu.cuGraphInstantiate, graph, 0)
        finally:
            _call(cu.cuGraphDestroy, graph)

    def launch(self, graph: Any, stream: int) -> None:
        _call(self._cu.cuGraphLaunch, graph, stream)

    def destroy(self, graph: Any) -> None:
        _call(self._cu.cuGraphExecDestroy, graph)

    def close(self) -> None:
        try:
            with self.current():
                self._owned.close()
        finally:
            _call(self._cu.cuDevicePrimaryCtxRelease, self._device)


def _device(cu: Any, index: int) -> Any:
    forks.check_cuda_can_start()
    try:
        _call(cu.cuInit, 0)
    except RuntimeError as error:  # the driver's library is absent
        raise BackendError(
            "no NVIDIA driver is installed; install one, on a machine with a GPU"
        ) from error
    forks.note_cuda_started()
    count = _call(cu.cuDeviceGetCount)
    if index >= count:
        raise BackendError(f"cuda:{index} was asked for, but there are {count} CUDA devices")
    return _call(cu.cuDeviceGet, index)


def _call(function: Any, *arguments: Any) -> Any:
    status, *values = function(*arguments)
    if status != type(status).CUDA_SUCCESS:
        raise BackendError(f"{function.__name__} failed with {status.name}")
    return values[0] if values else None
