"""ONNX Runtime's CUDA provider, forbidden to fall back to the CPU."""

from typing import Any

import numpy as np

from magnet.errors import BackendError
from magnet.runtime.backends.onnxruntime.api import ort
from magnet.runtime.backends.protocol import check_logits_shape
from magnet.runtime.backends.shapes import Shape, ShapeCache

_PROVIDER = "CUDAExecutionProvider"


def require_provider() -> None:
    if _PROVIDER not in ort.get_available_providers():
        raise BackendError(
            "this build has no CUDA provider; in the magnet checkout, run: "
            'pip uninstall onnxruntime && pip install ".[onnxruntime-gpu]"'
        )


class OnnxRuntimeCudaBackend:
    name, lanes = "onnxruntime", 1

    def __init__(self, graph: bytes, precision: str, index: int, threads: int, side: int) -> None:
        self.device, self.precision = f"cuda:{index}", precision
        self._graph, self._index, self._threads = graph, index, threads
        self._sessions = ShapeCache(self._open)
        self._sessions.get((1, 1, side, side))  # a missing CUDA library must show at load

    def infer(self, batch: np.ndarray) -> np.ndarray:
        session, binding, image, logits = self._sessions.get(batch.shape)
        image.update_inplace(batch)
        binding.synchronize_inputs()
        session.run_with_iobinding(binding)
        binding.synchronize_outputs()
        return np.array(logits.numpy())

    def close(self) -> None:
        self._sessions.clear()

    def _open(self, shape: Shape) -> tuple[Any, Any, Any, Any]:
        options = ort.SessionOptions()
        options.intra_op_num_threads = self._threads
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        # Fixed sizes fold the shape arithmetic away, which would otherwise be placed on the CPU.
        for name, size in zip(("batch", "height", "width"), (shape[0], *shape[2:]), strict=True):
            options.add_free_dimension_override_by_name(name, size)
        provider = (_PROVIDER, {"device_id": self._index, "use_tf32": 0})
        try:
            session = ort.InferenceSession(self._graph, options, [provider], enable_fallback=0)
        except Exception as error:  # its error classes share no base
            raise BackendError(f"the CUDA provider cannot run the model: {error}") from error
        if session.get_providers()[0] != _PROVIDER:
            raise BackendError("the CUDA provider did not load; check CUDA and cuDNN")
        session.disable_fallback()
        channels = session.get_outputs()[0].shape[1]
        check_logits_shape((shape[0], channels, *shape[2:]), shape)
        image, logits = (
            ort.OrtValue.ortvalue_from_shape_and_type(list(shape), np.float32, "cuda", self._index)
            for _ in range(2)
        )
        binding = session.io_binding()
        binding.bind_ortvalue_input("image", image)
        binding.bind_ortvalue_output("logits", logits)
        return session, binding, image, logits
