"""The trade between latency and Dice, over the working diameter and the patch stride."""

from contextlib import ExitStack
from typing import Any

from magnet.benchmarks.lineup import Entry
from magnet.benchmarks.photographs import Photographs, pooled_dice
from magnet.benchmarks.timing import Contender, percentiles, race
from magnet.model.geometry import on_grid
from magnet.model.spec import MAX_DIAMETER, MIN_DIAMETER
from magnet.runtime.segmenter import Segmenter

_SCALES = (0.5, 0.7, 0.85, 1, 1.2, 1.45)
_PATCH_PARTS = (1, 2, 3, 4)


def sweep(deployed: Entry, photographs: Photographs, seconds: float) -> list[dict[str, Any]]:
    """Dice is against labels, or without them against the masks of the deployed settings."""
    own, frames = deployed.segmenter, photographs.frames
    diameters = {min(max(on_grid(own.diameter * s), MIN_DIAMETER), MAX_DIAMETER) for s in _SCALES}
    changes: list[dict[str, Any]] = [{"mode": "dense", "diameter": d} for d in sorted(diameters)]
    changes += [{"mode": "patch", "stride": own.spec.network.patch // n} for n in _PATCH_PARTS]
    truth = photographs.labels or [own.segment(frame).mask for frame in frames]
    with ExitStack() as stack:
        segmenters = [stack.enter_context(Segmenter(**deployed.settings | c)) for c in changes]
        for segmenter in segmenters:
            Entry("", segmenter, {}).warm(frames)
        laps = race(
            [Contender(str(n), s.segment) for n, s in enumerate(segmenters)], frames, seconds
        )
    return [
        segmenter.describe()
        | percentiles(lap.milliseconds)
        | {"dice": pooled_dice([result.mask for result in lap.results], truth)}
        for segmenter, lap in zip(segmenters, laps.values(), strict=True)
    ]
