"""Draws augmented crops, on the device that trains."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from magnet.io.datasets import Sample
from magnet.model.geometry import on_grid
from magnet.model.spec import Preprocessing
from magnet.network.frame.enhance import Enhance
from magnet.network.frame.tensors import count_up
from magnet.runtime.fov import find_fov
from magnet.runtime.preprocess import working_shape
from magnet.training.augment import augment, to_grey
from magnet.training.recipes import AugmentedCrops, Recipe

_VIEWS = 48
_CROPS_PER_VIEW = 20
_CANDIDATES = 4  # places tried for each crop, of which one that is lit is taken
_MARGIN = 16  # black around a view, as around a frame in the runtime
_LABEL_DETAIL = 2  # masks are drawn finer than the network works, so labels are too


class Batch(NamedTuple):
    """Each is float32 (N, 1, side, side), and the labels' side may be the longer."""

    images: Tensor
    labels: Tensor


def load_square(sample: Sample, side: int, label_side: int) -> tuple[Tensor, Tensor]:
    """The FOV centred on a square: 8-bit red, green, blue and inside, and its 8-bit label."""
    rgb, label = sample.load()
    fov = find_fov(rgb)
    height, width = working_shape(fov, side)

    def fit(pixels: np.ndarray, full: int) -> np.ndarray:
        size = (round(width * full / side / 2) * 2, round(height * full / side / 2) * 2)
        method = cv2.INTER_AREA if size[0] < pixels.shape[1] else cv2.INTER_CUBIC
        across, down = ((full - length) // 2 for length in size)
        resized = cv2.resize(pixels, size, interpolation=method)
        return cv2.copyMakeBorder(resized, down, down, across, across, cv2.BORDER_CONSTANT)

    inside = fov.inside(fov.shape) * np.uint8(255)
    planes = np.dstack([fit(rgb[fov.box], side), fit(inside, side)]).transpose(2, 0, 1)
    return torch.from_numpy(planes.copy()), torch.from_numpy(
        fit(label[fov.box] * inside, label_side)
    )


def random_turn(rng: np.random.Generator) -> np.ndarray:
    """A 2x2 rotation, mirrored half of the time. Cameras cut fields squarely, so most stay so."""
    angle = math.pi / 2 * (rng.integers(4) + (rng.random() < 0.5) * rng.random())
    cos, sin = math.cos(angle), math.sin(angle)
    return np.array([[cos, -sin], [sin, cos]]) * (rng.choice([1, -1]), 1)


def make_view(
    square: Tensor, turn: np.ndarray, side: int, enhance: Enhance, rng: np.random.Generator | None
) -> Tensor:
    """A square from `load_square` as a turned working image, augmented if there is an `rng`."""
    (xx, xy), (yx, yy) = turn.tolist()
    x = (2 * count_up(side, square) + 1) / side - 1
    grid = torch.stack([xx * x + xy * x[:, None], yx * x + yy * x[:, None]], 2)
    planes = F.grid_sample(square[None].float(), grid[None], align_corners=False)[0]
    inside = planes[3] > 127
    grey = augment(planes[:3], rng) if rng else to_grey(planes[:3])
    return enhance(grey * inside, inside, x.new_full((2,), side), x.new_zeros(2))


class CropSampler:
    """Crops from a rolling pool of views. CLAHE needs whole frames, so views are whole frames."""

    def __init__(
        self,
        samples: Mapping[Sample, float],
        recipe: Recipe,
        preprocessing: Preprocessing,
        device: torch.device,
        seed: Sequence[int],
    ) -> None:
        """Each sample comes with how often it is viewed in a round, on average."""
        assert isinstance(recipe.sampling, AugmentedCrops)
        self._recipe, self._sampling = recipe, recipe.sampling
        self._diameter, self._enhance = preprocessing.diameter, Enhance(preprocessing)
        self._rng, self._repeats = np.random.default_rng(seed), np.array([*samples.values()])
        largest = on_grid(recipe.sampling.scales[1] * preprocessing.diameter)
        sides = largest, _LABEL_DETAIL * largest
        self._squares, self._labels = (
            torch.empty(len(samples), *shape, dtype=torch.uint8, device=device)
            for shape in ((4, largest, largest), (sides[1], sides[1]))
        )
        for index, sample in enumerate(samples):
            self._squares[index], self._labels[index] = load_square(sample, *sides)
        views, canvas = min(_VIEWS, 4 * len(samples)), max(largest, recipe.crop) + 2 * _MARGIN
        self._views = torch.zeros(views, canvas, canvas, device=device)
        self._facts = torch.zeros(views, 6, device=device)  # source, side and the 2x2 turn
        self._renewals = self._renew()
        for _ in range(views):
            next(self._renewals)
        self._owed = 0

    def batch(self) -> Batch:
        """The labels have `_LABEL_DETAIL` times the images' resolution."""
        size, crop, views = self._recipe.batch, self._recipe.crop, self._views
        renewals, self._owed = divmod(self._owed + size, _CROPS_PER_VIEW)
        for _ in range(renewals):
            next(self._renewals)
        view = torch.randint(len(views), (_CANDIDATES * size,), device=views.device)
        room = (self._facts[view, 1:2] + 2 * _MARGIN - crop).clamp_min(0)
        spread = torch.rand(len(view), 2, device=views.device) - 0.5
        corner = ((views.shape[1] - crop) / 2 + room * spread).long()  # (x, y)
        lit = views[view, corner[:, 1] + crop // 2, corner[:, 0] + crop // 2] > 0
        kept = (lit + 1.3 * torch.rand_like(room[:, 0])).topk(size).indices
        view, corner = view[kept], corner[kept]
        x, y = (corner.T[..., None] + count_up(crop, views).long())[..., None]
        images = views[view[:, None, None], y, x.transpose(1, 2)]
        return Batch(images[:, None], self._labels_of(self._facts[view], corner)[:, None])

    def _labels_of(self, facts: Tensor, corner: Tensor) -> Tensor:
        source, side, xx, xy, yx, yy = facts.T[..., None, None]
        full = self._labels.shape[1]
        spots = (count_up(_LABEL_DETAIL * self._recipe.crop, facts) + 0.5) / _LABEL_DETAIL
        x, y = (corner.T[..., None] + spots - self._views.shape[1] / 2)[..., None] * (full / side)
        column, row = (
            (a * x.transpose(1, 2) + full / 2 + b * y).clamp_(0, full - 1).long()
            for a, b in ((xx, xy), (yx, yy))
        )
        seen = (x.transpose(1, 2).abs() < full / 2) & (y.abs() < full / 2)
        return self._labels[source.long(), row, column] * seen / 255

    def _renew(self) -> Iterator[None]:
        """Each step replaces the oldest view, going through the photographs in shuffled rounds."""
        rng, slots = self._rng, count()
        while True:
            counts = (self._repeats + rng.random(len(self._repeats))).astype(int)
            for source in rng.permutation(np.arange(len(counts)).repeat(counts)).tolist():
                slot, turn = next(slots) % len(self._views), random_turn(rng)
                untouched = rng.random() < self._sampling.untouched
                zoom = rng.uniform(*np.log(self._sampling.scales)) * (0.2 if untouched else 1)
                side = on_grid(self._diameter * math.exp(zoom))
                view = make_view(
                    self._squares[source], turn, side, self._enhance, None if untouched else rng
                )
                self._views[slot] = F.pad(view, [(self._views.shape[1] - side) // 2] * 4)
                self._facts[slot].copy_(torch.tensor([source, side, *turn.flat]), non_blocking=True)
                yield
