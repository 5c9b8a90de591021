"""Times one call after another, with no pause: a GPU that waits slows down, which a p99 shows."""

import time
from collections.abc import Callable
from typing import Any

from magnet.benchmarks.timing import Contender, Laps

WANTED_SAMPLES = 1000  # ten of them lie beyond the p99
_WARM_UP_SHARE = 0.1
_OVERTIME = 3  # a row that lacks samples may take this many times its seconds


def sample(call: Callable[[Any], object], argument: object, seconds: float, wanted: int) -> Laps:
    """Every lap of `seconds`, and at least one. It goes on a while for `wanted` laps."""
    contender = Contender("sampled", call)
    laps = Laps()
    began = time.perf_counter()
    while True:
        laps.run(contender, [argument])
        allowed = seconds if len(laps.milliseconds) >= wanted else _OVERTIME * seconds
        if time.perf_counter() - began >= allowed:
            return laps


def sample_tail(call: Callable[[Any], object], argument: object, seconds: float) -> Laps:
    """After a warm-up that raises the GPU's clock, enough laps for a p99."""
    sample(call, argument, _WARM_UP_SHARE * seconds, wanted=1)
    return sample(call, argument, seconds, WANTED_SAMPLES)
