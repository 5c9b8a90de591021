"""Runs a network over a working image: densely, or in the paper's overlapping patches."""

from collections.abc import Callable, Iterator
from itertools import product

import numpy as np

from magnet.model.geometry import MAX_TILE, SIDE_STEP, canvas_side
from magnet.model.spec import NetworkConfig

Infer = Callable[[np.ndarray], np.ndarray]  # float32 (N, 1, H, W) images to logits alike


def dense_logits(
    infer: Infer, image: np.ndarray, config: NetworkConfig, max_tile: int = MAX_TILE
) -> np.ndarray:
    """One pass over the image. Tiles overlap by all that the network sees, so leave no seam."""
    sides = [canvas_side(side, config) for side in image.shape]
    canvas, window = _pad(image, sides)
    if max(sides) <= max_tile:
        return infer(canvas[None, None])[0, 0][window]
    logits = np.empty_like(canvas)
    spans = (list(_tiles(side, max_tile, config)) for side in sides)
    for (rows, kept_rows), (columns, kept_columns) in product(*spans):
        tile = infer(np.ascontiguousarray(canvas[None, None, rows, columns]))[0, 0]
        logits[rows, columns][kept_rows, kept_columns] = tile[kept_rows, kept_columns]
    return logits[window]


def _tiles(length: int, max_tile: int, config: NetworkConfig) -> Iterator[tuple[slice, slice]]:
    """Equal tiles along one axis: each one's place, and the part of it to keep."""
    halo, count = config.halo, 1
    if length > max_tile:
        count = -(-(length - 2 * halo) // (max_tile - 2 * halo))
    side = -(-(length + 2 * halo * (count - 1)) // (count * SIDE_STEP)) * SIDE_STEP
    for index in range(count):
        start = min(index * (side - 2 * halo), length - side)
        # A later tile overwrites the halo at the end of the one before it.
        yield slice(start, start + side), slice(halo if start else 0, None)


def patch_logits(
    infer: Infer, image: np.ndarray, patch: int, stride: int, batch: int
) -> np.ndarray:
    """Overlapping patches, blended with weights that fall towards each patch's edges."""
    sides = [patch + -(-max(side - patch, 0) // stride) * stride for side in image.shape]
    canvas, window = _pad(image, sides)
    ramp = np.sin(np.pi * (np.arange(patch, dtype=np.float32) + 0.5) / patch) ** 2
    taper = np.outer(ramp, ramp)
    total, weight = np.zeros_like(canvas), np.zeros_like(canvas)
    rows, columns = ((side - patch) // stride + 1 for side in sides)
    patches = np.zeros((batch, 1, patch, patch), np.float32)  # always full: one shape
    for first in range(0, rows * columns, batch):
        corners = (divmod(n, columns) for n in range(first, min(first + batch, rows * columns)))
        places = [
            np.s_[row * stride : row * stride + patch, column * stride : column * stride + patch]
            for row, column in corners
        ]
        patches[: len(places), 0] = [canvas[place] for place in places]
        for place, logits in zip(places, infer(patches)[:, 0] * taper, strict=False):
            total[place] += logits
            weight[place] += taper
    return (total / weight)[window]


def _pad(image: np.ndarray, sides: list[int]) -> tuple[np.ndarray, tuple[slice, ...]]:
    """The image centred on a black canvas, and where it lies."""
    window = tuple(
        slice((side - length) // 2, (side - length) // 2 + length)
        for side, length in zip(sides, image.shape, strict=True)
    )
    if image.shape == tuple(sides):
        return np.ascontiguousarray(image, np.float32), window
    canvas = np.zeros(sides, np.float32)
    canvas[window] = image
    return canvas, window
