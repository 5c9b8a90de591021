"""TIFF, through tifffile."""

from collections.abc import Iterator
from io import BytesIO
from itertools import islice
from typing import Any

import numpy as np
from PIL import Image

from magnet.errors import InputError, installed
from magnet.io.decoders import jpeg, pillow
from magnet.io.decoders.depth import as_unsigned, negative, to_bytes
from magnet.io.decoders.pictures import ORIENTATION_TAG, Page, check_single, main_page, upright

_UNCOMPRESSED = 1
_JPEG = 7
_MOST_SAMPLES = 8  # in a pixel; the limit on pixels would mean nothing without this one


def decode(data: bytes) -> np.ndarray:
    if not (installed("tifffile") and installed("imagecodecs")):
        return pillow.decode_tiff(data)
    import tifffile

    with tifffile.TiffFile(BytesIO(data)) as file:
        page = _photograph(file)
        _check_whole(page, data)
        samples = page.asarray(squeeze=False, maxworkers=1)  # (planes, 1, height, width, samples)
        samples = np.moveaxis(samples[:, 0], 0, 2).reshape(page.imagelength, page.imagewidth, -1)
        return upright(_colours(samples, page), page.tags.valueof(ORIENTATION_TAG))


def _photograph(file: Any) -> Any:
    pages = list(_pages(file))
    if not pages:
        raise ValueError("it has no page")
    sizes = [
        Page(page.imagewidth, page.imagelength, page.is_reduced or page.is_mask) for page in pages
    ]
    page = pages[main_page(sizes)]
    check_single(page.imagedepth)
    if page.samplesperpixel > _MOST_SAMPLES:
        raise InputError(f"a TIFF of {page.samplesperpixel} channels; expected grey or colour")
    return page


def _pages(file: Any) -> Iterator[Any]:
    seen = set()
    for page in file.pages:
        if page.offset in seen:  # a faulty writer has linked the last page to an earlier one
            return
        seen.add(page.offset)
        yield page
        # A file may open with a preview and hang the photograph beneath it.
        yield from islice(page.pages or (), len(page.subifds or ()))


def _check_whole(page: Any, data: bytes) -> None:
    """tifffile fills a missing strip with black, and libjpeg a broken one with grey."""
    for start, length in zip(page.dataoffsets, page.databytecounts, strict=True):
        # Writers overstate an uncompressed strip's length, and tifffile notices a short one.
        is_cut = page.compression != _UNCOMPRESSED and start + length > len(data)
        if not start or not length or is_cut:
            raise ValueError("part of its pixels is missing")
        if page.compression == _JPEG:
            strip = data[start : start + length]
            # Shared tables are a JPEG of their own, so its end and the strip's start must go.
            jpeg.check_whole(page.jpegtables[:-2] + strip[2:] if page.jpegtables else strip)


def _colours(samples: np.ndarray, page: Any) -> np.ndarray:
    """(height, width, samples) as grey, RGB or RGBA."""
    kind = getattr(page.photometric, "name", "of an unknown kind")
    if kind == "PALETTE":
        return page.colormap.T[samples[..., 0].astype(np.uint16)]
    if page.dtype == bool or isinstance(page.bitspersample, int) and page.bitspersample < 8:
        samples = samples.astype(np.uint8) * np.uint8(255 // (2**page.bitspersample - 1))
    samples = as_unsigned(samples)
    if kind == "MINISBLACK":
        return samples[..., 0]
    if kind == "MINISWHITE":
        return negative(samples[..., 0])
    if kind == "RGB" or kind == "YCBCR" and "JPEG" in page.compression.name:
        return samples[..., :4]
    if kind == "YCBCR":
        return _convert("YCbCr", to_bytes(samples[..., :3]))
    if kind == "SEPARATED":
        return _convert("CMYK", to_bytes(samples[..., :4]))
    if kind == "CIELAB" and samples.dtype == np.uint8:
        return _convert("LAB", samples[..., :3])
    raise InputError(f"a TIFF whose colours are {kind}; save it as RGB")


def _convert(mode: str, samples: np.ndarray) -> np.ndarray:
    height, width = samples.shape[:2]
    return pillow.pixels_of(Image.frombytes(mode, (width, height), samples.tobytes()))
