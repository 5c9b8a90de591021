"""Fits a circle to the edge of the foreground, at every threshold at once."""

from typing import NamedTuple

import torch
from torch import Tensor

from magnet.model import fov_rules as rules
from magnet.network.frame.fov.field import Circle
from magnet.network.frame.tensors import X, Y, count_up, index_of_largest, zero_unless

_CLEAR_SCORE = 2  # less a threshold's share, this still beats any support, which is at most 1
_LEAST_DETERMINANT = 1e-7  # a system with no more than this is singular


class FoundCircle(NamedTuple):
    circle: Circle
    is_found: Tensor  # (): if false, the circle means nothing


class _EdgePoints(NamedTuple):
    """Shapes are fixed, so the points that the host drops are kept and marked."""

    places: Tensor  # (threshold, point, x or y)
    is_valid: Tensor  # (threshold, point): 1 or 0


class _Fit(NamedTuple):
    centre: Tensor  # (threshold, x or y)
    radius: Tensor  # (threshold,)
    on_rim: Tensor  # (threshold, point): 1 or 0


class _Equations(NamedTuple):
    """A circle is the linear system 2ax + 2by + c = x^2 + y^2, with r^2 = a^2 + b^2 + c."""

    terms: Tensor  # (threshold, point, 2x or 2y or 1)
    targets: Tensor  # (threshold, point): x^2 + y^2
    is_valid: Tensor  # (threshold, point)


class _Candidates(NamedTuple):
    centre: Tensor  # (threshold, candidate, x or y)
    radius: Tensor  # (threshold, candidate)
    on_rim: Tensor  # (threshold, candidate, point)


def find_circle(
    contrast: Tensor, pixel_size: Tensor, edge_shares: Tensor, triples: Tensor
) -> FoundCircle:
    """The disc's circle in the photograph's pixels, from the thumbnail's contrast."""
    thresholds = (edge_shares * _typical_contrast(contrast)).clamp_min(rules.LEAST_THRESHOLD)
    foreground = (contrast > thresholds[:, None, None]).float()  # (threshold, T, T)
    points, is_valid = _edge_points(foreground)
    fit = _fit_circle(points * pixel_size, is_valid, pixel_size.amax(0), triples)

    point_count = is_valid.sum(1)
    support = fit.on_rim.sum(1) / point_count.clamp_min(1)
    is_supported = (point_count >= rules.LEAST_POINTS) & (support > rules.LEAST_SUPPORT)
    is_edge = _is_edge(contrast, points, fit.on_rim, fit.centre / pixel_size)
    score = zero_unless(is_supported & is_edge, support)
    # The host stops at the first clear circle, so among those the lowest threshold wins.
    score = torch.where(score > rules.CLEAR_SUPPORT, _CLEAR_SCORE - edge_shares, score)

    best = index_of_largest(score)
    centre = fit.centre.index_select(0, best)[0]
    radius = fit.radius.index_select(0, best)[0]
    return FoundCircle(Circle(centre, radius * rules.RIM_SHRINK), is_found=score.amax(0) > 0)


def _typical_contrast(contrast: Tensor) -> Tensor:
    """Weighted by itself, the mean ignores how wide the margins are."""
    return contrast.square().sum() / contrast.sum().clamp_min(1)


def _edge_points(foreground: Tensor) -> _EdgePoints:
    """Where rows and columns enter and leave the foreground."""
    rows = foreground[:, :: rules.EDGE_STRIDE]
    columns = foreground.transpose(1, 2)[:, :: rules.EDGE_STRIDE]
    ends = _line_ends(torch.stack([rows, columns], 1))  # (threshold, rows or columns, end)
    row_ends = ends[:, 0]
    column_ends = ends[:, 1]

    line_middles = count_up(rules.THUMBNAIL, foreground)[:: rules.EDGE_STRIDE] + 0.5
    across = line_middles.repeat(2).expand_as(row_ends)  # for entering, and again for leaving
    x = torch.cat([row_ends, across], 1)
    y = torch.cat([across, column_ends], 1)
    # The frame's own edge is no rim; empty lines end up there too.
    is_valid = (ends > 0) & (ends < rules.THUMBNAIL)
    return _EdgePoints(torch.stack([x, y], 2), is_valid.flatten(1).float())


def _line_ends(lines: Tensor) -> Tensor:
    """Where each line enters the foreground, followed by where each leaves it."""
    index = count_up(rules.THUMBNAIL, lines)
    enters = rules.THUMBNAIL - (lines * (rules.THUMBNAIL - index)).amax(3)
    leaves = (lines * (index + 1)).amax(3)
    return torch.cat([enters, leaves], 2)


