"""Everything besides the weights that decides a mask. It travels inside each model file."""

import math
from dataclasses import asdict, dataclass, field
from typing import Any

from magnet.errors import ModelError
from magnet.files import SEAL

FORMAT_VERSION = 3
_FIRST_SEALED_FORMAT = 3  # of weights and of bundles; earlier ones have no checksum of their own
MIN_DIAMETER, MAX_DIAMETER = 96, 4096
WINDOW_CELLS = 3  # channel attention pools over this many cells a side

# The paper's networks, as (encoder, skip connection, whether MFF closes the network).
VARIANTS = {
    "magnet": ("hcf", "gae", True),
    "unet": ("plain", "plain", False),
    "no-hcf": ("plain", "gae", True),
    "no-gae": ("hcf", "plain", True),
    "no-mff": ("hcf", "gae", False),
    "se": ("hcf", "se", True),
    "cbam": ("hcf", "cbam", True),
    "gc": ("hcf", "gc", True),
    "attention-unet": ("plain", "gated", False),
    "sa-unet": ("dropblock", "plain", False),
}


@dataclass(frozen=True)
class NetworkConfig:
    """MAG-Net's shape. Lengths derived here are in working pixels."""

    widths: tuple[int, ...] = (16, 32, 64, 128)  # three encoder levels, then the bottleneck
    stem_stride: int = 1
    head_width: int = 16
    drop_rate: float = 0.02
    variant: str = "magnet"

    @property
    def cell(self) -> int:
        """Side of an attention cell; the network's input sides are multiples of it."""
        return 16 * self.stem_stride

    @property
    def patch(self) -> int:
        """Side of a patch, which is also the attention window and the smallest input."""
        return WINDOW_CELLS * self.cell

    @property
    def halo(self) -> int:
        """No output pixel of a cell depends on input further than this from the cell."""
        return (8 if self.variant == "cbam" else 7) * self.cell


@dataclass(frozen=True)
class Preprocessing:
    diameter: int = 768
    clahe_clip: float = 2.0
    clahe_tiles: int = 8
    gamma: float = 1.2


@dataclass(frozen=True)
class ModelSpec:
    name: str
    network: NetworkConfig = NetworkConfig()
    preprocessing: Preprocessing = Preprocessing()
    threshold: float = 0.48
    licence: str = "unspecified"
    training: dict[str, Any] = field(default_factory=dict)

    @property
    def logit_threshold(self) -> float:
        return math.log(self.threshold / (1 - self.threshold))

    def gives_the_masks_of(self, other: "ModelSpec") -> bool:
        ours = (self.network, self.preprocessing, self.threshold)
        return ours == (other.network, other.preprocessing, other.threshold)

    def to_dict(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, **asdict(self)}

    @classmethod
    def from_dict(cls, stored: Any, source: object) -> "ModelSpec":
        """Read a stored spec. No field falls back to a default, as that would change masks."""
        try:
            check_format(stored["format_version"], FORMAT_VERSION, source)
            network, steps = stored["network"], stored["preprocessing"]
            spec = cls(
                name=str(stored["name"]),
                network=NetworkConfig(
                    tuple(int(width) for width in network["widths"]),
                    int(network["stem_stride"]),
                    int(network["head_width"]),
                    float(network["drop_rate"]),
                    "magnet" if stored["format_version"] == 1 else str(network["variant"]),
                ),
                preprocessing=Preprocessing(
                    int(steps["diameter"]),
                    float(steps["clahe_clip"]),
                    int(steps["clahe_tiles"]),
                    float(steps["gamma"]),
                ),
                threshold=float(stored["threshold"]),
                licence=str(stored["licence"]),
                training=dict(stored["training"]),
            )
        except (KeyError, TypeError, ValueError) as error:
            raise ModelError(f"{source}: the model's spec is damaged ({error!r})") from error
        diameter = spec.preprocessing.diameter
        if not (0 < spec.threshold < 1 and MIN_DIAMETER <= diameter <= MAX_DIAMETER):
            raise ModelError(
                f"{source}: threshold {spec.threshold} or diameter {diameter} is out of range"
            )
        if spec.network.variant not in VARIANTS:
            raise ModelError(f"{source}: no network is called {spec.network.variant!r}")
        return spec


def check_format(version: int, newest: int, source: object) -> None:
    if version > newest:
        raise ModelError(
            f"{source} has format {version}, and this release reads up to {newest}; upgrade magnet"
        )


def must_be_sealed(stored: dict[str, Any]) -> bool:
    """Of a manifest or a weights file's spec. Losing the seal alone does not make one old."""
    return SEAL in stored or stored["format_version"] >= _FIRST_SEALED_FORMAT
