"""The paper's blocks. docs/design.md lists the readings chosen where its text is silent."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from magnet.model.spec import WINDOW_CELLS

_PRIOR_LOGIT = -2.0  # about a tenth of a retina is vessel


def conv_unit(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - stride + 1) // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def up_unit(inputs: int, outputs: int) -> nn.Sequential:
    conv = nn.ConvTranspose2d(inputs, outputs, 2, stride=2, bias=False)
    with torch.no_grad():  # equal phases, so that training does not start from a chequerboard
        conv.weight.copy_(conv.weight[:, :, :1, :1].clone())
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def double_conv(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(conv_unit(inputs, outputs), conv_unit(outputs, outputs))


def logit_head(inputs: int, outputs: int, kernel: int = 1) -> nn.Conv2d:
    conv = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2)
    assert conv.bias is not None
    nn.init.constant_(conv.bias, _PRIOR_LOGIT)
    return conv


def channel_mlp(channels: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(channels, channels // 4, 1), nn.ReLU(), nn.Conv2d(channels // 4, channels, 1)
    )


def window_mean(x: Tensor, cell: int) -> Tensor:
    return F.avg_pool2d(F.avg_pool2d(x, cell), WINDOW_CELLS, stride=1)


def window_peak(x: Tensor, cell: int) -> Tensor:
    return F.max_pool2d(F.max_pool2d(x, cell), WINDOW_CELLS, stride=1)


def for_each_cell(windows: Tensor) -> Tensor:
    """Border cells take the nearest window that fits in the input."""
    # A CPU's autocast pads in FP32, and the whole feature map would be promoted to match.
    return F.pad(windows, [WINDOW_CELLS // 2] * 4, "replicate").to(windows.dtype)


def _double_size(x: Tensor) -> Tensor:
    return F.interpolate(x, scale_factor=2.0, mode="bilinear")


class DropBlock(nn.Module):
    """Zeroes random squares of each channel while training (Ghiasi et al., 2018)."""

    def __init__(self, rate: float, block: int = 7) -> None:
        super().__init__()
        self.rate, self.block = rate, block

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or not self.rate:
            return x
        # One mask serves the whole batch: a mask for each crop costs as much as a convolution.
        seeds = (torch.rand_like(x[:1]) < self.rate / self.block**2).to(x.dtype)
        rows = F.max_pool2d(seeds, (1, self.block), 1, (0, self.block // 2))
        keep = 1 - F.max_pool2d(rows, (self.block, 1), 1, (self.block // 2, 0))
        return x * (keep / keep.mean().clamp_min(0.5))


class DilatedDepthwise(nn.Module):
    """The sum of 3x3 depthwise convolutions at dilations 1, 2 and 3."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList(
            nn.Conv2d(channels, channels, 3, padding=d, dilation=d, groups=channels, bias=False)
            for d in (1, 2, 3)
        )
        # Start near the identity, since all that the first level sees passes through one filter.
        with torch.no_grad():
            for weight in self.parameters():
                weight.mul_(0.1)[:, :, 1, 1] = 1 / 3

    def kernel(self) -> Tensor:
        """All three as one 7x7 kernel, whose gradients take a CPU a third of the time."""
        weights = list(self.parameters())
        merged = weights[0].new_zeros(len(weights[0]), 1, 7, 7)
        for dilation, weight in enumerate(weights, 1):
            taps = slice(3 - dilation, 4 + dilation, dilation)
            merged[:, :, taps, taps] += weight
        return merged

    def forward(self, x: Tensor) -> Tensor:
        kernel = self.kernel()
        return F.conv2d(x, kernel, padding=3, groups=len(kernel))


