"""DICOM photographs, through pydicom. Only their pixels and size leave this module."""

from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from typing import Any, BinaryIO

import numpy as np

from magnet.errors import InputError, require

SIGNATURE_END = 132


def is_dicom(start: bytes) -> bool:
    return start[128:SIGNATURE_END] == b"DICM"


def size(file: BinaryIO) -> tuple[int, int]:
    """Width and height, from the header alone."""
    file.seek(0)
    with _reading(file, stop_before_pixels=True) as header:
        frames, found = int(header.get("NumberOfFrames") or 1), (header.Columns, header.Rows)
    if frames > 1:
        raise InputError("holds several frames; expected one")
    return found


def decode(data: bytes) -> np.ndarray:
    """RGB as displayed."""
    with _reading(BytesIO(data)) as dataset:
        from pydicom.pixels import apply_color_lut

        pixels, kind = dataset.pixel_array, dataset.PhotometricInterpretation  # YBR comes as RGB
        if kind == "PALETTE COLOR":
            pixels = apply_color_lut(pixels, dataset)
        elif kind == "MONOCHROME1":
            pixels = (2**dataset.BitsStored - 1) - pixels
    return np.asarray(pixels if pixels.ndim == 3 else np.dstack([pixels] * 3))


@contextmanager
def _reading(file: BinaryIO, **options: Any) -> Iterator[Any]:
    require("dicom", "pydicom")
    import pydicom

    try:
        yield pydicom.dcmread(file, **options)
    except Exception as error:  # pydicom has no base class, and its messages can quote tags
        raise InputError(f"not a readable DICOM image ({type(error).__name__})") from error
