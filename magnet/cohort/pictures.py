"""Encodes the pictures that a run writes for one photograph."""

import cv2
import numpy as np

from magnet.io.images import encode_image
from magnet.runtime.overlay import draw_overlay
from magnet.runtime.result import Result

_LONGEST_JPEG_SIDE = 65_500


def encode_output(kind: str, frame: np.ndarray, result: Result) -> bytes:
    if kind == "mask":
        return encode_image(result.mask, ".png")
    if kind == "probability":
        return encode_image(result.probability_levels(), ".png")
    return encode_image(_fit_for_jpeg(draw_overlay(frame, result)), ".jpg")


def _fit_for_jpeg(picture: np.ndarray) -> np.ndarray:
    height, width = picture.shape[:2]
    scale = _LONGEST_JPEG_SIDE / max(height, width)
    if scale >= 1:
        return picture
    size = max(1, int(width * scale)), max(1, int(height * scale))
    return cv2.resize(picture, size, interpolation=cv2.INTER_AREA)
