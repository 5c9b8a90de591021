"""Runs a network or a pipeline on the frames that `model.parity` judges it by."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import cv2
import numpy as np

from magnet.io.images import read_image
from magnet.model import parity
from magnet.model.finding import SAMPLE
from magnet.model.parity import Parity
from magnet.model.references import Reference
from magnet.model.spec import ModelSpec, NetworkConfig
from magnet.runtime.preprocess import prepare
from magnet.runtime.tiling import Infer, dense_logits, patch_logits

_BATCH = 8


class FlaggedMask(NamedTuple):
    mask: np.ndarray
    flags: tuple[str, ...]


def reference_logits(
    infer: Infer, image: np.ndarray, mode: str, config: NetworkConfig
) -> np.ndarray:
    if mode == "dense":
        return dense_logits(infer, image, config)
    return patch_logits(infer, image, config.patch, config.patch, _BATCH)


def try_network(
    what: str, infer: Infer, precision: str, spec: ModelSpec, references: Iterable[Reference]
) -> Parity:
    """Raises if it is beyond tolerance."""

    def logits_of(reference: Reference) -> np.ndarray:
        return reference_logits(infer, reference.image, reference.mode, spec.network)

    return parity.compare(logits_of, references, precision, spec.threshold).enforce(what)


def try_pipeline(
    what: str,
    segment: Callable[[np.ndarray], FlaggedMask],
    infer: Infer,
    spec: ModelSpec,
    size: tuple[int, int],
) -> Parity:
    """Holds a graph of whole frames to the host's steps around `infer`, its own network."""
    frame = sample_frame(size)
    on_black = segment(np.zeros_like(frame))
    on_sample = segment(frame)
    prepared = prepare(frame, spec.preprocessing)
    logits = dense_logits(infer, prepared.image, spec.network)
    return parity.enforce_pipeline(
        what,
        black_flags=on_black.flags,
        sample_flags=on_sample.flags,
        sample_mask=on_sample.mask,
        host_mask=prepared.placement.mask(logits, spec.logit_threshold),
    )


def sample_frame(size: tuple[int, int]) -> np.ndarray:
    """The sample in a black frame of this width and height."""
    width, height = size
    side = min(size)
    frame = np.zeros((height, width, 3), np.uint8)
    frame[:side, :side] = cv2.resize(read_image(SAMPLE), (side, side), interpolation=cv2.INTER_AREA)
    return frame
