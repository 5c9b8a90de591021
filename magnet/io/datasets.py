"""Labelled photographs, in the public sets' layouts or a user's own."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np

from magnet.errors import InputError
from magnet.io.images import StrPath, read_image
from magnet.io.labels import read_fov_mask, read_label
from magnet.io.listing import is_output, list_images
from magnet.io.pairing import SPLITS, Pair, find_pairs, split_named
from magnet.io.public_sets import SAME_EYE, companion, recognise

Item = TypeVar("Item")

_EYE = "l|r|left|right|od|os"
_CLOSING_EYE = re.compile(rf"(?i)(^|[ _.-]|(?<=\d))({_EYE})([ _.-]\d+)?$")


@dataclass(frozen=True)
class Sample:
    image: Path
    label: Path
    name: str  # the photograph's, with as much of its path as tells it from the others
    subject: str  # photographs of one subject stay on one side of a validation split
    split: str | None  # "train", "validation" or "test"; None in a set without a split
    second_label: Path | None = None  # by a second observer
    fov_mask: Path | None = None

    def load(self) -> tuple[np.ndarray, np.ndarray]:
        """The RGB photograph and its boolean label."""
        photograph = read_image(self.image)
        return photograph, self._fit(read_label(self.label), self.label, photograph.shape)

    def load_second_label(self, shape: tuple[int, ...]) -> np.ndarray | None:
        path = self.second_label
        return self._fit(read_label(path), path, shape) if path else None

    def load_fov(self, shape: tuple[int, ...]) -> np.ndarray | None:
        path = self.fov_mask
        return self._fit(read_fov_mask(path), path, shape) if path else None

    def _fit(self, drawing: np.ndarray, path: Path, shape: tuple[int, ...]) -> np.ndarray:
        """At the photograph's size, which some sets miss by a pixel."""
        (rows, columns), (height, width) = drawing.shape, shape[:2]
        if max(abs(rows - height), abs(columns - width)) > 1:
            raise InputError(f"{path} is {columns}x{rows}, but {self.image} is {width}x{height}")
        fitted = cv2.resize(
            drawing.view(np.uint8), (width, height), interpolation=cv2.INTER_NEAREST
        )
        return fitted.view(bool)


@dataclass(frozen=True)
class Dataset:
    name: str
    samples: tuple[Sample, ...]
    unused: tuple[Path, ...] = ()  # pictures in its folder that no sample has

    @property
    def scored_split(self) -> str:
        """The part to score by default."""
        present = {sample.split for sample in self.samples}
        return next((split for split in ("test", "validation") if split in present), "all")

    def part(self, split: str) -> list[Sample]:
        """One of `SPLITS`, or `all`. Photographs outside any split count as `train`."""
        chosen = [s for s in self.samples if split in ("all", s.split or "train")]
        if not chosen:
            raise InputError(f"{self.name} has no {split} photographs; try --split all")
        return chosen


def find_dataset(folder: StrPath) -> Dataset | None:
    """The labelled set in `folder`, or None where it holds no photograph with a label."""
    root = Path(folder)
    pictures = list_images(root) if root.is_dir() else []
    pairs = find_pairs(root, pictures)
    if not pairs:
        return None
    name_counts = Counter(pair.image.name for pair in pairs)
    samples = [_sample(root, pair, name_counts[pair.image.name] == 1) for pair in pairs]
    samples.sort(key=lambda sample: _folder_order(root, sample.image))
    used = {path for s in samples for path in (s.image, s.label, s.second_label, s.fov_mask)}
    unused = [path for path in pictures if path not in used and not is_output(path.name)]
    public_names = {known.name for known in map(recognise, pairs) if known}
    name = public_names.pop() if len(public_names) == 1 else root.resolve().name
    return Dataset(name, tuple(samples), tuple(unused))


def open_dataset(folder: StrPath) -> Dataset:
    dataset = find_dataset(folder)
    if dataset is None:
        raise InputError(
            f"{folder}: no labelled photographs found; expected images/ beside labels/, masks/ or "
            "ground_truth/, or x.jpg beside x_mask.png"
        )
    return dataset


def photographs_in(folder: Path, split: str) -> list[Path]:
    """A folder's images. Of a labelled set, only the photographs of `split`, and never labels."""
    if dataset := find_dataset(folder):
        return [sample.image for sample in dataset.part(split)]
    found = [path for path in list_images(folder) if not is_output(path.name)]
    if not found:
        raise InputError(f"{folder} holds no photographs")
    return found


def spread(items: Sequence[Item], most: int) -> list[Item]:
    """Up to `most` of the items, evenly spaced."""
    return [items[round(place)] for place in np.linspace(0, len(items) - 1, min(most, len(items)))]


def _sample(root: Path, pair: Pair, has_unique_name: bool) -> Sample:
    name = pair.image.name if has_unique_name else pair.image.relative_to(root).as_posix()
    subject = _subject(root, pair)
    split = _split_by_folder(root, pair.image)
    known = recognise(pair)
    if known is None:
        return Sample(pair.image, pair.label, name, subject, split)
    stem = pair.image.stem
    return Sample(
        pair.image,
        pair.label,
        name,
        SAME_EYE.get((known.name, stem), subject),
        split or known.split(stem),
        companion(pair, known.second_label),
        companion(pair, known.fov_mask),
    )


def _split_by_folder(root: Path, image: Path) -> str | None:
    return next(filter(None, map(split_named, image.relative_to(root).parent.parts)), None)


def _folder_order(root: Path, image: Path) -> int:
    return list(SPLITS).index(_split_by_folder(root, image) or "train")


def _subject(root: Path, pair: Pair) -> str:
    """Its path, less what names the split, the eye or the folder of all photographs."""
    above = pair.home.relative_to(root).parts
    below = pair.image.parent.relative_to(pair.home).parts[1:]
    folders = [
        name
        for name in (*above, *below)
        if not (split_named(name) or re.fullmatch(_EYE, name.lower()))
    ]
    return "/".join([*folders, _CLOSING_EYE.sub("", pair.image.stem)])
