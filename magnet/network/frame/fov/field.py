"""The field of view and its parts, in the photograph's pixels. Pairs are (x, y)."""

from typing import NamedTuple

import torch
from torch import Tensor

from magnet.network.frame.tensors import X, Y

NO_CIRCLE = 1e7  # a radius that stands for the host's None, and that cuts nothing off a frame
_OUT_OF_REACH = 1e30  # a squared distance beyond any radius


class Circle(NamedTuple):
    centre: Tensor  # (2,)
    radius: Tensor  # ()


class Box(NamedTuple):
    start: Tensor  # (2,): left and top
    stop: Tensor  # (2,): right and bottom

    @property
    def extent(self) -> Tensor:
        return self.stop - self.start

    @property
    def middle(self) -> Tensor:
        return (self.start + self.stop) / 2


class FieldOfView(NamedTuple):
    circle: Circle
    box: Box

    @property
    def diameter(self) -> Tensor:
        return 2 * self.circle.radius

    def inside(self, x: Tensor, y: Tensor) -> Tensor:
        """(len(y), len(x)): which points of a grid lie in both the disc and the box."""
        across = self._squared_offsets(x, X)
        down = self._squared_offsets(y, Y)
        squared_half_chord = self.circle.radius.square() - down
        return across < squared_half_chord[:, None]

    def _squared_offsets(self, places: Tensor, axis: int) -> Tensor:
        in_box = (places > self.box.start[axis]) & (places < self.box.stop[axis])
        offsets = places - self.circle.centre[axis]
        return torch.where(in_box, offsets.square(), _OUT_OF_REACH)
