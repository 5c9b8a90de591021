"""Makes the thumbnail's rough box and circle exact, from the frame at full size."""

import torch
from torch import Tensor

from magnet.model import fov_rules as rules
from magnet.network.frame.fov.field import NO_CIRCLE, Box, Circle
from magnet.network.frame.tensors import X, Y, count_up, zero_unless


def exact_box(grey: Tensor, size: Tensor, pale_level: Tensor, circle: Circle, rough: Box) -> Box:
    """Moves each side to the line where the frame brightens most."""
    left_and_right = _exact_span(grey.T, size, pale_level, circle, rough, X)
    top_and_bottom = _exact_span(grey, size, pale_level, circle, rough, Y)
    sides = torch.stack([left_and_right, top_and_bottom], 1)  # (start or stop, x or y)
    return Box(start=sides[0], stop=sides[1])


def exact_circle(circle: Circle, box: Box, size: Tensor) -> Circle:
    """On an axis where the disc is not cut, the box knows its place better than the thumbnail."""
    tolerance = rules.TOLERANCE * size.amax(0) / rules.THUMBNAIL
    middle = box.middle
    radius_within = rules.RIM_SHRINK * box.extent / 2  # (x or y,)
    mismatch = (middle - circle.centre).abs() + (radius_within - circle.radius).abs()
    is_uncut = mismatch < tolerance
    least_radius = torch.where(is_uncut, radius_within, NO_CIRCLE).amin(0)
    any_uncut = least_radius < NO_CIRCLE
    return Circle(
        centre=torch.where(is_uncut, middle, circle.centre),
        radius=torch.where(any_uncut, least_radius, circle.radius),
    )


def _exact_span(
    lines: Tensor, size: Tensor, pale_level: Tensor, circle: Circle, rough: Box, axis: int
) -> Tensor:
    """The box's start and stop on one axis. `lines` is the frame with that axis first."""
    line_count, line_length = lines.shape
    slack = rules.SLACK * line_count // rules.THUMBNAIL + 1
    sides = torch.stack([rough.start, rough.stop])[:, axis]  # (side,)
    inwards = 1 - 2 * count_up(2, size)  # (side,): 1 from the start, and -1 from the stop
    band = _band(circle, rough, axis, sides + inwards * slack, line_length)

    depths = count_up(2 * slack, size) - slack + 0.5  # of each searched line's middle
    searched = sides[:, None] + inwards[:, None] * depths - 0.5  # (side, line), going inwards
    profile = _brightest_of_lines(lines, size[axis], pale_level, searched, band)
    rise = profile[:, 1:] - profile[:, :-1]
    first_lit = rise.argmax(1).float() + 1
    exact = sides + zero_unless(rise.amax(1) > 0, inwards * (first_lit - slack))
    has_room = exact[0] < exact[1]
    return torch.where(has_room, exact, sides)


def _band(circle: Circle, rough: Box, axis: int, lines: Tensor, line_length: int) -> Tensor:
    """(side, pixel): 1 where a line is in the rough field, so that text beside it is not seen."""
    other_axis = Y if axis == X else X
    depth = lines - circle.centre[axis]
    half_chord = (circle.radius.square() - depth.square()).clamp_min(1).sqrt()
    pixels = count_up(line_length, lines)
    from_middle = (pixels + 0.5 - circle.centre[other_axis]).abs()
    on_chord = from_middle < half_chord[:, None] + 0.5
    in_box = (pixels >= rough.start[other_axis]) & (pixels < rough.stop[other_axis])
    return (on_chord & in_box).float()


def _brightest_of_lines(
    lines: Tensor, line_count: Tensor, pale_level: Tensor, searched: Tensor, band: Tensor
) -> Tensor:
    """Each searched line's brightest level within the band. Lines beyond the frame are black."""
    nearest = searched.clamp_min(0).minimum(line_count - 1)  # (side, line)
    strips = lines.index_select(0, nearest.flatten().long())
    strips = strips.view(2, -1, lines.shape[1])  # (side, line, pixel)
    # A pale surround is made black, so that its colour does not move the edge.
    is_not_pale = ((strips - pale_level).abs() > rules.NEUTRAL) | (pale_level == 0)
    strips = zero_unless(band[:, None], strips)
    strips = zero_unless(is_not_pale, strips)
    in_frame = nearest == searched
    return zero_unless(in_frame, strips.amax(2))
