"""ONNX Runtime's CUDA provider, forbidden to fall back to the CPU."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from magnet.errors import BackendError
from magnet.runtime.backends.onnxruntime.api import ort
from magnet.runtime.backends.onnxruntime.libraries import PROVIDER
from magnet.runtime.backends.protocol import check_logits_shape
from magnet.runtime.backends.shapes import Shape, ShapeCache


class _Bound(NamedTuple):
    """A session for one shape, with its input and output on the GPU."""

    session: Any
    binding: Any
    image: Any
    logits: Any


class OnnxRuntimeCudaBackend:
    name = "onnxruntime"
    lanes = 1

    def __init__(self, graph: bytes, precision: str, index: int, threads: int, side: int) -> None:
        """`side` is the least that the network takes."""
        self.device = f"cuda:{index}"
        self.precision = precision
        self._graph = graph
        self._index = index
        self._threads = threads
        self._sessions = ShapeCache(self._bind)
        self._try_once((1, 1, side, side))

    def infer(self, batch: np.ndarray) -> np.ndarray:
        bound = self._sessions.get(batch.shape)
        bound.image.update_inplace(batch)
        bound.binding.synchronize_inputs()
        bound.session.run_with_iobinding(bound.binding)
        bound.binding.synchronize_outputs()
        return np.array(bound.logits.numpy())

    def close(self) -> None:
        self._sessions.clear()

    def _try_once(self, shape: Shape) -> None:
        """cuDNN and its parts load at the first inference, and a fault in them must show now."""
        self._sessions.get(shape)
        with _failing_as("cannot run the model"):
            self.infer(np.zeros(shape, np.float32))

    def _bind(self, shape: Shape) -> _Bound:
        # Memory first: without a working provider, a session would blame its nodes' placement.
        image = self._allocate(shape)
        logits = self._allocate(shape)
        session = self._open(shape)
        channels = session.get_outputs()[0].shape[1]
        check_logits_shape((shape[0], channels, *shape[2:]), shape)
        binding = session.io_binding()
        binding.bind_ortvalue_input("image", image)
        binding.bind_ortvalue_output("logits", logits)
        return _Bound(session, binding, image, logits)

    def _allocate(self, shape: Shape) -> Any:
        allocate = ort.OrtValue.ortvalue_from_shape_and_type
        with _failing_as(f"cannot use {self.device}"):
            return allocate(list(shape), np.float32, "cuda", self._index)

    def _open(self, shape: Shape) -> Any:
        options = ort.SessionOptions()
        options.intra_op_num_threads = self._threads
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        # Fixed sizes fold the shape arithmetic away, which would otherwise be placed on the CPU.
        batch, _, height, width = shape
        for name, size in {"batch": batch, "height": height, "width": width}.items():
            options.add_free_dimension_override_by_name(name, size)
        provider = (PROVIDER, {"device_id": self._index, "use_tf32": 0})
        with _failing_as("cannot open the model"):
            session = ort.InferenceSession(self._graph, options, [provider], enable_fallback=0)
        if session.get_providers()[0] != PROVIDER:
            raise BackendError("the CUDA provider did not load; check CUDA and cuDNN")
        session.disable_fallback()
        return session


@contextmanager
def _failing_as(failure: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # ONNX Runtime's error classes share no base
        raise BackendError(f"the CUDA provider {failure}: {str(error).strip()}") from error
