"""Rewrites a folded network for CPU runtimes, whose INT8 kernels keep channels last."""

import copy

import torch
from torch import Tensor, nn

from magnet.network.blocks import CellGate
from magnet.network.folding import (
    BroadcastGate,
    FoldedDepthwise,
    FoldedSpatialAttention,
    rewrite_modules,
)

_BLOCK = 4


@torch.no_grad()
def cpu_form(folded: nn.Module) -> nn.Module:
    """A copy that computes the same function."""
    rewritten = rewrite_modules(copy.deepcopy(folded), _for_a_cpu)
    return rewritten.eval().requires_grad_(False)


def _for_a_cpu(module: nn.Module) -> nn.Module | None:
    if isinstance(module, FoldedDepthwise) and module.out_channels == 1:
        return _by_blocks(module)
    if isinstance(module, FoldedSpatialAttention):
        assert isinstance(module.conv, nn.Conv2d)
        module.conv = _by_blocks(module.conv)
        return module
    if isinstance(module, BroadcastGate):
        return CellGate(module.cell)
    match list(module) if isinstance(module, nn.Sequential) else None:
        case [nn.ConvTranspose2d() as conv, *rest]:
            return nn.Sequential(_as_pointwise(conv), *rest, _Interleave())
    return None


def _by_blocks(single: nn.Conv2d) -> nn.Sequential:
    """A convolution with one output channel fills one vector lane; 4x4 pixels at once fill 16."""
    _, inputs, side, _ = single.weight.shape
    conv = nn.Conv2d(inputs, _BLOCK**2, side + _BLOCK - 1, _BLOCK, side // 2, bias=False)
    conv.weight.zero_()
    for index in range(_BLOCK**2):
        row, column = divmod(index, _BLOCK)
        conv.weight[index, :, row : row + side, column : column + side] = single.weight[0]
    if single.bias is not None:
        conv.bias = nn.Parameter(single.bias.repeat(_BLOCK**2))
    return nn.Sequential(conv, nn.PixelShuffle(_BLOCK))


def _as_pointwise(conv: nn.ConvTranspose2d) -> nn.Conv2d:
    """With `_Interleave` this equals the transposed convolution, whose INT8 kernels are poor."""
    assert conv.bias is not None
    pointwise = nn.Conv2d(conv.in_channels, 4 * conv.out_channels, 1)
    pointwise.weight.copy_(conv.weight.permute(2, 3, 1, 0).reshape(pointwise.weight.shape))
    pointwise.bias = nn.Parameter(conv.bias.repeat(4))
    return pointwise


class _Interleave(nn.Module):
    """Spreads four groups of channels over 2x2 pixels. INT8 runtimes skip the permutations."""

    def forward(self, x: Tensor) -> Tensor:
        _, channels, height, width = x.shape
        pixels = x.permute(0, 2, 3, 1)
        upper_and_lower = pixels.reshape(-1, width, 2, channels // 2).transpose(1, 2)
        doubled = upper_and_lower.reshape(-1, 2 * height, 2 * width, channels // 4)
        return doubled.permute(0, 3, 1, 2)
