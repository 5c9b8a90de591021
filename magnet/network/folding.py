"""Rewrites a trained network into cheaper layers that compute the same function."""

import copy

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from magnet.network.blocks import CellAttention, DilatedDepthwise, DropBlock, SpatialAttention

_BLOCK = 4


@torch.no_grad()
def fold(network: nn.Module) -> nn.Module:
    """A copy for inference, with batch norm folded and parallel branches merged."""
    return _rewrite(copy.deepcopy(network).eval()).eval().requires_grad_(False)


def attention_weights(network: nn.Module) -> set[str]:
    """The names of the parameters that make channel attention, which is cheap and sensitive."""
    attentions = (module for module in network.modules() if isinstance(module, CellAttention))
    sensitive = {weight for attention in attentions for weight in attention.mlp.parameters()}
    return {name for name, weight in network.named_parameters() if weight in sensitive}


def _rewrite(module: nn.Module) -> nn.Module:
    if isinstance(module, DropBlock):
        return nn.Identity()
    if isinstance(module, DilatedDepthwise):
        kernel = module.kernel()
        return _by_blocks(kernel, None) if len(kernel) == 1 else _depthwise(kernel)
    if type(module) is SpatialAttention:
        return _FoldedSpatialAttention(module)
    if isinstance(module, nn.Sequential) and isinstance(module[1], nn.BatchNorm2d):
        conv, norm, rest = module[0], module[1], list(module)[2:]
        assert isinstance(norm, nn.BatchNorm2d)
        if isinstance(conv, nn.ConvTranspose2d):
            fused = fuse_conv_bn_eval(conv, norm, transpose=True)
            return nn.Sequential(_as_pointwise(fused), *rest, _Interleave())
        assert isinstance(conv, nn.Conv2d)
        return nn.Sequential(fuse_conv_bn_eval(conv, norm), *rest)
    for name, child in module.named_children():
        setattr(module, name, _rewrite(child))
    return module


def _depthwise(kernel: Tensor) -> nn.Conv2d:
    width, _, side, _ = kernel.shape
    conv = nn.Conv2d(width, width, side, padding=side // 2, groups=width, bias=False)
    conv.weight.copy_(kernel)
    return conv


def _by_blocks(weight: Tensor, bias: Tensor | None) -> nn.Sequential:
    """A convolution with one output channel fills one vector lane; 4x4 pixels at once fill 16."""
    _, inputs, side, _ = weight.shape
    conv = nn.Conv2d(inputs, _BLOCK**2, side + _BLOCK - 1, _BLOCK, side // 2, bias=bias is not None)
    conv.weight.zero_()
    for index in range(_BLOCK**2):
        row, column = divmod(index, _BLOCK)
        conv.weight[index, :, row : row + side, column : column + side] = weight[0]
    if bias is not None:
        conv.bias = nn.Parameter(bias.repeat(_BLOCK**2))
    return nn.Sequential(conv, nn.PixelShuffle(_BLOCK))


class _FoldedSpatialAttention(SpatialAttention):
    def __init__(self, source: SpatialAttention) -> None:
        super().__init__(source.channels)
        assert isinstance(source.conv, nn.Conv2d)
        weight = source.conv.weight
        # One channel is its own mean and its own maximum.
        weight = weight.sum(1, keepdim=True) if self.channels == 1 else weight
        self.conv = _by_blocks(weight, source.conv.bias)

    def pool(self, x: Tensor) -> Tensor:
        return x if self.channels == 1 else super().pool(x)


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
        halves = x.permute(0, 2, 3, 1).reshape(-1, width, 2, channels // 2).transpose(1, 2)
        return halves.reshape(-1, 2 * height, 2 * width, channels // 4).permute(0, 3, 1, 2)
