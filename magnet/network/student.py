"""MAG-Net's student: a small U of only the layers that every INT8 runtime and NPU runs well."""

from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional as F

from magnet.model.spec import NetworkConfig
from magnet.network.blocks import conv_unit, logit_head


class Student(nn.Module):
    """Enhanced grey images (N, 1, H, W) in 0-1 to vessel logits of the same shape."""

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        widths, stride = config.widths, config.stem_stride
        self.stem = conv_unit(1, widths[0], 2 * stride, stride)
        self.first = conv_unit(widths[0], widths[0])
        self.downs = nn.ModuleList(_down(width, deeper) for width, deeper in pairwise(widths))
        self.bottleneck = conv_unit(widths[-1], widths[-1])
        self.ups = nn.ModuleList(conv_unit(deeper, width, 1) for width, deeper in pairwise(widths))
        self.decoder = nn.ModuleList(conv_unit(width, width) for width in widths[:-1])
        self.head = logit_head(widths[0], stride**2, kernel=3)
        self.unstem = nn.PixelShuffle(stride)

    def forward(self, image: Tensor) -> Tensor:
        x = self.first(self.stem(image))
        skips = []
        for down in self.downs:
            skips.append(x)
            x = down(x)
        x = self.bottleneck(x)
        for level in reversed(range(len(skips))):
            up = F.interpolate(self.ups[level](x), scale_factor=2.0, mode="nearest")
            x = self.decoder[level](skips[level] + up)
        return self.unstem(self.head(x))


def _down(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(conv_unit(inputs, outputs, stride=2), conv_unit(outputs, outputs))
