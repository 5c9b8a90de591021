"""The counts that one photograph adds to each metric, and the metrics of any sum of them."""

from collections.abc import Sequence
from dataclasses import astuple

import numpy as np

from magnet.morphometry.centrelines import Centrelines

Metrics = dict[str, float | None]  # None where there is nothing to divide by

METRICS = ("auc", "sensitivity", "specificity", "precision", "accuracy", "dice", "centreline_dice")
_RESAMPLES = 1000
# A float's leading bits rank it: 256 levels for each doubling of the odds, from 2^-26 to 2^26.
_SHIFT, _TINY = 15, np.float32(2.0**-26)
_FLOOR, _CEILING = (int(np.float32(p).view(np.int32)) >> _SHIFT for p in (_TINY, 1 / _TINY))
_LEVELS = _CEILING - _FLOOR + 1
_COUNTS = 8  # the confusion matrix and the centrelines, which the two histograms follow


def tally(
    mask: np.ndarray, label: np.ndarray, lines: Centrelines, probability: np.ndarray | None
) -> np.ndarray:
    """One vector, so that pooling and resampling photographs are sums."""
    found, drawn, both = map(np.count_nonzero, (mask, label, mask & label))
    counts = [both, found - both, drawn - both, mask.size - found - drawn + both, *astuple(lines)]
    vessel = everything = np.zeros(_LEVELS, int)
    if probability is not None:
        vessel, everything = _histogram(probability[label]), _histogram(probability.ravel())
    return np.concatenate([counts, vessel, everything - vessel])


def metrics(counts: np.ndarray) -> Metrics:
    hit, false, missed, clear = counts[:4].tolist()
    vessel, background = counts[_COUNTS:].reshape(2, -1).astype(float)
    outranked = (vessel * (background.cumsum() - background / 2)).sum()
    fractions = (
        (outranked, vessel.sum() * background.sum()),
        (hit, hit + missed),
        (clear, clear + false),
        (hit, hit + false),
        (hit + clear, hit + false + missed + clear),
        (2 * hit, 2 * hit + false + missed) if hit + false + missed else (1, 1),
        (Centrelines(*counts[4:_COUNTS].tolist()).dice, 1),
    )
    return {n: float(a / b) if b else None for n, (a, b) in zip(METRICS, fractions, strict=True)}


def intervals(tallies: Sequence[np.ndarray]) -> dict[str, list[float] | None]:
    """95% intervals of the pooled metrics, from resampling whole photographs."""
    count, stacked = len(tallies), np.array(tallies, float)
    weights = np.random.default_rng(0).multinomial(count, [1 / count] * count, _RESAMPLES)
    draws = [metrics(pooled) for some in np.split(weights, 20) for pooled in some @ stacked]
    values = {name: [v for draw in draws if (v := draw[name]) is not None] for name in METRICS}
    return {
        name: np.percentile(found, (2.5, 97.5)).tolist() if found and count > 1 else None
        for name, found in values.items()
    }


def roc(counts: np.ndarray, points: int = 100) -> list[list[float]]:
    """(1 - specificity, sensitivity), at places spread evenly along the curve."""
    totals = counts[_COUNTS:].reshape(2, -1)[::-1, ::-1].cumsum(1)
    rates = np.pad(totals / np.maximum(totals[:, -1:], 1), ((0, 0), (1, 0)))
    places = np.searchsorted(rates.sum(0), np.linspace(0, 2, points)).clip(0, _LEVELS)
    return [*rates.T[np.unique(places)].round(5).tolist()]


def _histogram(probability: np.ndarray) -> np.ndarray:
    odds = probability / (1 - probability + _TINY)
    counts = np.bincount(odds.view(np.int32) >> _SHIFT, minlength=_CEILING + 1)
    return np.concatenate([[counts[: _FLOOR + 1].sum()], counts[_FLOOR + 1 :]])
