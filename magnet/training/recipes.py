"""Named training settings. The shipped models come from the recipes of the same names."""

from dataclasses import dataclass

from magnet.model.spec import NetworkConfig

PAPER_PATCHES, PAPER_EPOCHS = 104_800, 100
PAPER_BATCHES = {"STARE": 64}  # other sets take the recipe's


@dataclass(frozen=True)
class Recipe:
    network: NetworkConfig
    diameter: int | None  # None: that of the training photographs themselves
    crop: int
    batch: int
    steps: int | None  # None: the paper's epochs
    learning_rate: float = 3e-3
    weight_decay: float = 0.05
    scales: tuple[float, float] = (0.8, 1.25)  # of the working diameter
    untouched: float = 0.0  # share of the views that keep their camera's own look and scale
    # Plain patches, cross-entropy, Adam at one rate, no averaging and a fixed threshold.
    as_published: bool = False


RECIPES = {
    "base": Recipe(NetworkConfig(), 704, crop=144, batch=4, steps=32_000, untouched=0.55),
    "fast": Recipe(
        NetworkConfig((24, 32, 48, 64), 4, head_width=8, drop_rate=0),
        576,
        crop=256,
        batch=4,
        steps=24_000,
        learning_rate=4e-3,
    ),
    "paper": Recipe(
        NetworkConfig(), None, crop=48, batch=128, steps=None, learning_rate=1e-3, as_published=True
    ),
}
