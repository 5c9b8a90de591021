"""What a benchmark's rows are held to: PyTorch, or else the nearest thing that a bundle has."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from magnet.benchmarks.agreement import agreement
from magnet.benchmarks.lineup import Entry, Lineup
from magnet.benchmarks.photographs import Photographs
from magnet.benchmarks.timing import Laps
from magnet.errors import UsageError
from magnet.files import sha256
from magnet.io.images import StrPath
from magnet.model.bundle import Bundle, Reference, graph_file
from magnet.model.finding import SHIPPED, find_model
from magnet.model.metrics import sigmoid
from magnet.runtime.backends.selection import installed_runtimes
from magnet.runtime.preprocess import prepare
from magnet.runtime.result import Result
from magnet.runtime.segmenter import Segmenter
from magnet.runtime.self_test import check

STORED_OUTPUTS = "the bundle's reference outputs"
_PYTORCH, _OWN_FP32 = "PyTorch", "the bundle's FP32 network"


@dataclass(frozen=True)
class Truth:
    name: str
    results: list[Result]  # one for each photograph


def weights_of(model: StrPath, named: StrPath | None) -> Path | None:
    """The weights behind a model: its own, the `named` ones, or shipped ones that fit."""
    files = find_model(model)
    if files.bundle is None:
        return files.weights
    wanted = Bundle(files.bundle).weights_checksum
    for candidate in [named] if named else SHIPPED:
        path = find_model(candidate).require_weights()
        if sha256(path.read_bytes()) == wanted:
            return path
    if named:
        raise UsageError(f"{model} was not exported from {named}")
    return None


def find_truths(
    lineup: Lineup, laps: dict[Entry, Laps], photographs: Photographs
) -> dict[str, Truth]:
    """By mode. A mode that has none is held to the bundle's stored outputs."""
    in_pytorch = [entry for entry in lineup.entries if entry.is_pytorch]
    if in_pytorch or photographs.is_sample:
        return {entry.segmenter.mode: Truth(_PYTORCH, laps[entry].results) for entry in in_pytorch}
    settings = lineup.deployed.settings
    bundle = _bundle_of(lineup.deployed)
    if bundle is None or graph_file("fp32") not in bundle.files:
        return {}
    on_the_cpu = {"backend": installed_runtimes()[0], "device": "cpu", "precision": "fp32"}
    truths = {}
    for mode in {entry.segmenter.mode for entry in lineup.entries}:
        exact: dict[str, Any] = settings | on_the_cpu | {"mode": mode}
        check(**exact)  # it may stand in for PyTorch only if it gives PyTorch's stored outputs
        with Segmenter(**exact) as stand_in:
            truths[mode] = Truth(_OWN_FP32, list(map(stand_in.segment, photographs.frames)))
    return truths


def parity_of(
    entry: Entry, laps: Laps, truth: Truth | None, photographs: Photographs
) -> tuple[dict[str, Any] | None, bytes | None]:
    """The figures, and a picture of the worst photograph."""
    segmenter, spec = entry.segmenter, entry.segmenter.spec
    if entry.is_pytorch:
        return None, None
    if truth:
        images = [prepare(frame, spec.preprocessing).image for frame in photographs.frames]
        references = [
            Reference(path.name, image, sigmoid(result.logits))
            for path, image, result in zip(photographs.paths, images, truth.results, strict=True)
        ]
        logits = [result.logits for result in laps.results]
        if "device" in laps.stages[0]:  # it made its own working image, which is not this one
            logits = [segmenter.logits(image) for image in images]
    else:
        bundle = _bundle_of(entry)
        stored = bundle.references() if bundle else ()
        references = [item for item in stored if item.mode == segmenter.mode]
        logits = [segmenter.logits(item.image, spec.network.patch) for item in references]
    figures, drawing = agreement(references, logits, segmenter.precision, spec)
    return figures | {"against": truth.name if truth else STORED_OUTPUTS}, drawing


def _bundle_of(entry: Entry) -> Bundle | None:
    folder = find_model(entry.settings["model"]).bundle
    return Bundle(folder) if folder else None
