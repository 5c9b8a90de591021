"""What a benchmark's rows are held to: PyTorch, or else the nearest thing that a bundle has."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from magnet.benchmarks.differences import MaskPair, centreline_dice, worst_of
from magnet.benchmarks.lineup import Entry, Lineup
from magnet.benchmarks.photographs import Photographs
from magnet.benchmarks.records import Agreement
from magnet.benchmarks.timing import Laps
from magnet.errors import UsageError
from magnet.files import sha256
from magnet.io.images import StrPath
from magnet.model.artifacts import FP32_NETWORK
from magnet.model.bundle import Bundle
from magnet.model.finding import SHIPPED, find_model
from magnet.model.metrics import sigmoid
from magnet.model.parity import compare
from magnet.model.references import Reference
from magnet.runtime.backends.graphs import installed_runtimes
from magnet.runtime.preprocess import prepare
from magnet.runtime.result import Result
from magnet.runtime.segmenter import Segmenter
from magnet.runtime.self_test import check

_PYTORCH = "PyTorch"
_OWN_FP32 = "the bundle's FP32 network"
_STORED_OUTPUTS = "the bundle's reference outputs"


@dataclass(frozen=True)
class Truth:
    name: str
    results: list[Result]  # one for each photograph


def weights_of(model: StrPath, named: StrPath | None) -> Path | None:
    """The weights behind a model: its own, the `named` ones, or shipped ones that fit."""
    files = find_model(model)
    if files.bundle is None:
        return files.weights
    wanted = Bundle(files.bundle).manifest.weights_sha256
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
    if bundle is None or FP32_NETWORK not in bundle.manifest.artifacts:
        return {}
    on_the_cpu = {"backend": installed_runtimes()[0], "device": "cpu", "precision": "fp32"}
    truths = {}
    for mode in {entry.segmenter.mode for entry in lineup.entries}:
        exact: dict[str, Any] = settings | on_the_cpu | {"mode": mode}
        check(**exact)  # it may stand in for PyTorch only if it gives PyTorch's stored outputs
        with Segmenter(**exact) as stand_in:
            truths[mode] = Truth(_OWN_FP32, list(map(stand_in.segment, photographs.frames)))
    return truths


def agreement_of(
    entry: Entry, results: list[Result], truth: Truth | None, photographs: Photographs
) -> tuple[Agreement, MaskPair | None]:
    """With the masks of the worst photograph."""
    spec = entry.segmenter.spec
    if truth:
        references, logits = _on_photographs(entry.segmenter, results, truth, photographs)
    else:
        references, logits = _on_stored_frames(entry)
    outputs = iter(logits)
    verdict = compare(
        lambda _: next(outputs), references, entry.segmenter.precision, spec.threshold
    )
    pairs = [
        MaskPair(reference, found > spec.logit_threshold, reference.probability > spec.threshold)
        for reference, found in zip(references, logits, strict=True)
    ]
    worst = worst_of(pairs)
    agreement = Agreement(
        verdict=verdict,
        centreline_dice=centreline_dice(pairs) if worst else None,
        worst=worst.as_worst() if worst else None,
        against=truth.name if truth else _STORED_OUTPUTS,
    )
    return agreement, worst


def _on_photographs(
    segmenter: Segmenter, results: list[Result], truth: Truth, photographs: Photographs
) -> tuple[list[Reference], list[np.ndarray]]:
    references, logits = [], []
    rows = zip(photographs.paths, photographs.frames, results, truth.results, strict=True)
    for path, frame, found, expected in rows:
        image = prepare(frame, segmenter.preprocessing).image
        references.append(Reference(path.name, image, sigmoid(expected.logits)))
        # The frame pipeline makes its own working image, which is not quite this one.
        logits.append(segmenter.logits(image) if found.prepared_on_device else found.logits)
    return references, logits


def _on_stored_frames(entry: Entry) -> tuple[list[Reference], list[np.ndarray]]:
    segmenter = entry.segmenter
    bundle = _bundle_of(entry)
    stored = bundle.references() if bundle else ()
    references = [reference for reference in stored if reference.mode == segmenter.mode]
    patch = segmenter.spec.network.patch
    return references, [segmenter.logits(reference.image, patch) for reference in references]


def _bundle_of(entry: Entry) -> Bundle | None:
    folder = find_model(entry.settings["model"]).bundle
    return Bundle(folder) if folder else None
