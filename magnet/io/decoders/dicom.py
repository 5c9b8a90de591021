"""DICOM photographs, through pydicom. Only their pixels and size leave this module."""

from io import BytesIO
from typing import Any

import numpy as np

from magnet.errors import InputError, installed, is_out_of_memory, require
from magnet.io.decoders import jpeg, jpeg2000
from magnet.io.decoders.depth import as_unsigned, negative
from magnet.io.decoders.jpeg_stream import JpegStream
from magnet.io.decoders.pictures import check_single, check_size

_GREY = ("MONOCHROME1", "MONOCHROME2", "PALETTE COLOR")
_YBR = ("YBR_FULL", "YBR_FULL_422")
_COLOUR = ("RGB", *_YBR, "YBR_ICT", "YBR_RCT")
_SIGNED = 1


def decode(data: bytes) -> np.ndarray:
    """Grey or RGB as displayed."""
    require("dicom", "pydicom")
    import pydicom

    try:
        # Archives often drop the preamble, and some keep the "DICM" that ends it.
        dataset = pydicom.dcmread(BytesIO(data.removeprefix(b"DICM")), force=True)
        _check_header(dataset)
        return _colours(_samples(dataset), dataset)
    except InputError as error:
        raise InputError(f"DICOM: {error}") from error
    except Exception as error:  # pydicom has no base class, and its messages can quote tags
        if is_out_of_memory(error):
            raise
        raise InputError(f"a damaged or truncated DICOM file ({type(error).__name__})") from error


def _check_header(dataset: Any) -> None:
    if "PixelData" not in dataset:
        raise InputError("it has no pixel data, or is cut short")
    check_size(dataset.Columns, dataset.Rows)
    check_single(int(dataset.get("NumberOfFrames") or 1))
    kind = dataset.PhotometricInterpretation
    samples = dataset.SamplesPerPixel
    if kind not in (*_GREY, *_COLOUR):
        raise InputError("its photometric interpretation is not RGB, YBR, palette or monochrome")
    if samples != (1 if kind in _GREY else 3):
        raise InputError(f"its header contradicts itself: {kind}, with SamplesPerPixel {samples}")


def _samples(dataset: Any) -> np.ndarray:
    """One frame, with YBR converted to RGB."""
    from pydicom import uid
    from pydicom.encaps import get_frame

    syntax = _transfer_syntax(dataset)
    if syntax in (*uid.UncompressedTransferSyntaxes, uid.RLELossless):
        return _one_frame(dataset.pixel_array, dataset)
    codecs = (uid.JPEGTransferSyntaxes, uid.JPEGLSTransferSyntaxes, uid.JPEG2000TransferSyntaxes)
    if not any(syntax in family for family in codecs):
        name = syntax.name if syntax.keyword else "a private kind"
        raise InputError(f"its compression, {name}, is not read; export it uncompressed")

    frame = get_frame(dataset.PixelData, 0, number_of_frames=1)
    is_ybr = dataset.PhotometricInterpretation in _YBR
    is_lossy_jpeg = syntax in (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit)
    if is_lossy_jpeg and dataset.BitsAllocated == 8:
        if is_ybr:
            return jpeg.decode_stream(JpegStream(frame))
        jpeg.check_whole(frame)
        return dataset.pixel_array  # pydicom knows when "RGB" is really coded as YBR
    samples = _one_frame(_decompress(frame, syntax, dataset.SamplesPerPixel), dataset)
    if dataset.PixelRepresentation == _SIGNED and samples.dtype.kind == "u":
        return samples ^ (1 << (dataset.BitsStored - 1))  # puts the negative values first
    return _ybr_to_rgb(samples, dataset.BitsStored) if is_ybr else samples


def _transfer_syntax(dataset: Any) -> Any:
    """A file without its meta information is uncompressed, and pydicom needs to be told so."""
    from pydicom import uid

    if "TransferSyntaxUID" not in dataset.file_meta:
        is_implicit, _ = dataset.original_encoding
        found = uid.ImplicitVRLittleEndian if is_implicit else uid.ExplicitVRLittleEndian
        dataset.file_meta.TransferSyntaxUID = found
    return dataset.file_meta.TransferSyntaxUID


def _decompress(frame: bytes, syntax: Any, channels: int) -> np.ndarray:
    """Lossless or 12-bit JPEG, JPEG-LS or JPEG 2000, with YBR_FULL left as it is."""
    if not installed("imagecodecs"):
        raise InputError(f"{syntax.name} needs its decoder; run: pip install imagecodecs")
    import imagecodecs
    from pydicom import uid

    if syntax in uid.JPEG2000TransferSyntaxes:
        return jpeg2000.decompress(frame)
    if syntax in uid.JPEGLSTransferSyntaxes:
        return imagecodecs.jpegls_decode(frame)
    jpeg.check_whole(frame)
    space = "RGB" if channels == 3 else "GRAYSCALE"
    return imagecodecs.jpeg8_decode(frame, colorspace=space, outcolorspace=space)


def _one_frame(samples: np.ndarray, dataset: Any) -> np.ndarray:
    size = (dataset.Rows, dataset.Columns)
    if samples.shape in (size, (*size, 3)):
        return samples
    if samples.shape == (3, *size) and dataset.SamplesPerPixel == 3:  # JPEG-LS in planes
        return np.moveaxis(samples, 0, 2)
    raise InputError(f"its pixels have shape {samples.shape}, which its header contradicts")


def _ybr_to_rgb(samples: np.ndarray, bits: int) -> np.ndarray:
    from pydicom.pixels import convert_color_space

    levels = (samples >> max(bits - 8, 0)).astype(np.uint8)
    return convert_color_space(levels, "YBR_FULL", "RGB")


def _colours(samples: np.ndarray, dataset: Any) -> np.ndarray:
    from pydicom.pixels import apply_color_lut

    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        return apply_color_lut(samples, dataset)
    samples = as_unsigned(samples)
    return negative(samples) if dataset.PhotometricInterpretation == "MONOCHROME1" else samples
