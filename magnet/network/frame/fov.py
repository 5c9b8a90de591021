"""`runtime.fov`, step for step, with all thresholds tried at once."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from magnet.runtime import fov as host
from magnet.runtime.fov import THUMBNAIL

_VAST = 1e7


class FindFov(nn.Module):
    """A (3, T, T) thumbnail and the frame's size to the circle, rough box and pale level.

    The circle is (x, y, radius), or has a vast radius if there is none. The box is
    [[left, top], [right, bottom]].
    """

    levels: Tensor
    triples: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("levels", torch.tensor(host.LEVELS))
        self.register_buffer("triples", torch.tensor(host.TRIPLES, dtype=torch.float32).flatten())

    def forward(self, thumbnail: Tensor, size: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        (contrast, pale), step = _contrast(thumbnail), size / THUMBNAIL
        level = contrast.square().sum() / contrast.sum().clamp_min(1)
        found = contrast > (self.levels * level).clamp_min(2)[:, None, None]
        points, valid = _edge_points(found.float())
        count = valid.sum(1)
        circles, rim = _fit_circles(points * step, valid, step.amax(0), self.triples)
        support = rim.sum(1) / count.clamp_min(1)
        usable = (count >= host.LEAST_POINTS) & (support > host.LEAST_SUPPORT)
        score = support * (usable & _is_edge(contrast, points, rim, circles[:, :2] / step))
        score = torch.where(score > host.CLEAR_SUPPORT, 2 - self.levels, score)  # the first wins
        best = circles.index_select(0, _best(score))[0]
        centre, radius = best[:2], best[2] * host.RIM

        offsets = ((count_up(THUMBNAIL, size)[:, None] + 0.5) * step - centre).square()
        disc = (offsets[:, 1:] + offsets[:, 0] < radius.square()).float()
        is_disc = (score.amax(0) > 0) & (2 * (contrast * disc).sum() > contrast.sum())
        disc = torch.where(is_disc, disc, 1)
        lit = contrast * disc
        light, chords = (torch.stack([x.sum(0), x.sum(1)]) for x in (lit, disc))
        profile = light / chords.clamp_min(1)
        judged = chords > host.LEAST_CHORD * chords.amax(1, keepdim=True)
        reach = torch.where(is_disc, radius, _VAST)
        start = (_masked(profile, judged) * step).floor()
        stop = size - (_masked(profile.flip(1), judged.flip(1)) * step).floor()
        start, stop = start.maximum((centre - reach).floor()), stop.minimum((centre + reach).ceil())
        box = torch.where(start < stop, torch.stack([start, stop]), torch.stack([0 * size, size]))
        return torch.cat([centre, reach[None]]), box, pale


def thumbnail(planes: Tensor) -> Tensor:
    return F.interpolate(planes[None], (THUMBNAIL, THUMBNAIL), mode="bilinear")[0].round()


def exact_field(
    grey: Tensor, size: Tensor, circle: Tensor, rough: Tensor, pale: Tensor
) -> tuple[Tensor, Tensor]:
    """The final circle and box, from `FindFov`'s outputs and the whole grey frame."""
    sides = []
    for n, lines in enumerate((grey.T, grey)):
        slack, across = host.SLACK * lines.shape[0] // THUMBNAIL + 1, count_up(lines.shape[1], size)
        inwards = 1 - 2 * count_up(2, size)
        edge, steps = rough[:, n], count_up(2 * slack, size) - slack
        depth = edge + inwards * slack - circle[n]
        chord = (circle[2].square() - depth.square()).clamp_min(1).sqrt()[:, None]
        band = ((across + 0.5 - circle[1 - n]).abs() < chord + 0.5) & (across >= rough[0, 1 - n])
        band = (band & (across < rough[1, 1 - n])).float()
        index = edge[:, None] + inwards[:, None] * (steps + 0.5) - 0.5  # (near or far, 2 * slack)
        seen = index.clamp_min(0).minimum(size[n] - 1)
        strips = lines.index_select(0, seen.flatten().long()).view(2, -1, lines.shape[1])
        strips = strips * band[:, None] * (((strips - pale).abs() > host.NEUTRAL) | (pale == 0))
        profile = strips.amax(2) * (seen == index)
        rise = profile[:, 1:] - profile[:, :-1]
        ends = edge + inwards * (rise.argmax(1).float() + 1 - slack) * (rise.amax(1) > 0)
        sides.append(torch.where(ends[0] < ends[1], ends, edge))
    box = torch.stack(sides, 1)
    middle, half = box.mean(0), host.RIM * (box[1] - box[0]) / 2
    error = (middle - circle[:2]).abs() + (half - circle[2]).abs()
    uncut = error < host.TOLERANCE * size.amax(0) / THUMBNAIL
    radius = torch.where(uncut, half, _VAST).amin(0, keepdim=True)
    radius = torch.where(radius < _VAST, radius, circle[2:])
    circle = torch.cat([torch.where(uncut, middle, circle[:2]), radius])
    around = torch.cat([middle, (box[1] - box[0]).square().sum(0, True).sqrt() / 2])
    return torch.where(circle[2] < _VAST, circle, around), box


