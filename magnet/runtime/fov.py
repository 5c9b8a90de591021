"""Finds the field of view (FOV): a disc, cut by a box.

Only thresholds, pooling, row and column sums and least squares are used, so that
`on_device.fov` can take the same steps on a GPU or in an ONNX graph. Change the two together.
"""

import math
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from magnet.io.images import brightest_channel, to_grey, to_rgb

Circle = tuple[float, float, float]  # x, y, radius
Box = tuple[tuple[int, int], ...]  # (top, bottom), (left, right)

THUMBNAIL = 256  # square whatever the frame's shape, so that a graph's shapes are fixed
CORNER = 3  # side of the corner squares that show the surround's colour
NEUTRAL = 25  # a surround's channels differ by no more than this
DARK_FIRST = 0.05  # where a bright bar covers two corners, the other two are the surround
SPARSE = 8  # stride of the thumbnail pixels that show how common a colour is
OPENING = 5  # anything thinner, such as text, is dropped
LEVELS = (0.1, 0.25, 0.45)  # edge thresholds: a dim rim needs the first, a glow around it the last
LEAST_POINTS = 16
TRIPLES = np.random.RandomState(0).rand(160, 3)  # this generator's stream never changes
TOLERANCE = 1.5  # how far from a circle its rim points may lie, in thumbnail pixels
REFITS = 3
LEAST_SUPPORT, CLEAR_SUPPORT = 0.3, 0.65  # shares of the edge that lie on the circle
REACH = 3  # an edge is complete within this many thumbnail pixels
RIM = 0.994  # keeps the blurred rim out of the disc
LEAST_CHORD = 0.25  # of the longest; those near the tips are too short to show a cut
LEAST_STEP, LIT = 0.15, 0.75  # a cut's rise, of the brightest line; its end, of the line after
SLACK = 3  # the box is within this many thumbnail pixels of its true place
DARK, WHITE = 64, 235  # a surround is black below the first, and white from the second