def _fit_circle(points: Tensor, is_valid: Tensor, pixel_side: Tensor, triples: Tensor) -> _Fit:
    """The circle that most points lie on. Straight cuts, notches and bars are outvoted."""
    point_count = is_valid.sum(1, keepdim=True)
    origin = zero_unless(is_valid[..., None], points).sum(1) / point_count.clamp_min(1)
    unit = pixel_side * rules.THUMBNAIL  # the frame's longer side: values near 1 suit FP32
    centred = (points - origin[:, None]) / unit
    terms = torch.cat([2 * centred, torch.ones_like(centred[..., :1])], 2)
    equations = _Equations(terms, centred.square().sum(2), is_valid)

    on_rim = _vote(equations, point_count, triples)
    for _ in range(rules.REFITS):
        refit = _refit(equations, on_rim)  # one candidate
        on_rim = refit.on_rim

    return _Fit(
        centre=refit.centre[:, 0] * unit + origin,
        radius=refit.radius[:, 0] * unit,
        on_rim=on_rim[:, 0],
    )


def _vote(equations: _Equations, point_count: Tensor, triples: Tensor) -> Tensor:
    """(threshold, 1, point): which points lie on the best of many circles through three of them."""
    # Sorting brings the valid points to the front, in their order.
    total = equations.is_valid.shape[1]
    priority = equations.is_valid * total - count_up(total, triples)
    valid_first = priority.topk(total).indices
    chosen = valid_first.gather(1, (triples * point_count).long())  # (threshold, candidate x 3)

    terms = equations.terms.gather(1, chosen[..., None].expand(-1, -1, 3))
    targets = equations.targets.gather(1, chosen)
    on_rim = _solve(equations, terms.unflatten(1, (-1, 3)), targets.unflatten(1, (-1, 3))).on_rim
    winner = on_rim.sum(2).argmax(1)  # (threshold,)
    return on_rim.gather(1, winner[:, None, None].expand(-1, 1, total))


def _refit(equations: _Equations, on_rim: Tensor) -> _Candidates:
    """The circle of least squares through the points that `on_rim` marks."""
    rim_terms = zero_unless(on_rim.transpose(1, 2), equations.terms)  # (threshold, point, 3)
    matrices = (rim_terms[..., None] * equations.terms[:, :, None]).sum(1)  # (threshold, 3, 3)
    right_sides = (rim_terms * equations.targets[..., None]).sum(1)  # (threshold, 3)
    return _solve(equations, matrices[:, None], right_sides[:, None])


def _solve(equations: _Equations, matrices: Tensor, right_sides: Tensor) -> _Candidates:
    """A circle for each system in `matrices`, (threshold, candidate, 3, 3)."""
    solutions = _cramer(matrices, right_sides)  # (threshold, candidate, a or b or c)
    centre = solutions[..., :2]
    c = solutions[..., 2]
    radius = (centre.square().sum(2) + c).clamp_min(0).sqrt()
    radius = zero_unless(radius < 1, radius)  # an arc wider than the frame is a straight edge

    left_sides = solutions @ equations.terms.transpose(1, 2)  # (threshold, candidate, point)
    misses = (left_sides - equations.targets[:, None]).abs()
    # A point at a distance d from the circle misses its equation by about 2rd.
    allowed = 2 * rules.TOLERANCE / rules.THUMBNAIL * radius[..., None]
    on_rim = zero_unless(misses < allowed, equations.is_valid[:, None])
    return _Candidates(centre, radius, on_rim)


def _cramer(matrices: Tensor, right_sides: Tensor) -> Tensor:
    """Solves 3x3 systems, which ONNX has no operator for. A singular one gives zeros."""

    def rolled(rows: int, columns: int) -> Tensor:
        moved = torch.cat([matrices[..., rows:, :], matrices[..., :rows, :]], -2)
        return torch.cat([moved[..., columns:], moved[..., :columns]], -1)

    cofactors = rolled(1, 1) * rolled(2, 2) - rolled(1, 2) * rolled(2, 1)
    determinant = (matrices * cofactors)[..., 0, :].sum(-1, keepdim=True)
    is_solvable = determinant.abs() > _LEAST_DETERMINANT
    numerators = (cofactors * right_sides[..., None]).sum(-2)
    return zero_unless(is_solvable, numerators) / torch.where(is_solvable, determinant, 1)


def _is_edge(contrast: Tensor, points: Tensor, on_rim: Tensor, centres: Tensor) -> Tensor:
    """Whether brightness falls sharply across the rim, which under vignetting it does not."""
    offsets = points - centres[:, None]  # (threshold, point, x or y)
    distances = offsets.square().sum(2, keepdim=True).sqrt()
    outwards = offsets / distances.clamp_min(1)
    inner = _mean_at(contrast, points - rules.REACH * outwards, on_rim)
    outer = _mean_at(contrast, points + rules.REACH * outwards, on_rim)
    return inner > rules.RIM_RATIO * outer + rules.RIM_MARGIN


def _mean_at(contrast: Tensor, points: Tensor, is_counted: Tensor) -> Tensor:
    pixels = points.clamp(0, rules.THUMBNAIL - 1).long()
    values = contrast.flatten()[pixels[..., Y] * rules.THUMBNAIL + pixels[..., X]]
    return zero_unless(is_counted, values).sum(1) / is_counted.sum(1).clamp_min(1)
