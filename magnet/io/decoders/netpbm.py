"""PPM, PGM and PBM, through OpenCV."""

import re

import numpy as np

from magnet.io.decoders.pictures import check_size
from magnet.io.decoders.pillow import samples_from_opencv

_GAP = rb"(?:\s|#[^\r\n]*[\r\n])+"
_SIZE = re.compile(rb"P\d" + _GAP + rb"(\d+)" + _GAP + rb"(\d+)")


def decode(data: bytes) -> np.ndarray:
    size = _SIZE.match(data)
    if size is None:
        raise ValueError("its header gives no size")
    check_size(int(size[1]), int(size[2]))
    return samples_from_opencv(data)
