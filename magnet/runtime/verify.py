"""Holds a backend to reference outputs."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from typing import Any

import cv2
import numpy as np

from magnet.errors import ParityError
from magnet.io.images import read_image
from magnet.model.bundle import Reference
from magnet.model.finding import SAMPLE
from magnet.model.metrics import Overlap
from magnet.model.parity import MIN_PIPELINE_DICE, compare
from magnet.model.spec import ModelSpec, NetworkConfig
from magnet.runtime.preprocess import prepare
from magnet.runtime.tiling import Infer, dense_logits, patch_logits

_BATCH = 8


def reference_logits(
    infer: Infer, image: np.ndarray, mode: str, config: NetworkConfig
) -> np.ndarray:
    if mode == "dense":
        return dense_logits(infer, image, config)
    return patch_logits(infer, image, config.patch, config.patch, _BATCH)


def verify(
    what: str, infer: Infer, precision: str, spec: ModelSpec, references: Iterable[Reference]
) -> dict[str, Any]:
    """The parity figures. Raises if they are beyond tolerance."""
    return hold_to_pytorch(
        what,
        lambda item: reference_logits(infer, item.image, item.mode, spec.network),
        precision,
        spec,
        references,
    )


def hold_to_pytorch(
    what: str,
    logits_of: Callable[[Reference], np.ndarray],
    precision: str,
    spec: ModelSpec,
    references: Iterable[Reference],
) -> dict[str, Any]:
    parity = compare(logits_of, references, precision, spec.threshold)
    if parity.failure:
        raise ParityError(f"{what} does not match PyTorch: {parity.failure}")
    return {key: value for key, value in asdict(parity).items() if key != "failure"}


def verify_pipeline(
    what: str,
    segment: Callable[[np.ndarray], tuple[np.ndarray, tuple[str, ...]]],
    infer: Infer,
    spec: ModelSpec,
    size: Sequence[int],
) -> dict[str, Any]:
    """Holds a graph of whole frames to the host's steps around the same network.

    `segment` gives the mask and flags of a frame whose (width, height) is `size`.
    """
    (width, height), side = size, min(size)
    frame = np.zeros((height, width, 3), np.uint8)
    if "too_dark" not in segment(frame)[1]:
        raise ParityError(f"{what} does not flag a black frame")
    frame[:side, :side] = cv2.resize(read_image(SAMPLE), (side, side), interpolation=cv2.INTER_AREA)
    prepared, (mask, flags) = prepare(frame, spec.preprocessing), segment(frame)
    logits = dense_logits(infer, prepared.image, spec.network)
    dice = Overlap.of(mask, prepared.placement.mask(logits, spec.logit_threshold)).dice
    if dice < MIN_PIPELINE_DICE or "not_retina" in flags:
        raise ParityError(f"{what} does not match the host's steps: Dice {dice:.4f}, flags {flags}")
    return {"frames": 2, "dice": dice}
