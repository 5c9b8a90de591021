"""Spends a run's budget, one step at a time."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import replace

import torch

from magnet.errors import MagnetError
from magnet.model.spec import WINDOW_CELLS
from magnet.model.training_record import Progress
from magnet.training.learner import Learner
from magnet.training.patches import PatchSampler
from magnet.training.planning import Plan
from magnet.training.processes import Team
from magnet.training.recipes import PlainPatches, newest_share, piece_share
from magnet.training.sampling import Batch, CropSampler

_CURVE_POINTS = 200
_LEAST_LOSS_AVERAGING = 0.01
_MOST_SKIPPED_IN_A_ROW = 50


def take_steps(learner: Learner, plan: Plan, team: Team) -> Iterator[None]:
    """Learn until the budget is spent, pausing after each step. The plan's progress follows."""
    progress = plan.record.progress
    draw = batch_source(plan, team)
    started = time.monotonic() - progress.seconds
    batch = draw()
    skipped_in_a_row = 0
    while progress.done < 1:
        pieces = 1.0 if plan.record.started_from else piece_share(progress.steps)
        loss = learner.compute_gradients(batch, pieces)
        batch = draw()  # queued behind the gradients, so that a GPU has work while they are read
        if learner.apply_gradients(progress.steps + 1, progress.done):
            skipped_in_a_row = 0
            _count_step(progress, loss.item())
        else:
            skipped_in_a_row += 1
            progress.skipped += 1
        if skipped_in_a_row > _MOST_SKIPPED_IN_A_ROW:
            raise MagnetError(
                f"training diverged: {skipped_in_a_row} steps had non-finite gradients"
            )
        progress.seconds = team.agree(time.monotonic() - started)
        progress.done = plan.record.budget.share_spent(progress.steps, progress.seconds)
        yield


def batch_source(plan: Plan, team: Team) -> Callable[[], Batch]:
    """Batches that go on from the steps made so far."""
    seed = plan.record.seed
    steps = plan.record.progress.steps
    torch.manual_seed(hash((seed, steps, team.rank)))

    # Weights that are fine-tuned may have other cells than the recipe's network.
    cell = plan.spec.network.cell
    cells = max(WINDOW_CELLS, math.ceil(plan.recipe.crop / cell))
    recipe = replace(plan.recipe, crop=cells * cell)

    preprocessing = plan.spec.preprocessing
    if isinstance(recipe.sampling, PlainPatches):
        stride = recipe.batch * team.size
        start = steps * stride + team.rank * recipe.batch
        patches = PatchSampler(
            plan.training, recipe, preprocessing, team.device, seed, start, stride
        )
        return patches.batch
    crops = CropSampler(plan.training, recipe, preprocessing, team.device, (seed, steps, team.rank))
    return crops.batch


def _count_step(progress: Progress, loss: float) -> None:
    progress.steps += 1
    progress.loss += (loss - progress.loss) * newest_share(progress.steps, _LEAST_LOSS_AVERAGING)
    if progress.done * _CURVE_POINTS >= len(progress.losses):
        progress.losses += ((progress.steps, round(progress.loss, 4)),)
