"""The search from end to end: a rough field in a thumbnail, then an exact one in the frame."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from magnet.model import fov_rules as rules
from magnet.network.frame.fov.box import rough_box
from magnet.network.frame.fov.circle import find_circle
from magnet.network.frame.fov.field import NO_CIRCLE, Box, Circle, FieldOfView
from magnet.network.frame.fov.refine import exact_box, exact_circle
from magnet.network.frame.fov.surround import find_foreground
from magnet.network.frame.tensors import X, Y, count_up


class RoughField(NamedTuple):
    """What the thumbnail shows, in the photograph's pixels."""

    circle: Circle  # its radius is NO_CIRCLE if there is none
    box: Box
    pale_level: Tensor  # ()


class FindFov(nn.Module):
    """A (3, T, T) thumbnail and the frame's size to a rough field, which `exact_field` finishes.

    The search is split there because this half has the same shapes for every camera.
    """

    edge_shares: Tensor
    triples: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("edge_shares", torch.tensor(rules.EDGE_SHARES))
        self.register_buffer("triples", torch.tensor(rules.TRIPLES, dtype=torch.float32).flatten())

    def forward(self, thumbnail: Tensor, size: Tensor) -> RoughField:
        contrast, pale_level = find_foreground(thumbnail)
        pixel_size = size / rules.THUMBNAIL  # of a thumbnail pixel, in the frame
        circle, is_found = find_circle(contrast, pixel_size, self.edge_shares, self.triples)
        disc = _disc(circle, pixel_size)
        is_disc = is_found & _holds_the_light(contrast * disc, contrast)

        # With no disc, the box is sought in the whole thumbnail.
        disc = torch.where(is_disc, disc, 1)
        circle = Circle(circle.centre, torch.where(is_disc, circle.radius, NO_CIRCLE))
        box = rough_box(contrast * disc, disc, _box_around(circle), size)
        return RoughField(circle, box, pale_level)


def exact_field(grey: Tensor, size: Tensor, rough: RoughField) -> FieldOfView:
    """The FOV of an (H, W) frame. With no surround it is the circle through the corners."""
    box = exact_box(grey, size, rough.pale_level, rough.circle, rough.box)
    fitted = exact_circle(rough.circle, box, size)
    around = _circle_around(box)
    has_circle = fitted.radius < NO_CIRCLE
    circle = Circle(
        centre=torch.where(has_circle, fitted.centre, around.centre),
        radius=torch.where(has_circle, fitted.radius, around.radius),
    )
    return FieldOfView(circle, box)


def thumbnail(planes: Tensor) -> Tensor:
    """(3, H, W) to (3, T, T), in whole levels as on the host."""
    shape = (rules.THUMBNAIL, rules.THUMBNAIL)
    return F.interpolate(planes[None], shape, mode="bilinear")[0].round()


def _disc(circle: Circle, pixel_size: Tensor) -> Tensor:
    """(T, T): 1 for the thumbnail pixels whose middles lie in the circle."""
    middles = (count_up(rules.THUMBNAIL, pixel_size)[:, None] + 0.5) * pixel_size  # (T, x or y)
    squared_offsets = (middles - circle.centre).square()
    squared_distances = squared_offsets[:, Y, None] + squared_offsets[:, X]
    return (squared_distances < circle.radius.square()).float()


def _holds_the_light(light: Tensor, contrast: Tensor) -> Tensor:
    """A round lesion or optic disc in a borderless picture holds little of its light."""
    return light.sum() > rules.LEAST_LIGHT * contrast.sum()


def _box_around(circle: Circle) -> Box:
    centre, radius = circle
    return Box(start=(centre - radius).floor(), stop=(centre + radius).ceil())


def _circle_around(box: Box) -> Circle:
    diagonal = box.extent.square().sum(0).sqrt()
    return Circle(centre=box.middle, radius=diagonal / 2)
