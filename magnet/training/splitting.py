"""Sets photographs aside for validation."""

import math
from collections.abc import Sequence

import numpy as np

from magnet.datasets import Dataset, Sample
from magnet.errors import InputError

_VALIDATION_SHARE = 0.1


def split_by_subject(datasets: Sequence[Dataset], seed: int) -> tuple[list[Sample], list[Sample]]:
    """Training and validation photographs, both from the sets' training parts."""
    rng = np.random.default_rng(seed)
    training, validation = [], []
    for dataset in datasets:
        samples = dataset.part("train")
        subjects = sorted({sample.subject for sample in samples})
        count = min(math.ceil(_VALIDATION_SHARE * len(subjects)), len(subjects) - 1)
        held_out = set(rng.permutation(subjects)[:count])
        training += [sample for sample in samples if sample.subject not in held_out]
        validation += [sample for sample in samples if sample.subject in held_out]
    if not validation:
        raise InputError("training needs photographs of two or more subjects, one for validation")
    return training, validation
