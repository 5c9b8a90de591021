"""The flags that say when not to trust a mask, for the host and the frame pipeline alike."""

from collections.abc import Iterable
from typing import Any

from magnet.errors import BackendError

_LEAST_DIAMETER = 400
_LEAST_BRIGHTNESS = 12  # of 255
LEAST_VESSEL_SHARE = 0.015  # of the FOV's box; a clear photograph has 0.04 to 0.12

FLAGS = {
    "low_resolution": f"the field of view is under {_LEAST_DIAMETER} px across",
    "too_dark": "the frame is black or nearly so",
    "no_vessels": "almost no vessels are visible",
    "not_retina": "it does not look like a gradable retina",
}
_BAD_ARITHMETIC = "bad_arithmetic"  # a graph cannot raise an error, so it has one more flag
GRAPH_FLAGS = (*FLAGS, _BAD_ARITHMETIC)


def judge(diameter: Any, brightest: Any, vessel_share: Any, retina: Any) -> list[Any]:
    """Whether each of `FLAGS` is raised, from numbers or from tensors."""
    return [
        diameter < _LEAST_DIAMETER,
        brightest < _LEAST_BRIGHTNESS,
        vessel_share < LEAST_VESSEL_SHARE,
        retina < 0,
    ]


def name_flags(raised: Iterable[Any]) -> tuple[str, ...]:
    """From `judge`'s answers or a graph's."""
    flags = tuple(flag for flag, is_up in zip(GRAPH_FLAGS, raised, strict=False) if is_up)
    if _BAD_ARITHMETIC in flags:
        raise BackendError("the pipeline gave output that is not finite, or lost its precision")
    return flags
