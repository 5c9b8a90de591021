"""The work of a run's first process alone: validating, and writing checkpoints and weights."""

from dataclasses import dataclass, replace
from pathlib import Path

from torch import nn

from magnet.io.datasets import Sample
from magnet.model.finding import WEIGHTS_FILE
from magnet.model.spec import ModelSpec
from magnet.network.weights import write_tensors
from magnet.training import checkpoints
from magnet.training.learner import Learner
from magnet.training.planning import Plan
from magnet.training.teaching import Taught
from magnet.training.validation import Validator

_VALIDATIONS = 8  # in a long run; never more than one a checkpoint


@dataclass(frozen=True)
class Start:
    """The weights that a run fine-tunes."""

    network: nn.Module
    spec: ModelSpec


class Keeper:
    def __init__(
        self, folder: Path, plan: Plan, learner: Learner, start: Start | None, interval: float
    ) -> None:
        """`interval` is the seconds between checkpoints."""
        self._folder = folder
        self._plan = plan
        self._learner = learner
        self._start = start
        self._interval = interval
        self._progress = plan.record.progress
        self._saved_at = self._progress.seconds
        self._validated_at = self._progress.done
        self._threshold = plan.spec.threshold

        self._validator = None
        self._start_dice = 0.0
        if plan.validation:
            # Where there are labels, they alone choose the threshold.
            kind = Sample if plan.record.data else Taught
            voters = [example for example in plan.training if isinstance(example, kind)]
            self._validator = Validator(plan.validation, voters, plan.spec)
        if self._validator and start:
            self._start_dice = self._validator.dice(start.network, start.spec.threshold)
            self._progress.validations = self._progress.validations or ((0, self._start_dice),)

    def after_step(self) -> None:
        progress = self._progress
        if progress.done >= 1 or progress.seconds - self._saved_at <= self._interval:
            return
        if progress.done - self._validated_at > 1 / _VALIDATIONS:
            self._validate()
        self._save_checkpoint()

    def finish(self) -> ModelSpec:
        """Write the weights, which are those of the start if they validate better."""
        self._validate()
        self._save_checkpoint()
        record = replace(self._plan.record, progress=replace(self._progress, losses=()))
        network, threshold = self._learner.average, self._threshold
        if self._start and self._start_dice > (self._progress.validation_dice or 0):
            record = replace(record, kept_starting_weights=True)
            network, threshold = self._start.network, self._start.spec.threshold
        spec = replace(self._plan.spec, threshold=threshold, training=record)
        write_tensors(self._folder / WEIGHTS_FILE, network.state_dict(), spec)
        return spec

    def _validate(self) -> None:
        self._validated_at = self._progress.done
        if self._validator:
            self._threshold, dice = self._validator.best_threshold(self._learner.average)
            self._progress.validation_dice = dice
            self._progress.validations += ((self._progress.steps, dice),)

    def _save_checkpoint(self) -> None:
        self._saved_at = self._progress.seconds
        spec = replace(self._plan.spec, training=self._plan.record)
        checkpoints.save(self._folder, self._learner.state(), spec, self._progress)