def count_up(length: int, like: Tensor) -> Tensor:
    return torch.arange(length, dtype=torch.float32, device=like.device)


def _best(scores: Tensor) -> Tensor:
    return scores[None].argmax(1)  # TensorRT wants two dimensions


def _contrast(small: Tensor) -> tuple[Tensor, Tensor]:
    ends = (slice(host.CORNER), slice(-host.CORNER, None))
    corners = torch.stack([small[:, rows, cols].mean((1, 2)) for rows in ends for cols in ends])
    white = (corners.amin(1) >= host.WHITE).float()
    same = count_up(4, small)[:, None] == count_up(4, small)
    gaps = (corners[:, None] - corners).abs().amax(2) + 255 * (same.float() + white)
    spread = corners.amax(1) - corners.amin(1)
    doubt = gaps.amin(1) + spread + host.DARK_FIRST * corners.amax(1) + 1000 * white
    seen = small[:, :: host.SPARSE, :: host.SPARSE].reshape(3, -1)
    common = ((seen - corners[..., None].floor()).abs().amax(1) <= host.NEUTRAL).float().sum(1)
    dark = corners.amax(1) < host.DARK
    pick = _best(-(doubt + 500 * (~dark & (common < (common * dark).amax(0))).float()))
    neutral = (spread.gather(0, pick) <= host.NEUTRAL) & (white.amin(0) == 0)
    surround = corners.index_select(0, pick)[0].round() * neutral
    contrast = (small - surround[:, None, None]).abs().amax(0)
    contrast = contrast.minimum(small.amax(0) + 255 * (surround[1] < host.DARK).float())
    contrast = contrast * (small.amin(0) * white.amax(0) < host.WHITE)
    pale = torch.where(surround[1] >= host.DARK, surround[1], 255 * white.amax(0))
    return _dilate(-_dilate(-contrast[None, None]))[0, 0], pale


def _dilate(x: Tensor) -> Tensor:
    side, half = host.OPENING, host.OPENING // 2
    return F.max_pool2d(F.max_pool2d(x, (side, 1), 1, (half, 0)), (1, side), 1, (0, half))


def _edge_points(found: Tensor) -> tuple[Tensor, Tensor]:
    """Points (levels, n, 2), and 1 for those that are not on the frame's own edge."""
    index = count_up(THUMBNAIL, found)
    lines = torch.stack([found[:, ::2], found.transpose(1, 2)[:, ::2]], 1)
    first, last = THUMBNAIL - (lines * (THUMBNAIL - index)).amax(3), (lines * (index + 1)).amax(3)
    along = torch.cat([first, last], 2)  # (levels, rows or columns, n / 2)
    across = (index[::2] + 0.5).repeat(2).expand_as(along[:, 0])
    x, y = torch.cat([along[:, 0], across], 1), torch.cat([across, along[:, 1]], 1)
    return torch.stack([x, y], 2), ((along > 0) & (along < THUMBNAIL)).flatten(1).float()


