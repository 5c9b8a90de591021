"""Sets photographs aside for validation."""

import math
from collections.abc import Sequence

import numpy as np

from magnet.errors import InputError
from magnet.io.datasets import Dataset, Sample

_VALIDATION_SHARE = 0.1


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
        count = min(math.ceil(_VALIDATION_SHARE * len(subjects)), len(subjects) - 1)
        held_out = set(rng.permutation(subjects)[:count])
        training += [sample for sample in samples if sample.subject not in held_out]
        validation += [sample for sample in samples if sample.subject in held_out]
    if not validation:
        raise InputError("training needs photographs of two or more subjects, one for validation")
    return training, validation
