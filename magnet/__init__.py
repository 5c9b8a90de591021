"""Retinal vessel segmentation with MAG-Net."""

from magnet.errors import (
    BackendError,
    InputError,
    MagnetError,
    MagnetWarning,
    ModelError,
    ParityError,
    UsageError,
)
from magnet.model.finding import SAMPLE
from magnet.runtime.overlay import draw_overlay
from magnet.runtime.result import Result
from magnet.runtime.segmenter import Segmenter
from magnet.runtime.self_test import check
from magnet.version import __version__

__all__ = [
    "SAMPLE",
    "BackendError",
    "InputError",
    "MagnetError",
    "MagnetWarning",
    "ModelError",
    "ParityError",
    "Result",
    "Segmenter",
    "UsageError",
    "__version__",
    "check",
    "draw_overlay",
]
