"""The training loop."""

import copy
import math
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import torch
from torch.optim.swa_utils import update_bn

from magnet.errors import MagnetError, UsageError
from magnet.io.datasets import open_dataset
from magnet.io.images import StrPath
from magnet.io.locks import alone_in
from magnet.model.finding import CHECKPOINT_FILE, WEIGHTS_FILE, find_model
from magnet.model.spec import WINDOW_CELLS, ModelSpec
from magnet.network.model import MAGNet
from magnet.network.weights import load_network, read_tensors, write_tensors
from magnet.runtime.options import check_device
from magnet.training import checkpoints
from magnet.training.checkpoints import Progress
from magnet.training.inspection import inspect_samples
from magnet.training.learner import Learner, best_precision
from magnet.training.patches import PatchSampler
from magnet.training.planning import Options, Plan, make_plan
from magnet.training.processes import Team, join_team
from magnet.training.sampling import Batch, CropSampler
from magnet.training.validation import Validator

_VALIDATIONS = 8  # in a long run; never more than one a checkpoint
_CURVE_POINTS = 200
_MOST_SKIPPED_IN_A_ROW = 50
_LAST_BATCHES = 16


def train(
    data: Sequence[StrPath],
    run: StrPath,
    options: Options,
    *,
    resume: bool = False,
    device: str = "auto",
    checkpoint_seconds: float = 60,
    on_step: Callable[[Progress], object] = lambda progress: None,
    on_note: Callable[[str], object] = lambda note: None,
) -> ModelSpec | None:
    """Train on the training parts of `data`, and write the weights into the folder `run`.

    Under torchrun, only the first process calls `on_step` and `on_note`, and returns the spec.
    """
    check_device(device)
    folder = Path(run)
    if len({Path(path).resolve() for path in data}) < len(data):
        # Its validation photographs would be trained on.
        raise UsageError("a data set is named twice; to draw more crops from it, use --share")
    with join_team(device) as team, alone_in(folder) if team.leads else nullcontext():
        if team.leads and not resume:
            _check_unused(folder)
        datasets = [open_dataset(path) for path in data]
        start, origin = None, None
        if options.start_from is not None:
            start, origin = load_network(find_model(options.start_from).require_weights())
        plan = make_plan(folder.resolve().name, datasets, options, origin, team)
        tensors: dict[str, torch.Tensor] = {}
        progress = Progress()
        if resume:
            tensors, stored, progress = checkpoints.load(folder)
            plan = _resumed(plan, stored, options, folder, team)
            if progress.done >= 1 and (folder / WEIGHTS_FILE).exists():
                return read_tensors(folder / WEIGHTS_FILE)[1] if team.leads else None
        if team.leads:
            inspect_samples(plan.training, plan.validation, on_note)
        torch.manual_seed(options.seed)
        network = copy.deepcopy(start) if start and not resume else MAGNet(plan.spec.network)
        precision = (
            best_precision(team.device) if options.precision == "auto" else options.precision
        )
        learner = Learner(network, plan.recipe, team, precision)
        for name, tensor in tensors.items():
            learner.state[name].copy_(tensor)
        validator = (
            Validator(plan.validation, [*plan.training], plan.spec)
            if plan.validation and team.leads
            else None
        )
        start_dice = None
        if validator and start and origin:
            start_dice = validator.dice(start.to(team.device), origin.threshold)
            if not resume:
                progress.validations.append((0, start_dice))
        spec = replace(plan.spec, training=plan.spec.training | {"precision": precision})

        def keep(validate: bool) -> ModelSpec:
            threshold = spec.threshold
            if validator and validate:
                threshold, progress.validation_dice = validator.best_threshold(learner.average)
                progress.validations.append((progress.steps, progress.validation_dice))
            checkpoints.save(folder, learner.state, spec, progress)
            record = spec.training | {"progress": progress.summary()}
            return replace(spec, threshold=threshold, training=record)

        saved, validated = progress.seconds, progress.done
        for _ in _steps(learner, plan, progress, team):
            if team.leads:
                if progress.done < 1 and progress.seconds - saved > checkpoint_seconds:
                    due = progress.done - validated > 1 / _VALIDATIONS
                    keep(validate=due)
                    saved, validated = progress.seconds, progress.done if due else validated
                on_step(progress)
        if not team.leads:
            return None
        if plan.recipe.as_published:
            # At a constant rate, batch norm's running statistics lag behind the weights, and Dice
            # would depend on the step at which the run stops.
            draw, count = _batches(plan, progress.steps, team), min(progress.steps, _LAST_BATCHES)
            update_bn((draw() for _ in range(count)), learner.average)
        best, final = learner.average, keep(validate=True)
        if start and origin and start_dice and start_dice > (progress.validation_dice or 0):
            record = final.training | {"kept_starting_weights": True}
            best, final = start, replace(final, threshold=origin.threshold, training=record)
        write_tensors(folder / WEIGHTS_FILE, best.state_dict(), final)
        return final


