"""Tells a retina from anything else, with a small network that every model shares."""

import threading

import cv2
import numpy as np

from magnet.files import sha256
from magnet.model.gate import GATE_SIDE, read_gate
from magnet.runtime.preprocess import rescale


def gate_input(image: np.ndarray) -> np.ndarray:
    return rescale(image, (GATE_SIDE, GATE_SIDE))


class RetinaGate:
    """OpenCV runs it, since that is at hand whichever backend runs the model."""

    def __init__(self) -> None:
        graph = read_gate(".onnx")
        self.checksum = sha256(graph)
        self._network = cv2.dnn.readNetFromONNX(np.frombuffer(graph, np.uint8))
        self._lock = threading.Lock()

    def renew_lock(self) -> None:
        """After a fork, the thread that held it may be gone."""
        self._lock = threading.Lock()

    def score(self, image: np.ndarray) -> float:
        """Above 0 if a working image shows a retina."""
        small = gate_input(image)[None, None]
        with self._lock:
            self._network.setInput(small)
            return float(self._network.forward().item())
