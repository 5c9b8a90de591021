"""Runs a network over a working image: densely, or in the paper's overlapping patches."""

import math
from collections.abc import Callable, Iterator
from itertools import islice, product
from typing import NamedTuple

import numpy as np

from magnet.model.geometry import MAX_TILE, SIDE_STEP, canvas_side, round_up
from magnet.model.spec import NetworkConfig

Infer = Callable[[np.ndarray], np.ndarray]  # float32 (N, 1, H, W) images to logits alike


def paper_stride(patch: int) -> int:
    return patch // 3


class _Span(NamedTuple):
    """A tile along one axis."""

    place: slice  # on the canvas
    kept: slice  # of the tile


def dense_logits(
    infer: Infer, image: np.ndarray, config: NetworkConfig, max_tile: int = MAX_TILE
) -> np.ndarray:
    """One pass over the image. Tiles overlap by all that the network sees, so leave no seam."""
    height, width = (canvas_side(side, config) for side in image.shape)
    canvas, window = _pad(image, [height, width])
    if max(height, width) <= max_tile:
        return infer(canvas[None, None])[0, 0][window]
    logits = np.empty_like(canvas)
    for rows, columns in product(_spans(height, max_tile, config), _spans(width, max_tile, config)):
        tile = np.ascontiguousarray(canvas[None, None, rows.place, columns.place])
        kept = rows.kept, columns.kept
        logits[rows.place, columns.place][kept] = infer(tile)[0, 0][kept]
    return logits[window]


def _spans(length: int, max_tile: int, config: NetworkConfig) -> Iterator[_Span]:
    """As few equal tiles as cover `length`."""
    overlap = 2 * config.halo
    count = 1
    if length > max_tile:
        count = math.ceil((length - overlap) / (max_tile - overlap))
    all_sides = length + overlap * (count - 1)
    side = round_up(math.ceil(all_sides / count), SIDE_STEP)
    for index in range(count):
        start = min(index * (side - overlap), length - side)
        # A later tile overwrites the halo at the end of the one before it.
        first_kept = config.halo if start else 0
        yield _Span(slice(start, start + side), slice(first_kept, None))


def patch_logits(
    infer: Infer, image: np.ndarray, patch: int, stride: int, batch: int
) -> np.ndarray:
    """Overlapping patches, blended with weights that fall towards each patch's edges."""
    height, width = (patch + round_up(max(side - patch, 0), stride) for side in image.shape)
    canvas, window = _pad(image, [height, width])
    ramp = np.sin(np.pi * (np.arange(patch, dtype=np.float32) + 0.5) / patch) ** 2
    taper = np.outer(ramp, ramp)
    total = np.zeros_like(canvas)
    weight = np.zeros_like(canvas)
    corners = product(range(0, height - patch + 1, stride), range(0, width - patch + 1, stride))
    places = (np.s_[top : top + patch, left : left + patch] for top, left in corners)
    patches = np.zeros((batch, 1, patch, patch), np.float32)  # always full: one shape
    while chosen := list(islice(places, batch)):
        patches[: len(chosen), 0] = [canvas[place] for place in chosen]
        tapered = infer(patches)[:, 0] * taper
        for place, logits in zip(chosen, tapered, strict=False):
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