class SpatialAttention(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.channels = channels
        self.conv: nn.Module = nn.Conv2d(2, 1, 7, padding=3)

    def pool(self, x: Tensor) -> Tensor:
        return torch.cat([x.mean(1, keepdim=True), x.amax(1, keepdim=True)], 1)

    def forward(self, x: Tensor) -> Tensor:
        return x * torch.sigmoid(self.conv(self.pool(x)))


class HCF(nn.Sequential):
    """Hybrid convolutional fusion: one encoder level."""

    def __init__(self, inputs: int, outputs: int, drop_rate: float) -> None:
        super().__init__(
            DilatedDepthwise(inputs),
            SpatialAttention(inputs),
            conv_unit(inputs, outputs, kernel=1),
            conv_unit(outputs, outputs),
            DropBlock(drop_rate),
        )


class CellGate(nn.Module):
    """Scales each cell of a feature map by its window's channel weights."""

    def __init__(self, cell: int) -> None:
        super().__init__()
        self.cell = cell

    def forward(self, x: Tensor, windows: Tensor) -> Tensor:
        # One row of weights is broadcast down each row of cells, so they are never built in full.
        # Training and a CPU's INT8 keep channels last, where the permutations cost nothing.
        _, channels, height, width = x.shape
        across = (1.0, float(self.cell))
        row = F.interpolate(for_each_cell(windows), scale_factor=across, mode="nearest")
        row = row.permute(0, 2, 3, 1).reshape(-1, 1, width * channels)
        gated = x.permute(0, 2, 3, 1).reshape(-1, self.cell, width * channels) * row
        return gated.reshape(-1, height, width, channels).permute(0, 3, 1, 2)


class CellAttention(nn.Module):
    """Weighs GAE's two scales over windows of 3x3 cells. A patch is one window, so is global."""

    def __init__(self, mlp: nn.Module, cell: int) -> None:
        super().__init__()
        self.mlp = mlp
        self.cell = cell
        self.gate = CellGate(cell)


class GroupedAttention(CellAttention):
    """The paper's own: the two scales compete for each channel."""

    def __init__(self, channels: int, cell: int) -> None:
        super().__init__(channel_mlp(channels), cell)

    def score(self, x: Tensor) -> Tensor:
        mean, peak = window_mean(x, self.cell), window_peak(x, self.cell)
        return torch.sigmoid(self.mlp(mean)) + torch.sigmoid(self.mlp(peak))

    def forward(self, low: Tensor, high: Tensor) -> Tensor:
        share = torch.sigmoid(self.score(low) - self.score(high))  # a softmax of two
        return self.gate(torch.cat([low, high], 1), torch.cat([share, 1 - share], 1))


class GAE(nn.Module):
    """Grouped attention enhancement: a skip connection guided by the next level down."""

    def __init__(self, channels: int, deeper: int, attention: nn.Module) -> None:
        super().__init__()
        self.low = conv_unit(channels, channels)
        self.high = up_unit(deeper, channels)
        self.attention = attention
        self.mix = nn.Conv2d(2 * channels, channels, 1)

    def forward(self, shallow: Tensor, deep: Tensor) -> Tensor:
        low = self.low(shallow)
        return F.relu(self.mix(self.attention(low, self.high(deep))) + low)


class MFF(nn.Module):
    """Multi-scale feature fusion over the bottleneck and the decoder's levels, coarsest first."""

    def __init__(self, widths: Sequence[int], width: int) -> None:
        super().__init__()
        self.reduce = nn.ModuleList(nn.Conv2d(inputs, width, 1) for inputs in widths)
        # A 1x1 convolution over the upsampled, concatenated levels equals one at each level
        # followed by upsampling and adding, which never builds the wide full-size tensor.
        self.project = nn.ModuleList(nn.Conv2d(width, width, 1, bias=False) for _ in widths[1:])
        self.project.append(
            nn.Sequential(nn.Conv2d(width, width, 1, bias=False), nn.BatchNorm2d(width))
        )
        self.refine = conv_unit(width, width)

    def forward(self, levels: Sequence[Tensor]) -> Tensor:
        merged = F.relu(self.reduce[0](levels[0]))
        cascade = self.project[0](merged)
        for index in range(1, len(levels)):
            merged = F.relu(self.reduce[index](levels[index]) + _double_size(merged))
            cascade = self.project[index](merged) + _double_size(cascade)
        return self.refine(F.relu(cascade))
