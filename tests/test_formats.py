"""Each file gives the pixels that a viewer shows, or fails by name."""

import pickle
from io import BytesIO

import cv2
import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from helpers import python_without, saved
from numpy.testing import assert_array_equal
from PIL import Image, PngImagePlugin

from magnet import InputError, UsageError
from magnet.io.images import as_frame, decode_image, encode_image, read_image


def deep(pixels, bits=16):
    return np.rint(pixels * ((2**bits - 1) / 255)).astype(np.uint16)


def tiff(*pages, **options):
    file = BytesIO()
    with tifffile.TiffWriter(file, byteorder=options.pop("byteorder", "<")) as writer:
        for pixels, own in pages:
            writer.write(pixels, **options, **own)
    return file.getvalue()


def turned_exif():
    exif = Image.Exif()
    exif[0x0112] = 6
    return exif.tobytes()


def assert_close(found, expected, most):
    assert found.shape == expected.shape
    assert np.abs(found - expected.astype(int)).mean() <= most


@pytest.mark.parametrize("planar", [False, True])
@pytest.mark.parametrize(
    "options",
    [{}, {"byteorder": ">"}, {"compression": "lzw", "predictor": True}, {"tile": (64, 64)}],
    ids=str,
)
@pytest.mark.parametrize(
    "widen",
    [np.asarray, deep, lambda x: deep(x, 12), lambda x: np.float32(x / 255)],
    ids=["8", "16", "12", "float"],
)
def test_tiff_layouts(photo, widen, options, planar):
    pixels = widen(photo.transpose(2, 0, 1) if planar else photo)
    layout = {"photometric": "rgb", "planarconfig": "separate" if planar else "contig"}
    assert_array_equal(decode_image(tiff((pixels, layout), **options)), photo)


@pytest.mark.parametrize(
    ("store", "options"),
    [
        (lambda grey: 255 - grey, {"photometric": "miniswhite"}),
        (lambda grey: 65535 - deep(grey), {"photometric": "miniswhite"}),
        (lambda grey: 65535 - deep(grey, 12), {"photometric": "miniswhite"}),
        (lambda grey: 4095 - deep(grey, 12), {"photometric": "miniswhite"}),
        (lambda grey: deep(grey, 12), {"bitspersample": 12}),
        (lambda grey: deep(grey, 14).astype(np.int16), {}),
        (lambda grey: grey * np.uint32(0x01010101), {}),
        (lambda grey: deep(np.dstack([grey, grey | 255])), {"extrasamples": ["unassalpha"]}),
    ],
)
def test_grey_tiffs(photo, store, options):
    grey = photo[..., 0]
    data = tiff((store(grey), {"photometric": "minisblack"} | options))
    assert_array_equal(decode_image(data), np.dstack([grey] * 3))


@pytest.mark.parametrize("mode", ["1", "P", "LA", "CMYK", "YCbCr", "LAB"])
def test_tiff_colours(photo, mode):
    picture = Image.fromarray(photo).convert(mode)
    assert_array_equal(decode_image(saved(picture, "TIFF")), picture.convert("RGB"))


def test_a_preview_is_passed_over_wherever_it_lies(photo):
    main, small = (photo, {}), (photo[::4, ::4], {})
    marked = (photo[40:, 40:], {"subfiletype": 1})
    above = (photo[::4, ::4], {"subfiletype": 1, "subifds": 1})
    for pages in ([small, main], [marked, main], [main, marked, small], [above, main]):
        assert_array_equal(decode_image(tiff(*pages)), photo)
    for pages in ([small, main, main], [main, (photo[40:, 40:], {})]):
        with pytest.raises(InputError, match="holds 2 pictures"):
            decode_image(tiff(*pages))


def test_a_page_that_links_to_itself_is_read_once(photo):
    data = bytearray(tiff((photo, {})))
    link = 8 + 2 + 12 * int.from_bytes(data[8:10], "little")  # it follows the first page's tags
    data[link : link + 4] = data[4:8]
    assert_array_equal(decode_image(bytes(data)), photo)


@pytest.mark.parametrize("options", [{}, {"tile": (64, 64)}, {"compression": "lzw"}], ids=str)
@pytest.mark.parametrize("lost", [50, 5000])
def test_a_tiff_cut_short_fails(photo, options, lost):
    with pytest.raises(InputError, match="truncated TIFF"):
        decode_image(tiff((photo[:256, :320], {}), **options)[:-lost])


