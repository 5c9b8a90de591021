"""Reference frames: what PyTorch made of a working image, kept so that others can be held to it."""

from dataclasses import dataclass

import cv2
import numpy as np

_PNG_COMPRESSION = 6


@dataclass(frozen=True)
class Reference:
    """A working image and PyTorch's vessel probability for it."""

    name: str
    image: np.ndarray
    probability: np.ndarray
    mode: str = "dense"  # or "patch": patches side by side, without overlap
    frame: bytes = b""  # the file that the working image was made from

    @property
    def is_flat(self) -> bool:
        return bool(self.image.min() == self.image.max())


def encode_fractions(values: np.ndarray, dtype: type[np.unsignedinteger]) -> bytes:
    """Values from 0 to 1 as a grey PNG."""
    levels = np.rint(values * np.iinfo(dtype).max).astype(dtype)
    _, png = cv2.imencode(".png", levels, (cv2.IMWRITE_PNG_COMPRESSION, _PNG_COMPRESSION))
    return png.tobytes()


def decode_fractions(png: bytes) -> np.ndarray:
    levels = np.asarray(cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_UNCHANGED))
    return levels / np.float32(np.iinfo(levels.dtype).max)
