"""Makes the thumbnail's rough box and circle exact, from the frame at full size."""

import math

import numpy as np

from magnet.io.images import to_grey
from magnet.model import fov_rules as rules
from magnet.runtime.fov.field import COLUMNS, ROWS, Box, Circle, Span, other_axis


def exact_box(frame: np.ndarray, pale_level: int, circle: Circle | None, rough: Box) -> Box:
    """Moves each side to the line where the frame brightens most.

    The thumbnail's grid shifts with the margins, and a box one pixel off changes every value that
    the network sees. Each line's brightest pixel is the same wherever the search began.
    """
    rows = _exact_span(frame, pale_level, circle, rough, ROWS)
    columns = _exact_span(frame, pale_level, circle, rough, COLUMNS)
    return Box(rows, columns)


def exact_circle(circle: Circle, box: Box, frame_shape: tuple[int, ...]) -> Circle:
    """On an axis where the disc is not cut, the box knows its place better than the thumbnail."""
    pixel_size = max(frame_shape[:2]) / rules.THUMBNAIL
    tolerance = rules.TOLERANCE * pixel_size
    x = circle.x
    y = circle.y
    radii = []
    if _mismatch(box.columns, circle.x, circle.radius) < tolerance:
        x = box.columns.middle
        radii.append(_radius_within(box.columns))
    if _mismatch(box.rows, circle.y, circle.radius) < tolerance:
        y = box.rows.middle
        radii.append(_radius_within(box.rows))
    return Circle(x, y, min(radii, default=circle.radius))


def _mismatch(span: Span, centre: float, radius: float) -> float:
    """How far a span is from being a diameter of the circle."""
    return abs(span.middle - centre) + abs(_radius_within(span) - radius)


def _radius_within(span: Span) -> float:
    return rules.RIM_SHRINK * span.length / 2


def _exact_span(
    frame: np.ndarray, pale_level: int, circle: Circle | None, rough: Box, axis: int
) -> Span:
    slack = rules.SLACK * frame.shape[axis] // rules.THUMBNAIL + 1

    def exact_side(side: int, inwards: int) -> int:
        band = _band(circle, rough, axis, line=side + inwards * slack)
        searched = Span(side - slack, side + slack)
        profile = _brightest_of_lines(frame, pale_level, axis, searched, band)
        rise = np.diff(profile[::inwards])
        if rise.max() <= 0:
            return side
        first_lit = int(rise.argmax()) + 1
        return side + inwards * (first_lit - slack)

    span = rough.span_on(axis)
    start = exact_side(span.start, inwards=1)
    stop = exact_side(span.stop, inwards=-1)
    return Span(start, stop) if start < stop else span


def _band(circle: Circle | None, rough: Box, axis: int, line: int) -> Span:
    """The part of a line that is in the rough field, so that text beside the disc is not seen."""
    across = rough.span_on(other_axis(axis))
    if circle is None:
        return across
    depth = abs(line - circle.centre_on(axis))
    half_chord = math.sqrt(max(circle.radius**2 - depth**2, 1))
    middle = circle.centre_on(other_axis(axis))
    start = math.floor(max(across.start, middle - half_chord))
    stop = math.ceil(min(across.stop, middle + half_chord))
    # At least one pixel, even if the chord misses the box.
    start = min(start, across.stop - 1)
    return Span(start, max(stop, start + 1))


def _brightest_of_lines(
    frame: np.ndarray, pale_level: int, axis: int, lines: Span, band: Span
) -> np.ndarray:
    """Each line's brightest grey level within the band. Lines beyond the frame are black."""
    first = max(lines.start, 0)
    stop = min(lines.stop, frame.shape[axis])
    if axis == ROWS:
        strip = frame[first:stop, band.start : band.stop]
    else:
        strip = frame[band.start : band.stop, first:stop]
    grey = to_grey(strip).astype(np.int16)
    if pale_level:  # made black, so that its colour does not move the edge
        grey[np.abs(grey - pale_level) <= rules.NEUTRAL] = 0
    profile = np.zeros(lines.length, np.int16)
    profile[first - lines.start : stop - lines.start] = grey.max(other_axis(axis))
    return profile
