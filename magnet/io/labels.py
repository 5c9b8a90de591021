"""Reads a label, however it was drawn: in classes or colours, light on dark or dark on light."""

from pathlib import Path

import cv2
import numpy as np

from magnet.errors import InputError
from magnet.io.images import (
    as_frame,
    brightest_channel,
    decode_samples,
    naming,
    read_file,
    read_image,
    to_rgb,
)

_MOST_VESSEL = 1 / 3  # of a picture; the densest public labels cover an eighth
_LARGEST_CLASS_NUMBER = 15
_FEW_LEVELS = 8  # a label with more has soft edges, or was saved as a JPEG
_SOFT_SPREAD = 32  # levels that one class then covers
_FAINT = 0.7  # of the strongest level; half of the strongest serves for any class above this
# The share of the strokes' crests that a level must hold to be a class and not a soft edge.
_CLASS_SHARE = 0.01
_CLASS_SHARE_IF_SOFT = 0.2
_BACKGROUND_SAMPLES = 64  # a side


def read_label(path: Path) -> np.ndarray:
    """True on vessels, of whatever class."""
    with naming(path):
        ink = _ink(decode_samples(read_file(path)))
        vessel = ink > _weakest_class(ink) // 2
        corners = vessel[[0, 0, -1, -1], [0, -1, 0, -1]]
        if corners.all() or vessel.mean() > _MOST_VESSEL:
            raise InputError(
                f"it marks {vessel.mean():.0%} of the picture, or all of its corners, so it is no "
                "vessel label; expected vessels on one plain background, with no field of view"
            )
    return vessel


def read_fov_mask(path: Path) -> np.ndarray:
    """True inside the field of view."""
    levels = brightest_channel(read_image(path))
    return levels > levels.max() // 2


def _ink(samples: np.ndarray) -> np.ndarray:
    """How far each pixel is from the background, which is the commonest colour."""
    has_alpha = samples.ndim == 3 and samples.shape[2] == 4
    if has_alpha and not _commonest(samples[..., 3:]).any() and samples[..., 3].any():
        return as_frame(samples[..., 3])  # strokes on a clear layer
    planes = to_rgb(as_frame(samples))
    background = np.broadcast_to(_commonest(planes), planes.shape)
    return brightest_channel(cv2.absdiff(planes, np.ascontiguousarray(background)))


def _commonest(planes: np.ndarray) -> np.ndarray:
    height, width, channels = planes.shape
    rows, columns = (max(1, side // _BACKGROUND_SAMPLES) for side in (height, width))
    grid = planes[::rows, ::columns].reshape(-1, channels)
    colours, counts = np.unique(grid, axis=0, return_counts=True)
    return colours[counts.argmax()]


def _weakest_class(ink: np.ndarray) -> int:
    """The level of the faintest kind of stroke. A class has crests of its own; an edge has none."""
    strongest = int(ink.max())
    if strongest <= _LARGEST_CLASS_NUMBER:
        return 1
    levels_used = np.count_nonzero(cv2.calcHist([ink], [0], None, [256], [0, 256]))
    is_soft = levels_used > _FEW_LEVELS
    noise = strongest // 8 if is_soft else 0
    spread = _SOFT_SPREAD if is_soft else 1
    below_its_neighbours = cv2.dilate(ink, np.ones((5, 5), np.uint8)) - ink
    crests = ink[(ink > noise) & (below_its_neighbours < spread)]
    least = (_CLASS_SHARE_IF_SOFT if is_soft else _CLASS_SHARE) * len(crests)
    # For each level, the crests that lie within `spread` below it.
    counts = np.convolve(np.bincount(crests), np.ones(spread, int))
    classes = np.flatnonzero(counts >= least)
    is_distinct = len(classes) > 0 and classes[0] < _FAINT * strongest
    return int(classes[0]) if is_distinct else strongest
