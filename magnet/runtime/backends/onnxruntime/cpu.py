"""ONNX Runtime on the CPU."""

from pathlib import Path

import numpy as np

from magnet.runtime.backends.onnxruntime.api import ort
from magnet.runtime.backends.protocol import check_logits_shape


class OnnxRuntimeBackend:
    name, device, lanes = "onnxruntime", "cpu", 1

    def __init__(self, graph: bytes | Path, precision: str, threads: int) -> None:
        self.precision = precision
        options = ort.SessionOptions()
        options.intra_op_num_threads = threads  # left at 0 it pins threads to forbidden cores
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._session = ort.InferenceSession(graph, options, ["CPUExecutionProvider"])
        self._input = self._session.get_inputs()[0].name

    def infer(self, batch: np.ndarray) -> np.ndarray:
        logits = self.outputs(batch)[0]
        check_logits_shape(logits.shape, batch.shape)
        return logits

    def outputs(self, batch: np.ndarray) -> list[np.ndarray]:
        return list(self._session.run(None, {self._input: batch}))

    def input_shape(self) -> list[int | None]:
        return [n if isinstance(n, int) else None for n in self._session.get_inputs()[0].shape]

    def close(self) -> None:
        del self._session
