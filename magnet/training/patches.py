"""The paper's training data: one fixed draw of plain patches, shuffled anew for each epoch."""

from collections.abc import Iterable

import cv2
import numpy as np
import torch

from magnet.model.spec import Preprocessing
from magnet.runtime.preprocess import prepare
from magnet.training.recipes import PAPER_PATCHES, Recipe
from magnet.training.sampling import Batch
from magnet.training.teaching import Example


class PatchSampler:
    """Batches begin at patch number `start`, and then every `stride` patches."""

    def __init__(
        self,
        samples: Iterable[Example],
        recipe: Recipe,
        preprocessing: Preprocessing,
        device: torch.device,
        seed: int,
        start: int,
        stride: int,
    ) -> None:
        self._size, self._seed, self._next, self._stride = recipe.batch, seed, start, stride
        rng, crop = np.random.default_rng(seed), recipe.crop
        pairs = [_working_pair(sample, preprocessing, crop) for sample in samples]
        shapes = np.array([pair.shape[1:] for pair in pairs])
        self._pixels = torch.zeros(len(pairs), 2, *shapes.max(0), device=device)
        for canvas, pair in zip(self._pixels, pairs, strict=True):
            canvas[:, : pair.shape[1], : pair.shape[2]] = torch.from_numpy(pair)
        source = np.arange(PAPER_PATCHES) % len(pairs)
        self._places = np.column_stack([source, rng.integers(shapes[source] - crop + 1)])
        self._span = torch.arange(crop, device=device)
        self._epoch, self._order = -1, np.empty(0, int)

    def batch(self) -> Batch:
        epoch, first = divmod(self._next, PAPER_PATCHES)
        if epoch != self._epoch:
            rng = np.random.default_rng((self._seed, epoch))
            self._epoch, self._order = epoch, rng.permutation(PAPER_PATCHES)
        self._next += self._stride
        chosen = self._order.take(range(first, first + self._size), mode="wrap")
        places = torch.from_numpy(self._places[chosen]).to(self._span.device, non_blocking=True)
        source, top, left = places.T[..., None, None]
        patches = self._pixels[source, :, top + self._span[:, None], left + self._span]
        return Batch(patches[:, None, ..., 0], patches[:, None, ..., 1])


def _working_pair(sample: Example, preprocessing: Preprocessing, least: int) -> np.ndarray:
    rgb, label = sample.load()
    prepared = prepare(rgb, preprocessing)
    boxed = label[prepared.placement.fov.box].astype(np.float32)
    pair = np.stack([prepared.image, cv2.resize(boxed, prepared.image.shape[::-1])])
    return np.pad(pair, [(0, 0), *((0, max(0, least - side)) for side in pair.shape[1:])])
