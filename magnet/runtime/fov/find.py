"""The search from end to end: a rough field in a thumbnail, then an exact one in the frame."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from magnet.io.images import to_rgb
from magnet.model import fov_rules as rules
from magnet.runtime.fov.box import rough_box
from magnet.runtime.fov.circle import find_circle
from magnet.runtime.fov.field import Box, Circle, FieldOfView, Span
from magnet.runtime.fov.refine import exact_box, exact_circle
from magnet.runtime.fov.surround import find_foreground


class RoughField(NamedTuple):
    """What the thumbnail shows, in the photograph's pixels."""

    circle: Circle | None
    box: Box


def find_fov(frame: np.ndarray) -> FieldOfView:
    """The FOV of an 8-bit frame. With no surround it is the circle through the corners."""
    foreground = find_foreground(to_rgb(_thumbnail(frame)))
    rough = _rough_field(foreground.contrast, frame.shape)
    box = exact_box(frame, foreground.pale_level, rough.circle, rough.box)
    if rough.circle is None:
        return FieldOfView.from_parts(_circle_around(box), box)
    return FieldOfView.from_parts(exact_circle(rough.circle, box, frame.shape), box)


def fov_of_mask(mask: np.ndarray) -> FieldOfView:
    """The disc of a caller's boolean mask, with a box that holds all of the mask."""
    ones = mask.view(np.uint8)
    left, top, width, height = cv2.boundingRect(ones)
    box = Box(rows=Span(top, top + height), columns=Span(left, left + width))
    contrast = _thumbnail(ones) * np.uint8(rules.FULL_LEVEL)
    circle = _rough_field(contrast, mask.shape).circle
    if circle is None:
        circle = _circle_around(box)
    return FieldOfView.from_parts(circle, box)


def _thumbnail(frame: np.ndarray) -> np.ndarray:
    return cv2.resize(frame, (rules.THUMBNAIL, rules.THUMBNAIL), interpolation=cv2.INTER_LINEAR)


def _rough_field(contrast: np.ndarray, frame_shape: tuple[int, ...]) -> RoughField:
    height, width = frame_shape[:2]
    whole_frame = Box(rows=Span(0, height), columns=Span(0, width))
    circle = find_circle(contrast, frame_shape)
    if circle is not None:
        disc = FieldOfView.from_parts(circle, whole_frame).inside(contrast.shape).view(np.uint8)
        light = contrast * disc
        if _holds_the_light(light, contrast):
            box = rough_box(light, disc, _box_around(circle), frame_shape)
            return RoughField(circle, box)
    box = rough_box(contrast, disc=None, bounds=whole_frame, frame_shape=frame_shape)
    return RoughField(circle=None, box=box)


def _holds_the_light(light: np.ndarray, contrast: np.ndarray) -> bool:
    """A round lesion or optic disc in a borderless picture holds little of its light."""
    return cv2.norm(light, cv2.NORM_L1) > rules.LEAST_LIGHT * cv2.norm(contrast, cv2.NORM_L1)


def _box_around(circle: Circle) -> Box:
    x, y, radius = circle
    return Box(
        rows=Span(math.floor(y - radius), math.ceil(y + radius)),
        columns=Span(math.floor(x - radius), math.ceil(x + radius)),
    )


def _circle_around(box: Box) -> Circle:
    diagonal = math.hypot(box.rows.length, box.columns.length)
    return Circle(x=box.columns.middle, y=box.rows.middle, radius=diagonal / 2)
