"""The rules that every format shares: the size limit, previews and orientation."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from magnet.errors import InputError

MAX_PIXELS = 120_000_000
OVER_THE_LIMIT = f"over the limit of {MAX_PIXELS // 10**6} megapixels"
ORIENTATION_TAG = 0x0112
_LARGEST_PREVIEW = 0.5  # of the photograph's longer side, unless the file marks it as one
# By orientation: whether to transpose, and then how to flip, in OpenCV's terms.
_ACROSS = 1
_DOWN = 0
_BOTH = -1
_TURNS = {
    2: (False, _ACROSS),
    3: (False, _BOTH),
    4: (False, _DOWN),
    5: (True, None),
    6: (True, _ACROSS),
    7: (True, _BOTH),
    8: (True, _DOWN),
}


@dataclass(frozen=True)
class Page:
    """One of the pictures in a file."""

    width: int
    height: int
    marked_as_preview: bool = False

    @property
    def side(self) -> int:
        return max(self.width, self.height)


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise InputError(f"{width}x{height} is {OVER_THE_LIMIT}")


def check_single(count: int) -> None:
    if count > 1:
        raise InputError(f"holds {count} pictures, as several frames or pages; expected one")


def main_page(pages: Sequence[Page]) -> int:
    """The index of the photograph. Raises if any other page is more than a preview."""
    unmarked = [page for page in pages if not page.marked_as_preview]
    main = max(unmarked or pages, key=lambda page: page.side)
    check_single(sum(page.side > _LARGEST_PREVIEW * main.side for page in unmarked))
    check_size(main.width, main.height)
    return pages.index(main)


def upright(pixels: np.ndarray, orientation: int | None) -> np.ndarray:
    """Stored pixels as displayed. Like a viewer, it ignores an orientation outside 1 to 8."""
    if orientation is None or orientation not in _TURNS:
        return pixels
    is_transposed, flip = _TURNS[orientation]
    pixels = pixels.astype(pixels.dtype.newbyteorder("="), copy=False)  # as OpenCV needs
    if is_transposed:
        pixels = cv2.transpose(pixels)
    return pixels if flip is None else cv2.flip(pixels, flip)
