"""INT8 ranges: measured on photographs, or read from a shipped model's table."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnx

from magnet.errors import UsageError
from magnet.export.ranges import int8_ranges
from magnet.files import sha256
from magnet.io.datasets import spread
from magnet.io.images import read_image
from magnet.model.finding import PACKAGE
from magnet.model.spec import ModelSpec
from magnet.runtime.preprocess import prepare

TABLES = PACKAGE / "calib_data"
_MOST_CALIBRATED, _MOST_HELD_OUT = 24, 4

Table = dict[str, Any]


def divide(photographs: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    """Photographs to calibrate on, and others to check the result on, both evenly spread."""
    held_out = spread(photographs[3::4], _MOST_HELD_OUT)
    rest = [path for path in photographs if path not in held_out]
    return spread(rest, _MOST_CALIBRATED), held_out


def calibrate(
    model: onnx.ModelProto, spec: ModelSpec, photographs: Sequence[Path], tensors: Sequence[str]
) -> Table:
    """The table names its photographs by checksum alone, since file names can identify patients."""
    images = (prepare(read_image(path), spec.preprocessing).image for path in photographs)
    return {
        "images_sha256": [sha256(path.read_bytes()) for path in photographs],
        "ranges": int8_ranges(model, spec.network, images, tensors),
    }


def shipped_table(network_checksum: str) -> Table:
    for path in TABLES.glob("*.json"):
        table = json.loads(path.read_bytes())
        if table["network_sha256"] == network_checksum:
            return {key: table[key] for key in ("images_sha256", "ranges")}
    raise UsageError(
        "INT8 must be calibrated for these weights: pass --calib with a folder of photographs, "
        "or --precision fp32,fp16"
    )
