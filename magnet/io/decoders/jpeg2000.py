"""JPEG 2000, through imagecodecs."""

import struct

import numpy as np

from magnet.errors import InputError, installed
from magnet.io.decoders.depth import as_unsigned
from magnet.io.decoders.pictures import check_size

CODESTREAM = b"\xff\x4f\xff\x51"
_SIZE_AT = 8  # bytes into the codestream


def decode(data: bytes) -> np.ndarray:
    samples = as_unsigned(decompress(data))
    is_grey_with_alpha = samples.ndim == 3 and samples.shape[2] == 2
    return samples[..., 0] if is_grey_with_alpha else samples


def decompress(data: bytes) -> np.ndarray:
    """The samples as they are stored."""
    if not installed("imagecodecs"):
        raise InputError("JPEG 2000 needs its decoder; run: pip install imagecodecs")
    import imagecodecs

    check_size(*struct.unpack_from(">II", data, data.index(CODESTREAM) + _SIZE_AT))
    return imagecodecs.jpeg2k_decode(data)
