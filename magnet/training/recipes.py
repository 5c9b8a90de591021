"""Named training settings. The shipped models come from the recipes of the same names."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from magnet.model.spec import STUDENT, NetworkConfig

PAPER_PATCHES = 104_800
PAPER_EPOCHS = 100
_PAPER_BATCHES = {"STARE": 64}  # other sets take the recipe's
_GPU_BATCHES = 16  # a CPU's batch would leave a GPU idle

# The student has too few levels to lend its widths to the paper's networks.
_STRIDED_MAGNET = NetworkConfig((24, 32, 48, 64), stem_stride=4, head_width=8, drop_rate=0.0)

_WARM_UP_STEPS = 30
_FALLING_SHARE = 0.7  # of the budget
_LAST_RATE = 0.01  # of the full learning rate
_LEAST_AVERAGING = 0.004
_STEPS_BEFORE_PIECES = 1000
_STEPS_TO_FULL_PIECES = 2000  # after those


@dataclass(frozen=True)
class AugmentedCrops:
    """Crops of turned, scaled and recoloured views, with photographs held out for validation."""

    scales: tuple[float, float] = (0.8, 1.25)  # of the working diameter
    untouched: float = 0.0  # share of the views that keep their camera's own look and scale

    def batch_for(self, batch: int, sets: Sequence[str], on_gpu: bool, processes: int) -> int:
        return batch * _GPU_BATCHES if on_gpu else batch


@dataclass(frozen=True)
class PlainPatches:
    """The paper's one draw of patches, from the whole training part."""

    def batch_for(self, batch: int, sets: Sequence[str], on_gpu: bool, processes: int) -> int:
        """The processes share the paper's batch, on any device."""
        published = min(_PAPER_BATCHES.get(name, batch) for name in sets)
        return max(1, published // processes)


def warm_up_hold_and_fall(step: int, done: float) -> float:
    warming = step / _WARM_UP_STEPS
    falling = max(_LAST_RATE, (1 - done) / _FALLING_SHARE)
    return min(warming, 1.0, falling)


def newest_share(step: int, least: float = _LEAST_AVERAGING) -> float:
    """What `step` adds to a moving average: all at first, and about a tenth of the run later."""
    return max(least, 10 / (step + 9))


def piece_share(step: int) -> float:
    """How much of its cost a piece has at `step`, in a run from random weights.

    Early masks are noise, whose countless pieces would drown all else that there is to learn.
    """
    return min(max(step - _STEPS_BEFORE_PIECES, 0) / _STEPS_TO_FULL_PIECES, 1.0)


@dataclass(frozen=True)
class Method:
    """How a batch becomes new weights."""

    dice_weight: float  # of the Dice loss, beside cross-entropy
    piece_cost: float  # a speck or a gap costs as much as this many wrong working pixels
    gradient_limit: float  # on the norm of all gradients
    uses_muon: bool  # for wide convolutions
    weight_decay: float
    square_memory: float  # Adam's second beta
    rate_share: Callable[[int, float], float]  # by step and share of the budget spent
    averaging: Callable[[int], float]  # the newest weights' share in those that are kept, by step
    statistics_batches: int  # on which batch norm is measured afresh at the end


TUNED = Method(
    dice_weight=0.5,
    piece_cost=15.0,
    gradient_limit=1.0,
    uses_muon=True,
    weight_decay=0.05,
    square_memory=0.99,
    rate_share=warm_up_hold_and_fall,
    averaging=newest_share,
    statistics_batches=0,
)
PUBLISHED = Method(
    dice_weight=0.0,
    piece_cost=0.0,
    gradient_limit=math.inf,
    uses_muon=False,
    weight_decay=0.0,
    square_memory=0.999,
    rate_share=lambda step, done: 1.0,
    averaging=lambda step: 1.0,
    # At a constant rate the running statistics lag behind the weights, and Dice would depend on
    # the step at which the run stops.
    statistics_batches=16,
)


@dataclass(frozen=True, kw_only=True)
class Recipe:
    network: NetworkConfig
    diameter: int | None  # None: that of the training photographs themselves
    sampling: AugmentedCrops | PlainPatches
    crop: int
    batch: int  # in each process
    steps: int | None  # None: the paper's epochs
    learning_rate: float
    method: Method = TUNED
    validates: bool = True  # or else it trains on every photograph, and keeps a fixed threshold

    def network_as(self, variant: str | None) -> NetworkConfig:
        """One of the paper's networks in place of its own."""
        if variant is None:
            return self.network
        shape = _STRIDED_MAGNET if self.network.is_student else self.network
        return replace(shape, variant=variant)


RECIPES = {
    "base": Recipe(
        network=NetworkConfig(),
        diameter=704,
        sampling=AugmentedCrops(untouched=0.55),
        crop=144,
        batch=4,
        steps=32_000,
        learning_rate=3e-3,
    ),
    "fast": Recipe(
        network=NetworkConfig((32, 64, 96), 4, head_width=0, drop_rate=0.0, variant=STUDENT),
        diameter=576,
        sampling=AugmentedCrops(untouched=0.3),
        crop=256,
        batch=8,
        steps=20_000,
        learning_rate=4e-3,
    ),
    "paper": Recipe(
        network=NetworkConfig(),
        diameter=None,
        sampling=PlainPatches(),
        crop=48,
        batch=128,
        steps=None,
        learning_rate=1e-3,
        method=PUBLISHED,
        validates=False,
    ),
}
