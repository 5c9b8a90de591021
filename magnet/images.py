"""Pixels in and out: files and callers' arrays become 8-bit RGB or grey."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np
from PIL import Image

from magnet import dicom
from magnet.errors import InputError, MagnetError, UsageError
from magnet.files import write_whole

StrPath = str | PathLike[str]
GREY = (0.299, 0.587, 0.114)  # as OpenCV weighs red, green and blue
MAX_PIXELS = 120_000_000
MAX_BYTES = 8 * MAX_PIXELS + 2**20  # four 16-bit channels, uncompressed
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP")
_UNREADABLE = "not a readable image (empty, truncated or in another format)"


def read_image(path: StrPath) -> np.ndarray:
    """A file as displayed (EXIF orientation applied), in 8-bit RGB."""
    with naming(path):
        return decode_image(read_file(path))


@contextmanager
def naming(path: StrPath) -> Iterator[None]:
    """Turns a failure to read into an error that names the file."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except MagnetError as error:
        raise InputError(f"{path}: {error}") from error


def read_file(path: StrPath) -> bytes:
    """An image's bytes, once its header has shown that it is one and is within the limits."""
    facts = os.stat(path)
    if stat.S_ISDIR(facts.st_mode):
        os.listdir(path)  # a folder that cannot be searched says why
    if not stat.S_ISREG(facts.st_mode):
        raise InputError("not a file")
    with open(path, "rb") as file:
        pixels_start = _check_header(file)
        if facts.st_size > MAX_BYTES:
            raise InputError(f"{facts.st_size:,} bytes; the limit is {MAX_BYTES:,}")
        file.seek(0)
        data = file.read()
    # Some builds of OpenCV fill the missing part of a JPEG with grey.
    if data.startswith(b"\xff\xd8") and data.find(b"\xff\xd9", pixels_start) < 0:
        raise InputError("a truncated JPEG")
    return data


def _check_header(file: BinaryIO) -> int:
    """Returns how far the header reaches."""
    if dicom.is_dicom(file.read(dicom.SIGNATURE_END)):
        _check_pixels(*dicom.size(file))
        return 0
    try:
        picture = Image.open(file, formats=_FORMATS)
        size, end = picture.size, file.tell()
        _check_pixels(*size)
        # A second picture of another size is a preview, as is one inside a JPEG.
        if picture.format != "MPO" and getattr(picture, "is_animated", False):
            picture.seek(1)
            if picture.size == size:
                raise InputError("holds several frames; expected one")
        return end
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise InputError(f"over the limit of {MAX_PIXELS // 10**6} megapixels") from error
    except Exception as error:  # each of Pillow's readers fails in its own way
        raise InputError(_UNREADABLE) from error


def _check_pixels(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise InputError(f"{width}x{height} is over the limit of {MAX_PIXELS // 10**6} megapixels")


def decode_image(data: bytes) -> np.ndarray:
    if dicom.is_dicom(data):
        return as_frame(dicom.decode(data))
    with suppress(cv2.error):
        flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH
        if (pixels := cv2.imdecode(np.frombuffer(data, np.uint8), flags)) is not None:
            return as_frame(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB, pixels))
    raise InputError(_UNREADABLE)


def to_grey(frame: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) if frame.ndim == 3 else frame


def to_rgb(frame: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(frame, cv2.COLOR_GRAY2RGB) if frame.ndim == 2 else frame


def as_frame(pixels: np.ndarray, order: str = "rgb") -> np.ndarray:
    """An array as contiguous 8-bit (H, W, 3) RGB or (H, W) grey."""
    if order not in ("rgb", "bgr"):
        raise UsageError(f"order is {order!r}; expected 'rgb' or 'bgr'")
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[:, :, 0]
    if not pixels.size or not (pixels.ndim == 2 or pixels.ndim == 3 and pixels.shape[2] in (3, 4)):
        raise InputError(
            f"the array has shape {pixels.shape}; expected height x width, with 1, 3 or 4 "
            "channels last"
        )
    _check_pixels(pixels.shape[1], pixels.shape[0])
    frame = np.ascontiguousarray(_as_bytes(pixels[:, :, :3] if pixels.ndim == 3 else pixels))
    return cv2.cvtColor(frame, cv2.COLOR_BGR2RGB) if order == "bgr" and frame.ndim == 3 else frame


def _as_bytes(pixels: np.ndarray) -> np.ndarray:
    if pixels.dtype == np.uint8:
        return pixels
    if pixels.dtype.kind == "u" and pixels.itemsize == 2:
        # Sensors store 10, 12 or 14 bits in 16, and the file does not say which.
        bits = max(8, int(pixels.max()).bit_length())
        return (pixels >> (bits + bits % 2 - 8)).astype(np.uint8)
    if pixels.dtype.kind == "f":
        low, high = pixels.min(), pixels.max()
        if not 0 <= low <= high <= 1:
            raise InputError(f"float pixels range from {low:g} to {high:g}; expected 0 to 1")
        return np.rint(pixels * np.float32(255)).astype(np.uint8)
    raise InputError(f"pixels are {pixels.dtype}; expected uint8, uint16, or floats from 0 to 1")


def write_image(path: Path, pixels: np.ndarray) -> None:
    write_whole(path, encode_image(pixels, path.suffix))


def encode_image(pixels: np.ndarray, suffix: str) -> bytes:
    """RGB, grey or a boolean mask (as 0/255) in the format that the suffix names."""
    if pixels.dtype == bool:
        pixels = pixels.view(np.uint8) * np.uint8(255)
    elif pixels.ndim == 3:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    return cv2.imencode(suffix, pixels)[1].tobytes()
