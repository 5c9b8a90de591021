"""Scores the deployed runtime against labels. `report.json` is an `AccuracyReport`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from magnet.benchmarks import scores
from magnet.benchmarks.scores import Curve, Interval, Metrics
from magnet.io.datasets import Sample
from magnet.io.records import Flattened
from magnet.morphometry.centrelines import Centrelines, thin
from magnet.runtime.machine import Machine, describe_machine
from magnet.runtime.read_ahead import map_ahead
from magnet.runtime.result import Setup
from magnet.runtime.segmenter import Segmenter


@dataclass(frozen=True)
class Pooled:
    metrics: Flattened[Metrics]
    ci95: dict[str, Interval | None]  # by metric


@dataclass(frozen=True)
class PooledRegions:
    whole_frame: Pooled
    inside_fov: Pooled


@dataclass(frozen=True)
class SecondObserver:
    photographs: int
    pooled: Flattened[PooledRegions]


@dataclass(frozen=True)
class PhotographScores:
    image: str
    dice: float
    whole_frame: Metrics
    inside_fov: Metrics
    flags: tuple[str, ...]
    fov: str  # "published" or "found"


@dataclass(frozen=True, kw_only=True)
class AccuracyReport:
    dataset: str
    split: str
    dice: float
    region: str = "whole frame, pooled over pixels, at each photograph's size"
    pooled: Flattened[PooledRegions]
    second_observer: SecondObserver | None
    roc: Curve
    setup: Flattened[Setup]
    machine: Machine
    images: list[PhotographScores]


class _Tallies(NamedTuple):
    whole_frame: np.ndarray
    inside_fov: np.ndarray


class _Scored(NamedTuple):
    scores: PhotographScores
    ours: _Tallies
    second_observers: _Tallies | None


def evaluate(
    segmenter: Segmenter, samples: Iterable[Sample], dataset: str, split: str
) -> AccuracyReport:
    """Every metric at the photographs' own size, pooled and for each, in both regions."""
    scored = list(map_ahead(partial(_score, segmenter), samples))
    ours = [item.ours for item in scored]
    observed = [item.second_observers for item in scored if item.second_observers]
    pooled = _pool_regions(ours)
    return AccuracyReport(
        dataset=dataset,
        split=split,
        dice=pooled.whole_frame.metrics.dice,
        pooled=pooled,
        second_observer=SecondObserver(len(observed), _pool_regions(observed))
        if observed
        else None,
        roc=scores.roc(np.sum([tallies.whole_frame for tallies in ours], 0)),
        setup=segmenter.describe(),
        machine=describe_machine(),
        images=[item.scores for item in scored],
    )


def _score(segmenter: Segmenter, sample: Sample) -> _Scored:
    photograph, label = sample.load()
    result = segmenter.segment(photograph)
    published_fov = sample.load_fov(label.shape)
    fov = result.fov if published_fov is None else published_fov
    ours = _tally(result.mask, label, fov, result.probability)
    second_label = sample.load_second_label(label.shape)
    theirs = None if second_label is None else _tally(second_label, label, fov, None)
    whole_frame = scores.metrics(ours.whole_frame)
    photograph_scores = PhotographScores(
        image=sample.name,
        dice=whole_frame.dice,
        whole_frame=whole_frame,
        inside_fov=scores.metrics(ours.inside_fov),
        flags=result.flags,
        fov="published" if sample.fov_mask else "found",
    )
    return _Scored(photograph_scores, ours, theirs)


def _tally(
    mask: np.ndarray, label: np.ndarray, fov: np.ndarray, probability: np.ndarray | None
) -> _Tallies:
    mask_line = thin(mask)
    label_line = thin(label)
    whole = Centrelines.from_cover(label[mask_line], mask[label_line])
    # Thinned anew if need be, so that nothing outside the field can change a score inside it.
    if (mask > fov).any():
        mask_line = thin(mask & fov)
    if (label > fov).any():
        label_line = thin(label & fov)
    inner = Centrelines.from_cover(label[mask_line], mask[label_line])
    inner_probability = None if probability is None else probability[fov]
    return _Tallies(
        whole_frame=scores.tally(mask, label, whole, probability),
        inside_fov=scores.tally(mask[fov], label[fov], inner, inner_probability),
    )


def _pool_regions(photographs: Sequence[_Tallies]) -> PooledRegions:
    return PooledRegions(
        whole_frame=_pool([tallies.whole_frame for tallies in photographs]),
        inside_fov=_pool([tallies.inside_fov for tallies in photographs]),
    )


def _pool(tallies: Sequence[np.ndarray]) -> Pooled:
    return Pooled(scores.metrics(np.sum(tallies, 0)), scores.intervals(tallies))
