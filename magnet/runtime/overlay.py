"""A picture of a result, for people to look at."""

import cv2
import numpy as np

from magnet.model.flags import FLAGS
from magnet.runtime.result import Result

_VESSEL = np.array([0, 255, 210])  # no retina has this colour
_OPACITY = 0.65


def draw_overlay(rgb: np.ndarray, result: Result) -> np.ndarray:
    """The photograph with its vessels tinted and any flags written across the top."""
    tint = (1 - _OPACITY) * np.arange(256)[:, None, None] + _OPACITY * _VESSEL
    picture = cv2.copyTo(
        cv2.LUT(rgb, tint.astype(np.uint8)), result.mask.view(np.uint8), rgb.copy()
    )
    size = picture.shape[1] / 1000
    line = round(44 * size)
    for index, flag in enumerate(result.flags):
        picture[index * line : (index + 1) * line] = (170, 0, 0)
        where = (line // 3, round((index + 0.7) * line))
        text = f"FLAGGED: {FLAGS[flag]}"
        white = (255, 255, 255)
        cv2.putText(
            picture, text, where, cv2.FONT_HERSHEY_SIMPLEX, 0.9 * size, white, 1 + line // 40
        )
    return picture
