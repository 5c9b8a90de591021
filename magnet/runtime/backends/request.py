"""What a backend is asked to open, and what it hands back."""

from dataclasses import dataclass, replace
from pathlib import Path

from magnet.errors import BackendError
from magnet.model.bundle import Bundle
from magnet.model.spec import ModelSpec
from magnet.runtime.backends.protocol import Backend


@dataclass(frozen=True)
class Request:
    """A caller's may say "auto". The one that a backend gets is exact."""

    backend: str
    device: str
    precision: str
    threads: int
    diameter: int | None = None
    threshold: float | None = None

    def adapt(self, spec: ModelSpec) -> ModelSpec:
        diameter = self.diameter or spec.preprocessing.diameter
        preprocessing = replace(spec.preprocessing, diameter=diameter)
        threshold = float(self.threshold or spec.threshold)
        return replace(spec, preprocessing=preprocessing, threshold=threshold)


@dataclass(frozen=True)
class Source:
    """A model's files. Each backend runs the one or the other."""

    bundle: Bundle | None
    weights: Path | None

    def require_bundle(self) -> Bundle:
        if self.bundle is None:
            raise BackendError("it needs a bundle; make one with `magnet export`")
        return self.bundle

    def require_weights(self) -> Path:
        if self.weights is None:
            raise BackendError("it needs weights, and a bundle has none")
        return self.weights


@dataclass(frozen=True)
class Loaded:
    backend: Backend
    spec: ModelSpec
    checksum: str
    file_bytes: int  # of the file that runs


def gpu_index(device: str) -> int:
    _, _, number = device.partition(":")
    return int(number or 0)
