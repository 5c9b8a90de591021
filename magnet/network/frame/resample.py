"""Resizing by a scale that is a tensor. Whole rows are gathered, which every runtime does fast."""

from typing import NamedTuple

import torch
from torch import Tensor

from magnet.network.frame.fov.field import Box
from magnet.network.frame.tensors import X, Y, count_up, zero_unless

_LOG_NUDGE = 1e-5  # so that a power of two is not rounded down to the one before
_FRACTIONS = 8  # of a level; rounding to these drops the running sums' error, so flat stays flat
_CUBIC_CELLS = 4  # around each target
_CUBIC_A = -0.75  # OpenCV's cubic
_LEAST_TOTAL_WEIGHT = 0.1  # a target far outside the box has no weights to divide by


class Halvable(NamedTuple):
    box: Box
    cell: Tensor  # (): the side of the squares that the host's halvings merge


class _Taps(NamedTuple):
    borders: Tensor  # (5, target): of the four cells around each target
    weights: Tensor  # (5, target): of the running sum at each border


def interpolate(image: Tensor, x: Tensor, y: Tensor, within: Box) -> Tensor:
    """Bilinear values of a 2D image on a grid, from the part of it `within` a box."""
    columns = _interpolate_rows(image.T.contiguous(), x, within.start[X], within.stop[X])
    return _interpolate_rows(columns.T.contiguous(), y, within.start[Y], within.stop[Y])


def _interpolate_rows(image: Tensor, places: Tensor, start: Tensor, stop: Tensor) -> Tensor:
    rows = (places - 0.5).maximum(start).minimum(stop - 1)
    above = image.index_select(0, rows.floor().long())
    below = image.index_select(0, rows.ceil().long())
    fraction = rows - rows.floor()
    return above + (below - above) * fraction[:, None]


def halvable(box: Box, shape: Tensor) -> Halvable:
    """The box, trimmed as the host trims it for a working image of this shape."""
    shrink_factor = (box.extent / shape).amin(0)
    halvings = (shrink_factor.log2() + _LOG_NUDGE).floor().clamp_min(0)
    cell = (2**halvings).round()
    whole_cells = ((box.extent + 0.5) / cell).floor()
    return Halvable(Box(box.start, box.start + whole_cells * cell), cell)


def rescale(image: Tensor, targets: Tensor, box: Box, cell: Tensor, cubic: Tensor) -> Tensor:
    """`preprocess.rescale` of a 2D image's box, at `targets` (x or y, n) measured from its corner.

    With running sums, a cell of any size is the difference of two rows.
    """
    for axis in (Y, X):  # each pass resizes the rows, and then transposes
        taps = _taps(targets[axis], box.extent[axis], cell, cubic)
        running_sums = image.cumsum(0)
        rows = taps.borders + box.start[axis] - 1
        weights = zero_unless(rows >= 0, taps.weights)  # nothing comes before the first row
        rows = rows.clamp_min(0).long()
        terms = [
            running_sums.index_select(0, row) * weight[:, None]
            for row, weight in zip(rows, weights, strict=True)
        ]
        image = sum(terms[1:], start=terms[0]).T.contiguous()
    return (image * _FRACTIONS).round() / _FRACTIONS


def _taps(targets: Tensor, extent: Tensor, cell: Tensor, cubic: Tensor) -> _Taps:
    place = targets / cell - 0.5  # in cells
    index = place.floor() + count_up(_CUBIC_CELLS + 1, targets)[:, None] - 1  # (border, target)
    borders = (index * cell).clamp_min(0).minimum(extent)
    sizes = borders[1:] - borders[:-1]  # (cell, target)
    gap = (index[:-1] - place).abs()

    linear_weights = (1 - gap).clamp_min(0)
    weights = torch.where(cubic, _cubic_weights(gap), linear_weights)
    weights = zero_unless(sizes > 0, weights)  # a cell outside the box is empty
    weights = weights / weights.sum(0).clamp_min(_LEAST_TOTAL_WEIGHT)
    weights = weights / sizes.clamp_min(1)  # from a cell's sum to its mean

    # A cell's sum is the running sum at its far border, less that at its near one.
    none = torch.zeros_like(weights[:1])
    as_far_border = torch.cat([none, weights])
    as_near_border = torch.cat([weights, none])
    return _Taps(borders, as_far_border - as_near_border)


def _cubic_weights(gap: Tensor) -> Tensor:
    a = _CUBIC_A
    near = ((a + 2) * gap - (a + 3)) * gap * gap + 1
    far = ((a * gap - 5 * a) * gap + 8 * a) * gap - 4 * a
    return torch.where(gap < 1, near, far)