@pytest.mark.parametrize("kind", ["GIF", "PNG", "WEBP", "AVIF"])
def test_an_animation_is_refused(photo, kind):
    data = saved(photo, kind, save_all=True, append_images=[Image.fromarray(photo[::-1])])
    with pytest.raises(InputError, match="holds 2 pictures"):
        decode_image(data)


def test_orientation_is_found_wherever_it_is_kept(photo):
    stored, exif = np.rot90(photo), turned_exif()
    as_text = PngImagePlugin.PngInfo()
    as_text.add_text("Raw profile type exif", f"\nexif\n{len(exif)}\n{exif.hex()}\n")
    assert_array_equal(decode_image(saved(stored, "PNG", pnginfo=as_text)), photo)
    # Pillow takes one prefix off, and the other stays in the file.
    prefixed = saved(stored, "WEBP", lossless=True, exif=b"Exif\0\0" + exif)
    assert_array_equal(decode_image(prefixed), photo)
    assert_close(decode_image(saved(stored, "AVIF", quality=95, exif=exif)), photo, 2)
    turned = {"extratags": [(0x0112, "H", 1, 6)]}
    assert_array_equal(decode_image(tiff((deep(stored), turned))), photo)

    with_exif, sixteen = saved(stored, "PNG", exif=exif), encode_image(deep(stored, 12), ".png")
    chunk = with_exif[with_exif.index(b"eXIf") - 4 : with_exif.index(b"IDAT") - 4]
    assert_array_equal(decode_image(sixteen[:-12] + chunk + sixteen[-12:]), photo)


def test_heic(photo):
    file = BytesIO()
    heic = pillow_heif.from_pillow(Image.fromarray(np.rot90(photo)))
    heic.save(file, quality=95, exif=turned_exif())
    assert_close(decode_image(file.getvalue()), photo, 2)
    with pytest.raises(InputError, match="HEIC"):
        decode_image(file.getvalue()[:-3000])
    heic.add_from_pillow(Image.fromarray(photo))
    heic.save(file := BytesIO())
    with pytest.raises(InputError, match="holds 2 pictures"):
        decode_image(file.getvalue())


