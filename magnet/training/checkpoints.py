"""What a run keeps on disk while it trains."""

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from torch import Tensor

from magnet.errors import ModelError, UsageError
from magnet.files import write_whole
from magnet.model.finding import CHECKPOINT_FILE
from magnet.model.spec import ModelSpec
from magnet.network.weights import read_tensors, write_tensors
from magnet.reports.plots import Series, line_chart, stack_charts

CURVES_FILE = "curves.svg"


@dataclass
class Progress:
    """How far a run has come."""

    done: float = 0.0  # share of the budget
    steps: int = 0
    seconds: float = 0.0
    loss: float = 0.0  # moving average
    skipped: int = 0  # steps whose gradients were not finite
    validation_dice: float | None = None
    losses: list[tuple[int, float]] = field(default_factory=list)  # by step
    validations: list[tuple[int, float]] = field(default_factory=list)

    def summary(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if key != "losses"}


def save(folder: Path, state: dict[str, Tensor], spec: ModelSpec, progress: Progress) -> None:
    training = spec.training | {"progress": asdict(progress)}
    write_tensors(folder / CHECKPOINT_FILE, state, replace(spec, training=training))
    curves = {"training loss": progress.losses, "validation Dice": progress.validations}
    charts = [
        line_chart([Series(name, curves[name])], "step", name) for name in curves if curves[name]
    ]
    write_whole(folder / CURVES_FILE, stack_charts(charts).encode())


def load(folder: Path) -> tuple[dict[str, Tensor], ModelSpec, Progress]:
    path = folder / CHECKPOINT_FILE
    if not path.exists():
        raise UsageError(f"nothing to resume: {path} does not exist")
    tensors, spec = read_tensors(path)
    try:
        return tensors, spec, Progress(**spec.training["progress"])
    except (KeyError, TypeError) as error:
        raise ModelError(f"{path} has no record of its progress") from error


def check_same(folder: Path, started: dict[str, Any], asked: dict[str, Any]) -> None:
    for key, value in asked.items():
        if started.get(key, value) != value:
            raise UsageError(
                f"{folder / CHECKPOINT_FILE} was started with {key} {started[key]}, not {value}; "
                "resume with the same arguments"
            )
