"""Tells a retina from anything else, with a small network that every model shares."""

from collections.abc import Callable

import cv2
import numpy as np

from magnet.files import sha256
from magnet.model.gate import GATE_SIDE, read_gate
from magnet.runtime.backends.protocol import GraphBackend
from magnet.runtime.preprocess import rescale


def gate_input(image: np.ndarray) -> np.ndarray:
    return rescale(image, (GATE_SIDE, GATE_SIDE))


class RetinaGate:
    """It serves one call at a time."""

    def __init__(self, open_graph: Callable[[bytes], GraphBackend] | None = None) -> None:
        """OpenCV runs it where no ONNX runtime is given, and takes five times as long."""
        graph = read_gate(".onnx")
        self.checksum = sha256(graph)
        self._runtime = open_graph(graph) if open_graph else None
        if self._runtime is None:
            self._opencv = cv2.dnn.readNetFromONNX(np.frombuffer(graph, np.uint8))

    def score(self, image: np.ndarray) -> float:
        """Above 0 if a working image shows a retina."""
        small = gate_input(image)[None, None]
        if self._runtime:
            return float(self._runtime.outputs(small)[0].item())
        self._opencv.setInput(small)
        return float(self._opencv.forward().item())

    def close(self) -> None:
        if self._runtime:
            self._runtime.close()
