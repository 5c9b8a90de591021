"""The steps of `magnet train`, in order."""

import copy
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from pathlib import Path

import torch
from torch.optim.swa_utils import update_bn

from magnet.errors import UsageError
from magnet.io.datasets import Dataset, open_dataset
from magnet.io.images import StrPath
from magnet.io.locks import alone_in
from magnet.model.finding import WEIGHTS_FILE, find_model
from magnet.model.spec import ModelSpec
from magnet.model.training_record import Progress
from magnet.network.model import build_network
from magnet.network.weights import load_network, read_tensors
from magnet.runtime.options import check_device
from magnet.training import checkpoints
from magnet.training.checkpoints import Checkpoint
from magnet.training.inspection import inspect_samples
from magnet.training.keeper import Keeper, Start
from magnet.training.learner import Learner
from magnet.training.options import Options
from magnet.training.planning import Plan, make_plan, resume_plan
from magnet.training.processes import Team, join_team
from magnet.training.stepping import batch_source, take_steps
from magnet.training.teaching import Teacher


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
    with (
        join_team(device) as team,
        alone_in(folder) if team.leads else nullcontext(),
        _open_teacher(options) as teacher,
    ):
        notify = on_note if team.leads else lambda note: None
        datasets = _open_datasets(data, options)
        if team.leads and not resume:
            checkpoints.check_unused(folder)
        start = _load_start(options, team)
        origin = start.spec if start else None
        plan = make_plan(folder.resolve().name, datasets, options, origin, team, teacher, notify)
        checkpoint = checkpoints.load(folder) if resume else None
        if checkpoint:
            plan = resume_plan(plan, checkpoint, options, team)

        progress = plan.record.progress
        if progress.done >= 1 and (folder / WEIGHTS_FILE).exists():
            return read_tensors(folder / WEIGHTS_FILE)[1] if team.leads else None
        if team.leads:
            inspect_samples(plan.training, plan.validation, on_note)

        learner = _make_learner(plan, start, checkpoint, team)
        keeper = Keeper(folder, plan, learner, start, checkpoint_seconds) if team.leads else None
        for _ in take_steps(learner, plan, team):
            if keeper:
                keeper.after_step()
                on_step(progress)
        if not keeper:
            return None
        _measure_statistics(learner, plan, team)
        return keeper.finish()


def _open_teacher(options: Options) -> AbstractContextManager[Teacher | None]:
    return nullcontext() if options.teacher is None else closing(Teacher(options.teacher))


def _open_datasets(data: Sequence[StrPath], options: Options) -> list[Dataset]:
    if not data and not options.unlabelled:
        raise UsageError("name a labelled set as DATA, or give --teacher and --unlabelled")
    for folders in (data, options.unlabelled):
        if len({Path(path).resolve() for path in folders}) < len(folders):
            # Its validation photographs would be trained on.
            raise UsageError("a data set is named twice; to draw more crops from it, use --share")
    return [open_dataset(path) for path in data]


def _load_start(options: Options, team: Team) -> Start | None:
    if options.start_from is None:
        return None
    network, spec = load_network(find_model(options.start_from).require_weights())
    return Start(network.to(team.device), spec)


def _make_learner(
    plan: Plan, start: Start | None, checkpoint: Checkpoint | None, team: Team
) -> Learner:
    torch.manual_seed(plan.record.seed)
    if start and not checkpoint:
        network = copy.deepcopy(start.network)
    else:
        network = build_network(plan.spec.network)
    learner = Learner(network, plan.recipe, team, plan.precision)
    if checkpoint:
        learner.restore(checkpoint.tensors, plan.record.progress.steps)
    return learner


def _measure_statistics(learner: Learner, plan: Plan, team: Team) -> None:
    """Batch norm's, afresh for the last weights, if the recipe asks for that."""
    count = min(plan.recipe.method.statistics_batches, plan.record.progress.steps)
    if count:
        draw = batch_source(plan, team)
        update_bn((draw().images for _ in range(count)), learner.average)
