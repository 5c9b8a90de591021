"""The host's enhancement on a fixed canvas, within which the working image may have any size."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from magnet.model.spec import Preprocessing
from magnet.network.frame.fov import count_up

_AMPLE_TILE = 64  # from this side up, a quarter of the pixels give the tables to half a level


class Enhance(nn.Module):
    """Stretch, CLAHE as OpenCV computes it, and gamma.

    The image has `shape` (width, height), and begins `margin` (x, y) into the canvas.
    """

    def __init__(self, steps: Preprocessing) -> None:
        super().__init__()
        self.steps = steps

    def forward(self, grey: Tensor, inside: Tensor, shape: Tensor, margin: Tensor) -> Tensor:
        side, tiles = grey.shape[0], self.steps.clahe_tiles
        place = count_up(side, grey) - margin[:, None]  # (x or y, side)
        within = ((place >= 0) & (place < shape[:, None])).float()
        window = within[1, :, None] * within[0]
        low = (grey + 255 * (1 - window)).amin((0, 1))
        span = (grey.amax((0, 1)) - low).clamp_min(1)
        level = ((grey - low) * (255 / span)).round().clamp(0, 255)

        tile = shape / tiles
        counts = self._histograms(level, tile, margin)
        tables = self._tables(counts, tile[0] * tile[1]).view(tiles, -1)

        # Blending the tables for each row first leaves two look-ups a pixel, not four.
        x, y = (place / tile[:, None] - 0.5).clamp(0, tiles - 1)
        by_row = (1 - (y[:, None] - count_up(tiles, grey)).abs()).clamp_min(0) @ tables
        left, right = (by_row.gather(1, (level + 256 * t).long()) for t in (x.floor(), x.ceil()))
        blended = (left + (right - left) * (x - x.floor())).round() * inside
        curve = (count_up(256, grey) / 255) ** (1 / self.steps.gamma)
        return curve.gather(0, blended.clamp(0, 255).long().flatten()).view_as(grey)

    def _histograms(self, level: Tensor, tile: Tensor, margin: Tensor) -> Tensor:
        """(tiles x tiles, 256), as a matrix product, since TensorRT-RTX cannot scatter and add."""
        side, tiles = level.shape[0], self.steps.clahe_tiles
        every = 2 if side // tiles >= _AMPLE_TILE else 1
        inner = count_up(side // tiles // every, level) * every
        level = F.pad(level, (0, 1, 0, 1), value=256.0)  # a line that counts for nothing
        for n in (1, 0):
            lines = margin[n] + count_up(tiles, level)[:, None] * tile[n] + inner
            lines = torch.where(inner < tile[n], lines, side).long()
            level = level.index_select(0, lines.flatten()).T.contiguous()
        level = level.view(tiles, -1, tiles, len(inner)).transpose(1, 2).long().flatten()
        # One-hot codes of a level's two hexadecimal digits.
        values, digits = count_up(257, tile)[:, None], count_up(16, tile)
        high, low = (
            (digit == digits).float().index_select(0, level).view(tiles * tiles, -1, 16)
            for digit in ((values / 16).floor(), values - 16 * (values / 16).floor())
        )
        return (high.transpose(1, 2) @ low).view(-1, 256) * every**2

    def _tables(self, counts: Tensor, area: Tensor) -> Tensor:
        clipped = counts.minimum((self.steps.clahe_clip * area / 256).floor().clamp_min(1))
        excess = (counts - clipped).sum(1, keepdim=True)
        each = (excess / 256).floor()
        # What does not divide evenly goes, one apiece, to bins a fixed step apart.
        rest, bins = excess - 256 * each, count_up(256, counts)
        step = (256.5 / rest.clamp_min(1)).floor()
        given = (((bins + 0.5) / step).floor() + 1).minimum(rest)
        return (((clipped + each).cumsum(1) + given) * 255 / area).round()
