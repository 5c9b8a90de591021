"""Finds in the thumbnail where the camera's mask cuts the disc, on both axes at once."""

import torch
from torch import Tensor

from magnet.model import fov_rules as rules
from magnet.network.frame.fov.field import Box
from magnet.network.frame.tensors import count_up, zero_unless


def rough_box(light: Tensor, disc: Tensor, bounds: Box, size: Tensor) -> Box:
    """`bounds`, less any part that the camera masks off.

    `disc` is a thumbnail of ones and zeros, and `light` is the contrast within it.
    """
    return _extent(_line_sums(light), _line_sums(disc), bounds, size)


def _line_sums(image: Tensor) -> Tensor:
    """(x or y, T): the sum of each column, and of each row."""
    return torch.stack([image.sum(0), image.sum(1)])


def _extent(light: Tensor, chords: Tensor, bounds: Box, size: Tensor) -> Box:
    """The box in a frame of `size`, from each thumbnail line's light and chord."""
    profile = light / chords.clamp_min(1)  # (x or y, T)
    is_judged = chords > rules.LEAST_CHORD * chords.amax(1, keepdim=True)
    pixel_size = size / rules.THUMBNAIL
    masked_before = (_masked_lines(profile, is_judged) * pixel_size).floor()
    masked_after = (_masked_lines(profile.flip(1), is_judged.flip(1)) * pixel_size).floor()
    start = masked_before.maximum(bounds.start)
    stop = (size - masked_after).minimum(bounds.stop)
    has_room = start < stop
    return Box(torch.where(has_room, start, 0), torch.where(has_room, stop, size))


def _masked_lines(profile: Tensor, is_judged: Tensor) -> Tensor:
    """How many lines come before a sharp step from dark to lit. A dim rim has no such step."""
    reach = rules.REACH
    index = count_up(rules.THUMBNAIL, profile)
    is_so_far = index <= index[:, None]  # (line, other line)
    judged_profile = zero_unless(is_judged, profile)
    brightest_so_far = zero_unless(is_so_far, judged_profile[:, None]).amax(2)
    rise = profile[:, reach:] - rules.CUT_RATIO * brightest_so_far[:, :-reach]
    least_rise = rules.CUT_MARGIN * profile.amax(1, keepdim=True)
    is_before_cut = is_judged[:, :-reach] & (rise > least_rise)
    has_cut = is_before_cut.float().amax(1)

    last_dark = zero_unless(is_before_cut, index[:-reach]).amax(1)  # (x or y,)
    ramp = profile.gather(1, (last_dark[:, None] + index[: reach + 1]).long())
    is_lit = ramp > rules.LIT * ramp[:, -1:]
    first_lit = last_dark + is_lit.float().argmax(1)
    return zero_unless(has_cut, first_lit + 0.5)
