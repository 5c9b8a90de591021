"""Scores the deployed runtime against labels."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from magnet.benchmarks import scores
from magnet.io.datasets import Sample
from magnet.morphometry.centrelines import Centrelines, thin
from magnet.runtime.machine import describe_machine
from magnet.runtime.read_ahead import map_ahead
from magnet.runtime.segmenter import Segmenter

REGIONS = {"whole_frame": "whole frame", "inside_fov": "inside the field of view"}

Tallies = dict[str, np.ndarray]  # by region


def evaluate(segmenter: Segmenter, samples: Iterable[Sample]) -> dict[str, Any]:
    """Every metric at the photographs' own size, pooled and for each, in both regions."""

    def score(sample: Sample) -> tuple[dict[str, Any], Tallies, Tallies | None]:
        photograph, label = sample.load()
        result = segmenter.segment(photograph)
        published_fov = sample.load_fov(label.shape)
        fov = result.fov if published_fov is None else published_fov
        ours = _tally(result.mask, label, fov, result.probability)
        second_label = sample.load_second_label(label.shape)
        theirs = None if second_label is None else _tally(second_label, label, fov, None)
        figures = {region: scores.metrics(counts) for region, counts in ours.items()}
        row = {"image": sample.name, "dice": figures["whole_frame"]["dice"], **figures}
        fov_source = "published" if sample.fov_mask else "found"
        return row | {"flags": result.flags, "fov": fov_source}, ours, theirs

    rows, ours, theirs = zip(*map_ahead(score, samples), strict=True)
    pooled, observed = _pool(ours), [tallies for tallies in theirs if tallies]
    return {
        "dice": pooled["whole_frame"]["dice"],
        "region": "whole frame, pooled over pixels, at each photograph's size",
        **pooled,
        "second_observer": {"photographs": len(observed), **_pool(observed)} if observed else None,
        "roc": scores.roc(np.sum([tallies["whole_frame"] for tallies in ours], 0)),
        **segmenter.describe(),
        "machine": describe_machine(),
        "images": list(rows),
    }


def _tally(
    mask: np.ndarray, label: np.ndarray, fov: np.ndarray, probability: np.ndarray | None
) -> Tallies:
    inner_mask, inner_label = mask & fov, label & fov
    mask_line, label_line = thin(mask), thin(label)
    whole = Centrelines.from_cover(label[mask_line], mask[label_line])
    # Thinned anew if need be, so that nothing outside the field can change a score inside it.
    mask_line = mask_line if np.array_equal(mask, inner_mask) else thin(inner_mask)
    label_line = label_line if np.array_equal(label, inner_label) else thin(inner_label)
    inner = Centrelines.from_cover(label[mask_line], mask[label_line])
    inner_probability = None if probability is None else probability[fov]
    return {
        "whole_frame": scores.tally(mask, label, whole, probability),
        "inside_fov": scores.tally(mask[fov], label[fov], inner, inner_probability),
    }


def _pool(photographs: Iterable[Tallies]) -> dict[str, dict[str, Any]]:
    pooled: dict[str, dict[str, Any]] = {}
    for region in REGIONS:
        tallies = [photograph[region] for photograph in photographs]
        pooled[region] = {**scores.metrics(np.sum(tallies, 0)), "ci95": scores.intervals(tallies)}
    return pooled
