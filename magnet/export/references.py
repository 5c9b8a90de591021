"""The frames that a bundle is checked on, and carries so that it can be checked again."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

from magnet.io.images import decode_image, encode_image, read_image
from magnet.model.finding import SAMPLE
from magnet.model.manifest import ReferenceFiles
from magnet.model.references import Reference, decode_fractions, encode_fractions
from magnet.model.spec import Preprocessing
from magnet.runtime.preprocess import prepare


@dataclass
class ReferenceSet:
    probability_of: Callable[[np.ndarray, str], np.ndarray]  # PyTorch's, by working image and mode
    preprocessing: Preprocessing
    references: list[Reference] = field(default_factory=list)
    entries: list[ReferenceFiles] = field(default_factory=list)  # for the manifest
    files: dict[str, bytes] = field(default_factory=dict)

    def carry_defaults(self) -> None:
        """The dense frames share one shape, so that a self-test compiles the network once."""
        dark, cut_off = _spoilt_samples()
        for name, jpeg in (("sample", SAMPLE.read_bytes()), ("sample, dark and noisy", dark)):
            self._carry(name, ".jpg", jpeg, prepare(decode_image(jpeg), self.preprocessing).image)
        name = "sample, hazy and cut off"
        image = prepare(decode_image(cut_off), self.preprocessing).image
        self.references.append(Reference(name, image, self.probability_of(image, "dense")))
        # An engine has other kernels for patches than for frames, so one reference is in patches.
        self._carry(f"{name}, in patches", ".jpg", cut_off, image[: len(image) // 2], "patch")
        for name, level in (("black", 0), ("white", 1)):
            # These skip preprocessing, which would turn any flat frame black.
            image = np.full_like(self.references[0].image, level)
            self._carry(name, ".png", encode_fractions(image, np.uint8), image)

    def carry(self, photographs: Sequence[Path]) -> None:
        """Put a user's photographs in the bundle: pixels and name, but no metadata."""
        for path in photographs:
            frame = read_image(path)
            image = prepare(frame, self.preprocessing).image
            self._carry(path.name, ".png", encode_image(frame, ".png"), image)

    def check_only(self, photographs: Sequence[Path]) -> None:
        for path in photographs:
            image = prepare(read_image(path), self.preprocessing).image
            self.references.append(Reference(str(path), image, self.probability_of(image, "dense")))

    def _carry(
        self, name: str, suffix: str, frame: bytes, image: np.ndarray, mode: str = "dense"
    ) -> None:
        # With the network's input stored too, a check does not hang on this machine's OpenCV.
        stored = encode_fractions(image, np.uint8)
        image = decode_fractions(stored)
        reference = Reference(name, image, self.probability_of(image, mode), mode)
        stem = f"reference/{len(self.entries)}"
        entry = ReferenceFiles(
            name,
            mode,
            frame=f"{stem}.frame{suffix}",
            input=f"{stem}.input.png",
            output=f"{stem}.output.png",
        )
        self.files[entry.frame] = frame
        self.files[entry.input] = stored
        self.files[entry.output] = encode_fractions(reference.probability, np.uint16)
        self.entries.append(entry)
        self.references.append(reference)


def _spoilt_samples() -> tuple[bytes, bytes]:
    """JPEGs of the sample made dark and noisy, and made hazy and cut off."""
    small = cv2.resize(read_image(SAMPLE), (800, 800), interpolation=cv2.INTER_AREA) / 255
    noise = np.random.RandomState(0).normal(0, 0.008, small.shape)
    dark = 0.6 * np.fliplr(small) ** 1.3 + noise
    hazy = np.rot90(small) ** 0.6
    return _as_jpeg(dark), _as_jpeg(hazy[110:-110])


def _as_jpeg(fractions: np.ndarray) -> bytes:
    return encode_image(np.rint(255 * fractions.clip(0, 1)).astype(np.uint8), ".jpg")
