"""Rewrites a trained network into cheaper layers that compute the same function."""

import copy
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from magnet.network.blocks import (
    CellAttention,
    CellGate,
    DilatedDepthwise,
    DropBlock,
    SpatialAttention,
    for_each_cell,
)

Rewriter = Callable[[nn.Module], nn.Module | None]  # None leaves a module, and goes on inside it


@torch.no_grad()
def fold(network: nn.Module) -> nn.Module:
    """A copy for inference in plain layers, which is the form that suits a GPU.

    Batch norm is folded and parallel branches are merged.
    """
    folded = rewrite_modules(copy.deepcopy(network).eval(), _folded)
    return folded.eval().requires_grad_(False)


def rewrite_modules(module: nn.Module, rewriter: Rewriter) -> nn.Module:
    replacement = rewriter(module)
    if replacement is not None:
        return replacement
    for name, child in module.named_children():
        setattr(module, name, rewrite_modules(child, rewriter))
    return module


def attention_weights(network: nn.Module) -> set[str]:
    """The names of the parameters that make channel attention, which is cheap and sensitive."""
    attentions = (module for module in network.modules() if isinstance(module, CellAttention))
    sensitive = {weight for attention in attentions for weight in attention.mlp.parameters()}
    return {name for name, weight in network.named_parameters() if weight in sensitive}


class FoldedDepthwise(nn.Conv2d):
    def __init__(self, kernel: Tensor) -> None:
        channels, _, side, _ = kernel.shape
        super().__init__(channels, channels, side, padding=side // 2, groups=channels, bias=False)
        self.weight.copy_(kernel)


class FoldedSpatialAttention(SpatialAttention):
    def __init__(self, source: SpatialAttention) -> None:
        super().__init__(source.channels)
        self.conv = source.conv
        assert isinstance(self.conv, nn.Conv2d)
        if self.channels == 1:  # it is its own mean and its own maximum
            self.conv.weight = nn.Parameter(self.conv.weight.sum(1, keepdim=True))
            self.conv.in_channels = 1

    def pool(self, x: Tensor) -> Tensor:
        return x if self.channels == 1 else super().pool(x)


class BroadcastGate(CellGate):
    def forward(self, x: Tensor, windows: Tensor) -> Tensor:
        cells = x.unflatten(3, (-1, self.cell)).unflatten(2, (-1, self.cell))  # (N, C, h, _, w, _)
        weights = for_each_cell(windows)[:, :, :, None, :, None]
        return (cells * weights).view(x.shape)


def _folded(module: nn.Module) -> nn.Module | None:
    if isinstance(module, DropBlock):
        return nn.Identity()
    if isinstance(module, DilatedDepthwise):
        return FoldedDepthwise(module.kernel())
    if type(module) is SpatialAttention:
        return FoldedSpatialAttention(module)
    if isinstance(module, CellGate):
        return BroadcastGate(module.cell)
    match list(module) if isinstance(module, nn.Sequential) else None:
        case [nn.Conv2d() | nn.ConvTranspose2d() as conv, nn.BatchNorm2d() as norm, *rest]:
            is_transposed = isinstance(conv, nn.ConvTranspose2d)
            return nn.Sequential(fuse_conv_bn_eval(conv, norm, is_transposed), *rest)
    return None
