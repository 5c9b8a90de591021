"""What a user may ask of an export."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from magnet.errors import InputError
from magnet.runtime.options import check_device, check_threshold

_MOST_REFERENCES = 64


@dataclass(frozen=True)
class Options:
    precisions: Sequence[str] = ()  # by default all
    tensorrt: bool = False  # also build engines
    frame_size: tuple[int, int] | None = None  # a camera's width and height, for one more engine
    device: str = "auto"
    calib: Sequence[Path] = ()  # photographs for INT8 calibration, which stay out of the bundle
    reference: Sequence[Path] = ()  # photographs to check on, which go into it
    pin_backend: str | None = None
    pin_precision: str | None = None
    threshold: float | None = None  # in place of the model's

    def __post_init__(self) -> None:
        check_device(self.device)
        check_threshold(self.threshold)
        count = len(self.reference)
        if count > _MOST_REFERENCES:
            raise InputError(f"{count} reference frames; a bundle takes {_MOST_REFERENCES}")

    @property
    def only_adds_engines(self) -> bool:
        """Whether a bundle's own files would serve, so that torch is not needed."""
        changes_files = self.calib or self.reference or self.threshold is not None
        return self.tensorrt and not changes_files
