"""The photographs that a benchmark runs on."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from magnet.datasets import find_dataset, photographs_in, spread
from magnet.images import read_image
from magnet.metrics import Overlap
from magnet.models import SAMPLE


@dataclass(frozen=True)
class Photographs:
    paths: list[Path]
    frames: list[np.ndarray]
    labels: list[np.ndarray] | None = None

    @classmethod
    def pick(cls, folder: Path | None, most: int) -> "Photographs":
        """Spread evenly over a folder, with labels if it is a labelled set; or the sample."""
        if folder and (dataset := find_dataset(folder)):
            samples = spread(dataset.samples, most)
            frames, labels = zip(*(sample.load() for sample in samples), strict=True)
            return cls([sample.image for sample in samples], list(frames), list(labels))
        paths = spread(photographs_in(folder, "all"), most) if folder else [SAMPLE]
        return cls(paths, [read_image(path) for path in paths])


def pooled_dice(masks: list[np.ndarray], others: list[np.ndarray]) -> float:
    return sum(map(Overlap.of, masks, others), Overlap()).dice
