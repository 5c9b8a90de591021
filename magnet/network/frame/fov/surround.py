"""Tells the retina from its surround, whose colour the thumbnail's corners show."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from magnet.model import fov_rules as rules
from magnet.network.frame.tensors import amount_if, count_up, index_of_largest, zero_unless

_GREEN = 1  # a surround is neutral, so one channel stands for all


class Foreground(NamedTuple):
    contrast: Tensor  # (T, T): how far each pixel is from the surround
    pale_level: Tensor  # (): of a pale surround or a white bar; 0 if there is neither


def find_foreground(thumbnail: Tensor) -> Foreground:
    """From a (3, T, T) thumbnail."""
    corners = _corner_colours(thumbnail)
    # White is dealt with apart, since it may be a bar beside a surround of another shade.
    is_white = (corners.amin(1) >= rules.WHITE).float()  # (corner,)
    any_white = is_white.amax(0)
    surround = _surround_colour(thumbnail, corners, is_white)
    contrast = _contrast(thumbnail, surround, any_white)
    return Foreground(_drop_thin_marks(contrast), _pale_level(surround, any_white))


def _corner_colours(thumbnail: Tensor) -> Tensor:
    """(corner, channel)."""
    ends = (slice(rules.CORNER), slice(-rules.CORNER, None))
    squares = [thumbnail[:, rows, columns] for rows in ends for columns in ends]
    return torch.stack([square.mean((1, 2)) for square in squares])


def _surround_colour(thumbnail: Tensor, corners: Tensor, is_white: Tensor) -> Tensor:
    """(channel,): the colour of the least doubted corner, or black if none shows a surround."""
    spread = corners.amax(1) - corners.amin(1)
    chosen = index_of_largest(-_doubt(thumbnail, corners, spread, is_white))
    is_neutral = spread.gather(0, chosen) <= rules.NEUTRAL  # coloured corners are retina
    not_all_white = is_white.amin(0) == 0
    colour = corners.index_select(0, chosen)[0].round()
    return zero_unless(is_neutral & not_all_white, colour)


def _doubt(thumbnail: Tensor, corners: Tensor, spread: Tensor, is_white: Tensor) -> Tensor:
    """Text or a cut-off disc may cover some corners: trust a neutral one that another resembles."""
    brightness = corners.amax(1)
    doubt = _gap_to_nearest(corners, is_white) + spread
    doubt = doubt + rules.DOUBT_PER_LEVEL * brightness
    doubt = doubt + amount_if(is_white, rules.DOUBT_IF_WHITE)
    return doubt + amount_if(_is_rare(thumbnail, corners, brightness), rules.DOUBT_IF_RARE)


def _gap_to_nearest(corners: Tensor, is_white: Tensor) -> Tensor:
    """How far each corner's colour is from that of the most similar other corner."""
    gaps = (corners[:, None] - corners).abs().amax(2)  # (corner, other corner)
    numbers = count_up(corners.shape[0], corners)
    for_itself = amount_if(numbers[:, None] == numbers, rules.NO_WITNESS)
    for_white = amount_if(is_white, rules.NO_WITNESS)
    return (gaps + (for_itself + for_white)).amin(1)


def _is_rare(thumbnail: Tensor, corners: Tensor, brightness: Tensor) -> Tensor:
    """Which corners are pale, and of a colour that covers less than a dark corner's does."""
    samples = thumbnail[:, :: rules.SPARSE, :: rules.SPARSE].reshape(3, -1)  # (channel, sample)
    colours = corners[..., None].floor()  # (corner, channel, 1)
    gaps = (samples - colours).abs().amax(1)  # (corner, sample)
    cover = (gaps <= rules.NEUTRAL).float().sum(1)
    is_dark = brightness < rules.DARK
    dark_cover = zero_unless(is_dark, cover).amax(0)
    return ~is_dark & (cover < dark_cover)


def _contrast(thumbnail: Tensor, surround: Tensor, any_white: Tensor) -> Tensor:
    """How far each pixel is from the nearest of the colours that are not retina."""
    contrast = (thumbnail - surround[:, None, None]).abs().amax(0)
    # A pale page may hold a photograph with its own black surround. On a dark one, the distance
    # from black is raised until it cannot be the smaller.
    is_dark = surround[_GREEN] < rules.DARK
    from_black = thumbnail.amax(0) + amount_if(is_dark, rules.FULL_LEVEL)
    contrast = contrast.minimum(from_black)
    whiteness = zero_unless(any_white, thumbnail.amin(0))
    return zero_unless(whiteness < rules.WHITE, contrast)


def _drop_thin_marks(contrast: Tensor) -> Tensor:
    eroded = -_dilate(-contrast[None, None])
    return _dilate(eroded)[0, 0]


def _dilate(image: Tensor) -> Tensor:
    side = rules.OPENING
    padding = side // 2
    down = F.max_pool2d(image, (side, 1), stride=1, padding=(padding, 0))
    return F.max_pool2d(down, (1, side), stride=1, padding=(0, padding))


def _pale_level(surround: Tensor, any_white: Tensor) -> Tensor:
    level = surround[_GREEN]
    return torch.where(level >= rules.DARK, level, amount_if(any_white, rules.FULL_LEVEL))
