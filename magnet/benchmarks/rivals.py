"""Another network's ONNX file as a contender, in the form that is fastest for it."""

from pathlib import Path

import cv2
import numpy as np

from magnet.errors import BackendError, ModelError
from magnet.io.images import to_grey
from magnet.runtime.backends.selection import installed_runtimes, open_graph
from magnet.runtime.fov import find_fov


class OnnxRival:
    """A resize of the FOV's box in, one pass, and a resize out.

    The box is found outside the timing, so no cost of ours is charged to the rival.
    """

    def __init__(self, path: Path, threads: int) -> None:
        runtime = installed_runtimes()[0]
        try:
            try:
                self.backend = open_graph(runtime, path, "bf16", threads)
            except BackendError:
                self.backend = open_graph(runtime, path, "fp32", threads)
            shape = self.backend.input_shape()
        except Exception as error:  # each runtime has its own errors
            raise ModelError(
                f"{path} is not an ONNX file that {runtime} can run: {error}"
            ) from error
        if (
            len(shape) != 4
            or shape[0] not in (1, None)
            or shape[1] not in (1, 3)
            or None in shape[2:]
        ):
            raise ModelError(f"{path} takes {shape}; expected a fixed (1, 1 or 3, height, width)")
        self._grey, self._size = shape[1] == 1, (shape[3] or 0, shape[2] or 0)
        self._boxes: dict[int, tuple[slice, slice]] = {}

    def segment(self, frame: np.ndarray) -> np.ndarray:
        """The first call on a frame is the warm-up that finds its box."""
        box = self._boxes.get(id(frame)) or self._boxes.setdefault(id(frame), find_fov(frame).box)
        small = cv2.resize(frame[box], self._size)
        planes = to_grey(small)[None] if self._grey else np.stack(cv2.split(small))
        scores = self.backend.outputs(planes[None] * np.float32(1 / 255))[0]
        mask = np.zeros(frame.shape[:2], bool)
        vessel = scores.reshape(-1, *scores.shape[-2:])[-1].astype(np.float32, copy=False)
        np.greater(cv2.resize(vessel, mask[box].shape[::-1]), 0, out=mask[box])
        return mask
