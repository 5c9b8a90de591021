"""Pixels in and out: files and callers' pictures become 8-bit RGB or grey."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from magnet.errors import InputError, MagnetError, UsageError, is_out_of_memory
from magnet.files import write_whole
from magnet.io.decoders.depth import to_bytes
from magnet.io.decoders.formats import SIGNATURE_BYTES, format_of
from magnet.io.decoders.pictures import MAX_PIXELS, OVER_THE_LIMIT, check_size
from magnet.io.decoders.pillow import pixels_of, unread_file

StrPath = str | PathLike[str]
Encoded = bytes | bytearray | memoryview
Photograph = StrPath | Encoded | Image.Image | np.ndarray

GREY = (0.299, 0.587, 0.114)  # as OpenCV weighs red, green and blue
MAX_BYTES = 8 * MAX_PIXELS + 2**20  # four 16-bit channels, uncompressed


def load_frame(photograph: Photograph, order: str = "rgb") -> np.ndarray:
    """Whatever a caller passes for a photograph, as 8-bit RGB or grey. `order` is an array's."""
    if isinstance(photograph, memoryview) and photograph.ndim > 1:
        photograph = np.asarray(photograph)
    if isinstance(photograph, np.ndarray):
        return as_frame(photograph, order)
    if isinstance(photograph, str | PathLike):
        return read_image(photograph)
    if isinstance(photograph, Encoded):
        return decode_image(bytes(photograph))
    if isinstance(photograph, Image.Image):
        return _from_pillow(photograph)
    raise InputError(
        f"got {type(photograph).__name__}; expected a path, a file's bytes, a PIL image or an array"
    )


def read_image(path: StrPath) -> np.ndarray:
    """A file as displayed, in 8-bit RGB."""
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
    """An image's bytes, once its start has shown that it is one."""
    facts = os.stat(path)
    if stat.S_ISDIR(facts.st_mode):
        os.listdir(path)  # a folder that cannot be searched says why
    if not stat.S_ISREG(facts.st_mode):
        raise InputError("not a file")
    with open(path, "rb") as file:
        format_of(file.read(SIGNATURE_BYTES))
        if facts.st_size > MAX_BYTES:
            raise InputError(f"{facts.st_size:,} bytes; the limit is {MAX_BYTES:,}")
        file.seek(0)
        return file.read()


def decode_image(data: bytes) -> np.ndarray:
    return to_rgb(as_frame(decode_samples(data)))


def decode_samples(data: bytes) -> np.ndarray:
    """Grey, RGB or RGBA as displayed, at the file's own depth."""
    kind = format_of(data)
    with _decoding(f"{kind.name} file"):
        return kind.decode(data)


def _from_pillow(picture: Image.Image) -> np.ndarray:
    with _decoding("PIL image"):
        check_size(*picture.size)
        # Pillow would paint over damage in a file, and cut 16-bit colour to 8 bits.
        if data := unread_file(picture):
            return decode_image(data)
        return to_rgb(as_frame(pixels_of(picture)))


@contextmanager
def _decoding(what: str) -> Iterator[None]:
    """Each library fails in its own way."""
    try:
        yield
    except MagnetError as error:
        raise InputError(str(error)) from error
    except Image.DecompressionBombError as error:
        raise InputError(OVER_THE_LIMIT) from error
    except Image.UnidentifiedImageError as error:
        raise InputError(f"a {what} whose header is damaged or not supported") from error
    except Exception as error:
        if is_out_of_memory(error):
            raise MemoryError(f"not enough memory to decode a {what}") from error
        raise InputError(f"a damaged or truncated {what} ({error})") from error


def to_grey(frame: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) if frame.ndim == 3 else frame


def brightest_channel(rgb: np.ndarray) -> np.ndarray:
    red, green, blue = cv2.split(rgb)
    return cv2.max(cv2.max(red, green), blue)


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
    check_size(pixels.shape[1], pixels.shape[0])
    frame = np.ascontiguousarray(to_bytes(pixels[:, :, :3] if pixels.ndim == 3 else pixels))
    return cv2.cvtColor(frame, cv2.COLOR_BGR2RGB) if order == "bgr" and frame.ndim == 3 else frame


def write_image(path: Path, pixels: np.ndarray) -> None:
    write_whole(path, encode_image(pixels, path.suffix))


def encode_image(pixels: np.ndarray, suffix: str) -> bytes:
    """RGB, grey or a boolean mask (as 0/255) in the format that the suffix names."""
    if pixels.dtype == bool:
        pixels = pixels.view(np.uint8) * np.uint8(255)
    elif pixels.ndim == 3:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    encoded, data = cv2.imencode(suffix, pixels)
    if not encoded:
        height, width = pixels.shape[:2]
        raise InputError(f"a picture of {width}x{height} cannot be saved as {suffix}")
    return data.tobytes()
