"""The trade between latency and Dice, over the working diameter and the patch stride."""

from contextlib import ExitStack

from magnet.benchmarks.lineup import Entry, Settings, warm
from magnet.benchmarks.photographs import Photographs, pooled_dice
from magnet.benchmarks.records import SweepPoint
from magnet.benchmarks.timing import Contender, percentiles, race
from magnet.model.geometry import on_grid
from magnet.model.spec import MAX_DIAMETER, MIN_DIAMETER
from magnet.runtime.segmenter import Segmenter

_SCALES = (0.5, 0.7, 0.85, 1, 1.2, 1.45)  # of the working diameter
_STRIDES_IN_A_PATCH = (1, 2, 3, 4)


def sweep(deployed: Entry, photographs: Photographs, seconds: float) -> list[SweepPoint]:
    """Dice is against labels, or without them against the masks of the deployed settings."""
    frames = photographs.frames
    truth = photographs.labels or [deployed.segmenter.segment(frame).mask for frame in frames]
    with ExitStack() as stack:
        segmenters: list[Segmenter] = []
        contenders = []
        for change in _changes(deployed.segmenter):
            segmenter = stack.enter_context(Segmenter(**deployed.settings | change))
            warm(segmenter, frames)
            segmenters.append(segmenter)
            contenders.append(Contender(str(change), segmenter.segment))
        raced = race(contenders, frames, seconds)
    points = []
    for segmenter, laps in zip(segmenters, raced.values(), strict=True):
        dice = pooled_dice([result.mask for result in laps.results], truth)
        points.append(SweepPoint(segmenter.describe(), percentiles(laps.milliseconds), dice))
    return points


def _changes(own: Segmenter) -> list[Settings]:
    scaled = (on_grid(own.diameter * scale) for scale in _SCALES)
    diameters = sorted({min(max(side, MIN_DIAMETER), MAX_DIAMETER) for side in scaled})
    strides = [own.spec.network.patch // count for count in _STRIDES_IN_A_PATCH]
    dense: list[Settings] = [{"mode": "dense", "diameter": diameter} for diameter in diameters]
    return dense + [{"mode": "patch", "stride": stride} for stride in strides]
