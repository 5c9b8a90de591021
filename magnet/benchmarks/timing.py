"""Times contenders in turn, so that a machine's moods fall on all of them alike."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

RANKS = (50, 95, 99)
_TURN = 0.15  # seconds
_SETTLE = 0.01  # lets the last contender's threads stop spinning


@dataclass(frozen=True)
class Contender:
    """Anything that turns an RGB frame in memory into a mask in memory.

    It must return only once the mask is on the host, which is what synchronises a GPU.
    """

    name: str
    segment: Callable[[Any], object]


@dataclass
class Laps:
    milliseconds: list[float] = field(default_factory=list)
    stages: list[dict[str, float]] = field(default_factory=list)  # where results report them
    results: list[Any] = field(default_factory=list)  # the first for each frame

    def run(self, contender: Contender, frames: Sequence[Any]) -> None:
        """Time one pass over the frames."""
        for frame in frames:
            start = time.perf_counter()
            result = contender.segment(frame)
            self.milliseconds.append(1000 * (time.perf_counter() - start))
            self.stages.append(getattr(result, "milliseconds", {}))
            if len(self.results) < len(frames):
                self.results.append(result)

    def summary(self) -> dict[str, Any]:
        names = self.stages[0] if self.stages else ()
        return {
            "samples": len(self.milliseconds),
            **percentiles(self.milliseconds),
            "frames_per_second": 1000 / float(np.mean(self.milliseconds)),
            "stages": {name: percentiles([lap[name] for lap in self.stages]) for name in names},
        }


def percentiles(milliseconds: Sequence[float]) -> dict[str, float]:
    return {f"p{rank}_ms": float(np.percentile(milliseconds, rank)) for rank in RANKS}


def race(
    contenders: Sequence[Contender],
    frames: Sequence[Any],
    seconds: float,
    on_turn: Callable[[float], None] = lambda done: None,
) -> dict[str, Laps]:
    """Share `seconds` among contenders that are already warm, and keep every sample.

    Whoever has had the least time goes next. Each makes whole passes over the frames, at least one.
    """
    laps = {contender.name: Laps() for contender in contenders}
    spent, share = dict.fromkeys(laps, 0.0), seconds / len(contenders)
    while spent[(runner := min(contenders, key=lambda c: spent[c.name])).name] < share:
        time.sleep(_SETTLE)
        record, began = laps[runner.name], time.perf_counter()
        while not record.results or time.perf_counter() - began < min(_TURN, share):
            record.run(runner, frames)
        spent[runner.name] += time.perf_counter() - began
        on_turn(sum(min(taken, share) for taken in spent.values()) / seconds)
    return laps
