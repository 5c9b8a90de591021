"""Whether a row keeps a latency budget, judged only on enough samples for a p99."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from magnet.benchmarks.records import Timing
from magnet.benchmarks.timing import Contender, Laps

LEAST_SAMPLES = 100  # with fewer, the slowest hundredth may not have shown itself at all
_WANTED_SAMPLES = 300  # it then has, 19 times in 20
_MOST_MILLISECONDS = 120_000


def sample_enough(
    laps: Laps, contender: Contender, frames: Sequence[Any], budget_ms: float
) -> None:
    """Add samples, unless they can no longer pass or would take too long to gather."""
    samples = laps.milliseconds
    while len(samples) < _WANTED_SAMPLES and sum(samples) < _MOST_MILLISECONDS:
        is_too_slow = LEAST_SAMPLES * fmean(samples) > _MOST_MILLISECONDS
        has_failed = sum(sample > budget_ms for sample in samples) > _WANTED_SAMPLES / 100
        if is_too_slow or has_failed:
            return
        laps.run(contender, frames)


def fault(timing: Timing, budget_ms: float) -> str | None:
    if timing.latency.p99_ms > budget_ms:
        return f"has a p99 of {timing.latency.p99_ms:.1f} ms, over {budget_ms:g} ms"
    if timing.samples < LEAST_SAMPLES:
        return (
            f"is inconclusive: a p99 needs {LEAST_SAMPLES} samples, and there was time for "
            f"{timing.samples}; raise --seconds"
        )
    return None
