"""What a user may ask of a run."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from magnet.errors import UsageError
from magnet.io.images import StrPath
from magnet.model.spec import MAX_DIAMETER, MIN_DIAMETER, VARIANTS
from magnet.runtime.options import check_choice, check_whole_number
from magnet.training.recipes import RECIPES, PlainPatches

PRECISIONS = ("auto", "fp32", "bf16")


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
    shares: Sequence[float] = ()  # how much each set counts: the labelled, then the unlabelled
    teacher: StrPath | None = None
    unlabelled: Sequence[StrPath] = ()  # folders of photographs for the teacher to label

    def __post_init__(self) -> None:
        recipe = self.recipe or "base"
        check_choice("recipe", recipe, list(RECIPES))
        check_choice("variant", self.variant or "magnet", list(VARIANTS))
        check_choice("precision", self.precision, PRECISIONS)
        check_whole_number("diameter", self.diameter, MIN_DIAMETER, MAX_DIAMETER)
        if not all(0 < share < math.inf for share in self.shares):
            raise UsageError(f"each --share must be a number above 0, not {list(self.shares)}")
        if self.shares and isinstance(RECIPES[recipe].sampling, PlainPatches):
            raise UsageError("the paper's recipe draws evenly from photographs; drop --share")
        if self.unlabelled and self.teacher is None:
            raise UsageError("--unlabelled needs a model to label them; add --teacher base")
        if self.teacher is not None and isinstance(RECIPES[recipe].sampling, PlainPatches):
            raise UsageError("the paper's recipe learns from labels alone; drop --teacher")
        if self.variant and self.start_from:
            raise UsageError("--from keeps its model's architecture, so it takes no --variant")

    @property
    def has_budget(self) -> bool:
        return self.minutes is not None or self.steps is not None
