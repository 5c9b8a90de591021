"""Everything besides the weights that decides a mask. It travels inside each model file."""

import math
from dataclasses import dataclass
from typing import Literal

from magnet.errors import ModelError
from magnet.files import SEAL
from magnet.io.records import Json, from_json, to_json
from magnet.model.training_record import TrainingRecord

FORMAT_VERSION = 4
_FIRST_SEALED_FORMAT = 3  # of weights and of bundles; earlier ones have no checksum of their own
MIN_DIAMETER = 96
MAX_DIAMETER = 4096
WINDOW_CELLS = 3  # channel attention pools over this many cells a side
_CELL = 16  # side of an attention cell, after the stem
STUDENT = "student"  # the one variant that is not among the paper's
_STUDENT_HALO_CELLS = 2


@dataclass(frozen=True)
class Variant:
    """Which blocks one of the paper's networks has."""

    encoder: Literal["hcf", "plain", "dropblock"]
    skip: Literal["gae", "se", "cbam", "gc", "gated", "plain"]
    has_mff: bool
    halo_cells: int = 7  # no output depends on input further away than this


VARIANTS = {
    "magnet": Variant("hcf", "gae", has_mff=True),
    "unet": Variant("plain", "plain", has_mff=False),
    "no-hcf": Variant("plain", "gae", has_mff=True),
    "no-gae": Variant("hcf", "plain", has_mff=True),
    "no-mff": Variant("hcf", "gae", has_mff=False),
    "se": Variant("hcf", "se", has_mff=True),
    "cbam": Variant("hcf", "cbam", has_mff=True, halo_cells=8),
    "gc": Variant("hcf", "gc", has_mff=True),
    "attention-unet": Variant("plain", "gated", has_mff=False),
    "sa-unet": Variant("dropblock", "plain", has_mff=False),
}


@dataclass(frozen=True)
class NetworkConfig:
    """A vessel network's shape. Lengths derived here are in working pixels."""

    widths: tuple[int, ...] = (16, 32, 64, 128)  # the encoder's levels, then the bottleneck
    stem_stride: int = 1
    head_width: int = 16  # of the multi-scale fusion, where there is one
    drop_rate: float = 0.02
    variant: str = "magnet"  # one of VARIANTS, or STUDENT

    @property
    def is_student(self) -> bool:
        return self.variant == STUDENT

    @property
    def cell(self) -> int:
        """The network's input sides are multiples of this. MAG-Net's attention pools by cells."""
        return _CELL * self.stem_stride

    @property
    def patch(self) -> int:
        """Side of a patch, which is also the attention window and the smallest input."""
        return WINDOW_CELLS * self.cell

    @property
    def halo(self) -> int:
        """No output pixel of a cell depends on input further than this from the cell."""
        cells = _STUDENT_HALO_CELLS if self.is_student else VARIANTS[self.variant].halo_cells
        return cells * self.cell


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
    training: TrainingRecord | None = None

    @property
    def logit_threshold(self) -> float:
        return math.log(self.threshold / (1 - self.threshold))

    def gives_the_masks_of(self, other: "ModelSpec") -> bool:
        ours = (self.network, self.preprocessing, self.threshold)
        return ours == (other.network, other.preprocessing, other.threshold)

    def to_dict(self) -> Json:
        stored = {"format_version": FORMAT_VERSION} | to_json(self)
        return stored | {"training": stored["training"] or {}}

    @classmethod
    def from_dict(cls, stored: Json, source: object) -> "ModelSpec":
        """Read a stored spec. No field falls back to a default, as that would change masks."""
        try:
            check_format(stored["format_version"], FORMAT_VERSION, source)
            network = stored["network"]
            if stored["format_version"] == 1:
                network = network | {"variant": "magnet"}
            training = TrainingRecord.from_dict(stored["training"]) if stored["training"] else None
            spec = from_json(cls, stored | {"network": network, "training": training})
        except (KeyError, TypeError, ValueError) as error:
            raise ModelError(f"{source}: the model's spec is damaged ({error!r})") from error
        spec._check_ranges(source)
        return spec

    def _check_ranges(self, source: object) -> None:
        diameter = self.preprocessing.diameter
        if not (0 < self.threshold < 1 and MIN_DIAMETER <= diameter <= MAX_DIAMETER):
            raise ModelError(
                f"{source}: threshold {self.threshold} or diameter {diameter} is out of range"
            )
        if self.network.variant not in (*VARIANTS, STUDENT):
            raise ModelError(f"{source}: no network is called {self.network.variant!r}")


def check_format(version: int, newest: int, source: object) -> None:
    if version > newest:
        raise ModelError(
            f"{source} has format {version}, and this release reads up to {newest}; upgrade magnet"
        )


def must_be_sealed(stored: Json) -> bool:
    """Of a manifest or a weights file's spec. Losing the seal alone does not make one old."""
    return SEAL in stored or stored["format_version"] >= _FIRST_SEALED_FORMAT
