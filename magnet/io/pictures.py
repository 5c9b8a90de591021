"""The rules that every format shares: the size limit, previews and orientation."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from magnet.errors import InputError

MAX_PIXELS = 120_000_000
OVER_THE_LIMIT = f"over the limit of {MAX_PIXELS // 10**6} megapixels"
ORIENTATION_TAG = 0x0112
_LARGEST_PREVIEW = 0.5  # of the photograph's longer side, unless the file marks it as one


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
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return pixels
