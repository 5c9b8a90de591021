"""Fits a circle to the edge of the foreground."""

from typing import NamedTuple

import cv2
import numpy as np

from magnet.model import fov_rules as rules
from magnet.runtime.fov.field import Circle

_RIDGE = 1e-6 * np.eye(3)  # keeps the system solvable when its points lie in a line
_CLEAN_RIM = 0.95  # of the points; a camera's notch takes about 0.03
_LINE_MIDDLES = np.arange(0, rules.THUMBNAIL, rules.EDGE_STRIDE) + 0.5
_ACROSS = np.tile(_LINE_MIDDLES, 2)  # once for where lines enter, and once for where they leave


class _Fit(NamedTuple):
    circle: Circle
    on_rim: np.ndarray  # (point,)


class _Equations(NamedTuple):
    """A circle is the linear system 2ax + 2by + c = x^2 + y^2, with r^2 = a^2 + b^2 + c."""

    terms: np.ndarray  # (2x, 2y, 1 or x^2 + y^2, point)
    terms_float32: np.ndarray  # single precision halves the vote's time


class _Candidates(NamedTuple):
    x: np.ndarray  # (candidate,)
    y: np.ndarray
    radius: np.ndarray
    on_rim: np.ndarray  # (candidate, point)


def find_circle(contrast: np.ndarray, frame_shape: tuple[int, ...]) -> Circle | None:
    """The disc's circle in the photograph's pixels, from the thumbnail's contrast."""
    height, width = frame_shape[:2]
    pixel_size = np.array([width, height]) / rules.THUMBNAIL  # of a thumbnail pixel, in the frame
    typical = _typical_contrast(contrast)
    best = None
    best_support = rules.LEAST_SUPPORT
    for share in rules.EDGE_SHARES:
        threshold = max(rules.LEAST_THRESHOLD, share * typical)
        points = _edge_points(contrast > threshold) * pixel_size
        if len(points) < rules.LEAST_POINTS:
            continue
        circle, on_rim = _fit_circle(points, pixel_size.max())
        support = on_rim.mean()
        if support <= best_support:
            continue
        rim = points[on_rim] / pixel_size
        centre = np.array([circle.x, circle.y]) / pixel_size
        if _is_edge(contrast, rim, centre):
            best = circle
            best_support = support
        if best_support > rules.CLEAR_SUPPORT:
            break
    if best is None:
        return None
    return Circle(best.x, best.y, best.radius * rules.RIM_SHRINK)


def _typical_contrast(contrast: np.ndarray) -> float:
    """Weighted by itself, the mean ignores how wide the margins are."""
    return cv2.norm(contrast, cv2.NORM_L2SQR) / max(cv2.norm(contrast, cv2.NORM_L1), 1)


def _edge_points(foreground: np.ndarray) -> np.ndarray:
    """(point, x or y): where rows and columns enter and leave the foreground."""
    rows = foreground[:: rules.EDGE_STRIDE]
    columns = foreground.T[:: rules.EDGE_STRIDE]
    ends = _line_ends(np.array([rows, columns]))  # (rows or columns, end)
    row_ends, column_ends = ends
    x = np.concatenate([row_ends, _ACROSS])
    y = np.concatenate([_ACROSS, column_ends])
    # The frame's own edge is no rim; empty lines end up there too.
    is_valid = (ends > 0) & (ends < rules.THUMBNAIL)
    return np.array([x, y]).T[is_valid.ravel()]


def _line_ends(lines: np.ndarray) -> np.ndarray:
    """Where each line enters the foreground, followed by where each leaves it."""
    enters = lines.argmax(2)
    leaves = rules.THUMBNAIL - lines[..., ::-1].argmax(2)
    return np.concatenate([enters, leaves], 1)


def _fit_circle(points: np.ndarray, unit: float) -> _Fit:
    """The circle that most points lie on. Straight cuts, notches and bars are outvoted.

    `unit` is the longer side of a thumbnail pixel, in the points' pixels.
    """
    origin = points.mean(0)
    x, y = (points - origin).T / unit
    terms = np.array([2 * x, 2 * y, np.ones_like(x), x * x + y * y])
    equations = _Equations(terms, terms.astype(np.float32))

    # Most rims are clean, and then one fit to all the points spares the vote.
    refit = _fit_to(equations, np.ones(len(points), bool))
    support = refit.on_rim.mean()
    if support < _CLEAN_RIM:
        refit = _refine(equations, _vote(equations, len(points)))
    elif support < 1:
        refit = _refine(equations, refit.on_rim[0])

    origin_x, origin_y = origin
    circle = Circle(
        x=float(refit.x[0] * unit + origin_x),
        y=float(refit.y[0] * unit + origin_y),
        radius=float(refit.radius[0] * unit),
    )
    return _Fit(circle, refit.on_rim[0])


def _refine(equations: _Equations, on_rim: np.ndarray) -> _Candidates:
    for _ in range(rules.REFITS):
        refit = _fit_to(equations, on_rim)
        if np.array_equal(refit.on_rim[0], on_rim):
            break
        on_rim = refit.on_rim[0]
    return refit


def _fit_to(equations: _Equations, is_chosen: np.ndarray) -> _Candidates:
    """One candidate."""
    return _solve(equations, np.flatnonzero(is_chosen)[None])


def _vote(equations: _Equations, point_count: int) -> np.ndarray:
    """Which points lie on the best of many circles, each drawn through three of them."""
    triples = (rules.TRIPLES * point_count).astype(np.intp)
    on_rim = _solve(equations, triples).on_rim
    votes = on_rim.view(np.uint8).sum(1, np.uint16)
    return on_rim[votes.argmax()]


def _solve(equations: _Equations, chosen: np.ndarray) -> _Candidates:
    """A circle by least squares for each row of point numbers in `chosen`."""
    # einsum and not @, whose BLAS threads would go on spinning beside the network's.
    terms = equations.terms[:, chosen]  # (term, candidate, chosen point)
    sums = np.einsum("ikn,jkn->kij", terms[:3], terms)  # (candidate, 3, 4)
    matrices = sums[..., :3] + _RIDGE
    right_sides = sums[..., 3:]
    a, b, c = np.linalg.solve(matrices, right_sides)[..., 0].T
    radius = np.sqrt(np.maximum(a * a + b * b + c, 0))
    radius[radius >= rules.THUMBNAIL] = 0  # an arc wider than the frame is a straight edge

    coefficients = np.array([a, b, c, -np.ones_like(a)], np.float32)
    misses = np.einsum("ik,in->kn", coefficients, equations.terms_float32)  # (candidate, point)
    np.abs(misses, out=misses)
    # A point at a distance d from the circle misses its equation by about 2rd.
    allowed = (2 * rules.TOLERANCE * radius).astype(np.float32)
    return _Candidates(a, b, radius, on_rim=misses < allowed[:, None])


def _is_edge(contrast: np.ndarray, rim: np.ndarray, centre: np.ndarray) -> bool:
    """Whether brightness falls sharply across the rim, which under vignetting it does not."""
    offsets = rim - centre  # (point, x or y)
    distances = np.hypot(*offsets.T)
    outwards = offsets / np.maximum(distances, 1)[:, None]
    inner = _mean_at(contrast, rim - rules.REACH * outwards)
    outer = _mean_at(contrast, rim + rules.REACH * outwards)
    return bool(inner > rules.RIM_RATIO * outer + rules.RIM_MARGIN)


def _mean_at(contrast: np.ndarray, points: np.ndarray) -> float:
    columns, rows = points.astype(np.intp).clip(0, rules.THUMBNAIL - 1).T
    return contrast[rows, columns].mean()
