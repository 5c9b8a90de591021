"""Brings pixels of any depth to 8 bits."""

import cv2
import numpy as np

from magnet.errors import InputError

_GRID = 128  # samples a side; what is thinner than five of them cannot decide the depth
_NEIGHBOURS = np.ones((3, 3), np.uint8)


def to_bytes(pixels: np.ndarray) -> np.ndarray:
    """Grey or three-channel pixels as `uint8`."""
    if pixels.dtype == np.uint8:
        return pixels
    if pixels.dtype.kind == "u" and pixels.itemsize == 2:
        levels = pixels >> (_bits_used(pixels) - 8)
        return np.minimum(levels, 255, out=levels).astype(np.uint8)
    if pixels.dtype.kind == "f":
        low = pixels.min()
        high = pixels.max()
        if not 0 <= low <= high <= 1:
            raise InputError(f"float pixels range from {low:g} to {high:g}; expected 0 to 1")
        return np.rint(pixels * np.float32(255)).astype(np.uint8)
    raise InputError(f"pixels are {pixels.dtype}; expected uint8, uint16, or floats from 0 to 1")


def as_unsigned(samples: np.ndarray) -> np.ndarray:
    """A file's signed or 32-bit integers as `uint16`. Other types pass unchanged."""
    signed = samples.dtype.kind == "i"
    wide = samples.dtype.kind == "u" and samples.itemsize > 2
    if not (signed or wide):
        return samples
    levels = samples.astype(np.int64) - min(int(samples.min()), 0)
    spare_bits = max(int(levels.max()).bit_length() - 16, 0)
    return (levels >> spare_bits).astype(np.uint16)


def negative(samples: np.ndarray) -> np.ndarray:
    """Samples in which 0 is white, turned so that 0 is black."""
    if samples.dtype == np.uint16:
        white = 2 ** _bits_used(samples) - 1
        return white - np.minimum(samples, white)
    return 255 - to_bytes(samples)


def _bits_used(pixels: np.ndarray) -> int:
    """8, 10, 12, 14 or 16. Sensors store any of those in 16 bits, and few files say which."""
    brightest = _brightest_of_the_scene(pixels) or int(pixels.max())
    bits = max(8, brightest.bit_length())
    return bits + bits % 2


def _brightest_of_the_scene(pixels: np.ndarray) -> int:
    """Hot pixels, metadata rows and lettering are thin, and bars are flat. A scene is neither."""
    height, width = pixels.shape[:2]
    grid = pixels[:: max(1, height // _GRID), :: max(1, width // _GRID)]
    grid = grid.astype(np.uint16)
    darkest_near = _erode(grid)
    brightest_near = cv2.dilate(grid, _NEIGHBOURS)
    is_flat = darkest_near == brightest_near
    touches_ink = brightest_near == grid.max()
    darkest_near[is_flat | touches_ink] = 0
    return int(_erode(darkest_near).max())


def _erode(grid: np.ndarray) -> np.ndarray:
    """Beyond the edge counts as black, so that a row along it is as thin as any other."""
    return cv2.erode(grid, _NEIGHBOURS, borderType=cv2.BORDER_CONSTANT, borderValue=(0, 0, 0, 0))
