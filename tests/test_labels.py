"""Labels and their folders, as people keep them."""

import cv2
import numpy as np
import pytest
from helpers import dice, magnet, report, saved
from numpy.testing import assert_array_equal
from PIL import Image

from magnet import InputError
from magnet.io.datasets import open_dataset, photographs_in
from magnet.io.images import write_image
from magnet.io.labels import read_label
from magnet.training.splitting import split_by_subject


@pytest.fixture(scope="module")
def classes(eye_mask):
    """Model-labelled vessels: 1 on the left, 2 on the right, and 3 in a narrow band between."""
    columns = np.arange(eye_mask.shape[1])
    return (eye_mask * np.select([columns < 300, columns < 320], [1, 3], 2)).astype(np.uint8)


def with_palette(classes):
    picture = Image.fromarray(classes)
    picture.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0, 0, 0, 255])
    return picture


def coloured(*colours):
    return lambda classes: np.uint8(colours)[classes]


DRAWINGS = {
    "class numbers": lambda classes: classes,
    "16-bit class numbers": lambda classes: classes.astype(np.uint16),
    "16-bit white": lambda classes: (classes > 0) * np.uint16(65535),
    "background numbered 1": lambda classes: classes + 1,
    "greys": coloured(0, 85, 170, 255),
    "a rare faint class": coloured(0, 255, 150, 30),
    "palette": with_palette,
    "black on white": coloured(255, 0, 0, 0),
    "black on white, 1 bit": lambda classes: classes == 0,
    "colours on black": coloured((0, 0, 0), (255, 0, 0), (0, 0, 255), (0, 255, 0)),
    "colours on white": coloured((255, 255, 255), (255, 0, 0), (0, 0, 255), (0, 255, 0)),
    "a plot's colours": coloured((68, 1, 84), (49, 104, 142), (53, 183, 121), (253, 231, 37)),
    "black on a clear layer": coloured((0, 0, 0, 0), *[(0, 0, 0, 255)] * 3),
}


@pytest.mark.parametrize("name", DRAWINGS)
def test_every_class_is_vessel(tmp_path, classes, name):
    (tmp_path / "a.png").write_bytes(saved(DRAWINGS[name](classes), "PNG"))
    assert_array_equal(read_label(tmp_path / "a.png"), classes > 0)


@pytest.mark.parametrize("levels", [(0, 255, 255, 255), (255, 0, 0, 0), (0, 110, 255, 255)])
def test_and_so_in_a_jpeg(tmp_path, classes, levels):
    (tmp_path / "a.jpg").write_bytes(saved(coloured(*levels)(classes), "JPEG", quality=90))
    assert dice(read_label(tmp_path / "a.jpg"), classes > 0) > 0.99


@pytest.mark.parametrize("side", [353, 500])
def test_soft_edges_are_no_class(tmp_path, eye_mask, side):
    soft = cv2.resize(eye_mask * np.uint8(255), (side, side), interpolation=cv2.INTER_AREA)
    write_image(tmp_path / "a.png", soft)
    assert dice(read_label(tmp_path / "a.png"), soft > 127) > 0.98


def test_a_field_of_view_is_refused_as_a_label(tmp_path, eye, eye_mask):
    field = eye[..., 0] > 20
    for drawing in (field, field & ~eye_mask, np.where(field, eye_mask, 255).astype(np.uint8)):
        write_image(tmp_path / "a.png", drawing)
        with pytest.raises(InputError, match=r"a\.png: .*no vessel label"):
            read_label(tmp_path / "a.png")


