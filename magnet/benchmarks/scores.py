"""The counts that one photograph adds to each metric, and the metrics of any sum of them."""

from collections.abc import Sequence
from dataclasses import asdict, astuple, dataclass, fields

import cv2
import numpy as np

from magnet.morphometry.centrelines import Centrelines

_RESAMPLES = 1000
_RESAMPLING_ROUNDS = 20  # each holds its share of the pooled tallies in memory
_ROC_POINTS = 100
_BAND = 100_000  # pixels at a time, which stay in the processor's cache
# A float's leading bits rank it: 256 levels for each doubling of the odds, from 2^-26 to 2^26.
_SHIFT = 15
_TINY = np.float32(2.0**-26)
_FLOOR = int(_TINY.view(np.int32)) >> _SHIFT
_CEILING = int(np.float32(1 / _TINY).view(np.int32)) >> _SHIFT
_LEVELS = _CEILING - _FLOOR + 1
# The parts of a tally.
_CONFUSION = slice(0, 4)
_CENTRELINES = slice(4, 8)
_HISTOGRAMS = slice(8, None)  # of the vessels' probabilities, then the background's

Interval = tuple[float, float]
Curve = tuple[tuple[float, float], ...]


@dataclass(frozen=True)
class Metrics:
    """None where there is nothing to divide by."""

    auc: float | None
    sensitivity: float | None
    specificity: float | None
    precision: float | None
    accuracy: float | None
    dice: float
    centreline_dice: float


METRICS = [field.name for field in fields(Metrics)]


def tally(
    mask: np.ndarray, label: np.ndarray, lines: Centrelines, probability: np.ndarray | None
) -> np.ndarray:
    """One vector, so that pooling and resampling photographs are sums."""
    hit = np.count_nonzero(mask & label)
    false = np.count_nonzero(mask) - hit
    missed = np.count_nonzero(label) - hit
    clear = mask.size - hit - false - missed
    vessel = background = np.zeros(_LEVELS, int)
    if probability is not None:
        vessel = _histogram(probability[label])
        background = _histogram(probability.ravel()) - vessel
    return np.concatenate([[hit, false, missed, clear], astuple(lines), vessel, background])


def metrics(counts: np.ndarray) -> Metrics:
    hit, false, missed, clear = counts[_CONFUSION].tolist()
    vessel, background = counts[_HISTOGRAMS].reshape(2, -1).astype(float)
    background_below = background.cumsum() - background / 2  # a tie counts half
    dice = _share(2 * hit, 2 * hit + false + missed)
    return Metrics(
        auc=_share((vessel * background_below).sum(), vessel.sum() * background.sum()),
        sensitivity=_share(hit, hit + missed),
        specificity=_share(clear, clear + false),
        precision=_share(hit, hit + false),
        accuracy=_share(hit + clear, hit + false + missed + clear),
        dice=1.0 if dice is None else dice,  # two empty masks agree
        centreline_dice=Centrelines(*counts[_CENTRELINES].tolist()).dice,
    )


def intervals(tallies: Sequence[np.ndarray]) -> dict[str, Interval | None]:
    """95% intervals of the pooled metrics, from resampling whole photographs."""
    count = len(tallies)
    stacked = np.array(tallies, float)
    repeats = np.random.default_rng(0).multinomial(count, [1 / count] * count, _RESAMPLES)
    draws = []
    for some in np.split(repeats, _RESAMPLING_ROUNDS):
        draws += [asdict(metrics(pooled)) for pooled in some @ stacked]
    found: dict[str, Interval | None] = dict.fromkeys(METRICS)
    for name in METRICS:
        values = [draw[name] for draw in draws if draw[name] is not None]
        if values and count > 1:
            low, high = np.percentile(values, (2.5, 97.5)).tolist()
            found[name] = low, high
    return found


def roc(counts: np.ndarray) -> Curve:
    """(1 - specificity, sensitivity), at places spread evenly along the curve."""
    vessel, background = counts[_HISTOGRAMS].reshape(2, -1)
    false_rate = _share_above(background)
    true_rate = _share_above(vessel)
    even = np.linspace(0, 2, _ROC_POINTS)
    places = np.unique(np.searchsorted(false_rate + true_rate, even).clip(0, _LEVELS))
    xs = false_rate[places].round(5).tolist()
    ys = true_rate[places].round(5).tolist()
    return tuple(zip(xs, ys, strict=True))


def _share(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def _share_above(histogram: np.ndarray) -> np.ndarray:
    """For each threshold, from the highest down."""
    above = np.concatenate([[0], histogram[::-1].cumsum()])
    return above / max(above[-1], 1)


def _histogram(probability: np.ndarray) -> np.ndarray:
    counts = np.zeros(_LEVELS, int)
    for start in range(0, len(probability), _BAND):
        band = probability[start : start + _BAND]
        odds = band / (1 - band + _TINY)
        ranks = np.maximum(odds, _TINY).view(np.int32) >> _SHIFT
        levels = (ranks - _FLOOR).astype(np.uint16)
        counts += cv2.calcHist([levels], [0], None, [_LEVELS], [0, _LEVELS]).ravel().astype(int)
    return counts