@dataclass(frozen=True)
class FieldOfView:
    """In the photograph's pixels; pixel (0, 0) covers 0 to 1 on both axes."""

    x: float
    y: float
    radius: float
    top: int
    bottom: int
    left: int
    right: int

    @property
    def diameter(self) -> float:
        return 2 * self.radius

    @property
    def box(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    @property
    def shape(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left

    def inside(self, shape: tuple[int, ...]) -> np.ndarray:
        """The disc as a boolean array, with the box stretched to `shape`."""
        (height, width), (rows, columns) = self.shape, shape[:2]
        dy = self.top + (np.arange(rows) + 0.5) * height / rows - self.y
        chord = np.sqrt(np.maximum(self.radius**2 - dy**2, 0))
        ends = (self.x - self.left + np.array([-chord, chord])) * columns / width
        first, last = np.rint(ends).clip(0, columns).astype(np.intp)
        # Three runs a row are many times cheaper to write than a comparison at each pixel.
        runs = np.array([first, last - first, columns - last]).T.ravel()
        return np.repeat(np.arange(3 * rows) % 3 == 1, runs).reshape(rows, columns)


def find_fov(frame: np.ndarray) -> FieldOfView:
    """The FOV of an 8-bit frame. With no surround it is the circle through the corners."""
    contrast, pale = _contrast(to_rgb(_thumbnail(frame)))
    circle, rough = _fit(contrast, frame.shape)
    box = _exact_box(frame, pale, circle, rough)
    return _field(circle and _exact_circle(circle, box, max(frame.shape[:2]) / THUMBNAIL), box)


def fov_of_mask(mask: np.ndarray) -> FieldOfView:
    """The disc of a caller's boolean mask, with a box that holds all of the mask."""
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    circle, _ = _fit(_thumbnail(mask.view(np.uint8)) * np.uint8(255), mask.shape)
    return _field(circle, ((top, top + height), (left, left + width)))


def _field(circle: Circle | None, box: Box) -> FieldOfView:
    (top, bottom), (left, right) = box
    around = (left + right) / 2, (top + bottom) / 2, math.hypot(bottom - top, right - left) / 2
    return FieldOfView(*(circle or around), top, bottom, left, right)


def _thumbnail(frame: np.ndarray) -> np.ndarray:
    return cv2.resize(frame, (THUMBNAIL, THUMBNAIL), interpolation=cv2.INTER_LINEAR)


def _contrast(small: np.ndarray) -> tuple[np.ndarray, int]:
    """How far each thumbnail pixel is from the surround, and the level of any that is pale."""
    ends = (slice(CORNER), slice(-CORNER, None))
    corners = np.array([cv2.mean(small[rows, columns])[:3] for rows in ends for columns in ends])
    # White is dealt with apart, since it may be a bar beside a surround of another shade.
    white = corners.min(1) >= WHITE
    # Text or a cut-off disc may cover some corners: take a neutral one that another resembles.
    gaps = np.abs(corners[:, None] - corners).max(2) + 255 * (np.eye(4) + white)
    doubt = gaps.min(1) + np.ptp(corners, axis=1) + DARK_FIRST * corners.max(1) + 1000 * white
    # A bar or a mark can outvote one dark corner, but covers less of the frame than its colour.
    seen = small[::SPARSE, ::SPARSE].reshape(-1, 3).T.astype(np.int16, order="C")
    spans = np.abs(seen - corners[..., None].astype(np.int16)).max(1)
    common, dark = (spans <= NEUTRAL).sum(1), corners.max(1) < DARK
    surround = corners[(doubt + 500 * (~dark & (common < (common * dark).max()))).argmin()]
    if np.ptp(surround) > NEUTRAL or white.all():  # coloured corners are retina
        surround = np.zeros(3)
    scalar: Any = (*surround.round().tolist(), 0)  # OpenCV takes one, though its stubs do not
    contrast = brightest_channel(cv2.absdiff(small, scalar))
    if scalar[1] >= DARK:  # a pale page may hold a photograph with its own black surround
        contrast = cv2.min(contrast, brightest_channel(small))
    if white.any():
        contrast *= cv2.inRange(small, np.full(3, WHITE), np.full(3, 255)) == 0
    opened = cv2.morphologyEx(contrast, cv2.MORPH_OPEN, np.ones((OPENING, OPENING), np.uint8))
    return opened, int(scalar[1]) if scalar[1] >= DARK else 255 * int(white.any())


def _fit(contrast: np.ndarray, shape: tuple[int, ...]) -> tuple[Circle | None, Box]:
    height, width = shape[:2]
    step = np.array([width, height]) / THUMBNAIL
    # Weighted by itself, the mean ignores how wide the margins are.
    level = cv2.norm(contrast, cv2.NORM_L2SQR) / max(cv2.norm(contrast, cv2.NORM_L1), 1)
    best, support = None, LEAST_SUPPORT
    for share in LEVELS:
        points = _edge_points(contrast > max(2, share * level)) * step
        if len(points) < LEAST_POINTS:
            continue
        circle, rim = _fit_circle(points, step.max())
        if rim.mean() > support and _is_edge(contrast, points[rim] / step, circle[:2] / step):
            best, support = circle, rim.mean()
        if support > CLEAR_SUPPORT:
            break
    if best is not None:
        x, y, radius = (best * (1, 1, RIM)).tolist()
        disc = FieldOfView(x, y, radius, 0, height, 0, width).inside(contrast.shape)
        rows, columns = _line_sums(contrast * disc)
        # A round lesion or optic disc in a borderless picture holds little of its light.
        if 2 * rows.sum() > cv2.norm(contrast, cv2.NORM_L1):
            across, down = _line_sums(disc.view(np.uint8))
            box = _extent(rows, across, y, radius, height), _extent(columns, down, x, radius, width)
            return (x, y, radius), box
    chords = np.full(THUMBNAIL, THUMBNAIL)
    sums = zip(_line_sums(contrast), (height, width), strict=True)
    return None, tuple(_extent(light, chords, 0, size, size) for light, size in sums)


def _line_sums(image: np.ndarray) -> list[np.ndarray]:
    return [cv2.reduce(image, axis, cv2.REDUCE_SUM, dtype=cv2.CV_32S).ravel() for axis in (1, 0)]


def _exact_box(frame: np.ndarray, pale: int, circle: Circle | None, rough: Box) -> Box:
    """Moves each side to the line where the frame brightens most.

    The thumbnail's grid shifts with the margins, and a box one pixel off changes every value that
    the network sees. Each line's brightest pixel is the same wherever the search began.
    """
    x, y, radius = circle or (0, 0, math.inf)
    box = []
    for axis, (centre, middle) in enumerate(((y, x), (x, y))):
        lines, ends, across = frame.swapaxes(0, axis), [], rough[1 - axis]
        size = len(lines)
        slack = SLACK * size // THUMBNAIL + 1
        for edge, inwards in zip(rough[axis], (1, -1), strict=True):
            depth = abs(edge + inwards * slack - centre)
            chord = math.sqrt(max(radius**2 - depth**2, 1))
            start = math.floor(min(max(across[0], middle - chord), across[1] - 1))
            stop = math.ceil(max(min(across[1], middle + chord), start + 1))
            first, last = max(edge - slack, 0), min(edge + slack, size)
            strip = lines[first:last, start:stop].swapaxes(0, axis)
            grey = to_grey(strip).astype(np.int16)
            if pale:  # made black, so that its colour does not move the edge
                grey[np.abs(grey - pale) <= NEUTRAL] = 0
            profile = np.zeros(2 * slack, np.int16)  # beyond the frame is surround
            profile[first - edge + slack : last - edge + slack] = grey.max(1 - axis)
            rise = np.diff(profile[::inwards])
            ends.append(edge + inwards * (int(rise.argmax()) + 1 - slack) * bool(rise.max() > 0))
        box.append((ends[0], ends[1]) if ends[0] < ends[1] else rough[axis])
    return tuple(box)


def _exact_circle(circle: Circle, box: Box, pixel: float) -> Circle:
    """On an axis where the disc is not cut, the box knows its place better than the thumbnail."""
    *centre, radius = circle
    halves = []
    for axis, (start, stop) in enumerate(box[::-1]):
        middle, half = (start + stop) / 2, RIM * (stop - start) / 2
        if abs(middle - centre[axis]) + abs(half - radius) < TOLERANCE * pixel:
            centre[axis] = middle
            halves.append(half)
    return centre[0], centre[1], min(halves, default=radius)


def _edge_points(found: np.ndarray) -> np.ndarray:
    """(x, y) where every other row and column enters and leaves the foreground."""
    lines = np.concatenate([found[::2], found.T[::2]])
    ends = np.array([lines.argmax(1), THUMBNAIL - lines[:, ::-1].argmax(1)])
    along = ends.reshape(2, 2, -1).swapaxes(0, 1).reshape(2, -1)  # rows' ends, then columns'
    across = np.arange(THUMBNAIL) * 2 % THUMBNAIL + 0.5
    points = np.concatenate([[along[0], across], [across, along[1]]], 1).T
    # The frame's own edge is no rim; empty lines end up there too.
    return points[((along > 0) & (along < THUMBNAIL)).ravel()]


def _fit_circle(points: np.ndarray, pixel: float) -> tuple[np.ndarray, np.ndarray]:
    """(x, y, radius) of the circle that most points lie on, and which points do.

    Straight cuts, notches and bars are outvoted.
    """
    origin = points.mean(0)
    x, y = (points - origin).T / pixel
    # A circle is the linear system x^2 + y^2 = 2ax + 2by + c, with r^2 = a^2 + b^2 + c.
    exact = np.array([2 * x, 2 * y, np.ones_like(x), x * x + y * y])
    terms = exact.astype(np.float32)  # single precision halves the vote's time

    def solve(chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # einsum and not @, whose BLAS threads would go on spinning beside the network's.
        rows = exact[:, chosen]
        sums = np.einsum("ikn,jkn->kij", rows[:3], rows)
        fits = np.linalg.solve(sums[..., :3] + 1e-6 * np.eye(3), sums[..., 3:])
        a, b, c = fits[..., 0].T
        misses = np.einsum("ik,in->kn", np.array([a, b, c, -np.ones_like(a)], "f"), terms)
        radii = np.sqrt(np.maximum(a * a + b * b + c, 0))
        radii *= radii < THUMBNAIL  # an arc wider than the frame is a straight edge
        return np.array([a, b, radii]).T, np.abs(misses, misses) < (
            2 * TOLERANCE * radii[:, None]
        ).astype("f")

    _, near = solve((TRIPLES * len(points)).astype(np.intp))
    rim = near[near.view(np.uint8).sum(1, np.uint16).argmax()]
    for _ in range(REFITS):
        before, ((circle,), (rim,)) = rim, solve(np.flatnonzero(rim)[None])
        if np.array_equal(rim, before):
            break
    return circle * pixel + (*origin, 0), rim


def _is_edge(contrast: np.ndarray, rim: np.ndarray, centre: np.ndarray) -> bool:
    """Whether brightness falls sharply across the rim, which under vignetting it does not."""
    outwards = (rim - centre) / np.maximum(np.hypot(*(rim - centre).T), 1)[:, None]
    last = THUMBNAIL - 1
    inner, outer = (
        contrast[tuple((rim + reach * outwards).astype(np.intp).clip(0, last).T[::-1])].mean()
        for reach in (-REACH, REACH)
    )
    return bool(inner > 2 * outer + 2)


def _extent(
    light: np.ndarray, chords: np.ndarray, centre: float, radius: float, size: int
) -> tuple[int, int]:
    """The disc's extent on one axis, less any part that the camera masks off."""
    profile = light / np.maximum(chords, 1)
    judged = chords > LEAST_CHORD * chords.max()
    step = size / len(profile)
    start = max(math.floor(centre - radius), math.floor(_masked(profile, judged) * step))
    stop = size - math.floor(_masked(profile[::-1], judged[::-1]) * step)
    stop = min(math.ceil(centre + radius), stop)
    return (start, stop) if start < stop else (0, size)


def _masked(profile: np.ndarray, judged: np.ndarray) -> float:
    """How many lines come before a sharp step from dark to lit. A dim rim has no such step."""
    so_far = np.maximum.accumulate(profile * judged)
    rise = profile[REACH:] - 2 * so_far[:-REACH]
    steps = judged[:-REACH] & (rise > LEAST_STEP * profile.max())
    if not steps.any():
        return 0
    before = np.flatnonzero(steps)[-1]
    edge = profile[before : before + REACH + 1]
    return before + (edge > LIT * edge[-1]).argmax() + 0.5