def lay_out(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(b"\xff\xd8")
    return root


def pairs(root):
    return {
        sample.image.relative_to(root).as_posix(): sample.label.relative_to(root).as_posix()
        for sample in open_dataset(root).samples
    }


@pytest.mark.parametrize(
    "expected",
    [
        {"images/x.jpg": "masks/x.png"},
        {"Images/x.JFIF": "Ground_Truth/X.PNG"},
        {"IMG/x.heic": "GT/x_mask.png", "IMG/IM0001": "GT/IM0001-gt.tif"},
        {"photos/x.jpg": "Ground Truth/x_manual1.gif"},
        {"images/21_training.tif": "manual/21_manual1.gif"},
        {"images/image_1.jpg": "annotations/mask_1.png"},
        {"images/x.jpg": "labels/x.jpg.mask.png"},
        {"images/a/x.jpg": "labels/a/x.png", "images/b/x.jpg": "labels/b/x_mask.png"},
        {"images/a/x.jpg": "labels/x.png", "images/y.jpg": "labels/y.png"},
        {"one/images/x.jpg": "one/masks/x.png", "two/images/x.jpg": "two/masks/x.png"},
        {"x.jpg": "x_mask.png", "sub/y.jpg": "sub/y_label.png"},
    ],
    ids=lambda expected: next(iter(expected.values())),
)
def test_layouts(tmp_path, expected):
    lay_out(tmp_path, *expected, *expected.values())
    (tmp_path / next(iter(expected))).with_name("notes.txt").write_text("no picture")
    assert pairs(tmp_path) == expected
    assert open_dataset(tmp_path).unused == ()


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["images/x.jpg", "images/sub/y.jfif", "masks/x.png"], r"y\.jfif has no label"),
        (["images/a/x.jpg", "images/b/x.jpg", "masks/x.png"], r"x\.jpg has no label of its own"),
        (["images/x.jpg", "masks/x_gt.png", "masks/x_mask.png"], "needs one label"),
        (["images/x.jpg", "gt/x.png", "manual/x.png"], "has both gt/ and manual/"),
        (["x.jpg", "x_mask.png", "y.jpg"], r"y\.jpg has no label"),
    ],
)
def test_what_is_missing_or_ambiguous_is_named(tmp_path, names, message):
    with pytest.raises(InputError, match=message):
        open_dataset(lay_out(tmp_path, *names))


def test_a_folder_without_labels_may_name_its_subfolders_freely(tmp_path):
    lay_out(tmp_path, "originals/a.jpg", "photos/b.jpg")
    assert [path.name for path in photographs_in(tmp_path, "all")] == ["a.jpg", "b.jpg"]


@pytest.mark.parametrize("form", ["{split}/{role}/{name}", "{role}/{split}/{name}"])
def test_a_users_own_split_is_kept(tmp_path, form):
    parts = {"Train": "ab", "val": "c", "test": "d"}
    for split, stems in parts.items():
        for role in ("images", "masks"):
            lay_out(
                tmp_path, *(form.format(split=split, role=role, name=f"{s}.png") for s in stems)
            )
    dataset = open_dataset(tmp_path)
    found = [*split_by_subject([dataset], 0), dataset.part(dataset.scored_split)]
    assert ["".join(sample.image.stem for sample in part) for part in found] == [*parts.values()]
    assert [path.stem for path in photographs_in(tmp_path, "train")] == ["a", "b"]


@pytest.mark.parametrize("form", ["{who}/{eye}.png", "{eye}/{who}.png", "{who}/{who}_{eye}.png"])
def test_both_eyes_are_one_subject_in_subfolders_too(tmp_path, form):
    names = [form.format(who=who, eye=eye) for who in ("ann", "bob") for eye in ("left", "right")]
    lay_out(tmp_path, *(f"{role}/{name}" for name in names for role in ("images", "labels")))
    subjects = {(s.subject, "ann" in s.name) for s in open_dataset(tmp_path).samples}
    assert len(subjects) == len(dict(subjects)) == 2


def test_eval_scores_classes_alike_and_names_the_pictures_it_leaves(tmp_path, eye, classes):
    write_image(tmp_path / "set" / "images" / "a.png", eye)
    write_image(tmp_path / "set" / "labels" / "a.png", classes)
    lay_out(tmp_path / "set", "masks/a.png", "test/images/b.jpg", "test/images/c.jpg")
    output = magnet("eval", tmp_path / "set", "-o", tmp_path / "out", "--model", "fast")
    assert report(tmp_path / "out")["dice"] == 1
    assert "b.jpg and 1 more in" in output and f"a.png in {tmp_path / 'set' / 'masks'}" in output
