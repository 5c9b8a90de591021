"""JPEG, through libjpeg-turbo. Where it would warn and paint over missing data, this fails."""

import re
import subprocess
import sys
from contextlib import suppress
from io import BytesIO
from typing import Any

import cv2
import numpy as np
from PIL import Image

from magnet.errors import InputError, installed
from magnet.io.decoders.jpeg_stream import JpegStream, damaged
from magnet.io.decoders.pictures import ORIENTATION_TAG, Page, check_size, main_page, upright

_LEFT_OVER = re.compile(r"(\d+) extraneous bytes before marker 0x(\w\w)")
_WARNING = re.compile(r"(Corrupt JPEG|Premature end|Inconsistent progression).*")
_MOST_PADDED_SCANS = 32
_MPO_ENTRIES = 0xB002
_DECODE_STDIN = (
    "import sys, cv2, numpy; "
    "cv2.imdecode(numpy.frombuffer(sys.stdin.buffer.read(), 'u1'), cv2.IMREAD_REDUCED_GRAYSCALE_8)"
)


def decode(data: bytes) -> np.ndarray:
    stream = JpegStream(data)
    if stream.bits != 8:
        raise InputError(f"a JPEG of {stream.bits} bits, which is read only inside DICOM or TIFF")
    check_size(stream.width, stream.height)
    with Image.open(BytesIO(data), formats=["JPEG"]) as metadata:
        orientation = metadata.getexif().get(ORIENTATION_TAG)
        if metadata.format == "MPO":
            stream = JpegStream(data[_start_of_photograph(metadata) :])
    return upright(decode_stream(stream), orientation)


def decode_stream(stream: JpegStream) -> np.ndarray:
    """Grey or RGB as stored. Damage raises `InputError`, and libjpeg's errors `ValueError`."""
    check_size(stream.width, stream.height)
    for _ in range(_MOST_PADDED_SCANS):
        try:
            pixels = _libjpeg(stream, strict=True)
        except ValueError as error:
            complaint = str(error)
            if not _WARNING.search(complaint):
                raise
            left_over = _LEFT_OVER.search(complaint)
            if not left_over:
                break
            count, marker = int(left_over[1]), int(left_over[2], 16)
            if stream.drop_padding(count, marker):
                continue
            if not stream.has_padded_restarts(count, marker):
                break
            pixels = _libjpeg(stream, strict=False)
        stream.check_not_zeroed()
        return pixels
    raise damaged(complaint)


def check_whole(data: bytes) -> None:
    """Raise if a JPEG inside another format is damaged. Their decoders would paint over it."""
    stream = JpegStream(data)
    stream.pretend_eight_bits()
    try:
        decode_stream(stream)
    except InputError:
        raise
    except ValueError:
        pass  # a kind that only the container's decoder knows


def _start_of_photograph(mpo: Any) -> int:
    """An MPO file is several JPEGs in a row: a stereo pair, or a photograph and its previews."""
    pages, starts = [], []
    for index, entry in enumerate(mpo.mpinfo[_MPO_ENTRIES]):
        if "Thumbnail" in entry["Attribute"]["MPType"]:
            continue
        with suppress(ValueError, SyntaxError):  # an editor kept the list, but not this picture
            mpo.seek(index)
            pages.append(Page(*mpo.size))
            starts.append(mpo.offset)
    return starts[main_page(pages)]


def _libjpeg(stream: JpegStream, strict: bool) -> np.ndarray:
    """With `strict`, libjpeg's first warning is raised as a `ValueError`."""
    data = stream.to_bytes()
    if installed("simplejpeg"):
        import simplejpeg

        try:
            return simplejpeg.decode_jpeg(
                data, "GRAY" if stream.channels == 1 else "RGB", strict=strict
            )
        except ValueError:
            if stream.has_usual_subsampling:  # it does not know all the other kinds
                raise
    return _libjpeg_in_opencv(data, strict)


def _libjpeg_in_opencv(data: bytes, strict: bool) -> np.ndarray:
    """OpenCV only prints the warning, so it takes a process of its own to hear it."""
    if strict:
        command = [sys.executable, "-c", _DECODE_STDIN]
        done = subprocess.run(command, input=data, capture_output=True, check=True, cwd=sys.prefix)
        if warning := _WARNING.search(done.stderr.decode(errors="replace")):
            raise ValueError(warning[0])
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)
    if pixels is None:
        raise ValueError("libjpeg cannot decode it")
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)
