"""Knows a file's format by its first bytes, and gives it to that format's decoder."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from magnet.errors import InputError
from magnet.io.decoders import dicom, heic, jpeg, jpeg2000, netpbm, pillow, tiff

SIGNATURE_BYTES = 132


@dataclass(frozen=True)
class Format:
    name: str
    signature: bytes  # a regular expression
    decode: Callable[[bytes], np.ndarray]  # to grey, RGB or RGBA as displayed, at any depth


# In order: a DICOM preamble may pose as a TIFF, and an AVIF file is a kind of HEIF.
_FORMATS = (
    Format("DICOM", rb"(.{128})?DICM|[\x02\x08]\0[\0-\x20]\0", dicom.decode),
    Format("JPEG", rb"\xff\xd8", jpeg.decode),
    Format("PNG", rb"\x89PNG", pillow.decode_png),
    Format("TIFF", rb"II[*+]\0|MM\0[*+]", tiff.decode),
    Format("BMP", rb"BM.{12}.\0\0\0", partial(pillow.decode, name="BMP")),
    Format("WebP", rb"RIFF....WEBP", partial(pillow.decode, name="WEBP")),
    Format("GIF", rb"GIF8[79]a", partial(pillow.decode, name="GIF")),
    Format("PPM", rb"P[1-6][\s#]", netpbm.decode),
    Format("JPEG 2000", rb"\0\0\0\x0cjP  |" + jpeg2000.CODESTREAM, jpeg2000.decode),
    Format("AVIF", rb"....ftyp(....){0,8}avi[fs]", pillow.decode_avif),
    Format("HEIC", rb"....ftyp(....){0,8}(hei[cxms]|hev[cx]|mif1)", heic.decode),
)
_NOT_READ = {
    "an empty file": rb"\Z",
    "a PDF file": rb"%PDF",
    "a JPEG XL file": rb"\xff\x0a|\0\0\0\x0cJXL ",
    "a Photoshop file": rb"8BPS",
    "a camera's raw file": rb"....ftypcrx |FUJIFILM|IIR[OS]|IIU\0",
    "a video": rb"....ftyp|RIFF....AVI |\x1a\x45\xdf\xa3",
    "an archive": rb"PK\x03\x04|\x1f\x8b",
}


def format_of(start: bytes) -> Format:
    """`start` is a file's first `SIGNATURE_BYTES`, or more."""
    for candidate in _FORMATS:
        if re.match(candidate.signature, start, re.DOTALL):
            return candidate
    known = (name for name, mark in _NOT_READ.items() if re.match(mark, start, re.DOTALL))
    what = next(known, "not an image in a known format")
    raise InputError(f"{what}; magnet reads {', '.join(item.name for item in _FORMATS)}")
