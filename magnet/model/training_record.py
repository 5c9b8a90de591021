"""How a model was trained. It is stored in the spec of its weights and of its checkpoints."""

from dataclasses import dataclass

from magnet.io.records import Json, from_json, optional

Curve = tuple[tuple[int, float], ...]  # values by step


@dataclass(frozen=True)
class Budget:
    """A run ends at whichever of these comes first."""

    minutes: int | float | None
    steps: int | None

    def share_spent(self, steps: int, seconds: float) -> float:
        by_steps = steps / self.steps if self.steps else 0.0
        by_time = seconds / 60 / self.minutes if self.minutes else 0.0
        return max(by_steps, by_time)


@dataclass(frozen=True)
class PhotographCounts:
    """Counts and not names, since a user's file names can identify patients."""

    training: int  # with labels
    validation: int
    taught: int = optional(0)  # trained on with a teacher's probabilities


@dataclass
class Progress:
    """How far a run has come."""

    done: float = 0.0  # share of the budget
    steps: int = 0
    seconds: float = 0.0
    loss: float = 0.0  # moving average
    skipped: int = 0  # steps whose gradients were not finite
    validation_dice: float | None = None
    losses: Curve = optional(())  # only a checkpoint keeps these
    validations: Curve = ()


@dataclass(frozen=True, kw_only=True)
class TrainingRecord:
    recipe: str
    seed: int
    budget: Budget
    batch: int | None = optional()  # of all processes together; format 1 has none
    learning_rate: float | None = optional()  # nor this
    data: tuple[str, ...]  # the labelled sets' names; with none, validation is against the teacher
    teacher: str | None = optional()
    unlabelled: tuple[str, ...] = optional(())  # the folders' names
    shares: tuple[int | float, ...] = optional(())
    photographs: PhotographCounts
    started_from: str | None
    precision: str | None = optional()
    progress: Progress
    kept_starting_weights: bool = optional(False)

    @classmethod
    def from_dict(cls, stored: Json) -> "TrainingRecord":
        progress = {"skipped": 0, "validations": []} | stored["progress"]  # format 1 lacks these
        return from_json(cls, stored | {"progress": progress})
