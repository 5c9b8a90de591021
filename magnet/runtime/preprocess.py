"""From a frame to what the network sees: crop, scale, grey, CLAHE, gamma."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import cv2
import numpy as np

from magnet.io.images import to_grey
from magnet.model.fov_rules import FULL_LEVEL
from magnet.model.geometry import on_grid
from magnet.model.spec import Preprocessing
from magnet.runtime.fov import FieldOfView, find_fov, fov_of_mask

_LEAST_8_BIT_SHRINK = 4  # with less shrinking than this left to do, `rescale` works in float32
_LARGE = 3_000_000  # pixels; from here on, passes over memory cost more than calls
_LOGIT_LEVELS = 512  # to one logit, in 16 bits


@dataclass(frozen=True)
class Placement:
    """Where a working image came from, and so the way back to the photograph."""

    fov: FieldOfView
    frame_shape: tuple[int, ...]
    known_fov: np.ndarray | None  # the caller's mask, cropped to the box

    def inside(self) -> np.ndarray:
        """Which pixels of the box lie in the FOV, at the photograph's scale."""
        return self.fov.inside(self.fov.shape) if self.known_fov is None else self.known_fov

    def scale_back(self, logits: np.ndarray) -> np.ndarray:
        """Working logits at the size of the box."""
        return cv2.resize(logits, self.fov.shape[::-1], interpolation=cv2.INTER_LINEAR)

    def paste(self, values: np.ndarray | np.generic) -> np.ndarray:
        """Values over the box as a whole frame that is zero outside the FOV."""
        frame = np.zeros(self.frame_shape, values.dtype)
        np.multiply(values, self.inside(), out=frame[self.fov.box])
        return frame

    def mask(self, logits: np.ndarray, logit_threshold: float) -> np.ndarray:
        mask = np.zeros(self.frame_shape, np.uint8)
        box = mask[self.fov.box]
        if box.size >= _LARGE:  # 16 bits halve the time, and still place an edge very finely
            logits = _in_16_bits(logits - logit_threshold)
            logit_threshold = 0
        # On a large frame, this takes a quarter less time than with NumPy's comparison.
        cv2.compare(self.scale_back(logits), logit_threshold, cv2.CMP_GT, box)  # type: ignore[call-overload]
        box &= self.inside().view(np.uint8)
        return mask.view(bool)


@dataclass(frozen=True)
class Prepared:
    image: np.ndarray  # float32 in 0-1: the FOV's box at the working diameter
    placement: Placement
    brightest: float  # grey level before enhancement
    scale: float  # working pixels to one of the photograph's, before its sides were rounded


def prepare(
    frame: np.ndarray, preprocessing: Preprocessing, known_fov: np.ndarray | None = None
) -> Prepared:
    """Prepare an 8-bit RGB or grey frame."""
    fov, whole_grey = _find_fov_and_grey(frame, known_fov)
    scale = working_scale(fov, preprocessing.diameter)
    shape = working_shape(fov, preprocessing.diameter)
    if known_fov is None:
        fov = _halvable(fov, shape)
        inside = fov.inside(shape)
    else:
        known_fov = known_fov[fov.box].copy()
        inside = _rescale_mask(known_fov, shape)

    grey = rescale(whole_grey[fov.box], shape)
    grey = _black_outside(grey, inside)
    brightest = float(grey.max())
    image = _equalise(_stretch(grey, brightest), inside, preprocessing)
    return Prepared(image, Placement(fov, frame.shape[:2], known_fov), brightest, scale)


def _find_fov_and_grey(
    frame: np.ndarray, known_fov: np.ndarray | None
) -> tuple[FieldOfView, np.ndarray]:
    if known_fov is not None:
        return fov_of_mask(known_fov), to_grey(frame)
    height, width = frame.shape[:2]
    if height * width < _LARGE:
        return find_fov(frame), to_grey(frame)
    with ThreadPoolExecutor(1) as pool:  # the search uses one core
        grey = pool.submit(to_grey, frame)
        return find_fov(frame), grey.result()


def working_shape(fov: FieldOfView, diameter: float) -> tuple[int, int]:
    """The height and width of the FOV's box once its disc has this diameter."""
    height, width = fov.shape
    scale = working_scale(fov, diameter)
    return on_grid(height * scale), on_grid(width * scale)


def working_scale(fov: FieldOfView, diameter: float) -> float:
    return diameter / max(fov.diameter, *fov.shape)


def rescale(image: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Resize without aliasing. Halving first is several times faster than INTER_AREA.

    The last resizes are in float32, since in a dark photograph one grey level is much of a vessel.
    """
    while _shrink_factor(image.shape, shape) >= _LEAST_8_BIT_SHRINK:
        image = _halve(image)
    image = image.astype(np.float32, copy=False)
    while _shrink_factor(image.shape, shape) >= 2:
        image = _halve(image)

    height, width = shape
    is_enlarged = width > image.shape[1]
    if is_enlarged:
        enlarged = cv2.resize(image, (width, height), interpolation=cv2.INTER_CUBIC)
        return enlarged.clip(0)  # a cubic overshoots
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_LINEAR)


def _in_16_bits(logits: np.ndarray) -> np.ndarray:
    return cv2.multiply(logits, _LOGIT_LEVELS, dtype=cv2.CV_16S)


def _rescale_mask(mask: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    levels = mask * np.uint8(FULL_LEVEL)
    return rescale(levels, shape) > FULL_LEVEL // 2


def _shrink_factor(shape: tuple[int, ...], target: tuple[int, int]) -> int:
    """How many whole times `target` fits in `shape` on both axes."""
    return min(shape[0] // target[0], shape[1] // target[1])


def _halve(image: np.ndarray) -> np.ndarray:
    height, width = image.shape[:2]
    return cv2.resize(image, (width // 2, height // 2))


def _halvable(fov: FieldOfView, shape: tuple[int, int]) -> FieldOfView:
    """Trims under one working pixel off the box, so that each of `rescale`'s halvings is exact."""
    halvings = max(0, _shrink_factor(fov.shape, shape).bit_length() - 1)
    cell = 2**halvings  # the side of the squares that the halvings merge
    height, width = fov.shape
    return replace(fov, bottom=fov.bottom - height % cell, right=fov.right - width % cell)


def _black_outside(image: np.ndarray, inside: np.ndarray) -> np.ndarray:
    return cv2.copyTo(image, inside.view(np.uint8))


def _stretch(grey: np.ndarray, brightest: float) -> np.ndarray:
    """To the whole range of 8 bits. Standardising first would change nothing, so it is left out."""
    darkest = float(grey.min())
    gain = FULL_LEVEL / max(brightest - darkest, 1)
    return cv2.convertScaleAbs(grey, alpha=gain, beta=-gain * darkest)


def _equalise(levels: np.ndarray, inside: np.ndarray, preprocessing: Preprocessing) -> np.ndarray:
    """CLAHE and gamma, from 8 bits to float32 in 0-1."""
    tiles = preprocessing.clahe_tiles
    clahe = cv2.createCLAHE(preprocessing.clahe_clip, (tiles, tiles))
    equalised = _black_outside(clahe.apply(levels), inside)
    ramp = np.linspace(0, 1, FULL_LEVEL + 1, dtype=np.float32)
    gamma_curve = ramp ** np.float32(1 / preprocessing.gamma)
    return cv2.LUT(equalised, gamma_curve)
