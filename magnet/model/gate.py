"""The files of the retina gate, a small network that every model shares."""

import json

from magnet.errors import ModelError
from magnet.files import sha256
from magnet.model.finding import PACKAGE

GATE = PACKAGE / "weights" / "gate"  # .onnx, .safetensors, and .json with their checksums
GATE_SIDE = 160


def read_gate(suffix: str) -> bytes:
    """The retina gate's ".onnx" or ".safetensors" file, once its checksum has been verified."""
    path = GATE.with_suffix(suffix)
    try:
        data = path.read_bytes()
        is_whole = sha256(data) == json.loads(GATE.with_suffix(".json").read_bytes())[path.name]
    except (OSError, ValueError, KeyError):
        is_whole = False
    if not is_whole:
        raise ModelError(f"the retina gate, {path}, is missing or damaged; install magnet again")
    return data
