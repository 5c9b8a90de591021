"""Finds in the thumbnail where the camera's mask cuts the disc."""

import math

import cv2
import numpy as np

from magnet.model import fov_rules as rules
from magnet.runtime.fov.field import COLUMNS, ROWS, Box, Span, other_axis


def rough_box(
    light: np.ndarray, disc: np.ndarray | None, bounds: Box, frame_shape: tuple[int, ...]
) -> Box:
    """`bounds`, less any part that the camera masks off.

    `disc` is a thumbnail of ones and zeros, and `light` is the contrast within it. With no disc,
    the whole thumbnail counts.
    """
    height, width = frame_shape[:2]
    rows = _extent(_line_sums(light, ROWS), _chords(disc, ROWS), bounds.rows, height)
    columns = _extent(_line_sums(light, COLUMNS), _chords(disc, COLUMNS), bounds.columns, width)
    return Box(rows, columns)


def _line_sums(image: np.ndarray, axis: int) -> np.ndarray:
    """The sum of each row, or of each column."""
    return cv2.reduce(image, other_axis(axis), cv2.REDUCE_SUM, dtype=cv2.CV_32S).ravel()


def _chords(disc: np.ndarray | None, axis: int) -> np.ndarray:
    """How much of each row, or of each column, lies in the disc."""
    if disc is None:
        return np.full(rules.THUMBNAIL, rules.THUMBNAIL)
    return _line_sums(disc, axis)


def _extent(light: np.ndarray, chords: np.ndarray, bounds: Span, size: int) -> Span:
    """The box on one axis of `size` pixels, from each thumbnail line's light and chord."""
    profile = light / np.maximum(chords, 1)
    is_judged = chords > rules.LEAST_CHORD * chords.max()
    pixel_size = size / rules.THUMBNAIL
    masked_before = math.floor(_masked_lines(profile, is_judged) * pixel_size)
    masked_after = math.floor(_masked_lines(profile[::-1], is_judged[::-1]) * pixel_size)
    start = max(bounds.start, masked_before)
    stop = min(bounds.stop, size - masked_after)
    return Span(start, stop) if start < stop else Span(0, size)


def _masked_lines(profile: np.ndarray, is_judged: np.ndarray) -> float:
    """How many lines come before a sharp step from dark to lit. A dim rim has no such step."""
    reach = rules.REACH
    brightest_so_far = np.maximum.accumulate(np.where(is_judged, profile, 0))
    rise = profile[reach:] - rules.CUT_RATIO * brightest_so_far[:-reach]
    is_before_cut = is_judged[:-reach] & (rise > rules.CUT_MARGIN * profile.max())
    if not is_before_cut.any():
        return 0
    last_dark = np.flatnonzero(is_before_cut)[-1]
    ramp = profile[last_dark : last_dark + reach + 1]
    is_lit = ramp > rules.LIT * ramp[-1]
    first_lit = last_dark + is_lit.argmax()
    return first_lit + 0.5
