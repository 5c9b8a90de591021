"""Tells the retina from its surround, whose colour the thumbnail's corners show."""

from typing import Any, NamedTuple

import cv2
import numpy as np

from magnet.io.images import brightest_channel
from magnet.model import fov_rules as rules

_ITSELF = np.eye(4, dtype=bool)  # (corner, other corner)
_OPENING_SQUARE = np.ones((rules.OPENING, rules.OPENING), np.uint8)


class Foreground(NamedTuple):
    contrast: np.ndarray  # how far each thumbnail pixel is from the surround, in 8 bits
    pale_level: int  # of a pale surround or a white bar; 0 if there is neither


class _Colour(NamedTuple):
    red: int
    green: int
    blue: int

    @property
    def level(self) -> int:
        """A surround is neutral, so one channel stands for all."""
        return self.green


def find_foreground(thumbnail: np.ndarray) -> Foreground:
    """From an 8-bit RGB thumbnail."""
    corners = _corner_colours(thumbnail)
    # White is dealt with apart, since it may be a bar beside a surround of another shade.
    is_white = corners.min(1) >= rules.WHITE
    any_white = bool(is_white.any())
    surround = _surround_colour(thumbnail, corners, is_white)
    contrast = _contrast(thumbnail, surround, any_white)
    return Foreground(_drop_thin_marks(contrast), _pale_level(surround, any_white))


def _corner_colours(thumbnail: np.ndarray) -> np.ndarray:
    """(corner, channel)."""
    ends = (slice(rules.CORNER), slice(-rules.CORNER, None))
    squares = [thumbnail[rows, columns] for rows in ends for columns in ends]
    return np.array([cv2.mean(square)[:3] for square in squares])


def _surround_colour(thumbnail: np.ndarray, corners: np.ndarray, is_white: np.ndarray) -> _Colour:
    """The colour of the least doubted corner, or black if no corner shows a surround."""
    spread = corners.max(1) - corners.min(1)
    chosen = _doubt(thumbnail, corners, spread, is_white).argmin()
    is_retina = spread[chosen] > rules.NEUTRAL
    if is_retina or is_white.all():
        return _Colour(0, 0, 0)
    return _Colour(*corners[chosen].round().astype(int).tolist())


def _doubt(
    thumbnail: np.ndarray, corners: np.ndarray, spread: np.ndarray, is_white: np.ndarray
) -> np.ndarray:
    """Text or a cut-off disc may cover some corners: trust a neutral one that another resembles."""
    brightness = corners.max(1)
    doubt = _gap_to_nearest(corners, is_white) + spread
    doubt += rules.DOUBT_PER_LEVEL * brightness
    doubt[is_white] += rules.DOUBT_IF_WHITE
    doubt[_is_rare(thumbnail, corners, brightness)] += rules.DOUBT_IF_RARE
    return doubt


def _gap_to_nearest(corners: np.ndarray, is_white: np.ndarray) -> np.ndarray:
    """How far each corner's colour is from that of the most similar other corner."""
    gaps = np.abs(corners[:, None] - corners).max(2)  # (corner, other corner)
    for_itself = np.where(_ITSELF, rules.NO_WITNESS, 0)
    for_white = np.where(is_white, rules.NO_WITNESS, 0)
    return (gaps + (for_itself + for_white)).min(1)


def _is_rare(thumbnail: np.ndarray, corners: np.ndarray, brightness: np.ndarray) -> np.ndarray:
    """Which corners are pale, and of a colour that covers less than a dark corner's does."""
    sparse = thumbnail[:: rules.SPARSE, :: rules.SPARSE]
    samples = sparse.reshape(-1, 3).T.astype(np.int16, order="C")  # (channel, sample)
    colours = corners[..., None].astype(np.int16)  # (corner, channel, 1)
    gaps = np.abs(samples - colours).max(1)  # (corner, sample)
    cover = (gaps <= rules.NEUTRAL).sum(1)
    is_dark = brightness < rules.DARK
    dark_cover = cover[is_dark].max(initial=0)
    return ~is_dark & (cover < dark_cover)


def _contrast(thumbnail: np.ndarray, surround: _Colour, any_white: bool) -> np.ndarray:
    """How far each pixel is from the nearest of the colours that are not retina."""
    scalar: Any = (*surround, 0)  # OpenCV takes one, though its stubs do not
    contrast = brightest_channel(cv2.absdiff(thumbnail, scalar))
    if surround.level >= rules.DARK:
        # A pale page may hold a photograph with its own black surround.
        from_black = brightest_channel(thumbnail)
        contrast = cv2.min(contrast, from_black)
    if any_white:
        white = cv2.inRange(thumbnail, np.full(3, rules.WHITE), np.full(3, rules.FULL_LEVEL))
        contrast = cv2.bitwise_and(contrast, cv2.bitwise_not(white))
    return contrast


def _drop_thin_marks(contrast: np.ndarray) -> np.ndarray:
    return cv2.morphologyEx(contrast, cv2.MORPH_OPEN, _OPENING_SQUARE)


def _pale_level(surround: _Colour, any_white: bool) -> int:
    if surround.level >= rules.DARK:
        return surround.level
    return rules.FULL_LEVEL if any_white else 0
