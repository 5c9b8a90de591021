"""From a frame to what the network sees: crop, scale, grey, CLAHE, gamma."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from magnet.io.images import to_grey
from magnet.model.geometry import on_grid
from magnet.model.spec import Preprocessing
from magnet.runtime.fov import FieldOfView, find_fov, fov_of_mask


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
        # On a large frame, this takes a quarter less time than with NumPy's comparison.
        cv2.compare(self.scale_back(logits), logit_threshold, cv2.CMP_GT, box)  # type: ignore[call-overload]
        box &= self.inside().view(np.uint8)
        return mask.view(bool)


@dataclass(frozen=True)
class Prepared:
    image: np.ndarray  # float32 in 0-1: the FOV's box at the working diameter
    placement: Placement
    brightest: float  # grey level before enhancement


def prepare(
    frame: np.ndarray, steps: Preprocessing, known_fov: np.ndarray | None = None
) -> Prepared:
    """Prepare an 8-bit RGB or grey frame."""
    fov = find_fov(frame) if known_fov is None else fov_of_mask(known_fov)
    shape = working_shape(fov, steps.diameter)
    if known_fov is None:
        fov = _halvable(fov, shape)
        inside = fov.inside(shape)
    else:
        known_fov = known_fov[fov.box].copy()
        inside = rescale(known_fov * np.uint8(255), shape) > 127
    grey = cv2.copyTo(rescale(to_grey(frame[fov.box]), shape), inside.view(np.uint8))
    placement = Placement(fov, frame.shape[:2], known_fov)
    darkest, brightest = float(grey.min()), float(grey.max())
    # Standardising before a min-max stretch changes nothing, so only the stretch is done.
    gain = 255 / max(brightest - darkest, 1)
    stretched = cv2.convertScaleAbs(grey, alpha=gain, beta=-gain * darkest)
    return Prepared(_equalise(stretched, inside, steps), placement, brightest)


def working_shape(fov: FieldOfView, diameter: float) -> tuple[int, int]:
    scale = diameter / max(fov.diameter, *fov.shape)
    return on_grid(fov.shape[0] * scale), on_grid(fov.shape[1] * scale)


def _halvable(fov: FieldOfView, shape: tuple[int, int]) -> FieldOfView:
    """Trims under one working pixel off the box, so that each of `rescale`'s halvings is exact."""
    height, width = fov.shape
    cell = 1 << max(0, min(height // shape[0], width // shape[1]).bit_length() - 1)
    return replace(fov, bottom=fov.bottom - height % cell, right=fov.right - width % cell)


def rescale(image: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Resize without aliasing. Halving first is several times faster than INTER_AREA.

    The last steps are in float32, since in a dark photograph one grey level is much of a vessel.
    """
    while True:
        times = min(image.shape[0] // shape[0], image.shape[1] // shape[1])
        image = image if times >= 4 else image.astype(np.float32, copy=False)
        if times < 2:
            break
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2))
    if shape[1] > image.shape[1]:
        return cv2.resize(image, shape[::-1], interpolation=cv2.INTER_CUBIC).clip(0)
    return cv2.resize(image, shape[::-1], interpolation=cv2.INTER_LINEAR)


def _equalise(stretched: np.ndarray, inside: np.ndarray, steps: Preprocessing) -> np.ndarray:
    clahe = cv2.createCLAHE(steps.clahe_clip, (steps.clahe_tiles, steps.clahe_tiles))
    curve = np.linspace(0, 1, 256, dtype=np.float32) ** np.float32(1 / steps.gamma)
    return cv2.LUT(cv2.copyTo(clahe.apply(stretched), inside.view(np.uint8)), curve)
