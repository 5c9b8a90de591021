"""What training makes smaller."""

from torch import Tensor
from torch.nn import functional as F

from magnet.training.recipes import Method

_SMOOTHING = 1  # pixels, so that a batch without vessels has a Dice too


def vessel_loss(logits: Tensor, labels: Tensor, method: Method) -> Tensor:
    """The labels may be finer than the logits."""
    # Scaled back as the runtime scales them, so that it learns where in a pixel an edge lies.
    logits = F.interpolate(logits.float(), labels.shape[2:], mode="bilinear")
    cross_entropy = F.binary_cross_entropy_with_logits(logits, labels)
    dice = _soft_dice(logits.sigmoid(), labels)
    return cross_entropy + method.dice_weight * (1 - dice)


def _soft_dice(probability: Tensor, labels: Tensor) -> Tensor:
    shared = (probability * labels).sum()
    return (2 * shared + _SMOOTHING) / (probability.sum() + labels.sum() + _SMOOTHING)
