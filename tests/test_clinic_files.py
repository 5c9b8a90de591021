"""The same eye gives the same mask, however it was saved or framed."""

import struct
import zlib
from io import BytesIO

import cv2
import numpy as np
import pytest
from helpers import FRAMINGS, dice, magnet, records
from PIL import Image, ImageOps
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.encaps import encapsulate
from pydicom.pixels import convert_color_space
from pydicom.uid import JPEGBaseline8Bit

from magnet import InputError
from magnet.io.images import encode_image, read_image

LOSSLESS, LOSSY = 0.98, 0.90


@pytest.mark.parametrize(
    ("name", "mode", "options", "least"),
    [
        ("a.PNG", "RGBA", {}, LOSSLESS),
        ("a.Tiff", "RGBA", {"compression": "tiff_lzw"}, LOSSLESS),
        ("a.tif", "CMYK", {}, LOSSLESS),
        ("a.BMP", "RGB", {}, LOSSLESS),
        ("a.ppm", "RGB", {}, LOSSLESS),
        ("a.webp", "RGB", {"lossless": True}, LOSSLESS),
        ("a.WEBP", "RGB", {"quality": 95}, LOSSY),
        ("a.JPEG", "RGB", {"quality": 90, "progressive": True}, LOSSY),
        ("a.jpg", "CMYK", {"quality": 95}, LOSSY),
        ("a.png", "P", {}, LOSSY),
        ("a.GIF", "P", {}, LOSSY),
        ("grey.png", "L", {}, LOSSY),
        ("é 眼 no extension", "RGB", {"format": "PNG"}, LOSSLESS),
    ],
)
def test_formats(tmp_path, fast, eye, eye_mask, name, mode, options, least):
    picture = Image.fromarray(eye)
    (picture.quantize() if mode == "P" else picture.convert(mode)).save(tmp_path / name, **options)
    assert dice(fast.segment(tmp_path / name).mask, eye_mask) >= least


@pytest.mark.parametrize("suffix", [".png", ".tif", ".ppm"])
@pytest.mark.parametrize("bits", [12, 16])
def test_sixteen_bits(tmp_path, eye, suffix, bits):
    deep = np.rint(eye * ((2**bits - 1) / 255)).astype(np.uint16)
    (tmp_path / f"a{suffix}").write_bytes(encode_image(deep, suffix))
    np.testing.assert_array_equal(read_image(tmp_path / f"a{suffix}"), eye)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied(tmp_path, eye, suffix, orientation):
    exif, path = Image.Exif(), tmp_path / f"a.{suffix}"
    exif[0x0112] = orientation
    stored = Image.fromarray(eye[200:400, :300])
    stored.save(path, exif=exif)
    stored.info["exif"] = exif.tobytes()
    assert np.abs(read_image(path) - np.asarray(ImageOps.exif_transpose(stored), int)).mean() < 3


def save_dicom(path, eye, kind):
    dataset = Dataset()
    dataset.SOPClassUID = "1.2.840.10008.5.1.4.1.1.77.1.5.1"
    dataset.PatientName, dataset.PatientID = "Secret^Name", "Secret-123"
    pixels = {"YBR_FULL": convert_color_space(eye, "RGB", "YBR_FULL")}
    pixels["MONOCHROME1"] = 255 - cv2.cvtColor(eye, cv2.COLOR_RGB2GRAY)
    dataset.set_pixel_data(pixels.get(kind, eye), kind if kind != "JPEG" else "RGB", 8)
    if kind == "JPEG":
        stream = BytesIO()
        Image.fromarray(eye).save(stream, "JPEG", quality=95, subsampling=1)
        dataset.file_meta = FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = JPEGBaseline8Bit
        dataset.PhotometricInterpretation = "YBR_FULL_422"
        dataset.PixelData = encapsulate([stream.getvalue()])
    dataset.save_as(path, enforce_file_format=True)


@pytest.mark.parametrize("kind", ["RGB", "YBR_FULL", "JPEG", "MONOCHROME1"])
def test_dicom_in_a_folder_without_extension(tmp_path, eye, eye_mask, kind):
    (tmp_path / "in").mkdir()
    save_dicom(tmp_path / "in" / "IM0001", eye, kind)
    output = magnet(
        "segment", tmp_path / "in", "-o", tmp_path / "o", "--model", "fast", "--overlay"
    )
    mask = read_image(tmp_path / "o" / records(tmp_path / "o")[0]["mask"])[..., 0] > 0
    assert dice(mask, eye_mask) >= (LOSSLESS if kind == "RGB" else LOSSY)
    if kind != "MONOCHROME1":
        assert np.abs(read_image(tmp_path / "in" / "IM0001") - eye.astype(int)).mean() < 2
    assert b"Secret" not in output.encode() + b"".join(contents(tmp_path / "o"))


def contents(folder):
    return [path.read_bytes() for path in folder.iterdir()]


@pytest.mark.parametrize("name", FRAMINGS)
def test_framing(fast, eye, name):
    clean = fast.segment(eye)
    frame, expected, field, least = FRAMINGS[name](eye, clean.mask, clean.fov)
    result = fast.segment(frame)
    assert result.flags == ()
    assert dice(result.mask, expected) >= least
    assert not result.mask[cv2.dilate(field.view(np.uint8), np.ones((7, 7))) == 0].any()
    rim = field & (cv2.erode(field.view(np.uint8), np.ones((11, 11))) == 0)
    assert result.mask[rim].mean() < expected[rim].mean() + 0.03


@pytest.mark.parametrize(
    "change",
    [
        lambda eye: eye // 5,
        lambda eye: (eye * 0.4 + 110 * (eye[..., :1] > 20)).astype(np.uint8),
        lambda eye: cv2.convertScaleAbs(eye, alpha=1.9),
        lambda eye: eye[..., 1],
        lambda eye: eye[..., 0],
    ],
    ids=["dark", "hazy", "overexposed", "red-free", "infra-red"],
)
def test_poor_photographs_are_segmented(fast, eye, eye_mask, change):
    assert dice(fast.segment(change(eye)).mask, eye_mask) > 0.6


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".bmp", ".webp", ".ppm", ".gif"])
@pytest.mark.parametrize("share", [0.01, 0.6, 0.97])
def test_a_truncated_file_is_refused(tmp_path, eye, suffix, share):
    path = tmp_path / f"cut{suffix}"
    Image.fromarray(eye[200:500, 200:500]).save(path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match=f"cut{suffix}"):
        read_image(path)


@pytest.mark.parametrize("side", [11_000, 60_000])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, side):
    png = bytearray(encode_image(np.zeros((1, 1), np.uint8), ".png"))
    png[16:24] = struct.pack(">II", side, side)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    (tmp_path / "vast.png").write_bytes(png)
    output = magnet("segment", tmp_path / "vast.png", "-o", tmp_path, "--model", "fast", status=1)
    assert "vast.png" in output and "limit of 120 megapixels" in output


def test_a_stack_of_pictures_is_refused_but_a_preview_is_not(tmp_path, eye):
    picture = Image.fromarray(eye)
    picture.save(tmp_path / "stack.tif", save_all=True, append_images=[picture])
    picture.save(tmp_path / "one.tif", save_all=True, append_images=[picture.resize((64, 64))])
    np.testing.assert_array_equal(read_image(tmp_path / "one.tif"), eye)
    with pytest.raises(InputError, match="several frames"):
        read_image(tmp_path / "stack.tif")
