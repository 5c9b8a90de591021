"""How closely anything that runs a model must follow PyTorch, and whether it does.

Export, engines, the self-test and `bench` run the frames. Every tolerance and verdict is here.
"""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

import numpy as np

from magnet.errors import ParityError
from magnet.io.records import Flattened, optional
from magnet.model.metrics import Overlap, sigmoid
from magnet.model.references import Reference

MAX_FP32_ERROR = 1e-4
MIN_DICE = {"fp32": 0.999, "fp16": 0.998, "bf16": 0.98, "int8": 0.98}
_FRAME_SLACK = 2.5  # one frame may fall this many times further short of 1 than the pool
_LEAST_AREA = 0.1  # a frame's differing pixels are set against at least this share of it
_MIN_PIPELINE_DICE = 0.97  # between a graph of whole frames and the host's steps
_MIN_REDRAWN_DICE = 0.998  # between such a graph's mask and the one that its logits give
_MAX_DRIFT = 0.04  # mean, in a small working image; another OpenCV gives under a tenth of it


@dataclass(frozen=True, kw_only=True)
class Parity:
    frames: int
    max_error: float | None = optional()  # in probability; a pipeline is judged by its masks
    dice: float  # of the masks, pooled


@dataclass(frozen=True)
class Verdict:
    parity: Flattened[Parity]
    failure: str | None

    def enforce(self, what: str) -> Parity:
        if self.failure:
            raise ParityError(f"{what} does not match PyTorch: {self.failure}")
        return self.parity


def compare(
    logits_of: Callable[[Reference], np.ndarray],
    references: Iterable[Reference],
    precision: str,
    threshold: float,
) -> Verdict:
    """Run each reference's image, and hold the result to the tolerance for `precision`."""
    frames = 0
    max_error = 0.0
    pooled = Overlap()
    frame_failure = None
    for reference in references:
        frames += 1
        logits = logits_of(reference)
        if not np.isfinite(logits).all():
            frame_failure = f"its output on {reference.name} is not finite"
            continue
        probability = sigmoid(logits)
        max_error = max(max_error, float(np.abs(probability - reference.probability).max()))
        overlap = Overlap.of(probability > threshold, reference.probability > threshold)
        pooled += overlap
        if _is_too_far(overlap, logits.size, precision):
            frame_failure = f"its mask of {reference.name} agrees only to Dice {overlap.dice:.4f}"
    parity = Parity(frames=frames, max_error=max_error, dice=pooled.dice)
    return Verdict(parity, _pooled_failure(parity, precision) or frame_failure)


def _is_too_far(overlap: Overlap, pixels: int, precision: str) -> bool:
    differing = overlap.total - 2 * overlap.shared
    allowed_share = _FRAME_SLACK * (1 - MIN_DICE[precision])
    return differing > allowed_share * max(overlap.total, _LEAST_AREA * pixels)


def _pooled_failure(parity: Parity, precision: str) -> str | None:
    if not parity.frames:
        return "there was nothing to compare"
    if precision == "fp32" and (parity.max_error or 0) > MAX_FP32_ERROR:
        return f"probabilities differ by {parity.max_error:.1e}; {MAX_FP32_ERROR:.0e} is allowed"
    if parity.dice < MIN_DICE[precision]:
        return f"its masks agree to Dice {parity.dice:.4f}, and {MIN_DICE[precision]} is required"
    return None


def enforce_pipeline(
    what: str,
    *,
    black_flags: Collection[str],
    sample_flags: Collection[str],
    sample_mask: np.ndarray,
    host_mask: np.ndarray,
) -> Parity:
    """From what a graph of whole frames made of a black frame and of the sample."""
    if "too_dark" not in black_flags:
        raise ParityError(f"{what} does not flag a black frame")
    dice = Overlap.of(sample_mask, host_mask).dice
    if dice < _MIN_PIPELINE_DICE or "not_retina" in sample_flags:
        raise ParityError(
            f"{what} does not match the host's steps: Dice {dice:.4f}, flags {sample_flags}"
        )
    return Parity(frames=2, dice=dice)


def enforce_redrawn(what: str, mask: np.ndarray, from_logits: np.ndarray) -> None:
    """A result's probability and field come from a graph's logits and facts, so they must agree."""
    if Overlap.of(mask, from_logits).dice < _MIN_REDRAWN_DICE:
        raise ParityError(f"{what}: its logits do not give its mask")


def enforce_preprocessing(name: str, made_here: np.ndarray, stored: np.ndarray) -> None:
    """From two reduced working images of one reference frame."""
    if np.abs(made_here - stored).mean() > _MAX_DRIFT:
        raise ParityError(f"this machine's OpenCV decodes or enhances {name} wrongly")
