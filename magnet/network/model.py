"""MAG-Net, and the factory that builds any vessel network from its config."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from magnet.model.spec import VARIANTS, NetworkConfig
from magnet.network import blocks, variants
from magnet.network.blocks import GAE, HCF, MFF, conv_unit, double_conv, logit_head, up_unit
from magnet.network.student import Student

_ATTENTION = {
    "gae": blocks.GroupedAttention,
    "se": variants.SqueezeExcitation,
    "cbam": variants.CBAM,
    "gc": variants.GlobalContext,
}


def build_network(config: NetworkConfig) -> nn.Module:
    """With random weights."""
    return Student(config) if config.is_student else MAGNet(config)


class MAGNet(nn.Module):
    """Enhanced grey images (N, 1, H, W) in 0-1 to vessel logits of the same shape."""

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        widths, stride = config.widths, config.stem_stride
        variant = VARIANTS[config.variant]
        has_stem = stride > 1
        has_dropblock = variant.encoder == "dropblock"
        level: Callable[[int, int], nn.Sequential] = double_conv
        if has_dropblock:
            level = partial(variants.dropped_convs, rate=config.drop_rate)
        encoder_level = level
        if variant.encoder == "hcf":
            encoder_level = partial(HCF, drop_rate=config.drop_rate)

        self.stem = conv_unit(1, widths[0], 2 * stride, stride) if has_stem else nn.Identity()
        encoder_widths = (widths[0] if has_stem else 1, *widths[:-1])
        self.encoder = nn.ModuleList(encoder_level(*pair) for pair in pairwise(encoder_widths))
        self.bottleneck = level(widths[-2], widths[-1])
        if has_dropblock:
            self.bottleneck.insert(2, variants.BottleneckAttention(widths[-1]))

        self.skips = nn.ModuleList()
        if variant.skip in _ATTENTION:
            for depth, (width, deeper) in enumerate(pairwise(widths)):
                cell = config.cell // (stride * 2**depth)
                self.skips.append(GAE(width, deeper, _ATTENTION[variant.skip](width, cell)))
        self.gates = nn.ModuleList()
        if variant.skip == "gated":
            self.gates.extend(variants.AttentionGate(width) for width in widths[:-1])

        self.ups = nn.ModuleList(up_unit(deeper, width) for width, deeper in pairwise(widths))
        self.decoder = nn.ModuleList(level(2 * width, width) for width in widths[:-1])
        self.fusion = MFF(widths[::-1], config.head_width) if variant.has_mff else None
        head_inputs = widths[0] + config.head_width if variant.has_mff else widths[0]
        self.head = logit_head(head_inputs, stride**2)
        self.unstem = nn.PixelShuffle(stride) if has_stem else nn.Identity()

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
