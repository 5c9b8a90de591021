"""Copies a set's training part, with each label moved onto its photograph's vessels.

    python tools/align_labels.py RefinedIDRiD aligned/RefinedIDRiD --model base

A label that lies a pixel off teaches a network to draw thin vessels wide. Each is moved by the
whole pixels at which it best covers the model's probabilities. Test parts are never read.
"""

import shutil
from itertools import product
from pathlib import Path

import click
import cv2
import numpy as np

from magnet import Segmenter
from magnet.io.datasets import open_dataset

REACH = 3  # pixels, on each axis


def moved(label: np.ndarray, right: int, down: int) -> np.ndarray:
    height, width = label.shape
    top, left = REACH - down, REACH - right
    return np.pad(label, REACH)[top : top + height, left : left + width]


def best_move(label: np.ndarray, probability: np.ndarray) -> tuple[int, int]:
    """Pixels to the right and down."""
    moves = product(range(-REACH, REACH + 1), range(-REACH, REACH + 1))
    return max(moves, key=lambda move: probability[moved(label, *move)].sum())


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("copy", type=click.Path(path_type=Path))
@click.option("--model", default="base", help="The model that says where the vessels are.")
def main(data: Path, copy: Path, model: str) -> None:
    if copy.exists():
        raise click.UsageError(f"{copy} exists; choose a new folder")
    segmenter = Segmenter(model)
    for sample in open_dataset(data).part("train"):
        photograph, label = sample.load()
        right, down = best_move(label, segmenter.segment(photograph).probability)
        image_path = copy / sample.image.relative_to(data)
        label_path = copy / sample.label.relative_to(data).with_suffix(".png")
        image_path.parent.mkdir(parents=True, exist_ok=True)
        label_path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(sample.image, image_path)
        cv2.imwrite(str(label_path), moved(label, right, down) * np.uint8(255))
        click.echo(f"{sample.name}: {right} right, {down} down")


if __name__ == "__main__":
    main()
