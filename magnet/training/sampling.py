"""Draws augmented crops, on the device that trains."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from magnet.model.geometry import on_grid
from magnet.model.spec import Preprocessing
from magnet.network.frame.enhance import Enhance
from magnet.network.frame.tensors import count_up
from magnet.runtime.fov import find_fov
from magnet.runtime.preprocess import working_shape
from magnet.training.augment import augment, to_grey
from magnet.training.recipes import AugmentedCrops, Recipe
from magnet.training.teaching import CERTAIN, Example, Taught, load_with_target

_VIEWS = 48
_CROPS_PER_VIEW = 20
_CANDIDATES = 4  # places tried for each crop, of which one that is lit is taken
_LUCK = 1.3  # above 1, so that a place that is not lit is sometimes taken
_UNTOUCHED_ZOOM = 0.2  # of the usual range of scales
_MARGIN = 16  # black around a view, as around a frame in the runtime
_LABEL_DETAIL = 2  # masks are drawn finer than the network works, so labels are too


class Batch(NamedTuple):
    """Each is float32 (N, 1, side, side), and the labels' side may be the longer."""

    images: Tensor
    labels: Tensor


def load_square(example: Example, side: int, label_side: int) -> tuple[Tensor, Tensor]:
    """The FOV centred on a square: 8-bit red, green, blue and inside, and its 8-bit label."""
    rgb, target = load_with_target(example)
    fov = find_fov(rgb)
    height, width = working_shape(fov, side)

    def fit(pixels: np.ndarray, full: int) -> np.ndarray:
        size = (round(width * full / side / 2) * 2, round(height * full / side / 2) * 2)
        method = cv2.INTER_AREA if size[0] < pixels.shape[1] else cv2.INTER_CUBIC
        across, down = ((full - length) // 2 for length in size)
        resized = cv2.resize(pixels, size, interpolation=method)
        return cv2.copyMakeBorder(resized, down, down, across, across, cv2.BORDER_CONSTANT)

    inside = fov.inside(fov.shape)
    planes = np.dstack([fit(rgb[fov.box], side), fit(inside * np.uint8(255), side)])
    label = fit(target[fov.box] * inside, label_side)
    return torch.from_numpy(planes.transpose(2, 0, 1).copy()), torch.from_numpy(label)


def random_turn(rng: np.random.Generator) -> np.ndarray:
    """A 2x2 rotation, mirrored half of the time. Cameras cut fields squarely, so most stay so."""
    angle = math.pi / 2 * (rng.integers(4) + (rng.random() < 0.5) * rng.random())
    cos, sin = math.cos(angle), math.sin(angle)
    return np.array([[cos, -sin], [sin, cos]]) * (rng.choice([1, -1]), 1)


def turned(planes: Tensor, turn: np.ndarray, side: int) -> Tensor:
    """Square planes (C, S, S), turned about their centre and scaled to `side`, as float32."""
    places = (2 * count_up(side, planes) + 1) / side - 1
    (xx, xy), (yx, yy) = turn.tolist()
    along_a_row = torch.stack([xx * places, yx * places], 1)
    down_a_column = torch.stack([xy * places, yy * places], 1)
    grid = along_a_row + down_a_column[:, None]
    return F.grid_sample(planes[None].float(), grid[None], align_corners=False)[0]


def make_view(
    square: Tensor, turn: np.ndarray, side: int, enhance: Enhance, rng: np.random.Generator | None
) -> Tensor:
    """A square from `load_square` as a turned working image, augmented if there is an `rng`."""
    planes = turned(square, turn, side)
    inside = planes[3] > 127
    grey = augment(planes[:3], rng) if rng else to_grey(planes[:3])
    return enhance(grey * inside, inside, grey.new_full((2,), side), grey.new_zeros(2))


class CropSampler:
    """Crops from a rolling pool of views. CLAHE needs whole frames, so views are whole frames."""

    def __init__(
        self,
        samples: Mapping[Example, float],
        recipe: Recipe,
        preprocessing: Preprocessing,
        device: torch.device,
        seed: Sequence[int],
    ) -> None:
        """Each sample comes with how often it is viewed in a round, on average."""
        assert isinstance(recipe.sampling, AugmentedCrops)
        self._recipe = recipe
        self._sampling = recipe.sampling
        self._diameter = preprocessing.diameter
        self._enhance = Enhance(preprocessing)
        self._rng = np.random.default_rng(seed)
        self._repeats = np.array([*samples.values()])

        largest = on_grid(recipe.sampling.scales[1] * preprocessing.diameter)
        self._sources = []
        for sample in samples:
            # A teacher's probabilities are smooth, so need no more detail than the photograph.
            detail = 1 if isinstance(sample, Taught) else _LABEL_DETAIL
            square, label = load_square(sample, largest, detail * largest)
            self._sources.append((square.to(device), label.to(device)))

        views = min(_VIEWS, 4 * len(samples))
        canvas = max(largest, recipe.crop) + 2 * _MARGIN
        fine = _LABEL_DETAIL * canvas
        self._views = torch.zeros(views, canvas, canvas, device=device)
        self._labels = torch.zeros(views, fine, fine, dtype=torch.uint8, device=device)
        self._sides = torch.zeros(views, device=device)
        self._renewals = self._renew()
        for _ in range(views):
            next(self._renewals)
        self._owed = 0

    def batch(self) -> Batch:
        """The labels have `_LABEL_DETAIL` times the images' resolution."""
        renewals, self._owed = divmod(self._owed + self._recipe.batch, _CROPS_PER_VIEW)
        for _ in range(renewals):
            next(self._renewals)
        view, corner = self._choose_crops()
        crop = self._recipe.crop
        images = _cut(self._views, view, corner, crop)
        labels = _cut(self._labels, view, _LABEL_DETAIL * corner, _LABEL_DETAIL * crop)
        return Batch(images, labels.float().div_(CERTAIN))

    def _choose_crops(self) -> tuple[Tensor, Tensor]:
        """Each crop's view, and its corner there as (x, y)."""
        size, crop, views = self._recipe.batch, self._recipe.crop, self._views
        view = torch.randint(len(views), (_CANDIDATES * size,), device=views.device)
        room = (self._sides[view, None] + 2 * _MARGIN - crop).clamp_min(0)
        spread = torch.rand(len(view), 2, device=views.device) - 0.5
        corner = ((views.shape[1] - crop) / 2 + room * spread).long()
        lit = views[view, corner[:, 1] + crop // 2, corner[:, 0] + crop // 2] > 0
        kept = (lit + _LUCK * torch.rand_like(room[:, 0])).topk(size).indices
        return view[kept], corner[kept]

    def _renew(self) -> Iterator[None]:
        """Each step replaces the oldest view, going through the photographs in shuffled rounds."""
        rng, slots = self._rng, cycle(range(len(self._views)))
        while True:
            counts = (self._repeats + rng.random(len(self._repeats))).astype(int)
            for source in rng.permutation(np.arange(len(counts)).repeat(counts)).tolist():
                self._fill(next(slots), *self._sources[source])
                yield

    def _fill(self, slot: int, square: Tensor, label: Tensor) -> None:
        rng = self._rng
        turn = random_turn(rng)
        untouched = rng.random() < self._sampling.untouched
        zoom = rng.uniform(*np.log(self._sampling.scales)) * (_UNTOUCHED_ZOOM if untouched else 1)
        side = on_grid(self._diameter * math.exp(zoom))
        view = make_view(square, turn, side, self._enhance, None if untouched else rng)
        _centre_on(self._views[slot], view)
        _centre_on(self._labels[slot], turned(label[None], turn, _LABEL_DETAIL * side)[0].round_())
        self._sides[slot].fill_(side)


def _centre_on(canvas: Tensor, square: Tensor) -> None:
    start = (len(canvas) - len(square)) // 2
    within = slice(start, start + len(square))
    canvas.zero_()
    canvas[within, within] = square


def _cut(canvases: Tensor, chosen: Tensor, corner: Tensor, side: int) -> Tensor:
    """Crops (N, 1, side, side), by indices that stay on the device."""
    every_crop = canvases.unfold(1, side, 1).unfold(2, side, 1)
    return every_crop[chosen, corner[:, 1], corner[:, 0]][:, None].contiguous()
