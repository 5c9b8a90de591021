"""INT8 ranges: measured on photographs, or read from a shipped model's table."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import onnx

from magnet.errors import UsageError
from magnet.export.ranges import int8_ranges
from magnet.files import sha256
from magnet.io.datasets import spread
from magnet.io.images import read_image
from magnet.io.records import Flattened, from_json, to_json
from magnet.model.finding import PACKAGE
from magnet.model.manifest import Calibration
from magnet.model.spec import ModelSpec
from magnet.runtime.preprocess import prepare

TABLES = PACKAGE / "calib_data"
_MOST_CALIBRATED = 24
_MOST_HELD_OUT = 4
_HOLD_OUT_EVERY = 4


@dataclass(frozen=True)
class ShippedTable:
    """A file in `calib_data/`. Its photographs are public, so it may name them."""

    network_sha256: str
    images: tuple[str, ...]
    calibration: Flattened[Calibration]

    @classmethod
    def read(cls, path: Path) -> "ShippedTable":
        return from_json(cls, json.loads(path.read_bytes()))

    def write(self, path: Path) -> None:
        path.write_text(json.dumps(to_json(self), indent=1) + "\n")


def divide(photographs: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    """Photographs to calibrate on, and others to check the result on, both evenly spread."""
    held_out = spread(photographs[_HOLD_OUT_EVERY - 1 :: _HOLD_OUT_EVERY], _MOST_HELD_OUT)
    rest = [path for path in photographs if path not in held_out]
    return spread(rest, _MOST_CALIBRATED), held_out


def calibrate(
    model: onnx.ModelProto, spec: ModelSpec, photographs: Sequence[Path], tensors: Sequence[str]
) -> Calibration:
    images = (prepare(read_image(path), spec.preprocessing).image for path in photographs)
    checksums = tuple(sha256(path.read_bytes()) for path in photographs)
    return Calibration(checksums, int8_ranges(model, spec.network, images, tensors))


def shipped_calibration(network_checksum: str) -> Calibration:
    for path in TABLES.glob("*.json"):
        table = ShippedTable.read(path)
        if table.network_sha256 == network_checksum:
            return table.calibration
    raise UsageError(
        "INT8 must be calibrated for these weights: pass --calib with a folder of photographs, "
        "or --precision fp32,fp16"
    )
