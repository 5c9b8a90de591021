"""What the runtime needs from a backend."""

from collections.abc import Iterable
from typing import Protocol, runtime_checkable

import numpy as np

from magnet.errors import ModelError
from magnet.runtime.result import Outcome


class Backend(Protocol):
    """The attributes say what really runs."""

    name: str
    device: str
    precision: str
    lanes: int  # how many calls may be under way at once

    def infer(self, batch: np.ndarray) -> np.ndarray:
        """Float32 (N, 1, H, W) images to logits, in an array that later calls leave alone."""

    def close(self) -> None: ...


class GraphBackend(Backend, Protocol):
    """A backend that runs any ONNX graph."""

    def outputs(self, batch: np.ndarray) -> list[np.ndarray]: ...

    def input_shape(self) -> list[int | None]:
        """None for each side that is free."""


@runtime_checkable
class FrameBackend(Protocol):
    """A GPU backend that takes whole frames, so that the host is not the limit."""

    def segment(self, frame: np.ndarray) -> Outcome | None:
        """None where it was not built for this frame's size."""


def check_logits_shape(found: Iterable[int], images: tuple[int, ...]) -> None:
    """Every backend that runs a graph holds its output to this."""
    if tuple(found) != images:
        raise ModelError(
            f"the network gives shape {tuple(found)} for {images}; expected one output channel, "
            "at the input's size"
        )
