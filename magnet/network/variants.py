"""The blocks of the networks that the paper compares MAG-Net with.

Where one pools globally, it pools over GAE's windows here, so that it runs densely too.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from magnet.network import blocks
from magnet.network.blocks import CellAttention, channel_mlp, window_mean, window_peak

_SCORE_LIMIT = 4  # keeps a softmax's terms far from FP16's limits without a running maximum


class SqueezeExcitation(CellAttention):
    """Hu et al., 2018."""

    def __init__(self, channels: int, cell: int) -> None:
        super().__init__(channel_mlp(2 * channels), cell)

    def forward(self, low: Tensor, high: Tensor) -> Tensor:
        x = torch.cat([low, high], 1)
        return self.gate(x, torch.sigmoid(self.mlp(window_mean(x, self.cell))))


class CBAM(CellAttention):
    """Channel attention, then spatial attention (Woo et al., 2018)."""

    def __init__(self, channels: int, cell: int) -> None:
        super().__init__(channel_mlp(2 * channels), cell)
        self.spatial = blocks.SpatialAttention(2 * channels)

    def forward(self, low: Tensor, high: Tensor) -> Tensor:
        x = torch.cat([low, high], 1)
        scores = self.mlp(window_mean(x, self.cell)) + self.mlp(window_peak(x, self.cell))
        return self.spatial(self.gate(x, torch.sigmoid(scores)))


class GlobalContext(CellAttention):
    """Adds a transform of the softmax-weighted mean of the features (Cao et al., 2019)."""

    def __init__(self, channels: int, cell: int) -> None:
        mlp = channel_mlp(2 * channels).insert(1, _ChannelNorm(channels // 2))
        super().__init__(mlp, cell)
        self.score = nn.Conv2d(2 * channels, 1, 1)

    def forward(self, low: Tensor, high: Tensor) -> Tensor:
        x = torch.cat([low, high], 1)
        weight = torch.exp(_SCORE_LIMIT * torch.tanh(self.score(x) / _SCORE_LIMIT))
        context = self.mlp(window_mean(x * weight, self.cell) / window_mean(weight, self.cell))
        return x + F.interpolate(blocks.for_each_cell(context), scale_factor=float(self.cell))


class _ChannelNorm(nn.LayerNorm):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class AttentionGate(nn.Module):
    """Attention U-Net's skip connection, gated by the decoder (Oktay et al., 2018)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.join = blocks.conv_unit(2 * channels, channels // 2, kernel=1)
        self.score = nn.Conv2d(channels // 2, 1, 1)

    def forward(self, skip: Tensor, up: Tensor) -> Tensor:
        return skip * torch.sigmoid(self.score(self.join(torch.cat([skip, up], 1))))


class BottleneckAttention(blocks.SpatialAttention):
    """SA-UNet's. Folding leaves it alone, as its sides are not multiples of four."""


def dropped_convs(inputs: int, outputs: int, rate: float) -> nn.Sequential:
    """One level of SA-UNet (Guo et al., 2021)."""
    first, second = blocks.double_conv(inputs, outputs)
    return nn.Sequential(first, blocks.DropBlock(rate), second, blocks.DropBlock(rate))
