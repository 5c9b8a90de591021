"""What a photograph yields, and what made it."""

from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np

from magnet.model.flags import FLAGS, name_flags
from magnet.model.frame_facts import FrameFacts
from magnet.model.metrics import sigmoid
from magnet.runtime.fov import FieldOfView
from magnet.runtime.preprocess import Placement

_BAND = 100_000  # pixels at a time, which stay in the processor's cache


@dataclass(frozen=True, kw_only=True)
class Setup:
    """What really runs, with every setting that decides a mask."""

    model: str
    checksum: str
    gate_checksum: str
    version: str  # magnet's
    backend: str
    device: str
    precision: str
    mode: str
    stride: int | None  # in patch mode
    diameter: int
    threshold: float

    def in_words(self) -> str:
        return f"{self.model}: {self.backend} {self.precision} on {self.device}"


@dataclass(frozen=True, eq=False)
class Outcome:
    """What the pipeline yields, whether it ran on the host or on a GPU."""

    mask: np.ndarray
    flags: tuple[str, ...]
    logits: np.ndarray  # at the working diameter
    placement: Placement
    prepared_on_device: bool = False  # by the frame pipeline, and not by the host's steps

    @classmethod
    def from_graph(
        cls, mask: np.ndarray, flags: np.ndarray, logits: np.ndarray, facts: np.ndarray
    ) -> "Outcome":
        """From the four outputs of the frame pipeline."""
        raised = name_flags(flags)
        found = FrameFacts._make(facts.tolist())
        fov = FieldOfView(
            found.centre_x,
            found.centre_y,
            found.radius,
            top=int(found.box_top),
            bottom=int(found.box_bottom),
            left=int(found.box_left),
            right=int(found.box_right),
        )
        rows = slice(int(found.margin_top), int(found.margin_top + found.working_height))
        columns = slice(int(found.margin_left), int(found.margin_left + found.working_width))
        placement = Placement(fov, mask.shape, None)
        return cls(mask > 0, raised, logits[rows, columns], placement, prepared_on_device=True)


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
    prepared_on_device: bool = field(repr=False)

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
