"""Whether a bundle is whole, and gives the right masks on this machine."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

from magnet.errors import ModelError, ParityError
from magnet.io.images import StrPath, decode_image, read_image
from magnet.io.records import Flattened, Json, to_json
from magnet.model import parity
from magnet.model.bundle import Bundle
from magnet.model.finding import SAMPLE, find_model
from magnet.model.gate import read_gate
from magnet.model.parity import Parity
from magnet.model.references import Reference
from magnet.model.spec import Preprocessing
from magnet.runtime.gate import RetinaGate, gate_input
from magnet.runtime.preprocess import prepare
from magnet.runtime.result import Setup
from magnet.runtime.segmenter import Segmenter

_SQUARE = 32  # of a chessboard, in working pixels


@dataclass(frozen=True)
class SelfTest:
    setup: Flattened[Setup]
    files: int  # whose checksums were verified
    parity: Parity


def check(model: StrPath = "base", **settings: Any) -> Json:
    """Verify a bundle's checksums, and run its reference frames. Raises `MagnetError` on a fault.

    `settings` are `Segmenter`'s options. Returns what ran, and how closely it followed PyTorch.
    """
    return to_json(run_self_test(model, **settings))


def run_self_test(model: StrPath, **settings: Any) -> SelfTest:
    folder = find_model(model).bundle
    if folder is None:
        raise ModelError(f"{model} is no bundle; make one with `magnet export`")
    bundle = Bundle(folder)
    bundle.check_files()
    read_gate(".safetensors")  # a Segmenter checks the gate's other file
    spec = bundle.spec
    with Segmenter(model, **settings) as segmenter, ThreadPoolExecutor(1) as pool:
        references = [item for item in bundle.references() if item.mode == segmenter.mode]
        # These run while the network is compiled.
        host_steps = pool.submit(_check_host_steps, references, spec.preprocessing)
        verdict = parity.compare(
            lambda reference: segmenter.logits(reference.image, stride=spec.network.patch),
            references,
            segmenter.precision,
            spec.threshold,
        )
        found = verdict.enforce(f"{folder} on {segmenter.backend} {segmenter.precision}")
        host_steps.result()
    return SelfTest(segmenter.describe(), len(bundle.manifest.files), found)


def _check_host_steps(references: list[Reference], preprocessing: Preprocessing) -> None:
    for reference in references:
        is_a_whole_frame = reference.mode == "dense" and not reference.is_flat
        if is_a_whole_frame:
            image = prepare(decode_image(reference.frame), preprocessing).image
            made_here, stored = gate_input(image), gate_input(reference.image)
            parity.enforce_preprocessing(reference.name, made_here, stored)
    _check_gate(prepare(read_image(SAMPLE), preprocessing).image)


def _check_gate(sample: np.ndarray) -> None:
    gate = RetinaGate()
    if not gate.score(sample) > 0:
        raise ParityError("the retina gate does not take the sample for a retina on this machine")
    rows, columns = np.indices(sample.shape) // _SQUARE
    chessboard = np.asarray((rows + columns) % 2, np.float32)
    if not gate.score(chessboard) < 0:
        raise ParityError("the retina gate takes a chessboard for a retina on this machine")
