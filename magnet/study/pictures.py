"""Masks side by side, each above an enlarged detail."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from magnet.io.images import encode_image, read_image
from magnet.reports import pages
from magnet.study.runs import Run

_WIDTH = 280
_DETAIL = 1 / 7  # of the photograph's width


def side_by_side(runs: Sequence[Run]) -> Iterator[str]:
    """The runs share a data set. The detail is where the label has the most thin vessels."""
    photograph, label = runs[0].dataset.part("test")[0].load()
    side = min(max(1, round(_DETAIL * label.shape[1])), *label.shape)
    drawn = label.view(np.uint8) * np.uint8(255)
    thin = cv2.morphologyEx(drawn, cv2.MORPH_TOPHAT, np.ones((side // 30 + 2,) * 2, np.uint8))
    density = cv2.blur(thin.astype(np.float32), (side, side), anchor=(0, 0))
    left, top = cv2.minMaxLoc(density[: len(label) - side + 1, : label.shape[1] - side + 1])[3]
    panels = {"photograph": photograph, "label": np.dstack([drawn] * 3)}
    for name, pixels in (panels | {run.variant: read_image(run.mask_file) for run in runs}).items():
        detail = cv2.resize(pixels[top : top + side, left : left + side], (_WIDTH, _WIDTH))
        marked = cv2.rectangle(pixels.copy(), (left, top, side, side), (255, 0, 0), side // 30 + 1)
        size = _WIDTH, round(_WIDTH * len(label) / label.shape[1])
        whole = cv2.resize(marked, size, interpolation=cv2.INTER_AREA)
        yield pages.picture(encode_image(np.vstack([whole, detail]), ".png"), name)
