"""The field of view and its parts, in the photograph's pixels."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

# An image's axes, as NumPy numbers them.
ROWS = 0
COLUMNS = 1


class Circle(NamedTuple):
    x: float
    y: float
    radius: float

    def centre_on(self, axis: int) -> float:
        return self.y if axis == ROWS else self.x


class Span(NamedTuple):
    """The rows or the columns from `start` up to, but not including, `stop`."""

    start: int
    stop: int

    @property
    def length(self) -> int:
        return self.stop - self.start

    @property
    def middle(self) -> float:
        return (self.start + self.stop) / 2


class Box(NamedTuple):
    rows: Span
    columns: Span

    def span_on(self, axis: int) -> Span:
        return self.rows if axis == ROWS else self.columns


@dataclass(frozen=True)
class FieldOfView:
    """In the photograph's pixels; pixel (0, 0) covers 0 to 1 on both axes."""

    x: float
    y: float
    radius: float
    top: int
    bottom: int
    left: int
    right: int

    @classmethod
    def from_parts(cls, circle: Circle, box: Box) -> "FieldOfView":
        return cls(
            x=circle.x,
            y=circle.y,
            radius=circle.radius,
            top=box.rows.start,
            bottom=box.rows.stop,
            left=box.columns.start,
            right=box.columns.stop,
        )

    @property
    def diameter(self) -> float:
        return 2 * self.radius

    @property
    def box(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    @property
    def shape(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left

    def inside(self, shape: tuple[int, ...]) -> np.ndarray:
        """The disc as a boolean array, with the box stretched to `shape`."""
        height, width = self.shape
        rows, columns = shape[:2]
        below_centre = self.top + (np.arange(rows) + 0.5) * height / rows - self.y
        half_chord = np.sqrt(np.maximum(self.radius**2 - below_centre**2, 0))
        chord_ends = self.x - self.left + np.array([-half_chord, half_chord])  # (2, rows)
        start, stop = np.rint(chord_ends * columns / width).clip(0, columns).astype(np.intp)

        # Three runs a row are many times cheaper to write than a comparison at each pixel.
        run_lengths = np.array([start, stop - start, columns - stop]).T  # (rows, 3)
        run_is_inside = np.zeros((rows, 3), bool)
        run_is_inside[:, 1] = True  # only the middle run
        return np.repeat(run_is_inside.ravel(), run_lengths.ravel()).reshape(rows, columns)


def other_axis(axis: int) -> int:
    return COLUMNS if axis == ROWS else ROWS
