"""The frames that a bundle is checked on, and carries so that it can be checked again."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

from magnet.io.images import decode_image, encode_image, read_image
from magnet.model.bundle import Reference, decode_fractions, encode_fractions
from magnet.model.finding import SAMPLE
from magnet.model.spec import Preprocessing
from magnet.runtime.preprocess import prepare


@dataclass
class ReferenceSet:
    probability_of: Callable[[np.ndarray, str], np.ndarray]  # PyTorch's, by working image and mode
    steps: Preprocessing
    references: list[Reference] = field(default_factory=list)
    entries: list[dict[str, str]] = field(default_factory=list)  # for the manifest
    files: dict[str, bytes] = field(default_factory=dict)

    def carry_defaults(self) -> None:
        """The dense frames share one shape, so that a self-test compiles the network once."""
        *whole, (name, jpeg) = _sample_frames()
        for label, file in whole:
            self._carry(label, ".jpg", file, prepare(decode_image(file), self.steps).image)
        image = prepare(decode_image(jpeg), self.steps).image
        self.references.append(Reference(name, image, self.probability_of(image, "dense")))
        # An engine has other kernels for patches than for frames, so one reference is in patches.
        self._carry(f"{name}, in patches", ".jpg", jpeg, image[: len(image) // 2], "patch")
        for name, level in (("black", 0), ("white", 1)):
            # These skip preprocessing, which would turn any flat frame black.
            image = np.full_like(self.references[0].image, level)
            self._carry(name, ".png", encode_fractions(image, np.uint8), image)

    def carry(self, photographs: Sequence[Path]) -> None:
        """Put a user's photographs in the bundle: pixels and name, but no metadata."""
        for path in photographs:
            frame = read_image(path)
            image = prepare(frame, self.steps).image
            self._carry(path.name, ".png", encode_image(frame, ".png"), image)

    def check_only(self, photographs: Sequence[Path]) -> None:
        for path in photographs:
            image = prepare(read_image(path), self.steps).image
            self.references.append(Reference(str(path), image, self.probability_of(image, "dense")))

    def _carry(
        self, name: str, suffix: str, frame: bytes, image: np.ndarray, mode: str = "dense"
    ) -> None:
        # With the network's input stored too, a check does not hang on this machine's OpenCV.
        stored = encode_fractions(image, np.uint8)
        image = decode_fractions(stored)
        reference = Reference(name, image, self.probability_of(image, mode), mode)
        stem = f"reference/{len(self.entries)}"
        entry = {
            "frame": f"{stem}.frame{suffix}",
            "input": f"{stem}.input.png",
            "output": f"{stem}.output.png",
        }
        contents = (frame, stored, encode_fractions(reference.probability, np.uint16))
        self.files.update(zip(entry.values(), contents, strict=True))
        self.entries.append({"name": name, "mode": mode, **entry})
        self.references.append(reference)


def _sample_frames() -> Iterator[tuple[str, bytes]]:
    yield "sample", SAMPLE.read_bytes()
    rng, sample = np.random.RandomState(0), read_image(SAMPLE)
    small = cv2.resize(sample, (800, 800), interpolation=cv2.INTER_AREA) / 255
    variants = {
        "sample, dark and noisy": 0.6 * small[:, ::-1] ** 1.3 + rng.normal(0, 0.008, small.shape),
        "sample, hazy and cut off": (np.rot90(small) ** 0.6)[110:-110],
    }
    for name, pixels in variants.items():
        yield name, encode_image(np.rint(255 * pixels.clip(0, 1)).astype(np.uint8), ".jpg")
