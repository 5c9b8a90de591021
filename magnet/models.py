"""Finds the files behind a MODEL argument: a shipped name, a run, a weights file or a bundle."""

from dataclasses import dataclass
from pathlib import Path

from magnet.errors import ModelError
from magnet.images import StrPath

PACKAGE = Path(__file__).parent
SHIPPED = ("base", "fast")
SAMPLE = PACKAGE / "sample" / "retina.jpg"
GATE = PACKAGE / "weights" / "gate"  # .onnx and .safetensors
GATE_SIDE = 160
WEIGHTS_FILE = "model.safetensors"
MANIFEST_FILE = "manifest.json"


@dataclass(frozen=True)
class ModelFiles:
    bundle: Path | None
    weights: Path | None

    def require_weights(self) -> Path:
        if self.weights is None:
            raise ModelError(
                f"{self.bundle} has no PyTorch weights; name a run or a safetensors file"
            )
        return self.weights


def find_model(model: StrPath) -> ModelFiles:
    """A shipped name wins over a folder of that name, which `./base` reaches."""
    if model in SHIPPED:
        folder = PACKAGE / "weights"
        return ModelFiles(folder / model, folder / f"{model}.safetensors")
    path = Path(model)
    if path.suffix == ".safetensors" and path.is_file():
        return ModelFiles(None, path)
    if (path / MANIFEST_FILE).is_file():
        return ModelFiles(path, None)
    if (path / WEIGHTS_FILE).is_file():
        return ModelFiles(None, path / WEIGHTS_FILE)
    raise ModelError(
        f"no model at {model}; expected {' or '.join(SHIPPED)}, a finished run, a safetensors "
        "file or a bundle folder"
    )
