"""What training makes smaller."""

import torch
from torch import Tensor
from torch.nn import functional as F

from magnet.morphometry.thinning import AROUND
from magnet.training.recipes import Method

_SMOOTHING = 1  # pixels, so that a batch without vessels has a Dice too
_STEEPNESS = 1.5  # of the sigmoid that stands in for the threshold when pieces are counted
_FAR_SHARE = 0.25  # of the further of the two pixels that bilinear doubling blends


class Doubling(torch.autograd.Function):
    """Bilinear, to twice the size. torch's own gradient takes a tenth of a student's step."""

    @staticmethod
    def forward(context: object, maps: Tensor) -> Tensor:
        return F.interpolate(maps, scale_factor=2.0, mode="bilinear")

    @staticmethod
    def backward(context: object, *gradients: Tensor) -> Tensor:
        padded = F.pad(gradients[0], [1] * 4, "replicate")
        return _gather_rows(_gather_rows(padded).mT).mT


def _gather_rows(padded: Tensor) -> Tensor:
    """Doubling spreads each row over four: two that lie near it, and two further off."""
    near = padded[..., 1:-1:2, :] + padded[..., 2:-1:2, :]
    far = padded[..., :-2:2, :] + padded[..., 3::2, :]
    return near.lerp_(far, _FAR_SHARE)


def vessel_loss(logits: Tensor, labels: Tensor, method: Method, piece_share: float) -> Tensor:
    """The labels have the logits' resolution, or twice it."""
    working_pixels = logits.numel()
    logits = logits.float()
    if labels.shape != logits.shape:
        # Scaled back as the runtime scales them, so that it learns where in a pixel an edge lies.
        logits = Doubling.apply(logits)
    cross_entropy = F.binary_cross_entropy_with_logits(logits, labels)
    dice = _soft_dice(logits.sigmoid(), labels)
    loss = cross_entropy + method.dice_weight * (1 - dice)
    if piece_cost := piece_share * method.piece_cost:
        loss = loss + piece_cost * needless_pieces(logits, labels) / working_pixels
    return loss


def needless_pieces(logits: Tensor, labels: Tensor) -> Tensor:
    """The masks' specks off the labels and their gaps on them, as a count that has a gradient.

    As a threshold falls, an 8-connected piece appears at each peak, and two ends meet at each
    saddle. So a speck is a peak above the threshold and a gap is a saddle below it. The gradient
    reaches those pixels alone, not a vessel's edges. Without the labels, a network could earn
    saddles without end by drawing a mesh.
    """
    gained = F.pad(_pieces_gained(logits.detach()), [1] * 4).to(logits.dtype)
    false_peaks = gained.clamp_min(0) * (1 - labels)
    true_saddles = -gained.clamp_max(0) * labels
    above = torch.sigmoid(_STEEPNESS * logits)
    return torch.lerp(true_saddles, false_peaks, above).sum()


def _pieces_gained(logits: Tensor) -> Tensor:
    """What each pixel adds to the count as it joins the mask: 1 at a peak, -1 at a saddle."""
    centre = _shifted(logits, 0, 0)
    lower = []
    for offset in AROUND:
        neighbour = _shifted(logits, *offset)
        # Of two equal pixels, the later one in reading order counts as the lower.
        lower.append(neighbour <= centre if offset > (0, 0) else neighbour < centre)

    # Yokoi's connectivity number: the separate runs of higher pixels around this one.
    runs = torch.zeros_like(centre, dtype=torch.int8)
    is_peak = torch.ones_like(centre, dtype=torch.bool)
    for side in range(0, len(AROUND), 2):
        corner_and_next = lower[side + 1] & lower[(side + 2) % len(AROUND)]
        runs += lower[side] & ~corner_and_next
        is_peak &= lower[side] & corner_and_next
    ends_joined = (runs - 1).clamp_min(0)
    return is_peak.to(torch.int8) - ends_joined


def _shifted(maps: Tensor, rows: int, columns: int) -> Tensor:
    """For each pixel that is not on the border, its neighbour at this offset."""
    height, width = maps.shape[2:]
    return maps[..., 1 + rows : height - 1 + rows, 1 + columns : width - 1 + columns]


def _soft_dice(probability: Tensor, labels: Tensor) -> Tensor:
    shared = (probability * labels).sum()
    return (2 * shared + _SMOOTHING) / (probability.sum() + labels.sum() + _SMOOTHING)