@pytest.mark.parametrize("container", ["jp2", "j2k"])
@pytest.mark.parametrize("widen", [np.asarray, deep, lambda x: deep(x, 12)])
def test_jpeg_2000(photo, container, widen):
    data = imagecodecs.jpeg2k_encode(widen(photo), level=0, codecformat=container)
    assert_array_equal(decode_image(data), photo)
    with pytest.raises(InputError, match="truncated JPEG 2000"):
        decode_image(data[: len(data) // 2])


def test_a_png_with_zeroed_data_fails(photo):
    png = saved(photo, "PNG", compress_level=0)
    with pytest.raises(InputError, match="damaged or truncated PNG"):
        decode_image(png[:5000] + bytes(300) + png[5300:])


@pytest.mark.parametrize(
    ("data", "name"),
    [
        (b"", "empty"),
        (b"%PDF-1.7", "PDF"),
        (b"\xff\x0a\0", "JPEG XL"),
        (b"BMI,", "not an image"),
    ],
)
def test_what_is_not_read_is_named_with_what_is(tmp_path, data, name):
    (tmp_path / "a.jpg").write_bytes(data)
    with pytest.raises(InputError, match=rf"a\.jpg: .*{name}.*JPEG, PNG, TIFF"):
        read_image(tmp_path / "a.jpg")


def hot_pixel(pixels, rng):
    pixels[tuple(rng.integers(pixels.shape[:2]))] = rng.choice([5000, 20000, 65535])


def metadata_rows(pixels, rng):
    pixels[:3] = rng.integers(65536, size=pixels[:3].shape)


def lettering(pixels, rng):
    ink = np.zeros(pixels.shape[:2], np.uint8)
    cv2.putText(ink, "OD 2027", (5, 50), cv2.FONT_HERSHEY_SIMPLEX, 1.5, 255, 6, cv2.LINE_AA)
    pixels[ink > 0] = deep(ink[ink > 0])[:, None]


def white_bar(pixels, rng):
    pixels[-rng.integers(10, 90) :] = 65535


@pytest.mark.parametrize("mark", [hot_pixel, metadata_rows, lettering, white_bar])
@pytest.mark.parametrize("bits", [8, 10, 12, 14])
@pytest.mark.parametrize("step", [1, 3])
def test_a_mark_does_not_decide_the_bit_depth(eye, mark, bits, step):
    clean = deep(eye[::step, ::step], bits)
    for seed in range(3):
        marked = clean.copy()
        mark(marked, np.random.default_rng(seed))
        untouched = marked == clean
        assert_array_equal(as_frame(marked)[untouched], eye[::step, ::step][untouched])


def test_a_small_field_in_a_noisy_frame_decides_it(eye):
    field = np.pad(deep(eye[::3, ::3]), ((500, 500), (700, 700), (0, 0)))
    noisy = field | np.random.default_rng(0).integers(200, size=field.shape, dtype=np.uint16)
    assert_array_equal(as_frame(noisy), field >> 8)


def test_segment_takes_bytes_and_pillow_images(fast, eye, eye_mask):
    png, turned = saved(eye, "PNG"), saved(np.rot90(eye), "PNG", exif=turned_exif())
    loaded = Image.open(BytesIO(turned))
    loaded.load()
    twelve_bits = Image.open(BytesIO(encode_image(deep(eye, 12), ".png")))
    forms = [png, bytearray(png), memoryview(png), memoryview(eye), Image.fromarray(eye)]
    forms += [Image.open(BytesIO(turned)), loaded, twelve_bits]
    for form in forms:
        assert_array_equal(fast.segment(form).mask, eye_mask)
    for result in fast.segment_many(forms, order="rgb"):
        assert_array_equal(result.mask, eye_mask)
    with pytest.raises(InputError, match="truncated"):
        fast.segment(Image.open(BytesIO(png[:9000])))
    with pytest.raises(UsageError, match="for one, use segment"):
        next(fast.segment_many(png))


def test_a_jetsons_libraries_read_the_common_formats_and_name_what_else_is_needed(tmp_path, photo):
    jpeg, stored = saved(photo, "JPEG", quality=95), np.rot90(photo)
    readable = {
        "a.jpg": jpeg,
        "padded.jpg": jpeg[:-2] + bytes(99) + jpeg[-2:],
        "turned.tif": saved(stored, "TIFF", exif=turned_exif(), compression="tiff_lzw"),
        "preview.tif": tiff((photo[::4, ::4], {}), (photo, {})),
        "turned12.tif": tiff((deep(stored, 12), {"extratags": [(0x0112, "H", 1, 6)]})),
        **{f"12{end}": encode_image(deep(photo, 12), end) for end in (".png", ".tif", ".ppm")},
        **{f"a.{kind}": saved(photo, kind, lossless=True) for kind in ("BMP", "WEBP", "GIF")},
    }
    planes = {"photometric": "rgb", "planarconfig": "separate"}
    refused = {
        "hole.jpg": (jpeg[:9000] + jpeg[12000:], "damaged"),
        "planar.tif": (tiff((deep(photo.transpose(2, 0, 1)), planes)), "pip install tifffile"),
        "a.jp2": (saved(photo, "JPEG2000"), "pip install imagecodecs"),
        "a.heic": (b"\0\0\0\x18ftypheic", 'pip install ".[heic]"'),
    }
    for name, data in (readable | {name: case[0] for name, case in refused.items()}).items():
        (tmp_path / name).write_bytes(data)
    code = """
import os, pickle
from magnet.io.images import InputError, read_image
found = {}
for name in os.listdir():
    try:
        found[name] = read_image(name)
    except InputError as error:
        found[name] = str(error)
open("found", "wb").write(pickle.dumps(found))
"""
    absent = ["simplejpeg", "tifffile", "imagecodecs", "pi_heif", "pydicom"]
    assert python_without(absent, code, cwd=tmp_path).stderr == ""
    found = pickle.loads((tmp_path / "found").read_bytes())
    for name, data in readable.items():
        assert_array_equal(found[name], decode_image(data), name)
    for name, (_, words) in refused.items():
        assert words in found[name]
