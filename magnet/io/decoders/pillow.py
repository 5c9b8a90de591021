"""PNG, WebP, GIF, BMP and AVIF, and callers' own images, through Pillow."""

from io import BytesIO
from typing import Any

import cv2
import numpy as np
from PIL import Image

from magnet.errors import InputError
from magnet.io.decoders.depth import as_unsigned
from magnet.io.decoders.pictures import (
    ORIENTATION_TAG,
    Page,
    check_single,
    check_size,
    main_page,
    upright,
)

_PLAIN_MODES = ("L", "RGB", "RGBA", "F", "I", "I;16", "I;16L", "I;16B", "I;16N")
_PNG_BITS = 24  # where the header gives the bits in a sample
# TIFF's tags, and the values of them that matter here.
_SUBFILE_TYPE = 254
_BITS = 258
_PHOTOMETRIC = 262
_PLANAR = 284
_REDUCED = 1
_GREY_OR_RGB = (1, 2)
_INTERLEAVED = 1


def decode(data: bytes, name: str) -> np.ndarray:
    """`name` is the format, as Pillow calls it."""
    with Image.open(BytesIO(data), formats=[name]) as picture:
        check_size(*picture.size)
        check_single(getattr(picture, "n_frames", 1))
        return pixels_of(picture)


def decode_png(data: bytes) -> np.ndarray:
    with Image.open(BytesIO(data), formats=["PNG"]) as picture:
        check_size(*picture.size)
        picture.verify()  # decoding alone skips the checksums of the pixel data
    with Image.open(BytesIO(data), formats=["PNG"]) as picture:
        check_single(getattr(picture, "n_frames", 1))
        if data[_PNG_BITS] == 16 and picture.mode in ("RGB", "RGBA"):
            return upright(samples_from_opencv(data), picture.getexif().get(ORIENTATION_TAG))
        return pixels_of(picture)


def decode_avif(data: bytes) -> np.ndarray:
    if ".avif" not in Image.registered_extensions():
        raise InputError(
            'an AVIF file, which needs a newer Pillow; run: pip install "pillow>=11.3"'
        )
    return decode(data, "AVIF")


def decode_tiff(data: bytes) -> np.ndarray:
    """For an install without tifffile, such as a Jetson's."""
    picture: Any = Image.open(BytesIO(data), formats=["TIFF"])
    pages = []
    for index in range(picture.n_frames):
        picture.seek(index)
        is_reduced = bool(picture.tag_v2.get(_SUBFILE_TYPE, 0) & _REDUCED)
        pages.append(Page(picture.width, picture.height, is_reduced))
    index = main_page(pages)
    picture.seek(index)
    tags = picture.tag_v2
    if max(tags.get(_BITS, [1])) <= 8:
        return pixels_of(picture)
    is_interleaved = tags.get(_PLANAR, _INTERLEAVED) == _INTERLEAVED
    if index == 0 and is_interleaved and tags.get(_PHOTOMETRIC) in _GREY_OR_RGB:
        return samples_from_opencv(data)  # which turns a TIFF upright itself
    raise InputError("this kind of TIFF needs its decoder; run: pip install tifffile imagecodecs")


def pixels_of(picture: Image.Image) -> np.ndarray:
    """Grey, RGB or RGBA as displayed."""
    picture.load()
    # Loading has turned a TIFF upright already.
    orientation = None if picture.format == "TIFF" else picture.getexif().get(ORIENTATION_TAG)
    if picture.mode not in _PLAIN_MODES:
        has_alpha = picture.mode.endswith("A") or "transparency" in picture.info
        picture = picture.convert("RGBA" if has_alpha and picture.mode != "1" else "RGB")
    return upright(as_unsigned(np.asarray(picture)), orientation)


def unread_file(picture: Any) -> bytes | None:
    """The JPEG, PNG or TIFF behind an image that was opened, and not yet read or changed."""
    if picture.format not in ("JPEG", "PNG", "TIFF") or getattr(picture, "is_animated", False):
        return None
    is_drafted = bool(picture.decoderconfig)
    if not picture.tile or picture.fp is None or is_drafted:
        return None
    picture.fp.seek(0)
    return picture.fp.read()


def samples_from_opencv(data: bytes) -> np.ndarray:
    """Grey, RGB or RGBA at the file's own depth. Pillow keeps only 8 bits of a colour."""
    samples = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if samples is None:
        raise ValueError("its pixels are cut short or damaged")
    if samples.ndim == 2:
        return as_unsigned(samples)
    swap = cv2.COLOR_BGR2RGB if samples.shape[2] == 3 else cv2.COLOR_BGRA2RGBA
    return cv2.cvtColor(samples, swap, samples)