def _check_unused(folder: Path) -> None:
    if any(os.path.lexists(folder / name) for name in (CHECKPOINT_FILE, WEIGHTS_FILE)):
        raise UsageError(f"{folder} already holds a run; pass --resume, or choose another folder")
    if os.path.lexists(curves := folder / checkpoints.CURVES_FILE):
        raise UsageError(f"{curves} would be overwritten; move it, or choose another folder")


def _resumed(plan: Plan, stored: ModelSpec, options: Options, folder: Path, team: Team) -> Plan:
    """The checkpoint decides the network and every default, which recipes may since change."""
    started = plan.spec.training | stored.training
    recipe = replace(
        plan.recipe,
        batch=options.batch or started["batch"] // team.size,
        learning_rate=options.learning_rate or started["learning_rate"],
    )
    asked = plan.spec.training | {
        "batch": recipe.batch * team.size,
        "learning_rate": recipe.learning_rate,
    }
    if (
        options.minutes is None
        and options.steps is None
        and not stored.training["budget"]["minutes"]
    ):
        del asked["budget"]
    checkpoints.check_same(folder, stored.training, asked)
    chosen = {"variant": options.variant, "diameter": options.diameter}
    found = {"variant": stored.network.variant, "diameter": stored.preprocessing.diameter}
    checkpoints.check_same(folder, found, {key: value for key, value in chosen.items() if value})
    return replace(plan, recipe=recipe, spec=replace(stored, training=started))


def _batches(plan: Plan, steps: int, team: Team) -> Callable[[], Batch]:
    """The source of batches for a run that has made `steps` already."""
    seed, total, spec = plan.spec.training["seed"], plan.spec.training["batch"], plan.spec
    torch.manual_seed(hash((seed, steps, team.rank)))
    cells = max(WINDOW_CELLS, math.ceil(plan.recipe.crop / spec.network.cell))
    recipe = replace(plan.recipe, crop=cells * spec.network.cell)  # fine-tuning may mismatch them
    common = plan.training, recipe, spec.preprocessing, team.device
    if recipe.as_published:
        return PatchSampler(*common, seed, steps * total + team.rank * recipe.batch, total).batch
    return CropSampler(*common, (seed, steps, team.rank)).batch


def _steps(learner: Learner, plan: Plan, progress: Progress, team: Team) -> Iterator[None]:
    """Learn until the budget is spent, pausing after each step."""
    budget, draw = plan.spec.training["budget"], _batches(plan, progress.steps, team)
    started, batch, in_a_row = time.monotonic() - progress.seconds, draw(), 0
    while progress.done < 1:
        loss = learner.look(batch)
        batch = draw()  # queued behind the gradients, so that a GPU has work while they are read
        if learner.learn(progress.steps + 1, progress.done):
            progress.steps, in_a_row = progress.steps + 1, 0
            progress.loss += (loss.item() - progress.loss) * max(0.01, 10 / (progress.steps + 9))
            if progress.done * _CURVE_POINTS >= len(progress.losses):
                progress.losses.append((progress.steps, round(progress.loss, 4)))
        else:
            progress.skipped, in_a_row = progress.skipped + 1, in_a_row + 1
            if in_a_row > _MOST_SKIPPED_IN_A_ROW:
                raise MagnetError(f"training diverged: {in_a_row} steps had non-finite gradients")
        progress.seconds = team.agree(time.monotonic() - started)
        progress.done = max(
            progress.steps / (budget["steps"] or math.inf),
            progress.seconds / 60 / (budget["minutes"] or math.inf),
        )
        yield
