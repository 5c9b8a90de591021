"""A whole frame to its mask. Pairs are (x, y) throughout."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from magnet.io.images import GREY
from magnet.model.flags import judge
from magnet.model.fov_rules import FULL_LEVEL
from magnet.model.frame_facts import FrameFacts
from magnet.model.gate import GATE_SIDE
from magnet.model.geometry import GRID, SIDE_STEP, square_canvas
from magnet.model.spec import ModelSpec
from magnet.network.frame.enhance import Enhance
from magnet.network.frame.fov.field import Box, FieldOfView
from magnet.network.frame.fov.find import FindFov, exact_field, thumbnail
from magnet.network.frame.resample import halvable, interpolate, rescale
from magnet.network.frame.tensors import X, Y, amount_if, count_up, zero_unless
from magnet.network.gate import load_gate

_LEAST_POOLED_SIDE = GATE_SIDE + GATE_SIDE // 2  # the canvas is pooled no smaller, for the gate
_FINITE = 1e30  # neither infinity nor NaN is less than this
_BF16_WHOLE = 256  # bf16 holds every whole number up to this, and only even ones above


class _Placement(NamedTuple):
    """Where the working image came from, and where it lies on the canvas."""

    fov: FieldOfView
    cell: Tensor  # (): the side of the squares that the host's halvings merge
    shape: Tensor  # (2,): of the working image
    margin: Tensor  # (2,): from the canvas's corner to the working image's
    pixel_size: Tensor  # (2,): of a working pixel, in the photograph's pixels

    def to_canvas(self, places: Tensor, axis: int) -> Tensor:
        """From places in the photograph, on one axis."""
        return (places - self.fov.box.start[axis]) / self.pixel_size[axis] + self.margin[axis]


class _Working(NamedTuple):
    grey: Tensor  # (side, side): before enhancement, and black outside the FOV
    inside: Tensor  # (side, side): 1 in the FOV


class FramePipeline(nn.Module):
    """8-bit RGB (H, W, 3) to the 8-bit mask and flags, the canvas's logits and the crop's facts.

    The working image lies on a square canvas, so the network always sees one shape.
    """

    grey_shares: Tensor

    def __init__(self, network: nn.Module, spec: ModelSpec) -> None:
        super().__init__()
        # A CUDA graph cannot record the making of a tensor from the host's values.
        self.register_buffer("grey_shares", torch.tensor([GREY]))
        self.find_fov = FindFov()
        self.enhance = Enhance(spec.preprocessing)
        self.network = network
        self.gate = load_gate()
        self.diameter = spec.preprocessing.diameter
        self.threshold = spec.logit_threshold
        self.side = square_canvas(spec)

    def forward(self, frame: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        height, width = frame.shape[:2]
        columns = count_up(width, frame) + 0.5  # the pixels' middles
        rows = count_up(height, frame) + 0.5
        size = torch.stack([columns[-1], rows[-1]]) + 0.5
        planes = frame.float().permute(2, 0, 1)  # TensorRT can only cast 8 bits, so that is first
        grey = _to_grey(planes, self.grey_shares)

        rough = self.find_fov(thumbnail(planes), size)
        placement = self._place(exact_field(grey, size, rough))
        working = self._crop_and_scale(grey, placement)
        image = self.enhance(working.grey, working.inside, placement.shape, placement.margin)
        logits = self.network(image[None, None])[0, 0]  # (side, side)

        mask = self._mask(logits, placement, columns, rows)
        flags = self._flags(working.grey, image, logits, mask, placement)
        facts = torch.stack(list(_facts(placement)))
        return amount_if(mask, FULL_LEVEL).byte(), flags.byte(), logits, facts

    def _place(self, fov: FieldOfView) -> _Placement:
        scale = self.diameter / fov.box.extent.amax(0).maximum(fov.diameter)
        shape = (fov.box.extent * scale / GRID).round().clamp_min(1) * GRID
        box, cell = halvable(fov.box, shape)
        # The host's margin, so that attention cells fall on the same pixels.
        padded_shape = (shape / SIDE_STEP).ceil() * SIDE_STEP
        return _Placement(
            fov=FieldOfView(fov.circle, box),
            cell=cell,
            shape=shape,
            margin=(padded_shape - shape) / 2,
            pixel_size=box.extent / shape,
        )

    def _crop_and_scale(self, grey: Tensor, placement: _Placement) -> _Working:
        box = placement.fov.box
        on_image = count_up(self.side, grey) + 0.5 - placement.margin[:, None]  # (x or y, side)
        on_box = on_image * placement.pixel_size[:, None]
        x = on_box[X] + box.start[X]
        y = on_box[Y] + box.start[Y]
        inside = placement.fov.inside(x, y).float()

        is_enlarged = placement.pixel_size[X] < 1
        scaled = rescale(grey, on_box, box, placement.cell, cubic=is_enlarged)
        scaled = scaled.clamp_min(0)  # a cubic overshoots
        return _Working(zero_unless(inside, scaled), inside)

    def _mask(self, logits: Tensor, placement: _Placement, columns: Tensor, rows: Tensor) -> Tensor:
        """(H, W): 1 on the vessels."""
        x = placement.to_canvas(columns, X)
        y = placement.to_canvas(rows, Y)
        image_box = Box(placement.margin, placement.margin + placement.shape)
        is_vessel = interpolate(logits, x, y, image_box) > self.threshold
        return (is_vessel & placement.fov.inside(columns, rows)).float()

    def _flags(
        self, grey: Tensor, image: Tensor, logits: Tensor, mask: Tensor, placement: _Placement
    ) -> Tensor:
        """1 or 0 for each of `GRAPH_FLAGS`. `grey` is the working image before enhancement."""
        extent = placement.fov.box.extent
        flags = judge(
            diameter=placement.fov.diameter,
            brightest=grey.amax((0, 1)),
            vessel_share=mask.sum(1).sum() / (extent[X] * extent[Y]),
            retina=self._gate(image, placement),
        )
        middle_row = grey[self.side // 2]
        is_finite = logits.sum(1).sum().abs() < _FINITE
        flags.append(lost_precision(middle_row) | ~is_finite)
        return torch.stack([flag.float() for flag in flags])

    def _gate(self, image: Tensor, placement: _Placement) -> Tensor:
        """The gate's logit for the working image, stretched to the gate's square."""
        halvings = max(0, (self.side // _LEAST_POOLED_SIDE).bit_length() - 1)
        cell = 2**halvings
        pooled = F.avg_pool2d(image[None, None], cell)[0, 0]
        start = placement.margin / cell
        extent = placement.shape / cell
        middles = count_up(GATE_SIDE, image) + 0.5
        x, y = start[:, None] + middles * extent[:, None] / GATE_SIDE
        square = interpolate(pooled, x, y, Box(start, start + extent))
        return self.gate(square[None, None]).sum()


def lost_precision(levels: Tensor) -> Tensor:
    """Whether the runtime has swapped FP32 for 16 bits, which cannot even count pixels.

    An odd number above 256 comes out even in bf16, and 256 times it overflows FP16. TF32, which
    does no harm, holds both. It must be a matrix product: OpenVINO spares whatever feeds none.
    """
    odd = 2 * levels.round()[:, None] + (_BF16_WHOLE + 1)
    products = odd @ levels.new_full((1, 2), _BF16_WHOLE)
    half_of_odd = products.amax((0, 1)) / (2 * _BF16_WHOLE)
    is_still_odd = half_of_odd > half_of_odd.floor()
    return ~is_still_odd


def _to_grey(planes: Tensor, shares: Tensor) -> Tensor:
    """(3, H, W) to (H, W), in whole levels as on the host."""
    grey = shares @ planes.reshape(3, -1)
    return grey.view(planes.shape[1:]).round()


def _facts(placement: _Placement) -> FrameFacts:
    circle, box = placement.fov
    return FrameFacts(
        centre_x=circle.centre[X],
        centre_y=circle.centre[Y],
        radius=circle.radius,
        box_left=box.start[X],
        box_top=box.start[Y],
        box_right=box.stop[X],
        box_bottom=box.stop[Y],
        margin_left=placement.margin[X],
        margin_top=placement.margin[Y],
        working_width=placement.shape[X],
        working_height=placement.shape[Y],
    )
