"""The sizes of working images, and of the canvases that the network sees them on."""

from magnet.model.spec import ModelSpec, NetworkConfig

GRID = 16  # working sides are multiples of this, so that CLAHE's tiles are whole
SIDE_STEP = 64  # canvas sides are multiples of this, which bounds the shapes that a backend sees
MAX_TILE = 1152  # a larger canvas is run in tiles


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
