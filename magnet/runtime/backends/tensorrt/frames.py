"""Runs the engine that takes one camera's whole frames."""

import threading
from contextlib import ExitStack, closing
from typing import Any

import numpy as np

from magnet.io.images import to_rgb
from magnet.model.flags import GRAPH_FLAGS
from magnet.model.frame_facts import FrameFacts
from magnet.runtime.backends.tensorrt.api import Size, TensorRT, frame_shape
from magnet.runtime.backends.tensorrt.cuda import Gpu
from magnet.runtime.backends.tensorrt.launcher import Launcher
from magnet.runtime.backends.tensorrt.plans import LoadedPlan
from magnet.runtime.result import Outcome

_ONLY_PROFILE = 0


class FrameEngine:
    """All calls need the GPU's context current. It owns its memory, so it can be closed alone."""

    def __init__(
        self, trt: TensorRT, index: int, runtime: Any, plan: bytes, size: Size, canvas: int
    ) -> None:
        shape = frame_shape(size)
        self.shape = shape[:2]
        self._lock = threading.Lock()
        with ExitStack() as owned:
            self._gpu = gpu = owned.enter_context(closing(Gpu(index)))
            loaded = owned.enter_context(closing(LoadedPlan(trt, runtime, plan)))
            self._stream = gpu.stream()
            self._staged = gpu.pinned(shape, np.uint8)
            self._outputs = {
                "mask": gpu.pinned(self.shape, np.uint8),
                "flags": gpu.pinned((len(GRAPH_FLAGS),), np.uint8),
                "logits": gpu.pinned((canvas, canvas), np.float32),
                "facts": gpu.pinned((len(FrameFacts._fields),), np.float32),
            }
            on_host = {"frame": self._staged} | self._outputs
            self._addresses = {name: gpu.allocate(array.nbytes) for name, array in on_host.items()}
            workspace = gpu.allocate(loaded.workspace_bytes)

            # Binding runs the engine once, which should not be on garbage.
            self._staged[:] = 0
            gpu.upload(self._addresses["frame"], self._staged, self._stream)
            gpu.wait(self._stream)
            self._launcher = Launcher(trt, gpu, loaded, self._stream, workspace)
            self._launcher.bind(_ONLY_PROFILE, shape, self._addresses)
            owned.callback(self._launcher.close)
            self._owned = owned.pop_all()

    def segment(self, frame: np.ndarray) -> Outcome:
        with self._lock:
            self._staged[:] = to_rgb(frame)
            self._gpu.upload(self._addresses["frame"], self._staged, self._stream)
            self._launcher.launch()
            for name, array in self._outputs.items():
                self._gpu.download(array, self._addresses[name], self._stream)
            self._gpu.wait(self._stream)
            return Outcome.from_graph(*(array.copy() for array in self._outputs.values()))

    def close(self) -> None:
        self._owned.close()
