"""Parity with PyTorch in vessel terms."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from magnet.io.images import encode_image
from magnet.model.bundle import Reference
from magnet.model.flags import LEAST_VESSEL_SHARE
from magnet.model.metrics import Overlap
from magnet.model.parity import compare
from magnet.model.spec import ModelSpec
from magnet.morphometry.centrelines import Centrelines

LEGEND = "Light grey: both. Magenta: lost against PyTorch. Green: added."


def agreement(
    references: Sequence[Reference], logits: Sequence[np.ndarray], precision: str, spec: ModelSpec
) -> tuple[dict[str, Any], bytes | None]:
    """The figures, and a PNG of the differences on the photograph that has the most."""
    outputs = iter(logits)
    parity = compare(lambda _: next(outputs), references, precision, spec.threshold)
    # A flat frame has next to no vessels, so a few pixels would decide its Dice.
    photographs = [n for n, item in enumerate(references) if not item.is_flat]
    if not photographs:
        return asdict(parity), None
    pairs = [
        (found > spec.logit_threshold, reference.probability > spec.threshold)
        for found, reference in zip(logits, references, strict=True)
    ]
    with_vessels = [n for n in photographs if pairs[n][1].mean() >= LEAST_VESSEL_SHARE]
    worst = min(with_vessels or photographs, key=lambda n: Overlap.of(*pairs[n]).dice)
    figures = asdict(parity) | {
        "centreline_dice": sum((Centrelines.of(*pair) for pair in pairs), Centrelines()).dice,
        "worst": {"photograph": references[worst].name, "dice": Overlap.of(*pairs[worst]).dice},
    }
    return figures, _draw(references[worst].image, *pairs[worst])


def _draw(image: np.ndarray, found: np.ndarray, expected: np.ndarray) -> bytes:
    # Few grey levels keep the page small.
    picture = np.dstack([(image * 12).astype(np.uint8) * 5] * 3)
    picture[found & expected] = 125
    picture[expected & ~found] = (255, 0, 255)
    picture[found & ~expected] = (0, 255, 0)
    return encode_image(picture, ".png")
