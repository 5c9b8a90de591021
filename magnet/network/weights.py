"""Weights on disk: safetensors, with the model's spec and a checksum in the metadata."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from magnet.errors import ModelError
from magnet.files import seal_holds, sealed, sha256, write_whole
from magnet.model.finding import WEIGHTS_FILE
from magnet.model.spec import ModelSpec, must_be_sealed
from magnet.network.model import build_network


def write_tensors(path: Path, tensors: dict[str, Tensor], spec: ModelSpec) -> None:
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    stored = sealed(spec.to_dict() | {"tensors_sha256": _tensors_checksum(plain)})
    write_whole(path, save(plain, {"magnet": json.dumps(stored)}))


def read_tensors(path: Path) -> tuple[dict[str, Tensor], ModelSpec]:
    try:
        with safe_open(path, "pt") as file:
            stored = json.loads((file.metadata() or {})["magnet"])
            names = file.keys()
            tensors = {name: file.get_tensor(name) for name in names}
    except KeyError as error:
        raise ModelError(
            f"{path} has no magnet spec in its metadata, so `magnet train` did not write it"
        ) from error
    except (OSError, SafetensorError, ValueError) as error:
        raise ModelError(f"{path} is not a readable safetensors file: {error}") from error
    spec = ModelSpec.from_dict(stored, path)
    has_checksum = must_be_sealed(stored)
    if has_checksum and not seal_holds(stored):
        raise ModelError(f"{path} is damaged or edited: its spec does not match its checksum")
    if has_checksum and stored["tensors_sha256"] != _tensors_checksum(tensors):
        raise ModelError(f"{path} is damaged: its tensors do not match their checksum")
    return tensors, spec


def load_network(path: Path) -> tuple[nn.Module, ModelSpec]:
    """The network in evaluation mode, and its spec."""
    tensors, spec = read_tensors(path)
    if any(name.startswith("average.") for name in tensors):
        raise ModelError(
            f"{path} is a training checkpoint; name the run's {WEIGHTS_FILE}, which "
            "`magnet train --resume` writes when it ends"
        )
    try:
        network = build_network(spec.network)
        network.load_state_dict(tensors)
    except RuntimeError as error:
        raise ModelError(
            f"{path}: the weights do not fit the architecture in their spec"
        ) from error
    return network.eval(), spec


def network_checksum(network: nn.Module, spec: ModelSpec) -> str:
    """Of all that decides the logits. Unlike a file's, it is the same in every format."""
    parts = [_tensors_checksum(network.state_dict()), asdict(spec.network)]
    return sha256(json.dumps([*parts, asdict(spec.preprocessing)], sort_keys=True).encode())


def _tensors_checksum(tensors: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        digest.update(tensor.flatten().view(torch.uint8).numpy().tobytes())
    return digest.hexdigest()
