"""Which photographs a run learns from and validates on, and how much each one counts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from magnet.errors import UsageError
from magnet.io.datasets import Dataset, Sample
from magnet.model.training_record import PhotographCounts
from magnet.training.options import Options
from magnet.training.splitting import split_by_subject, split_unlabelled
from magnet.training.teaching import Example, Taught, Teacher, find_unlabelled

Weighted = dict[Example, float]  # each with its weight; these average 1
_Sets = Sequence[Sequence[Example]]


@dataclass(frozen=True)
class Material:
    training: Weighted
    validation: Weighted

    @property
    def counts(self) -> PhotographCounts:
        taught = sum(isinstance(example, Taught) for example in self.training)
        return PhotographCounts(len(self.training) - taught, len(self.validation), taught)


def gather(
    datasets: Sequence[Dataset],
    options: Options,
    validates: bool,
    teacher: Teacher | None,
    on_note: Callable[[str], object],
) -> Material:
    shares = options.shares
    set_count = len(datasets) + len(options.unlabelled)
    if shares and len(shares) != set_count:
        raise UsageError(f"give one --share for each of the {set_count} data sets, or none")
    training, validation = _divide(datasets, validates, options.seed)
    labelled = _by_set(datasets, training)
    held_out = _by_set(datasets, validation)
    if teacher is None:
        return Material(_weighted(labelled, shares), _weighted(held_out, shares))

    if options.unlabelled:
        taught = _unlabelled_sets(datasets, training, options, teacher, on_note)
    else:  # the teacher has only the labelled photographs to show its view of
        taught = [[Taught(sample.image, teacher) for sample in part] for part in labelled]
        shares = [*shares, *shares]
    if not datasets:
        taught, agreed_on = split_unlabelled(taught, options.seed)
        return Material(_weighted(taught, shares), _weighted(agreed_on, shares))

    # A few labels would be lost among hundreds of photographs without any.
    halves = [*_size_shares(labelled), *_size_shares(taught)]
    return Material(
        _weighted([*labelled, *taught], shares or halves),
        _weighted(held_out, shares[: len(datasets)]),
    )


def _divide(
    datasets: Sequence[Dataset], validates: bool, seed: int
) -> tuple[list[Sample], list[Sample]]:
    if datasets and validates:
        return split_by_subject(datasets, seed)
    return [sample for dataset in datasets for sample in dataset.part("train")], []


def _by_set(datasets: Sequence[Dataset], samples: Sequence[Sample]) -> list[list[Sample]]:
    chosen = set(samples)
    return [[sample for sample in dataset.samples if sample in chosen] for dataset in datasets]


def _unlabelled_sets(
    datasets: Sequence[Dataset],
    training: Sequence[Sample],
    options: Options,
    teacher: Teacher,
    on_note: Callable[[str], object],
) -> list[list[Taught]]:
    """A folder may overlap another, or a labelled set with its validation and test parts."""
    barred = {sample.image.resolve() for dataset in datasets for sample in dataset.samples}
    barred -= {sample.image.resolve() for sample in training}
    sets = []
    for folder in options.unlabelled:
        paths = find_unlabelled(Path(folder), barred, on_note)
        barred |= {path.resolve() for path in paths}
        sets.append([Taught(path, teacher) for path in paths])
    return sets


def _size_shares(sets: _Sets) -> list[float]:
    total = sum(map(len, sets))
    return [len(part) / total for part in sets]


def _weighted(sets: _Sets, shares: Sequence[float]) -> Weighted:
    examples = [example for part in sets for example in part]
    if not shares:
        return dict.fromkeys(examples, 1.0)
    weights = {}
    for part, share in zip(sets, shares, strict=True):
        for example in part:
            weights[example] = share / sum(shares) * len(examples) / len(part)
    return weights
