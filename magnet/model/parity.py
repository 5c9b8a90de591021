"""How closely a backend must follow PyTorch, and whether it does."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from magnet.model.bundle import Reference
from magnet.model.metrics import Overlap, sigmoid

MAX_FP32_ERROR = 1e-4
MIN_DICE = {"fp32": 0.999, "fp16": 0.998, "bf16": 0.98, "int8": 0.98}
MIN_PIPELINE_DICE = 0.97  # between a graph of whole frames and the host's steps
_FRAME_SLACK = 2.5  # one frame may fall this many times further short of 1 than the pool
_LEAST_AREA = 0.1  # a frame's differing pixels are set against at least this share of it


@dataclass(frozen=True)
class Parity:
    frames: int
    max_error: float  # in probability
    dice: float  # of the masks, pooled
    failure: str | None


def compare(
    logits_of: Callable[[Reference], np.ndarray],
    references: Iterable[Reference],
    precision: str,
    threshold: float,
) -> Parity:
    """Run each reference's image, and hold the result to the tolerance for `precision`."""
    frames, max_error, pooled, failures = 0, 0.0, Overlap(), []
    least = MIN_DICE[precision]
    for reference in references:
        frames += 1
        logits = logits_of(reference)
        if not np.isfinite(logits).all():
            failures.append(f"its output on {reference.name} is not finite")
            continue
        probability = sigmoid(logits)
        max_error = max(max_error, float(np.abs(probability - reference.probability).max()))
        overlap = Overlap.of(probability > threshold, reference.probability > threshold)
        pooled += overlap
        allowed = _FRAME_SLACK * (1 - least) * max(overlap.total, _LEAST_AREA * logits.size)
        if overlap.total - 2 * overlap.shared > allowed:
            failures.append(f"its mask of {reference.name} agrees only to Dice {overlap.dice:.4f}")
    if not frames:
        failures.append("there was nothing to compare")
    if pooled.dice < least:
        failures.append(f"its masks agree to Dice {pooled.dice:.4f}, and {least} is required")
    if precision == "fp32" and max_error > MAX_FP32_ERROR:
        failures.append(f"probabilities differ by {max_error:.1e}; {MAX_FP32_ERROR:.0e} is allowed")
    return Parity(frames, max_error, pooled.dice, failures[-1] if failures else None)
