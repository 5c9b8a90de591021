"""What a photograph yields, and the flags that say when not to trust it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from magnet.errors import BackendError
from magnet.metrics import sigmoid
from magnet.runtime.fov import FieldOfView
from magnet.runtime.preprocess import Placement

_LEAST_DIAMETER = 400
_LEAST_BRIGHTNESS = 12  # of 255
LEAST_VESSEL_SHARE = 0.015  # of the FOV's box; a clear photograph has 0.04 to 0.12
_BAND = 100_000  # pixels at a time, which stay in the processor's cache

FLAGS = {
    "low_resolution": f"the field of view is under {_LEAST_DIAMETER} px across",
    "too_dark": "the frame is black or nearly so",
    "no_vessels": "almost no vessels are visible",
    "not_retina": "it does not look like a gradable retina",
}


# A graph cannot raise an error, so it has one more flag.
GRAPH_FLAGS = (*FLAGS, "bad_arithmetic")
GRAPH_FACTS = 11


def judge(diameter: Any, brightest: Any, vessel_share: Any, retina: Any) -> list[Any]:
    """Whether each of `FLAGS` is raised, from numbers or from tensors."""
    return [
        diameter < _LEAST_DIAMETER,
        brightest < _LEAST_BRIGHTNESS,
        vessel_share < LEAST_VESSEL_SHARE,
        retina < 0,
    ]


def name_flags(raised: Iterable[Any]) -> tuple[str, ...]:
    flags = tuple(flag for flag, up in zip(GRAPH_FLAGS, raised, strict=False) if up)
    if GRAPH_FLAGS[-1] in flags:
        raise BackendError("the pipeline gave output that is not finite, or lost its precision")
    return flags


@dataclass(frozen=True, eq=False)
class Outcome:
    """What the pipeline yields, whether it ran on the host or on a GPU."""

    mask: np.ndarray
    flags: tuple[str, ...]
    logits: np.ndarray  # at the working diameter
    placement: Placement

    @classmethod
    def from_graph(
        cls, mask: np.ndarray, flags: np.ndarray, logits: np.ndarray, facts: np.ndarray
    ) -> "Outcome":
        """From the outputs of `on_device.pipeline`."""
        raised = name_flags(flags)
        x, y, radius = facts[:3].tolist()
        left, top, right, bottom, column, row, width, height = facts[3:].astype(int).tolist()
        fov = FieldOfView(x, y, radius, top, bottom, left, right)
        window = logits[row : row + height, column : column + width]
        return cls(mask > 0, raised, window, Placement(fov, mask.shape, None))


@dataclass(frozen=True, eq=False)
class Result:
    """But for `logits`, arrays have the height and width of the photograph as displayed."""

    mask: np.ndarray = field(repr=False)
    flags: tuple[str, ...]
    backend: str
    device: str
    precision: str
    milliseconds: dict[str, float] = field(repr=False)  # by stage
    _placement: Placement = field(repr=False)
    logits: np.ndarray = field(repr=False)  # the network's output, at the working diameter

    # These two are made on first use, as on a large frame they cost more than the mask.
    @cached_property
    def probability(self) -> np.ndarray:
        """Float32 from 0 to 1, and 0 outside the field of view."""
        return self._placement.paste(sigmoid(self._placement.scale_back(self.logits)))

    def probability_levels(self) -> np.ndarray:
        """`probability` as 8 bits, without the float32 frame."""
        logits = self._placement.scale_back(self.logits)
        for rows in np.array_split(logits, logits.size // _BAND + 1):
            rows[:] = sigmoid(rows)
        return self._placement.paste(cv2.convertScaleAbs(logits, alpha=255))

    @cached_property
    def fov(self) -> np.ndarray:
        """True inside the field of view."""
        return self._placement.paste(np.True_)

    @property
    def fov_diameter(self) -> float:
        """In the photograph's pixels."""
        return self._placement.fov.diameter

    @property
    def scale(self) -> float:
        """Working pixels to one pixel of the photograph."""
        return float(self.logits.shape[1] / self._placement.fov.shape[1])

    @property
    def reason(self) -> str | None:
        """The flags in words."""
        return "; ".join(f"{flag}: {FLAGS[flag]}" for flag in self.flags) or None
