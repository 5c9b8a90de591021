"""HEIC, through pi-heif, whose wheels hold libheif's decoder and not its GPL encoder."""

from io import BytesIO

import numpy as np

from magnet.errors import require
from magnet.io.decoders.pictures import Page, main_page


def decode(data: bytes) -> np.ndarray:
    require("heic", "pi_heif")
    import pi_heif

    pictures = list(pi_heif.open_heif(BytesIO(data)))
    picture = pictures[main_page([Page(*picture.size) for picture in pictures])]
    return np.array(picture.to_pillow().convert("RGB"))  # libheif has turned it upright
