"""Labelled photographs, in the public sets' own layouts or as `images/` beside `labels/`."""

import glob
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np

from magnet.errors import InputError
from magnet.images import StrPath, read_image
from magnet.listing import is_image, list_images

Item = TypeVar("Item")


@dataclass(frozen=True)
class Sample:
    image: Path
    label: Path
    subject: str  # photographs of one subject stay on one side of a validation split
    split: str | None  # "train" or "test"; None in a set that publishes no split
    second_label: Path | None = None  # by a second observer
    fov_mask: Path | None = None

    def load(self) -> tuple[np.ndarray, np.ndarray]:
        """The RGB photograph and its boolean label."""
        photograph = read_image(self.image)
        return photograph, self.read_drawing(self.label, photograph.shape)

    def read_drawing(self, path: Path, shape: tuple[int, ...]) -> np.ndarray:
        """A label or FOV mask as a boolean array, for a photograph of `shape`."""
        red, green, blue = cv2.split(read_image(path))
        grey, (height, width) = cv2.max(cv2.max(red, green), blue), shape[:2]
        if max(abs(grey.shape[0] - height), abs(grey.shape[1] - width)) > 1:
            raise InputError(
                f"{path} is {grey.shape[1]}x{grey.shape[0]}, but {self.image} is {width}x{height}"
            )
        grey = cv2.resize(grey, (width, height), interpolation=cv2.INTER_NEAREST)
        return grey > grey.max() // 2  # reads 0/1, 0/255 and JPEG labels alike


@dataclass(frozen=True)
class Dataset:
    name: str
    samples: tuple[Sample, ...]

    @property
    def has_split(self) -> bool:
        return self.samples[0].split is not None

    def part(self, split: str) -> list[Sample]:
        """The `train`, `test` or `all` photographs. All of an unsplit set count as `train`."""
        chosen = [s for s in self.samples if split in ("all", s.split or "train")]
        if not chosen:
            raise InputError(f"{self.name} has no {split} photographs; try --split all")
        return chosen


def _without_eye(stem: str) -> str:
    return re.sub(r"(?i)([ _.-]|(?<=\d))(l|r|left|right|od|os)([ _.-]\d+)?$", "", stem)


def _number(stem: str) -> int:
    return int(re.findall(r"\d+", stem)[0])


@dataclass(frozen=True)
class _Layout:
    name: str
    images: str
    labels: str
    stems: str = ".*"  # which files among the images are photographs
    label_stem: Callable[[str], str] = str
    split: Callable[[str], str | None] = lambda stem: None
    subject: Callable[[str], str] = str
    # Files that a copy may lack, as patterns of the stem and of its part before any "_".
    second_label: str | None = None
    fov_mask: str | None = None


def _fives(folder: str, split: str | None) -> _Layout:
    return _Layout(
        "FIVES",
        f"{folder}/Original",
        f"{folder}/Ground truth",
        split=lambda stem: split,
        subject=lambda stem: "22_A" if stem == "23_A" else stem,  # these two show one eye
    )


def _drive(folder: str, split: str) -> _Layout:
    return _Layout(
        "DRIVE",
        f"{folder}/images",
        f"{folder}/1st_manual",
        label_stem=lambda stem: f"{stem.split('_')[0]}_manual1",
        split=lambda stem: split,
        second_label=f"{folder}/2nd_manual/{{number}}_manual2.*",
        fov_mask=f"{folder}/mask/{{stem}}_mask.*",
    )


_STARE_FIRST_TEST = 162
_LAYOUTS = (
    _Layout("", "images", "labels", subject=_without_eye),
    _Layout(
        "CHASE_DB1",
        ".",
        ".",
        r"Image_\d\d[LR]",
        lambda stem: f"{stem}_1stHO",
        lambda stem: "train" if _number(stem) <= 10 else "test",
        _without_eye,
        second_label="{stem}_2ndHO.*",
    ),
    _Layout(
        "HRF",
        "images",
        "manual1",
        r"\d\d_(h|g|dr)",
        split=lambda stem: "train" if _number(stem) <= 5 else "test",
        fov_mask="mask/{stem}_mask.*",
    ),
    _Layout(
        "STARE",
        "images",
        "labels-ah",
        r"im\d{4}",
        lambda stem: f"{stem}.ah",
        lambda stem: "train" if _number(stem) < _STARE_FIRST_TEST else "test",
        second_label="labels-vk/{stem}.vk.*",
    ),
    _fives(".", None),
    _fives("train", "train"),
    _fives("test", "test"),
    _drive("training", "train"),
    _drive("test", "test"),
)


def find_dataset(folder: StrPath) -> Dataset | None:
    """The labelled set in `folder`, or None where it is in no known layout."""
    root = Path(folder)
    name, samples = None, []
    for layout in _LAYOUTS:
        if name in (None, layout.name) and (found := _read_layout(root, layout)):
            name = layout.name
            samples += found
    return Dataset(name or root.resolve().name, tuple(samples)) if samples else None


def open_dataset(folder: StrPath) -> Dataset:
    dataset = find_dataset(folder)
    if dataset is None:
        raise InputError(
            f"{folder}: no labelled photographs found; expected images/ beside labels/, or "
            "CHASE_DB1, DRIVE, FIVES, HRF or STARE in its own layout"
        )
    return dataset


def photographs_in(folder: Path, split: str) -> list[Path]:
    """A folder's images. Of a labelled set, only the photographs of `split`, and never labels."""
    dataset = find_dataset(folder)
    found = [sample.image for sample in dataset.part(split)] if dataset else list_images(folder)
    if not found:
        raise InputError(f"{folder} holds no photographs")
    return found


def spread(items: Sequence[Item], most: int) -> list[Item]:
    """Up to `most` of the items, evenly spaced."""
    return [items[round(place)] for place in np.linspace(0, len(items) - 1, min(most, len(items)))]


def _read_layout(root: Path, layout: _Layout) -> list[Sample]:
    images, labels = root / layout.images, root / layout.labels
    if not (images.is_dir() and labels.is_dir()):
        return []
    by_stem = defaultdict(list)
    for path in filter(is_image, sorted(labels.iterdir())):
        by_stem[path.stem].append(path)
    samples = []
    for image in filter(is_image, sorted(images.iterdir())):
        if not re.fullmatch(layout.stems, image.stem):
            continue
        wanted = layout.label_stem(image.stem)
        if len(by_stem[wanted]) != 1:
            raise InputError(
                f"{image} needs one label named {wanted}.* in {labels}; "
                f"found {len(by_stem[wanted])}"
            )
        stem = image.stem
        extras = (_find(root, pattern, stem) for pattern in (layout.second_label, layout.fov_mask))
        samples.append(
            Sample(image, by_stem[wanted][0], layout.subject(stem), layout.split(stem), *extras)
        )
    return samples


def _find(root: Path, pattern: str | None, stem: str) -> Path | None:
    if pattern is None:
        return None
    names = {"stem": glob.escape(stem), "number": glob.escape(stem.split("_")[0])}
    return min(filter(is_image, root.glob(pattern.format(**names))), default=None)
