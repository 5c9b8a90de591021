"""Refuses data that no network could learn from, before any time is spent on it."""

from collections.abc import Callable, Collection, Sequence
from typing import TypeVar

from magnet.errors import InputError
from magnet.io.datasets import Sample
from magnet.model.spec import MIN_DIAMETER
from magnet.runtime.read_ahead import map_ahead
from magnet.training.teaching import Example, Taught

_Kind = TypeVar("_Kind", Sample, Taught)


def inspect_samples(
    training: Collection[Example], validation: Collection[Example], on_note: Callable[[str], object]
) -> None:
    """A few empty labels may be meant, so they are only named."""
    for role, examples in (("training", training), ("validation", validation)):
        labelled = [example for example in examples if isinstance(example, Sample)]
        if empty := _without_vessels(labelled):
            finding = (
                f"{len(empty)} of {len(labelled)} {role} labels are empty, as is {empty[0].label}"
            )
            if 2 * len(empty) > len(labelled):
                raise InputError(f"{finding}; draw their vessels, or take those photographs out")
            on_note(finding)

    taught = [example for example in (*training, *validation) if isinstance(example, Taught)]
    if taught:
        on_note(f"{taught[0].teacher.name} is labelling {len(taught)} photographs")
    if blank := _without_vessels(taught):
        finding = (
            f"the teacher finds no vessel in {len(blank)} of {len(taught)} photographs, "
            f"such as {blank[0].image}"
        )
        if 2 * len(blank) > len(taught):
            raise InputError(f"{finding}; take those out, or choose another teacher")
        on_note(finding)


def _without_vessels(examples: Sequence[_Kind]) -> list[_Kind]:
    has_vessels = map_ahead(_has_vessels, examples)
    return [example for example, drawn in zip(examples, has_vessels, strict=True) if not drawn]


def _has_vessels(sample: Example) -> bool:
    _, label = sample.load()
    height, width = label.shape
    if min(height, width) < MIN_DIAMETER:
        raise InputError(
            f"{sample.image} is {width}x{height}; training needs whole photographs, at least "
            f"{MIN_DIAMETER} px a side"
        )
    return bool(label.any())
