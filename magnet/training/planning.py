"""Turns a user's options into a network, a recipe and the record of both."""

import math
import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from magnet.errors import UsageError
from magnet.io.datasets import Dataset
from magnet.io.images import StrPath, read_image
from magnet.io.pairing import split_named
from magnet.io.records import to_json
from magnet.model.spec import MAX_DIAMETER, MIN_DIAMETER, ModelSpec, Preprocessing
from magnet.model.training_record import Budget, Progress, TrainingRecord
from magnet.runtime.fov import find_fov
from magnet.training.checkpoints import Checkpoint
from magnet.training.learner import best_precision
from magnet.training.material import Weighted, gather
from magnet.training.options import Options
from magnet.training.processes import Team
from magnet.training.recipes import PAPER_EPOCHS, PAPER_PATCHES, RECIPES, Recipe
from magnet.training.teaching import Example, Teacher

_FINE_TUNING_RATE = 0.2  # of the recipe's
_FINE_TUNING_CUT = 40  # a whole run would learn a few photographs by heart


@dataclass(frozen=True)
class Plan:
    recipe: Recipe  # with the user's batch and learning rate
    spec: ModelSpec
    record: TrainingRecord
    precision: str
    training: Weighted
    validation: Weighted


def make_plan(
    name: str,
    datasets: Sequence[Dataset],
    options: Options,
    origin: ModelSpec | None,
    team: Team,
    teacher: Teacher | None = None,
    on_note: Callable[[str], object] = lambda note: None,
) -> Plan:
    """`origin` is the spec of the weights to fine-tune."""
    recipe_name = options.recipe or _inherited_recipe(origin)
    recipe = RECIPES[recipe_name]
    set_names = tuple(dataset.name for dataset in datasets)
    material = gather(datasets, options, recipe.validates, teacher, on_note)

    usual_batch = recipe.sampling.batch_for(recipe.batch, set_names, team.on_gpu, team.size)
    batch = options.batch or usual_batch
    usual_rate = recipe.learning_rate * _FINE_TUNING_RATE if origin else recipe.learning_rate
    learning_rate = options.learning_rate or usual_rate
    precision = best_precision(team.device) if options.precision == "auto" else options.precision

    record = TrainingRecord(
        recipe=recipe_name,
        seed=options.seed,
        budget=_budget(options, recipe, batch * team.size),
        batch=batch * team.size,
        learning_rate=learning_rate,
        data=set_names,
        teacher=teacher.name if teacher else None,
        unlabelled=tuple(map(_folder_name, options.unlabelled)),
        shares=tuple(options.shares),
        photographs=material.counts,
        started_from=origin.name if origin else None,
        precision=precision,
        progress=Progress(),
    )
    return Plan(
        recipe=replace(recipe, batch=batch, learning_rate=learning_rate),
        spec=_new_spec(name, options, recipe, origin, material.training),
        record=record,
        precision=precision,
        training=material.training,
        validation=material.validation,
    )


def resume_plan(plan: Plan, checkpoint: Checkpoint, options: Options, team: Team) -> Plan:
    """The checkpoint decides the network and every default, which recipes may since change."""
    started = replace(
        checkpoint.record,
        batch=checkpoint.record.batch or plan.record.batch,
        learning_rate=checkpoint.record.learning_rate or plan.record.learning_rate,
        precision=plan.precision,
    )
    assert started.batch and started.learning_rate
    batch = options.batch or started.batch // team.size
    learning_rate = options.learning_rate or started.learning_rate
    takes_its_default = not options.has_budget and not started.budget.minutes
    asked = replace(
        plan.record,
        budget=started.budget if takes_its_default else plan.record.budget,
        batch=batch * team.size,
        learning_rate=learning_rate,
        progress=started.progress,
    )
    for name in vars(asked):
        _check_same(checkpoint, name, getattr(started, name), getattr(asked, name))
    if options.variant:
        _check_same(checkpoint, "variant", checkpoint.spec.network.variant, options.variant)
    if options.diameter:
        diameter = checkpoint.spec.preprocessing.diameter
        _check_same(checkpoint, "diameter", diameter, options.diameter)
    recipe = replace(plan.recipe, batch=batch, learning_rate=learning_rate)
    return replace(plan, recipe=recipe, spec=checkpoint.spec, record=started)


def _check_same(checkpoint: Checkpoint, name: str, started: object, asked: object) -> None:
    if started != asked:
        raise UsageError(
            f"{checkpoint.path} was started with {name} {to_json(started)}, not {to_json(asked)}; "
            "resume with the same arguments"
        )


def _inherited_recipe(origin: ModelSpec | None) -> str:
    """Fine-tuning must validate, to know whether it has helped."""
    name = origin.training.recipe if origin and origin.training else "base"
    return name if name in RECIPES and RECIPES[name].validates else "base"


def _folder_name(folder: StrPath) -> str:
    """With its parent's, where its own says only which part of a set it is."""
    path = Path(folder).resolve()
    return f"{path.parent.name}/{path.name}" if split_named(path.name) else path.name


def _budget(options: Options, recipe: Recipe, whole_batch: int) -> Budget:
    if options.has_budget:
        return Budget(options.minutes, options.steps)
    steps = recipe.steps or math.ceil(PAPER_EPOCHS * PAPER_PATCHES / whole_batch)
    if options.start_from is not None:
        steps //= _FINE_TUNING_CUT
    return Budget(minutes=None, steps=steps)


def _new_spec(
    name: str,
    options: Options,
    recipe: Recipe,
    origin: ModelSpec | None,
    training: Iterable[Example],
) -> ModelSpec:
    if origin:
        network = origin.network
        preprocessing = origin.preprocessing
    else:
        network = recipe.network_as(options.variant)
        preprocessing = Preprocessing(recipe.diameter or _own_diameter(training))
    if options.diameter:
        preprocessing = replace(preprocessing, diameter=options.diameter)
    return ModelSpec(name, network, preprocessing, licence=options.licence)


def _own_diameter(samples: Iterable[Example]) -> int:
    found = statistics.median(find_fov(read_image(sample.image)).diameter for sample in samples)
    return min(max(round(found), MIN_DIAMETER), MAX_DIAMETER)
