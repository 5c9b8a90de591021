"""Another network's ONNX file as a contender, in the form that is fastest for it."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from magnet.errors import BackendError, ModelError
from magnet.io.images import to_grey
from magnet.runtime.backends.graphs import installed_runtimes, open_graph
from magnet.runtime.backends.protocol import GraphBackend
from magnet.runtime.fov import find_fov


class OnnxRival:
    """A resize of the FOV's box in, one pass, and a resize out.

    The box is found outside the timing, so no cost of ours is charged to the rival.
    """

    def __init__(self, path: Path, label: str, threads: int) -> None:
        runtime = installed_runtimes()[0]
        try:
            self.backend = _open_fastest(runtime, path, threads)
            shape = self.backend.input_shape()
        except Exception as error:  # each runtime has its own errors
            raise ModelError(
                f"{path} is not an ONNX file that {runtime} can run: {error}"
            ) from error
        match shape:
            case [1 | None, 1 | 3 as channels, int(height), int(width)]:
                self._is_grey = channels == 1
                self._size = (width, height)
            case _:
                raise ModelError(
                    f"{path} takes {shape}; expected a fixed (1, 1 or 3, height, width)"
                )
        self.name = f"{label} {self.backend.name} {self.backend.precision}"
        self.file_bytes = path.stat().st_size
        self._boxes: dict[int, tuple[slice, slice]] = {}  # by a frame's identity

    def segment(self, frame: np.ndarray) -> np.ndarray:
        """The first call on a frame is the warm-up that finds its box."""
        if id(frame) not in self._boxes:
            self._boxes[id(frame)] = find_fov(frame).box
        box = self._boxes[id(frame)]
        small = cv2.resize(frame[box], self._size)
        planes = to_grey(small)[None] if self._is_grey else np.stack(cv2.split(small))
        scores = self.backend.outputs(planes[None] * np.float32(1 / 255))[0]
        last_channel = scores.reshape(-1, *scores.shape[-2:])[-1].astype(np.float32, copy=False)
        mask = np.zeros(frame.shape[:2], bool)
        height, width = mask[box].shape
        np.greater(cv2.resize(last_channel, (width, height)), 0, out=mask[box])
        return mask


def open_rivals(paths: Sequence[Path], threads: int) -> list[OnnxRival]:
    names_differ = len({path.name for path in paths}) == len(paths)
    return [OnnxRival(path, path.name if names_differ else str(path), threads) for path in paths]


def _open_fastest(runtime: str, path: Path, threads: int) -> GraphBackend:
    try:
        return open_graph(runtime, path, "bf16", threads)
    except BackendError:
        return open_graph(runtime, path, "fp32", threads)
