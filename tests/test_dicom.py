"""DICOM in every compression that archives use, and its faults by name."""

from io import BytesIO

import imagecodecs
import numpy as np
import pytest
from helpers import saved
from numpy.testing import assert_array_equal
from pydicom import uid
from pydicom.dataset import Dataset
from pydicom.encaps import encapsulate
from pydicom.pixels import convert_color_space

from magnet import InputError
from magnet.io.images import decode_image


def lossless_jpeg(pixels):
    space = "RGB" if pixels.ndim == 3 else "GRAYSCALE"
    bits = 8 if pixels.dtype == np.uint8 else 12
    return imagecodecs.jpeg8_encode(
        pixels, lossless=True, bitspersample=bits, colorspace=space, outcolorspace=space
    )


LOSSLESS = {
    uid.JPEGLosslessSV1: lossless_jpeg,
    uid.JPEGLSLossless: imagecodecs.jpegls_encode,
    uid.JPEG2000Lossless: lambda x: imagecodecs.jpeg2k_encode(x, level=0, codecformat="j2k"),
    uid.HTJ2KLossless: lambda x: imagecodecs.htj2k_encode(x, reversible=True),
}


def dicom(pixels, kind="RGB", syntax=None, frame=None, **changes):
    dataset = Dataset()
    dataset.SOPClassUID = uid.OphthalmicPhotography8BitImageStorage
    dataset.PatientName = "Secret^Name"
    dataset.set_pixel_data(pixels, kind, 8 if pixels.itemsize == 1 else 12)
    if syntax:
        dataset.file_meta.TransferSyntaxUID = syntax
    if frame:
        dataset.PixelData = encapsulate([frame], fragments_per_frame=2)
    for name, value in changes.items():
        setattr(dataset, name, value)
    file = BytesIO()
    dataset.save_as(file, enforce_file_format=True)
    return file.getvalue()


@pytest.mark.parametrize("syntax", LOSSLESS, ids=lambda syntax: syntax.keyword)
def test_lossless_compression(photo, syntax):
    def decoded(pixels, kind):
        return decode_image(dicom(pixels, kind, syntax, LOSSLESS[syntax](pixels)))

    red = photo[..., 0].astype(np.uint16) * 16
    assert_array_equal(decoded(photo, "RGB"), photo)
    assert_array_equal(decoded(red, "MONOCHROME2")[..., 0], photo[..., 0])
    assert_array_equal(decoded(4095 - red, "MONOCHROME1")[..., 0], photo[..., 0])
    ybr = convert_color_space(photo, "RGB", "YBR_FULL")
    assert np.abs(decoded(ybr, "YBR_FULL") - photo.astype(int)).max() <= 2


def test_signed_samples_keep_their_order(photo):
    signed = photo[..., 0].astype(np.int16) * 16 - 2048
    frame = lossless_jpeg(signed.view(np.uint16) & 4095)
    for data in (
        dicom(signed, "MONOCHROME2"),
        dicom(signed, "MONOCHROME2", uid.JPEGLossless, frame),
    ):
        assert_array_equal(decode_image(data)[..., 0], photo[..., 0])


def test_twelve_bit_jpeg(photo):
    pixels = photo[..., 0].astype(np.uint16) * 16
    frame = imagecodecs.jpeg8_encode(pixels, level=95, bitspersample=12)
    found = decode_image(dicom(pixels, "MONOCHROME2", uid.JPEGExtended12Bit, frame))
    assert np.abs(found[..., 0] - photo[..., 0].astype(int)).mean() < 1


def test_a_jpeg_frame_with_a_hole_fails(photo):
    grey = photo[..., 0].astype(np.uint16) * 16
    for pixels, kind, syntax, frame in (
        (photo, "YBR_FULL", uid.JPEGBaseline8Bit, saved(photo, "JPEG", quality=95)),
        (photo, "RGB", uid.JPEGBaseline8Bit, saved(photo, "JPEG", quality=95, keep_rgb=True)),
        (photo, "RGB", uid.JPEGLosslessSV1, lossless_jpeg(photo)),
        (grey, "MONOCHROME2", uid.JPEGLosslessSV1, lossless_jpeg(grey)),
    ):
        found = decode_image(dicom(pixels, kind, syntax, frame))
        assert np.abs(found[..., 0] - photo[..., 0].astype(int)).mean() < 2
        with pytest.raises(InputError, match="DICOM: a damaged"):
            decode_image(dicom(pixels, kind, syntax, frame[:9000] + frame[12000:]))


@pytest.mark.parametrize("syntax", [uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian])
def test_no_preamble_and_no_file_meta(photo, syntax):
    data = dicom(photo, syntax=syntax)
    meta_end = 144 + int.from_bytes(data[140:144], "little")
    for start in (128, 132, meta_end):
        assert_array_equal(decode_image(data[start:]), photo)


def test_faults_are_named_as_dicoms_and_quote_no_tag(photo):
    for data, words in (
        (dicom(photo, SamplesPerPixel=1), "RGB, with SamplesPerPixel 1"),
        (dicom(photo, NumberOfFrames=2), "holds 2 pictures"),
        (dicom(photo, Rows=20_000, Columns=20_000), "limit of 120 megapixels"),
        (dicom(photo, syntax=uid.MPEG2MPML, frame=bytes(40)), "MPEG2"),
        (dicom(photo)[:400], "no pixel data"),
        (dicom(photo)[:-5000], "truncated"),
    ):
        with pytest.raises(InputError, match=words) as caught:
            decode_image(data)
        assert "DICOM" in str(caught.value) and "Secret" not in str(caught.value)
