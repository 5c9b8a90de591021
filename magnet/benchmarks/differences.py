"""Where a row's masks differ from PyTorch's, in vessel terms and as a picture."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from magnet.benchmarks.records import WorstPhotograph
from magnet.io.images import encode_image
from magnet.model.flags import LEAST_VESSEL_SHARE
from magnet.model.metrics import Overlap
from magnet.model.references import Reference
from magnet.morphometry.centrelines import Centrelines

LEGEND = "Light grey: both. Magenta: lost against PyTorch. Green: added."
_BOTH = (125, 125, 125)
_LOST = (255, 0, 255)
_ADDED = (0, 255, 0)
_GREY_LEVELS = 12  # few, which keeps the page small
_GREY_STEP = 5


@dataclass(frozen=True)
class MaskPair:
    reference: Reference
    found: np.ndarray
    expected: np.ndarray

    @property
    def dice(self) -> float:
        return Overlap.of(self.found, self.expected).dice

    def as_worst(self) -> WorstPhotograph:
        return WorstPhotograph(self.reference.name, self.dice)

    def draw(self) -> bytes:
        grey = (self.reference.image * _GREY_LEVELS).astype(np.uint8) * _GREY_STEP
        picture = np.dstack([grey] * 3)
        picture[self.found & self.expected] = _BOTH
        picture[self.expected & ~self.found] = _LOST
        picture[self.found & ~self.expected] = _ADDED
        return encode_image(picture, ".png")


def centreline_dice(pairs: Sequence[MaskPair]) -> float:
    return sum((Centrelines.of(pair.found, pair.expected) for pair in pairs), Centrelines()).dice


def worst_of(pairs: Sequence[MaskPair]) -> MaskPair | None:
    """A frame with next to no vessels is passed over, as a few pixels would decide its Dice."""
    photographs = [pair for pair in pairs if not pair.reference.is_flat]
    with_vessels = [pair for pair in photographs if pair.expected.mean() >= LEAST_VESSEL_SHARE]
    return min(with_vessels or photographs, key=lambda pair: pair.dice, default=None)
