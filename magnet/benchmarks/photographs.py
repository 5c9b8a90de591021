"""The photographs that a benchmark runs on."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from magnet.io.datasets import find_dataset, photographs_in, spread
from magnet.io.images import read_image
from magnet.model.finding import SAMPLE
from magnet.model.metrics import Overlap
from magnet.runtime.result import Result


@dataclass(frozen=True)
class Photographs:
    source: str  # for a reader: the folder or set, and its part
    paths: list[Path]
    frames: list[np.ndarray]
    labels: list[np.ndarray] | None = None

    @property
    def is_sample(self) -> bool:
        return self.paths == [SAMPLE]

    def dice_on_labels(self, results: list[Result]) -> float | None:
        if self.labels is None:
            return None
        return pooled_dice([result.mask for result in results], self.labels)

    @classmethod
    def pick(cls, folder: Path | None, most: int) -> "Photographs":
        """Spread evenly over a folder or a labelled set's test part; or the sample."""
        if folder is None:
            return cls("the sample", [SAMPLE], [read_image(SAMPLE)])
        if dataset := find_dataset(folder):
            split = dataset.scored_split
            samples = spread(dataset.part(split), most)
            frames, labels = zip(*(sample.load() for sample in samples), strict=True)
            paths = [sample.image for sample in samples]
            return cls(f"{dataset.name} ({split})", paths, list(frames), list(labels))
        paths = spread(photographs_in(folder, "all"), most)
        return cls(folder.resolve().name, paths, [read_image(path) for path in paths])


def pooled_dice(masks: list[np.ndarray], others: list[np.ndarray]) -> float:
    return sum(map(Overlap.of, masks, others), Overlap()).dice
