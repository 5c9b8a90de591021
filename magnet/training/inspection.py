"""Refuses data that no network could learn from, before any time is spent on it."""

from collections.abc import Callable, Collection

from magnet.errors import InputError
from magnet.io.datasets import Sample
from magnet.model.spec import MIN_DIAMETER
from magnet.runtime.read_ahead import map_ahead


def inspect_samples(
    training: Collection[Sample], validation: Collection[Sample], on_note: Callable[[str], object]
) -> None:
    """A few empty labels may be meant, so they are only named."""
    for role, samples in (("training", training), ("validation", validation)):
        has_vessels = map_ahead(_has_vessels, samples)
        empty = [sample for sample, drawn in zip(samples, has_vessels, strict=True) if not drawn]
        if not empty:
            continue
        finding = f"{len(empty)} of {len(samples)} {role} labels are empty, as is {empty[0].label}"
        if 2 * len(empty) > len(samples):
            raise InputError(f"{finding}; draw their vessels, or take those photographs out")
        on_note(finding)


def _has_vessels(sample: Sample) -> bool:
    _, label = sample.load()
    height, width = label.shape
    if min(height, width) < MIN_DIAMETER:
        raise InputError(
            f"{sample.image} is {width}x{height}; training needs whole photographs, at least "
            f"{MIN_DIAMETER} px a side"
        )
    return bool(label.any())
