"""Distillation: a teacher's probabilities stand in for the labels that photographs lack."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from magnet.errors import InputError
from magnet.io.datasets import Sample, photographs_in, spread
from magnet.io.images import StrPath, read_image
from magnet.io.pairing import split_named
from magnet.runtime.segmenter import Segmenter

CERTAIN = 255  # the level of a target that is surely vessel
MOST_UNLABELLED = 1000  # from one folder; all are held in memory


class Teacher:
    """Sees each photograph once, and keeps its answers compressed."""

    def __init__(self, model: StrPath) -> None:
        # Any model runs on a CPU, and the GPUs' memory is left to the processes that train.
        self._segmenter = Segmenter(model, device="cpu")
        self.name = self._segmenter.spec.name
        self._centring = _centring_table(self._segmenter.spec.threshold)
        self._answers: dict[Path, np.ndarray] = {}

    def target(self, path: Path, photograph: np.ndarray) -> np.ndarray:
        """8-bit probabilities, which pass one half where the teacher's mask begins."""
        if path in self._answers:
            return np.asarray(cv2.imdecode(self._answers[path], cv2.IMREAD_GRAYSCALE))
        levels = self._centring[self._segmenter.segment(photograph).probability_levels()]
        _, self._answers[path] = cv2.imencode(".png", levels)
        return levels

    def close(self) -> None:
        self._segmenter.close()


@dataclass(frozen=True)
class Taught:
    """A photograph that a teacher labels."""

    image: Path
    teacher: Teacher

    def load(self) -> tuple[np.ndarray, np.ndarray]:
        """The RGB photograph and the teacher's mask."""
        photograph, target = load_with_target(self)
        return photograph, target > CERTAIN // 2


Example = Sample | Taught


def load_with_target(example: Example) -> tuple[np.ndarray, np.ndarray]:
    """The RGB photograph, and each pixel's chance of being vessel, from 0 to `CERTAIN`."""
    if isinstance(example, Taught):
        photograph = read_image(example.image)
        return photograph, example.teacher.target(example.image, photograph)
    photograph, label = example.load()
    return photograph, label * np.uint8(CERTAIN)


def find_unlabelled(
    folder: Path, barred: Collection[Path], on_note: Callable[[str], object]
) -> Sequence[Path]:
    """The folder's training photographs, less any whose resolved path is `barred`."""
    found = [
        path
        for path in photographs_in(folder, "train")
        if not _is_set_aside(path.relative_to(folder)) and path.resolve() not in barred
    ]
    if not found:
        raise InputError(
            f"{folder} has no photograph to train on: each is kept for validation or testing, "
            "or lies in an earlier --unlabelled folder"
        )
    if len(found) > MOST_UNLABELLED:
        on_note(f"of the {len(found)} photographs in {folder}, {MOST_UNLABELLED} are used")
    return spread(found, MOST_UNLABELLED)


def _is_set_aside(relative: Path) -> bool:
    splits = filter(None, map(split_named, relative.parent.parts))
    return next(splits, "train") != "train"


def _centring_table(threshold: float) -> np.ndarray:
    """Scales the odds of each 8-bit probability, so that `threshold` becomes one half."""
    probability = np.linspace(0, 1, CERTAIN + 1)
    vessel = probability / threshold
    background = (1 - probability) / (1 - threshold)
    return np.rint(CERTAIN * vessel / (vessel + background)).astype(np.uint8)
