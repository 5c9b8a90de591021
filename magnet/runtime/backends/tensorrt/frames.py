"""Runs the engine that takes one camera's whole frames."""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from magnet.io.images import to_rgb
from magnet.model.flags import GRAPH_FLAGS
from magnet.model.frame_facts import FrameFacts
from magnet.runtime.backends.tensorrt.api import TensorRT
from magnet.runtime.backends.tensorrt.cuda import Gpu
from magnet.runtime.backends.tensorrt.lane import Launcher
from magnet.runtime.result import Outcome


class FrameEngine:
    """All calls need the GPU's context current."""

    def __init__(
        self, trt: TensorRT, gpu: Gpu, engine: Any, size: Sequence[int], canvas: int
    ) -> None:
        """`size` is the frames' (width, height)."""
        self.shape, self._gpu, self._engine = (size[1], size[0]), gpu, engine
        self._stream, self._lock = gpu.stream(), threading.Lock()
        self._host = {
            "frame": gpu.pinned((*self.shape, 3), np.uint8),
            "mask": gpu.pinned(self.shape, np.uint8),
            "flags": gpu.pinned((len(GRAPH_FLAGS),), np.uint8),
            "logits": gpu.pinned((canvas, canvas), np.float32),
            "facts": gpu.pinned((len(FrameFacts._fields),), np.float32),
        }
        self._device = {name: gpu.allocate(array.nbytes) for name, array in self._host.items()}
        self._host["frame"][:] = 0
        gpu.upload(self._device["frame"], self._host["frame"], self._stream)
        workspace = gpu.allocate(engine.device_memory_size_v2)
        self._launcher = Launcher(trt, gpu, engine, self._stream, workspace)
        self._launcher.bind(0, (*self.shape, 3), self._device)

    def segment(self, frame: np.ndarray) -> Outcome:
        (source, staged), *outputs = self._host.items()
        with self._lock:
            staged[:] = to_rgb(frame)
            self._gpu.upload(self._device[source], staged, self._stream)
            self._launcher.launch()
            for name, array in outputs:
                self._gpu.download(array, self._device[name], self._stream)
            self._gpu.wait(self._stream)
            return Outcome.from_graph(*(array.copy() for _, array in outputs))

    def close(self) -> None:
        self._launcher.close()
        del self._engine