def _fit_circles(
    points: Tensor, valid: Tensor, pixel: Tensor, triples: Tensor
) -> tuple[Tensor, Tensor]:
    count, unit = valid.sum(1, keepdim=True), pixel * THUMBNAIL  # near 1, for FP32's sake
    origin = (points * valid[..., None]).sum(1) / count.clamp_min(1)
    centred = (points - origin[:, None]) / unit
    design = torch.cat([2 * centred, torch.ones_like(centred[..., :1])], 2)
    target = centred.square().sum(2)

    def solve(matrices: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        fits = _cramer(matrices, values)  # (levels, candidates, 3)
        radii = (fits[..., :2].square().sum(2) + fits[..., 2]).clamp_min(0).sqrt()
        radii = radii * (radii < 1)
        misses = (fits @ design.transpose(1, 2) - target[:, None]).abs()
        near = misses < 2 * host.TOLERANCE / THUMBNAIL * radii[..., None]
        return torch.cat([fits[..., :2], radii[..., None]], 2), near * valid[:, None]

    # Sorting brings the valid points to the front, in their order.
    total = valid.shape[1]
    order = (valid * total - count_up(total, valid)).topk(total).indices
    chosen = order.gather(1, (triples * count).long())
    rows = design.gather(1, chosen[..., None].expand(-1, -1, 3)).unflatten(1, (-1, 3))
    _, near = solve(rows, target.gather(1, chosen).unflatten(1, (-1, 3)))
    rim = near.gather(1, near.sum(2).argmax(1)[:, None, None].expand(-1, 1, near.shape[2]))
    for _ in range(host.REFITS):
        weighted = design * rim.transpose(1, 2)
        normal = (weighted[..., None] * design[:, :, None]).sum(1)
        circles, rim = solve(normal[:, None], (weighted * target[..., None]).sum(1)[:, None])
    return circles[:, 0] * unit + F.pad(origin, (0, 1)), rim[:, 0]


def _cramer(matrices: Tensor, values: Tensor) -> Tensor:
    """Solves 3x3 systems, which ONNX has no operator for. A singular one gives zeros."""

    def shifted(rows: int, columns: int) -> Tensor:
        moved = torch.cat([matrices[..., rows:, :], matrices[..., :rows, :]], -2)
        return torch.cat([moved[..., columns:], moved[..., :columns]], -1)

    cofactors = shifted(1, 1) * shifted(2, 2) - shifted(1, 2) * shifted(2, 1)
    determinant = (matrices * cofactors)[..., 0, :].sum(-1, keepdim=True)
    solvable = determinant.abs() > 1e-7
    return (
        (cofactors * values[..., None]).sum(-2) * solvable / torch.where(solvable, determinant, 1)
    )


def _is_edge(contrast: Tensor, points: Tensor, rim: Tensor, centres: Tensor) -> Tensor:
    outwards = points - centres[:, None]
    outwards = outwards / outwards.square().sum(2, keepdim=True).sqrt().clamp_min(1)

    def brightness(reach: int) -> Tensor:
        place = (points + reach * outwards).clamp(0, THUMBNAIL - 1).long()
        values = contrast.flatten()[place[..., 1] * THUMBNAIL + place[..., 0]]
        return (values * rim).sum(1) / rim.sum(1).clamp_min(1)

    return brightness(-host.REACH) > 2 * brightness(host.REACH) + 2


def _masked(profile: Tensor, judged: Tensor) -> Tensor:
    index, reach = count_up(THUMBNAIL, profile), host.REACH
    so_far = ((profile * judged)[:, None] * (index <= index[:, None])).amax(2)
    rise = profile[:, reach:] - 2 * so_far[:, :-reach]
    steps = judged[:, :-reach] & (rise > host.LEAST_STEP * profile.amax(1, keepdim=True))
    before = (steps * index[:-reach]).amax(1)
    edge = profile.gather(1, (before[:, None] + index[: reach + 1]).long())
    lines = before + (edge > host.LIT * edge[:, -1:]).float().argmax(1) + 0.5
    return lines * steps.float().amax(1)
