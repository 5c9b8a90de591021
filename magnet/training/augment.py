"""Makes one photograph look as if another camera had taken it, of another patient.

Pixels stay on their device. Only the settings are drawn on the host, so nothing waits for a GPU.
"""

import math
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from magnet.io.images import GREY
from magnet.network.frame.tensors import count_up

_JPEG_BLOCK = 8


def to_grey(rgb: Tensor, gains: Iterable[float] = (1, 1, 1)) -> Tensor:
    """Grey (S, S) from RGB (3, S, S), both 0-255."""
    grey = torch.zeros_like(rgb[0])
    for plane, gain, share in zip(rgb, gains, GREY, strict=True):
        grey.add_((plane * gain).clamp_max_(255), alpha=share)
    return grey


def augment(rgb: Tensor, rng: np.random.Generator) -> Tensor:
    """As `to_grey`, with random colour, light, lesions and flaws."""
    grey = to_grey(rgb, np.exp(rng.normal(0, 0.12) + rng.normal(0, 0.15, 3)))
    grey = 255 * (grey / 255 + 1e-6).log_().mul_(math.exp(rng.normal(0, 0.15))).exp_()
    if rng.random() < 0.4:
        add_lesions(grey, rng)
    if rng.random() < 0.4:
        grey *= torch.exp(0.2 * smooth_field(grey, 4))
    if rng.random() < 0.25:  # haze, which glare makes uneven
        haze = rng.uniform(0, 0.5) * torch.sigmoid(1 + rng.uniform(0, 3) * smooth_field(grey, 3))
        grey += haze * (rng.uniform(1.3, 2.2) * grey.mean() - grey)
    if rng.random() < 0.3:  # defocus, or a camera's sharpening
        grey.lerp_(blur(grey, rng.uniform(0.4, 1.3)), rng.choice([1.0, 1.0, -0.7]).item())
    if rng.random() < 0.3:
        noise = blur(torch.randn_like(grey), rng.uniform(0.4, 1.0))
        grey += noise * (rng.uniform(0, 0.05) * grey.mean())
    if rng.random() < 0.15:
        grey = compress(grey, rng.uniform(1, 6))
    return grey.clamp_(0, 255)


def smooth_field(like: Tensor, knots: int) -> Tensor:
    coarse = torch.randn(1, 1, knots, knots, device=like.device)
    return F.interpolate(coarse, like.shape, mode="bicubic")[0, 0]


def blur(image: Tensor, sigma: float) -> Tensor:
    reach = math.ceil(2.5 * sigma)
    taps = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
    wide = F.pad(image[None], [reach] * 4, "replicate")[0]
    for axis, length in enumerate(image.shape):
        total = torch.zeros_like(wide.narrow(axis, 0, length))
        for offset, tap in enumerate(taps / taps.sum()):
            total.add_(wide.narrow(axis, offset, length), alpha=tap)
        wide = total
    return wide


def add_lesions(grey: Tensor, rng: np.random.Generator) -> None:
    """Clusters of bright or dark blots, whose edges and gaps must not pass for vessels."""
    for _ in range(rng.integers(2, 10)):
        side = int(len(grey) * rng.uniform(0.08, 0.35)) + 1
        top, left = rng.integers(len(grey) - side + 1, size=2)
        region = grey[top : top + side, left : left + side]
        bump = torch.hann_window(side, device=grey.device)
        field = smooth_field(region, max(2, int(side / rng.uniform(4, 22))))
        field += 0.3 * smooth_field(region, max(2, side // 4))
        field += 2.5 * (bump[:, None] * bump - 1) - rng.uniform(0, 1)
        strength = rng.uniform(0.1, 0.7) if rng.random() < 0.55 else -rng.uniform(0.1, 0.35)
        region *= 1 + strength * (field * rng.uniform(0.7, 4)).clamp(0, 1)


def compress(grey: Tensor, coarseness: float) -> Tensor:
    """JPEG's loss: each block's cosine coefficients are rounded, the finer ones more."""
    index = count_up(_JPEG_BLOCK, grey)
    basis = torch.cos(math.pi / _JPEG_BLOCK * index[:, None] * (index + 0.5))
    basis = F.normalize(basis, dim=1)
    steps = coarseness * (1 + 0.5 * (index[:, None] + index))
    count = len(grey) // _JPEG_BLOCK
    blocks = grey.view(count, _JPEG_BLOCK, count, _JPEG_BLOCK).transpose(1, 2)
    rounded = (basis @ blocks @ basis.T / steps).round() * steps
    return (basis.T @ rounded @ basis).transpose(1, 2).reshape(grey.shape)
