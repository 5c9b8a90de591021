"""The sizes of working images, and of the canvases that the network sees them on."""

from magnet.model.spec import ModelSpec, NetworkConfig

GRID = 16  # working sides are multiples of this, so that CLAHE's tiles are whole
SIDE_STEP = 64  # canvas sides are multiples of this, which bounds the shapes that a backend sees
MAX_TILE = 1152  # a larger canvas is run in tiles
_WIDE = 1.4  # a frame this much longer than high usually cuts its disc off, as 3:2 cameras do


def on_grid(length: float) -> int:
    """The nearest side that a working image may have."""
    return max(1, round(length / GRID)) * GRID


def round_up(length: int, multiple: int) -> int:
    return (length + multiple - 1) // multiple * multiple


def canvas_side(length: int, config: NetworkConfig) -> int:
    """The side that a dense pass pads `length` to."""
    return round_up(max(length, config.patch), SIDE_STEP)


def square_canvas(spec: ModelSpec) -> int:
    """The side of the canvas that holds any working image of this model."""
    return canvas_side(on_grid(spec.preprocessing.diameter), spec.network)


def steady_canvas(spec: ModelSpec, frame_shape: tuple[int, ...], scale: float) -> tuple[int, int]:
    """The canvas for a frame whose pixels are scaled by `scale`, whatever hides part of its field.

    A backend compiles for each shape, so a lid must not change it. It is the square one, or a
    flatter one where the frame itself is too flat to hold more.
    """
    full = square_canvas(spec)
    flat = canvas_side(round(spec.preprocessing.diameter / _WIDE), spec.network)
    height, width = frame_shape[:2]
    short_side = min(height, width)
    is_flat = max(height, width) >= _WIDE * short_side and on_grid(short_side * scale) <= flat
    if not is_flat:
        return full, full
    return (flat, full) if height < width else (full, flat)
