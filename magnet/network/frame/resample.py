"""Resizing by a scale that is a tensor. Whole rows are gathered, which every runtime does fast."""

import torch
from torch import Tensor

from magnet.network.frame.fov import count_up


def interpolate(image: Tensor, x: Tensor, y: Tensor, start: Tensor, stop: Tensor) -> Tensor:
    """Bilinear values of a 2D image on a grid, from the part between `start` and `stop`."""
    for at, n in ((x, 0), (y, 1)):
        image, at = image.T.contiguous(), (at - 0.5).maximum(start[n]).minimum(stop[n] - 1)
        low, high = (image.index_select(0, end.long()) for end in (at.floor(), at.ceil()))
        image = low + (high - low) * (at - at.floor())[:, None]
    return image


def halvable(box: Tensor, shape: Tensor) -> tuple[Tensor, Tensor]:
    """The box, trimmed as the host trims it, and the side of the cells that its halvings merge."""
    extent = box[1] - box[0]
    cell = (2 ** ((extent / shape).amin(0).log2() + 1e-5).floor().clamp_min(0)).round()
    return torch.stack([box[0], box[0] + ((extent + 0.5) / cell).floor() * cell]), cell


def rescale(image: Tensor, targets: Tensor, box: Tensor, cell: Tensor, cubic: Tensor) -> Tensor:
    """`preprocess.rescale` of a 2D image's box, at `targets` (x or y, n) measured from its corner.

    With running sums, a cell of any size is the difference of two rows.
    """
    for n in (1, 0):
        extent = box[1, n] - box[0, n]
        borders, weights = _taps(targets[n], extent, cell, cubic)
        sums, rows = image.cumsum(0), borders + box[0, n] - 1
        weights = weights * (rows >= 0)  # nothing comes before the first row
        rows = rows.clamp_min(0).long()
        terms = [sums.index_select(0, r) * w[:, None] for r, w in zip(rows, weights, strict=True)]
        image = sum(terms[1:], terms[0]).T.contiguous()
    return (image * 8).round() / 8  # drops the sums' rounding error, so that flat stays flat


def _taps(target: Tensor, extent: Tensor, cell: Tensor, cubic: Tensor) -> tuple[Tensor, Tensor]:
    """The five borders of the four cells around each target, and their running sums' weights."""
    place = target / cell - 0.5
    index = place.floor() + count_up(5, target)[:, None] - 1
    borders = (index * cell).clamp_min(0).minimum(extent)
    sizes, gap = borders[1:] - borders[:-1], (index[:-1] - place).abs()
    near = (1.25 * gap - 2.25) * gap * gap + 1  # OpenCV's cubic, with a = -0.75
    far = ((3.75 - 0.75 * gap) * gap - 6) * gap + 3
    weights = torch.where(cubic, torch.where(gap < 1, near, far), (1 - gap).clamp_min(0))
    weights = weights * (sizes > 0)
    weights = weights / weights.sum(0).clamp_min(0.1) / sizes.clamp_min(1)
    none = torch.zeros_like(weights[:1])
    return borders, torch.cat([none, weights]) - torch.cat([weights, none])
