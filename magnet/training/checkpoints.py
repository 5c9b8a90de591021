"""What a run keeps on disk while it trains."""

import os
from dataclasses import dataclass
from pathlib import Path

from torch import Tensor

from magnet.errors import ModelError, UsageError
from magnet.files import write_whole
from magnet.model.finding import CHECKPOINT_FILE, WEIGHTS_FILE
from magnet.model.spec import ModelSpec
from magnet.model.training_record import Progress, TrainingRecord
from magnet.network.weights import read_tensors, write_tensors
from magnet.reports.plots import Series, line_chart, stack_charts

CURVES_FILE = "curves.svg"


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    tensors: dict[str, Tensor]
    spec: ModelSpec
    record: TrainingRecord


def check_unused(folder: Path) -> None:
    if any(os.path.lexists(folder / name) for name in (CHECKPOINT_FILE, WEIGHTS_FILE)):
        raise UsageError(f"{folder} already holds a run; pass --resume, or choose another folder")
    curves = folder / CURVES_FILE
    if os.path.lexists(curves):
        raise UsageError(f"{curves} would be overwritten; move it, or choose another folder")


def save(folder: Path, state: dict[str, Tensor], spec: ModelSpec, progress: Progress) -> None:
    write_tensors(folder / CHECKPOINT_FILE, state, spec)
    write_whole(folder / CURVES_FILE, _draw_curves(progress).encode())


def load(folder: Path) -> Checkpoint:
    path = folder / CHECKPOINT_FILE
    if not path.exists():
        raise UsageError(f"nothing to resume: {path} does not exist")
    tensors, spec = read_tensors(path)
    if spec.training is None:
        raise ModelError(f"{path} has no record of its progress")
    return Checkpoint(path, tensors, spec, spec.training)


def _draw_curves(progress: Progress) -> str:
    curves = [
        Series("training loss", progress.losses),
        Series("validation Dice", progress.validations),
    ]
    return stack_charts(
        [line_chart([curve], "step", curve.name) for curve in curves if curve.points]
    )
