"""The whole network, under one config."""

from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from magnet.model.spec import VARIANTS, NetworkConfig
from magnet.network import blocks, variants
from magnet.network.blocks import GAE, HCF, MFF, conv_unit, double_conv, up_unit

_ATTENTION = {
    "gae": blocks.GroupedAttention,
    "se": variants.SqueezeExcitation,
    "cbam": variants.CBAM,
    "gc": variants.GlobalContext,
}


class MAGNet(nn.Module):
    """Enhanced grey images (N, 1, H, W) in 0-1 to vessel logits of the same shape."""

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        widths, stride, rate = config.widths, config.stem_stride, config.drop_rate
        encoder, skip, fused = VARIANTS[config.variant]
        strided, dropped = stride > 1, encoder == "dropblock"
        level = partial(variants.dropped_convs, rate=rate) if dropped else double_conv
        self.stem = conv_unit(1, widths[0], 2 * stride, stride) if strided else nn.Identity()
        self.encoder = nn.ModuleList(
            HCF(inputs, outputs, rate) if encoder == "hcf" else level(inputs, outputs)
            for inputs, outputs in pairwise((widths[0] if strided else 1, *widths[:-1]))
        )
        self.bottleneck = level(widths[-2], widths[-1])
        if dropped:
            self.bottleneck.insert(2, variants.BottleneckAttention(widths[-1]))
        self.skips = nn.ModuleList(
            GAE(width, deeper, _ATTENTION[skip](width, config.cell // stride >> depth))
            for depth, (width, deeper) in enumerate(pairwise(widths))
            if skip in _ATTENTION
        )
        self.gates = nn.ModuleList(
            variants.AttentionGate(w) for w in widths[:-1] if skip == "gated"
        )
        self.ups = nn.ModuleList(up_unit(deeper, width) for width, deeper in pairwise(widths))
        self.decoder = nn.ModuleList(level(2 * width, width) for width in widths[:-1])
        self.fusion = MFF(widths[::-1], config.head_width) if fused else None
        self.head = nn.Conv2d(fused * config.head_width + widths[0], stride**2, 1)
        self.unstem = nn.PixelShuffle(stride) if strided else nn.Identity()
        assert self.head.bias is not None
        nn.init.constant_(self.head.bias, -2.0)  # about a tenth of a retina is vessel

    def forward(self, image: Tensor) -> Tensor:
        x = self.stem(image)
        encoded = []
        for block in self.encoder:
            encoded.append(block(x))
            x = F.max_pool2d(encoded[-1], 2)
        encoded.append(self.bottleneck(x))

        decoded = [encoded[-1]]
        for level in reversed(range(len(self.decoder))):
            skip = encoded[level]
            if self.skips:
                skip = self.skips[level](skip, encoded[level + 1])
            up = self.ups[level](decoded[-1])
            if self.gates:
                skip = self.gates[level](skip, up)
            decoded.append(self.decoder[level](torch.cat([skip, up], 1)))
        x = decoded[-1]
        if self.fusion is not None:
            x = torch.cat([self.fusion(decoded), x], 1)
        return self.unstem(self.head(x))
