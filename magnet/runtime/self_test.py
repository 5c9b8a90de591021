"""Whether a bundle is whole, and gives the right masks on this machine."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from magnet.errors import ModelError, ParityError
from magnet.io.images import StrPath, decode_image
from magnet.model.bundle import Bundle, Reference
from magnet.model.finding import find_model
from magnet.model.gate import read_gate
from magnet.runtime.gate import RetinaGate, gate_input
from magnet.runtime.preprocess import prepare
from magnet.runtime.segmenter import Segmenter
from magnet.runtime.verify import hold_to_pytorch

_MOST_DRIFT = 0.04  # mean, in a small working image; another OpenCV gives under a tenth of it
_SQUARE = 32  # working pixels


def check(model: StrPath = "base", **settings: Any) -> dict[str, Any]:
    """Verify a bundle's checksums, and run its reference frames. Raises `MagnetError` on a fault.

    `settings` are `Segmenter`'s options. Returns what ran, and how closely it followed PyTorch.
    """
    folder = find_model(model).bundle
    if folder is None:
        raise ModelError(f"{model} is no bundle; make one with `magnet export`")
    bundle = Bundle(folder)
    bundle.check_files()
    read_gate(".safetensors")  # a Segmenter checks the gate's other file
    with Segmenter(model, **settings) as segmenter, ThreadPoolExecutor(1) as pool:
        spec, what = bundle.spec, f"{folder} on {segmenter.backend} {segmenter.precision}"
        references = [item for item in bundle.references() if item.mode == segmenter.mode]
        host_steps = pool.map(lambda item: _check_host_steps(bundle, item), references)
        parity = hold_to_pytorch(
            what,
            lambda item: segmenter.logits(item.image, spec.network.patch),
            segmenter.precision,
            spec,
            references,
        )
        list(host_steps)  # they ran while the network was compiled
    return segmenter.describe() | {"files": len(bundle.files), "parity": parity}


def _check_host_steps(bundle: Bundle, reference: Reference) -> None:
    if reference.mode == "patch" or reference.is_flat:
        return  # these inputs are not whole preprocessed frames
    image = prepare(decode_image(reference.frame), bundle.spec.preprocessing).image
    if np.abs(gate_input(image) - gate_input(reference.image)).mean() > _MOST_DRIFT:
        raise ParityError(f"this machine's OpenCV decodes or enhances {reference.name} wrongly")
    if reference.name == "sample":
        _check_gate(image)


def _check_gate(sample: np.ndarray) -> None:
    gate = RetinaGate()
    if not gate.score(sample) > 0:
        raise ParityError("the retina gate does not take the sample for a retina on this machine")
    rows, columns = np.indices(sample.shape) // _SQUARE
    chessboard = np.asarray((rows + columns) % 2, np.float32)
    if not gate.score(chessboard) < 0:
        raise ParityError("the retina gate takes a chessboard for a retina on this machine")
