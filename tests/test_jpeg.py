"""A JPEG with a hole in it fails, and one with harmless quirks gives the clean file's pixels."""

import re
from io import BytesIO

import cv2
import numpy as np
import pytest
import tifffile
from helpers import saved
from PIL import Image

from magnet import InputError
from magnet.io.images import decode_image

KINDS = {
    "plain": {},
    "fine": {"quality": 98, "subsampling": 0},
    "optimised": {"quality": 90, "optimize": True},
    "progressive": {"quality": 90, "progressive": True},
    "restarts": {"quality": 90, "restart_marker_rows": 1},
}
SCAN, END = b"\xff\xda", b"\xff\xd9"


@pytest.fixture(params=KINDS)
def jpeg(request, eye):
    return saved(eye, "JPEG", **KINDS[request.param])


def with_hole(data, place, length, zeroed):
    return data[:place] + bytes(length if zeroed else 0) + data[place + length :]


def before_first(marker, padding):
    return lambda data: data.replace(marker, padding + marker, 1)


def zeros_in_scan_header(data):
    if b"\xff\xc2" in data:
        return data
    end = data.index(SCAN) + 14
    return data[: end - 3] + bytes(3) + data[end:]


QUIRKS = {
    "zeros between tables": before_first(b"\xff\xdb", bytes(7)),
    "text before the scan": before_first(SCAN, b"junk"),
    "fill bytes": lambda data: data.replace(SCAN, b"\xff\xff" + SCAN).replace(END, b"\xff" + END),
    "zeros before each table": lambda data: data.replace(b"\xff\xc4", bytes(20) + b"\xff\xc4"),
    "zeros before the end": before_first(END, bytes(3000)),
    "junk before the end": before_first(END, b"0123456789ab"),
    "padded restarts": lambda data: re.sub(rb"(?=\xff[\xd0-\xd7])", bytes(9), data),
    "a trailer": lambda data: data + b"\xff\xd8 a phone's video" + bytes(999),
    "an unknown JFIF version": lambda data: data.replace(b"JFIF\0\1", b"JFIF\0\2"),
    "zeros in the scan's header": zeros_in_scan_header,
}


def test_the_pixels_are_opencvs(jpeg):
    expected = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR)[..., ::-1]
    np.testing.assert_array_equal(decode_image(jpeg), expected)


@pytest.mark.parametrize("quirk", QUIRKS)
def test_a_harmless_quirk_changes_nothing_and_hides_no_damage(jpeg, quirk, capfd):
    np.testing.assert_array_equal(decode_image(QUIRKS[quirk](jpeg)), decode_image(jpeg))
    with pytest.raises(InputError, match="damaged"):
        decode_image(QUIRKS[quirk](with_hole(jpeg, len(jpeg) // 2, 4096, zeroed=False)))
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("zeroed", [False, True])
@pytest.mark.parametrize("length", [512, 4096])
def test_a_hole_fails_or_does_no_harm(jpeg, length, zeroed):
    """A progressive file's last scans hold only the lowest bits, and can lose some unnoticed."""
    whole = decode_image(jpeg).astype(int)
    for place in np.random.default_rng(0).integers(700, len(jpeg) - length - 2, 25):
        try:
            pixels = decode_image(with_hole(jpeg, place, length, zeroed))
        except InputError:
            continue
        assert b"\xff\xc2" in jpeg and np.abs(pixels - whole).mean() < 0.5


def test_a_zeroed_tail_is_no_padding(jpeg):
    with pytest.raises(InputError, match="damaged"):
        decode_image(jpeg[:-4002] + bytes(4000) + END)


@pytest.mark.parametrize("kind", KINDS)
def test_wide_black_margins_are_no_hole(eye, kind):
    """Optimised tables code black as zero bytes."""
    frame = np.pad(eye[::4, ::4], ((1500, 1500), (900, 900), (0, 0)))
    assert np.abs(decode_image(saved(frame, "JPEG", **KINDS[kind])) - frame.astype(int)).mean() < 1


def test_a_whole_scan_needs_no_end_marker(eye):
    jpeg = saved(eye, "JPEG")
    np.testing.assert_array_equal(decode_image(jpeg[:-2]), decode_image(jpeg))


def test_unusual_subsampling():
    """A flat picture's blocks are all alike, so its 2x2 luma can be declared as 1x4."""
    jpeg = saved(np.full((64, 64, 3), 90, np.uint8), "JPEG")
    assert (decode_image(jpeg.replace(b"\x03\x01\x22", b"\x03\x01\x14")) == 90).all()


def test_a_second_photograph_is_refused_but_a_preview_is_not(eye):
    def mpo(*pictures):
        others = [Image.fromarray(pixels) for pixels in pictures[1:]]
        return saved(pictures[0], "MPO", save_all=True, append_images=others)

    alone, preview = decode_image(saved(eye, "JPEG")), eye[::4, ::4]
    np.testing.assert_array_equal(decode_image(mpo(eye, preview)), alone)
    np.testing.assert_array_equal(decode_image(mpo(preview, eye)), alone)
    for second in (eye[:, ::-1], eye[20:, 20:]):
        with pytest.raises(InputError, match="holds 2 pictures"):
            decode_image(mpo(eye, second))
    pair = mpo(eye, eye)
    np.testing.assert_array_equal(decode_image(pair[: pair.index(END) + 2]), alone)


def test_a_hole_in_a_jpeg_inside_a_tiff_fails(eye):
    file = BytesIO()
    tifffile.imwrite(file, eye, compression="jpeg", rowsperstrip=len(eye))
    for tiff in (file.getvalue(), saved(eye, "TIFF", compression="jpeg")):
        assert np.abs(decode_image(tiff) - eye.astype(int)).mean() < 3
        with pytest.raises(InputError, match="damaged"):
            decode_image(with_hole(tiff, len(tiff) // 2, 600, zeroed=True))
