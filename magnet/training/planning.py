"""Turns a user's options into a network, a recipe and the record of both."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from magnet.errors import UsageError
from magnet.io.datasets import Dataset, Sample
from magnet.io.images import StrPath, read_image
from magnet.model.spec import MAX_DIAMETER, MIN_DIAMETER, VARIANTS, ModelSpec, Preprocessing
from magnet.runtime.fov import find_fov
from magnet.runtime.options import check_choice, whole_number
from magnet.training.processes import Team
from magnet.training.recipes import PAPER_BATCHES, PAPER_EPOCHS, PAPER_PATCHES, RECIPES, Recipe
from magnet.training.splitting import split_by_subject

_FINE_TUNING = 0.2  # share of the learning rate that trained weights start from
_FINE_TUNING_CUT = 40  # a whole run would learn a few photographs by heart
_GPU_BATCHES = 16  # a CPU's batch would leave a GPU idle


@dataclass(frozen=True)
class Options:
    """None means the recipe's own. A run ends after `minutes` or `steps`, whichever is first."""

    recipe: str | None = None  # by default "base", or the one that `start_from` was trained with
    variant: str | None = None
    minutes: float | None = None
    steps: int | None = None
    batch: int | None = None
    learning_rate: float | None = None
    diameter: int | None = None
    start_from: StrPath | None = None
    precision: str = "auto"
    seed: int = 0
    licence: str = "unspecified"
    shares: Sequence[float] = ()  # how much each data set counts; by default as its size

    def __post_init__(self) -> None:
        check_choice("recipe", self.recipe or "base", list(RECIPES))
        check_choice("variant", self.variant or "magnet", list(VARIANTS))
        check_choice("precision", self.precision, ("auto", "fp32", "bf16"))
        whole_number("diameter", self.diameter, 0, MIN_DIAMETER, MAX_DIAMETER)
        if not all(0 < share < math.inf for share in self.shares):
            raise UsageError(f"each --share must be a number above 0, not {list(self.shares)}")
        if self.shares and self.recipe == "paper":
            raise UsageError("the paper's recipe draws evenly from photographs; drop --share")
        if self.variant and self.start_from:
            raise UsageError("--from keeps its model's architecture, so it takes no --variant")


@dataclass(frozen=True)
class Plan:
    recipe: Recipe
    spec: ModelSpec  # its `training` holds the record
    training: dict[Sample, float]  # each with its weight, which is 1 without shares
    validation: dict[Sample, float]


def make_plan(
    name: str, datasets: Sequence[Dataset], options: Options, origin: ModelSpec | None, team: Team
) -> Plan:
    """`origin` is the spec of the weights to fine-tune."""
    inherited = origin.training.get("recipe") if origin else None
    label = options.recipe or (inherited if inherited in ("base", "fast") else "base")
    recipe = RECIPES[label]
    validation: list[Sample] = []
    if recipe.as_published:
        training = [sample for dataset in datasets for sample in dataset.part("train")]
        batch = max(1, paper_batch(datasets) // team.size)
    else:
        training, validation = split_by_subject(datasets, options.seed)
        batch = recipe.batch * (_GPU_BATCHES if team.device.type == "cuda" else 1)
    batch = options.batch or batch
    steps = options.steps
    if steps is None and options.minutes is None:
        steps = recipe.steps or math.ceil(PAPER_EPOCHS * PAPER_PATCHES / (batch * team.size))
        steps = steps // _FINE_TUNING_CUT if origin else steps
    rate = options.learning_rate or recipe.learning_rate * (_FINE_TUNING if origin else 1)
    if origin:
        network, preprocessing = origin.network, origin.preprocessing
    else:
        network = replace(recipe.network, variant=options.variant or "magnet")
        preprocessing = Preprocessing(recipe.diameter or _own_diameter(training))
    record: dict[str, Any] = {
        "recipe": label,
        "seed": options.seed,
        "budget": {"minutes": options.minutes, "steps": steps},
        "batch": batch * team.size,
        "learning_rate": rate,
        # Counts and not names: a user's file names can identify patients.
        "data": [dataset.name for dataset in datasets],
        "shares": list(options.shares),
        "photographs": {"training": len(training), "validation": len(validation)},
        "started_from": origin.name if origin else None,
    }
    preprocessing = replace(preprocessing, diameter=options.diameter or preprocessing.diameter)
    spec = ModelSpec(name, network, preprocessing, licence=options.licence, training=record)
    recipe = replace(recipe, batch=batch, learning_rate=rate)
    return Plan(
        recipe,
        spec,
        *(_weighted(datasets, part, options.shares) for part in (training, validation)),
    )


def paper_batch(datasets: Sequence[Dataset]) -> int:
    return min(PAPER_BATCHES.get(dataset.name, RECIPES["paper"].batch) for dataset in datasets)


def _weighted(
    datasets: Sequence[Dataset], samples: Sequence[Sample], shares: Sequence[float]
) -> dict[Sample, float]:
    if not shares:
        return dict.fromkeys(samples, 1.0)
    if len(shares) != len(datasets):
        raise UsageError(f"give one --share for each of the {len(datasets)} data sets, or none")
    chosen = set(samples)
    parts = ([sample for sample in dataset.samples if sample in chosen] for dataset in datasets)
    return {
        sample: share / sum(shares) * len(samples) / len(part)
        for part, share in zip(parts, shares, strict=True)
        for sample in part
    }


def _own_diameter(samples: Sequence[Sample]) -> int:
    found = statistics.median(find_fov(read_image(sample.image)).diameter for sample in samples)
    return min(max(round(found), MIN_DIAMETER), MAX_DIAMETER)
