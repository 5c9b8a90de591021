"""A whole frame to its mask."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from magnet.io.images import GREY
from magnet.model.flags import judge
from magnet.model.gate import GATE_SIDE
from magnet.model.geometry import GRID, SIDE_STEP, square_canvas
from magnet.model.spec import ModelSpec
from magnet.network.frame.enhance import Enhance
from magnet.network.frame.fov import FindFov, count_up, exact_field, thumbnail
from magnet.network.frame.resample import halvable, interpolate, rescale
from magnet.network.gate import load_gate


class FramePipeline(nn.Module):
    """8-bit RGB (H, W, 3) to the 8-bit mask and flags, the canvas's logits and the crop's facts.

    The working image lies on a square canvas, so the network always sees one shape.
    """

    def __init__(self, network: nn.Module, spec: ModelSpec) -> None:
        super().__init__()
        self.find_fov, self.enhance, self.network = FindFov(), Enhance(spec.preprocessing), network
        self.gate = load_gate()
        self.diameter, self.threshold = spec.preprocessing.diameter, spec.logit_threshold
        self.side = square_canvas(spec)

    def forward(self, frame: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        # Pairs are (x, y) throughout.
        columns, rows = (count_up(frame.shape[axis], frame) + 0.5 for axis in (1, 0))
        size = torch.stack([columns[-1], rows[-1]]) + 0.5
        planes = frame.float().permute(2, 0, 1)  # TensorRT can only cast 8 bits, so that is first
        grey = (planes.new_tensor([GREY]) @ planes.reshape(3, -1)).view(frame.shape[:2]).round()
        circle, box = exact_field(grey, size, *self.find_fov(thumbnail(planes), size))

        extent = box[1] - box[0]
        scale = self.diameter / extent.amax(0).maximum(2 * circle[2])
        shape = (extent * scale / GRID).round().clamp_min(1) * GRID
        box, cell = halvable(box, shape)
        extent = box[1] - box[0]
        # The host's margin, so that attention cells fall on the same pixels.
        margin, ratio = ((shape / SIDE_STEP).ceil() * SIDE_STEP - shape) / 2, extent / shape
        canvas = (count_up(self.side, frame) + 0.5 - margin[:, None]) * ratio[:, None]
        inside = _in_fov(canvas[0] + box[0, 0], canvas[1] + box[0, 1], circle, box).float()
        working = rescale(grey, canvas, box, cell, cubic=ratio[0] < 1).clamp_min(0) * inside
        image = self.enhance(working, inside, shape, margin)
        logits = self.network(image[None, None])[0, 0]

        x, y = ((at - box[0, n]) / ratio[n] + margin[n] for n, at in enumerate((columns, rows)))
        full = interpolate(logits, x, y, margin, margin + shape)
        mask = ((full > self.threshold) & _in_fov(columns, rows, circle, box)).float()
        share, retina = (
            mask.sum(1).sum() / (extent[0] * extent[1]),
            self._gate(image, margin, shape),
        )
        flags = judge(2 * circle[2], working.amax((0, 1)), share, retina)
        flags.append(lost_precision(working[self.side // 2]) | ~(logits.sum(1).sum().abs() < 1e30))
        facts = torch.cat([circle, box.flatten(), margin, shape])
        return (255 * mask).byte(), torch.stack([f.float() for f in flags]).byte(), logits, facts

    def _gate(self, image: Tensor, margin: Tensor, shape: Tensor) -> Tensor:
        merged = 1 << max(0, (self.side // (GATE_SIDE + GATE_SIDE // 2)).bit_length() - 1)
        start, extent = margin / merged, shape / merged
        x, y = start[:, None] + (count_up(GATE_SIDE, image) + 0.5) * extent[:, None] / GATE_SIDE
        small = interpolate(
            F.avg_pool2d(image[None, None], merged)[0, 0], x, y, start, start + extent
        )
        return self.gate(small[None, None]).sum()


def lost_precision(levels: Tensor) -> Tensor:
    """Whether the runtime has swapped FP32 for 16 bits, which cannot even count pixels.

    An odd number above 256 comes out even in bf16, and 256 times it overflows FP16. TF32, which
    does no harm, holds both. It must be a matrix product: OpenVINO spares whatever feeds none.
    """
    odd = 2 * levels.round()[:, None] + 257
    half = (odd @ levels.new_full((1, 2), 256)).amax((0, 1)) / 512
    return ~(half > half.floor())


def _in_fov(x: Tensor, y: Tensor, circle: Tensor, box: Tensor) -> Tensor:
    across, down = (
        torch.where((at > box[0, n]) & (at < box[1, n]), (at - circle[n]).square(), 1e30)
        for n, at in enumerate((x, y))
    )
    return across < (circle[2].square() - down)[:, None]
