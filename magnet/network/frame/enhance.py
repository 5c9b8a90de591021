"""The host's enhancement on a fixed canvas, within which the working image may have any size."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from magnet.model.fov_rules import FULL_LEVEL
from magnet.model.spec import Preprocessing
from magnet.network.frame.tensors import X, Y, amount_if, count_up, up_to, zero_unless

_BINS = FULL_LEVEL + 1  # one for each level
_UNCOUNTED = _BINS  # a level that falls in no bin
_DIGITS = 16  # a level is two hexadecimal digits
_AMPLE_TILE = 64  # from this side up, a quarter of the pixels give the tables to half a level


class Enhance(nn.Module):
    """Stretch, CLAHE as OpenCV computes it, and gamma.

    The image has `shape` (width, height), and begins `margin` (x, y) into the canvas.
    """

    def __init__(self, preprocessing: Preprocessing) -> None:
        super().__init__()
        self.preprocessing = preprocessing

    def forward(self, grey: Tensor, inside: Tensor, shape: Tensor, margin: Tensor) -> Tensor:
        side = grey.shape[0]
        places = count_up(side, grey) - margin[:, None]  # (x or y, side), from the image's corner
        levels = _stretch(grey, places, shape)

        tile_shape = shape / self.preprocessing.clahe_tiles
        counts = self._histograms(levels, tile_shape, margin)
        tables = self._tables(counts, tile_area=tile_shape[X] * tile_shape[Y])
        equalised = self._look_up(levels, tables, places / tile_shape[:, None])
        return self._gamma(zero_unless(inside, equalised))

    def _histograms(self, levels: Tensor, tile_shape: Tensor, margin: Tensor) -> Tensor:
        """(tile, bin), as a matrix product, since TensorRT-RTX cannot scatter and add."""
        tiles = self.preprocessing.clahe_tiles
        stride = 2 if levels.shape[0] // tiles >= _AMPLE_TILE else 1
        samples = self._samples_by_tile(levels, tile_shape, margin, stride)

        every_level = count_up(_UNCOUNTED + 1, levels)[:, None]
        high_digit = (every_level / _DIGITS).floor()
        low_digit = every_level - _DIGITS * high_digit
        high = _one_hot(high_digit, samples).view(tiles * tiles, -1, _DIGITS)
        low = _one_hot(low_digit, samples).view(tiles * tiles, -1, _DIGITS)
        counts = high.transpose(1, 2) @ low  # (tile, high digit, low digit)
        return counts.view(-1, _BINS) * stride**2

    def _samples_by_tile(
        self, levels: Tensor, tile_shape: Tensor, margin: Tensor, stride: int
    ) -> Tensor:
        """Levels as one vector, tile after tile, each padded to the most that a tile can hold."""
        side = levels.shape[0]
        tiles = self.preprocessing.clahe_tiles
        offsets = count_up(side // tiles // stride, levels) * stride  # within a tile
        levels = F.pad(levels, (0, 1, 0, 1), value=float(_UNCOUNTED))
        uncounted_line = side
        for axis in (Y, X):  # each pass picks rows, and then transposes
            tile_starts = margin[axis] + count_up(tiles, levels)[:, None] * tile_shape[axis]
            in_tile = offsets < tile_shape[axis]
            lines = torch.where(in_tile, tile_starts + offsets, uncounted_line).long()
            levels = levels.index_select(0, lines.flatten()).T.contiguous()
        grid = levels.view(tiles, -1, tiles, len(offsets))  # (tile row, row, tile column, column)
        return grid.transpose(1, 2).long().flatten()

    def _tables(self, counts: Tensor, tile_area: Tensor) -> Tensor:
        """(tile, bin): what each level becomes, once the histograms' peaks are clipped."""
        limit = (self.preprocessing.clahe_clip * tile_area / _BINS).floor().clamp_min(1)
        clipped = counts.minimum(limit)
        excess = (counts - clipped).sum(1, keepdim=True)
        even_share = (excess / _BINS).floor()

        # What does not divide evenly goes, one apiece, to bins a fixed distance apart.
        # The halves keep a whole quotient from being rounded down.
        rest = excess - _BINS * even_share
        spacing = ((_BINS + 0.5) / rest.clamp_min(1)).floor()
        bins = count_up(_BINS, counts)
        rest_so_far = (((bins + 0.5) / spacing).floor() + 1).minimum(rest)

        cumulative = (clipped + even_share) @ up_to(_BINS, counts).T + rest_so_far
        return (cumulative * FULL_LEVEL / tile_area).round()

    def _look_up(self, levels: Tensor, tables: Tensor, places_in_tiles: Tensor) -> Tensor:
        """Each pixel's level, blended from the tables of the four nearest tiles."""
        tiles = self.preprocessing.clahe_tiles
        x, y = (places_in_tiles - 0.5).clamp(0, tiles - 1)  # from the first tile's middle

        # Blending the tables for each row first leaves two look-ups a pixel, not four.
        row_gaps = (y[:, None] - count_up(tiles, levels)).abs()  # (row, tile row)
        row_weights = (1 - row_gaps).clamp_min(0)
        row_tables = row_weights @ tables.view(tiles, -1)  # (row, tile column x bin)
        left = row_tables.gather(1, (levels + _BINS * x.floor()).long())
        right = row_tables.gather(1, (levels + _BINS * x.ceil()).long())
        fraction = x - x.floor()
        return (left + (right - left) * fraction).round()

    def _gamma(self, levels: Tensor) -> Tensor:
        curve = (count_up(_BINS, levels) / FULL_LEVEL) ** (1 / self.preprocessing.gamma)
        bins = levels.clamp(0, FULL_LEVEL).long()
        return curve.gather(0, bins.flatten()).view_as(levels)


def _stretch(grey: Tensor, places: Tensor, shape: Tensor) -> Tensor:
    """To the whole range of 8 bits."""
    in_range = ((places >= 0) & (places < shape[:, None])).float()  # (x or y, side)
    in_image = in_range[Y, :, None] * in_range[X]
    # The canvas around the image is black, and must not count as its darkest level.
    darkest = (grey + amount_if(1 - in_image, FULL_LEVEL)).amin((0, 1))
    gain = FULL_LEVEL / (grey.amax((0, 1)) - darkest).clamp_min(1)
    return ((grey - darkest) * gain).round().clamp(0, FULL_LEVEL)


def _one_hot(digit_of_level: Tensor, samples: Tensor) -> Tensor:
    """(sample, digit): 1 at each sample's digit."""
    codes = (digit_of_level == count_up(_DIGITS, digit_of_level)).float()  # (level, digit)
    return codes.index_select(0, samples)
