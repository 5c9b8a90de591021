"""Times contenders in turn, so that a machine's moods fall on all of them alike."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from magnet.benchmarks.records import Percentiles, Timing
from magnet.io.records import Json, to_json

_TURN_SECONDS = 0.15
_SETTLE_SECONDS = 0.01  # lets the last contender's threads stop spinning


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

    def timing(self) -> Timing:
        by_stage: dict[str, list[float]] = {}
        for lap in self.stages:
            for stage, milliseconds in lap.items():
                by_stage.setdefault(stage, []).append(milliseconds)
        return Timing(
            samples=len(self.milliseconds),
            latency=percentiles(self.milliseconds),
            frames_per_second=1000 / float(np.mean(self.milliseconds)),
            stages={stage: percentiles(samples) for stage, samples in by_stage.items()},
        )

    def summary(self) -> Json:
        """The timing as a report has it."""
        return to_json(self.timing())


def percentiles(milliseconds: Sequence[float]) -> Percentiles:
    return Percentiles(*np.percentile(milliseconds, (50, 95, 99)).tolist())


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
    spent = dict.fromkeys(laps, 0.0)
    share = seconds / len(contenders)
    while True:
        runner = min(contenders, key=lambda contender: spent[contender.name])
        if spent[runner.name] >= share:
            return laps
        time.sleep(_SETTLE_SECONDS)
        turn = min(_TURN_SECONDS, share)
        spent[runner.name] += _take_turn(runner, laps[runner.name], frames, turn)
        on_turn(sum(min(taken, share) for taken in spent.values()) / seconds)


def _take_turn(runner: Contender, laps: Laps, frames: Sequence[Any], least: float) -> float:
    """Returns the seconds that it took."""
    began = time.perf_counter()
    while True:
        laps.run(runner, frames)
        taken = time.perf_counter() - began
        if taken >= least:
            return taken
