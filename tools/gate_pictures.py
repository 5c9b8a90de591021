"""Retinas, and pictures that are none, as cameras and users might supply either."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np
from skimage import data

Rng = np.random.Generator
SIDE = 448

# scikit-image's samples that come with the package. NOTICE has their terms.
_SAMPLES = (
    "astronaut brick camera cell chelsea clock coffee coins colorwheel grass gravel "
    "hubble_deep_field immunohistochemistry moon page rocket text"
)


def sample_pictures() -> list[np.ndarray]:
    pictures = (getattr(data, name)() for name in _SAMPLES.split())
    return [cv2.cvtColor(p, cv2.COLOR_RGB2GRAY) if p.ndim == 3 else p for p in pictures]


def retina(fields: Sequence[np.ndarray], rng: Rng) -> np.ndarray:
    """One of the square RGB `fields`, seen through any colour filter and at any zoom."""
    field = fields[int(rng.integers(len(fields)))]
    weights = rng.dirichlet((1.5, 3, 0.6)) if rng.random() < 0.6 else (0.299, 0.587, 0.114)
    zoom = rng.uniform(1, 2.2) if rng.random() < 0.5 else 1
    grey = _turn(cv2.transform(field, np.array([weights])), zoom, rng)
    if rng.random() < 0.5:  # exudates, bleeds and scars
        blots = np.zeros_like(grey)
        size = rng.uniform(1.2, 2.8)
        for _ in range(rng.integers(1, 50)):
            axes = (rng.lognormal(size, 0.8) * rng.uniform(0.5, 1.5, 2)).clip(1, 110).tolist()
            cv2.ellipse(blots, (_point(rng), axes, rng.uniform(0, 180)), rng.uniform(-0.5, 0.9), -1)
        grey *= 1 + _blur(blots, rng.uniform(0.7, 3))
    if rng.random() < 0.4:  # mottled pigment, or the choroid showing through
        grey *= 1 + rng.uniform(0, 0.07) * _field(int(rng.integers(12, 90)), rng)
    if rng.random() < 0.25:  # swelling, which hides part of the tree
        grey += (_blur(grey, 6) - grey) * (2 * _field(4, rng)).clip(0, 1)
    return _photograph(grey, rng, round_share=0.4 * (zoom > 1))


def no_retina(fields: Sequence[np.ndarray], photos: Sequence[np.ndarray], rng: Rng) -> np.ndarray:
    def photo(rng: Rng) -> np.ndarray:
        picture = photos[int(rng.integers(len(photos)))]
        return _turn(cv2.resize(picture, (SIDE, SIDE)), np.exp(rng.uniform(0, 1.4)), rng, True)

    def spoilt(rng: Rng) -> np.ndarray:
        """A retina without its vessels, or with bright ones, which the models cannot segment."""
        grey = fields[int(rng.integers(len(fields)))][..., 1].copy()
        lit = grey > 8
        grey = cv2.medianBlur(grey, 41) if rng.random() < 0.7 else (255 - grey) * lit
        return _turn(grey, 1, rng)

    makers: list[Callable[[Rng], np.ndarray]] = [photo] * 8
    makers += [spoilt, spoilt, _shapes, _shapes, _screen, _clouds, _clouds, _strokes]
    grey = makers[rng.integers(len(makers))](rng)
    if rng.random() < 0.3:
        other = makers[rng.integers(len(makers))](rng)
        grey += (other - grey) * (_clouds(rng) > 128 if rng.random() < 0.5 else rng.random())
    if rng.random() < 0.25:
        grey = 255 - grey
    if rng.random() < 0.3:
        grey = rng.uniform(60, 180) + (grey - grey.mean()) * rng.uniform(0.05, 0.5)
    return _photograph(grey.astype(np.float32), rng, round_share=0.5)


def _photograph(grey: np.ndarray, rng: Rng, round_share: float) -> np.ndarray:
    """Lighting, focus, noise and framing, alike for both kinds so that none is a clue."""
    lit = grey > 3
    if rng.random() < round_share:
        lit &= cv2.circle(np.zeros_like(grey), (SIDE // 2,) * 2, SIDE // 2, 1.0, -1) > 0
    grey = 255 * (grey.clip(0, 255) / 255) ** np.float32(np.exp(rng.normal(0, 0.25)))
    grey *= np.exp(rng.uniform(0, 0.35) * _field(4, rng))
    if rng.random() < 0.35:
        grey += rng.uniform(0, 0.7) * (1.4 * grey.mean() - grey)
    if rng.random() < 0.5:
        grey = _blur(grey, rng.uniform(0.4, 1.8))
    grey *= np.exp(rng.uniform(-1.5, 0.5)) if rng.random() < 0.4 else 1
    noise = rng.standard_normal(grey.shape, np.float32) * rng.exponential(0.012)
    grey = grey + noise * grey.mean()
    cut = int(SIDE * rng.uniform(0, 0.2) * (rng.random() < 0.5))
    frame = (grey * lit).clip(0, 255).round().astype(np.uint8)[cut : SIDE - cut]
    return np.ascontiguousarray(np.rot90(frame, int(rng.integers(4))))


def _turn(grey: np.ndarray, zoom: float, rng: Rng, mirror_edges: bool = False) -> np.ndarray:
    centre = SIDE / 2 * (1 + (1 - 1 / zoom) * rng.uniform(-0.6, 0.6, 2))
    angle = rng.uniform(0, 360) * (rng.random() < 0.5)
    turn = np.asarray(cv2.getRotationMatrix2D(centre.tolist(), angle, zoom), float)
    turn[:, 2] += SIDE / 2 - centre
    border = cv2.BORDER_REFLECT if mirror_edges else cv2.BORDER_CONSTANT
    return cv2.warpAffine(grey.astype(np.float32), turn, (SIDE, SIDE), borderMode=border)


def _blur(grey: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(grey, (0, 0), sigma)


def _point(rng: Rng) -> list[int]:
    return list(map(int, rng.integers(SIDE, size=2)))


def _field(knots: int, rng: Rng) -> np.ndarray:
    coarse = rng.standard_normal((knots, knots), np.float32)
    return cv2.resize(coarse, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)


def _clouds(rng: Rng) -> np.ndarray:
    slope = rng.uniform(0.2, 1.5)
    octaves = range(1, rng.integers(3, 9))
    total = np.sum([_field(2**octave + 1, rng) / 2 ** (slope * octave) for octave in octaves], 0)
    return np.asarray(128 + 45 * total / total.std(), np.float32)


def _shapes(rng: Rng) -> np.ndarray:
    """Overlapping things of all sizes, or the rims of craters and crockery."""
    grey = _clouds(rng)
    outlines = rng.random() < 0.4
    for size in sorted(rng.lognormal(3.3, 1, rng.integers(3, 150)).clip(2, 400), reverse=True):
        box = _point(rng), (size, size * rng.uniform(0.3, 1)), rng.uniform(0, 180)
        if rng.random() < 0.6:
            cv2.ellipse(grey, box, rng.uniform(0, 255), int(rng.integers(1, 4)) if outlines else -1)
        else:
            cv2.fillPoly(grey, [cv2.boxPoints(box).astype(np.int32)], rng.uniform(0, 255))
    return grey


def _screen(rng: Rng) -> np.ndarray:
    """Text, in windows or on a page."""
    grey = np.full((SIDE, SIDE), rng.integers(150, 256), np.uint8)
    for _ in range(rng.integers(12)):
        cv2.rectangle(grey, _point(rng), _point(rng), rng.uniform(0, 255), int(rng.choice([-1, 1])))
    size = rng.lognormal(-1, 0.6)
    font = int(rng.integers(8))
    for line in range(20, SIDE, int(38 * size) + 2):
        words = "".join(rng.choice(list("abcdefghimnoprstuw0123   "), rng.integers(90)))
        cv2.putText(grey, words, (int(rng.integers(40)), line), font, size, 0.0)
    return grey.astype(np.float32)


def _strokes(rng: Rng) -> np.ndarray:
    """Dark lines that are no tree: wires, scratches, hair and graphs."""
    grey = 100 + _clouds(rng) * np.float32(rng.uniform(0, 0.5))
    straight = rng.random() < 0.5
    for _ in range(rng.integers(3, 60)):
        heading = rng.uniform(0, 6.3) + rng.normal(0, 0 if straight else 0.5, 30).cumsum()
        path = _point(rng) + 9 * np.stack([np.cos(heading), np.sin(heading)], 1).cumsum(0)
        shade = rng.uniform(0, 110)
        width = int(rng.integers(1, 6))
        cv2.polylines(grey, [path.astype(np.int32)], False, shade, width)
    return grey
