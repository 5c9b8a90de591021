"""Sets photographs aside for validation."""

import math
from collections.abc import Sequence

import numpy as np

from magnet.errors import InputError
from magnet.io.datasets import Dataset, Sample
from magnet.training.teaching import Taught

_VALIDATION_SHARE = 0.1
_MOST_UNLABELLED_VALIDATION = 20  # of a set; more would only slow each validation


def split_by_subject(datasets: Sequence[Dataset], seed: int) -> tuple[list[Sample], list[Sample]]:
    """Training and validation photographs. Neither comes from a set's test part."""
    rng = np.random.default_rng(seed)
    training, validation = [], []
    for dataset in datasets:
        samples = dataset.part("train")
        if set_aside := [sample for sample in dataset.samples if sample.split == "validation"]:
            training += samples
            validation += set_aside
            continue
        subjects = sorted({sample.subject for sample in samples})
        held_out = set(rng.permutation(subjects)[: _validation_count(len(subjects))])
        training += [sample for sample in samples if sample.subject not in held_out]
        validation += [sample for sample in samples if sample.subject in held_out]
    if not validation:
        raise InputError("training needs photographs of two or more subjects, one for validation")
    return training, validation


def split_unlabelled(
    sets: Sequence[Sequence[Taught]], seed: int
) -> tuple[list[list[Taught]], list[list[Taught]]]:
    """Each set's training photographs, and each set's validation photographs."""
    rng = np.random.default_rng(seed)
    training, validation = [], []
    for part in sets:
        count = min(_validation_count(len(part)), _MOST_UNLABELLED_VALIDATION)
        held_out = set(rng.permutation(len(part))[:count])
        training.append([taught for index, taught in enumerate(part) if index not in held_out])
        validation.append([taught for index, taught in enumerate(part) if index in held_out])
    if not any(validation):
        raise InputError("training needs two or more photographs in a folder, one for validation")
    return training, validation


def _validation_count(total: int) -> int:
    return min(math.ceil(_VALIDATION_SHARE * total), total - 1)
