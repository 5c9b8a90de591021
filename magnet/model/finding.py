"""Finds the files behind a MODEL argument: a shipped name, a run, a weights file or a bundle."""

from dataclasses import dataclass
from pathlib import Path

from magnet.errors import ModelError
from magnet.io.images import StrPath

PACKAGE = Path(__file__).parent.parent
SHIPPED = ("base", "fast")
SAMPLE = PACKAGE / "sample" / "retina.jpg"
WEIGHTS_FILE = "model.safetensors"
CHECKPOINT_FILE = "checkpoint.safetensors"
MANIFEST_FILE = "manifest.json"
_EXPECTED = f"{' or '.join(SHIPPED)}, a finished run, a safetensors file or a bundle folder"
_PICKLE_SUFFIXES = (".pt", ".pth", ".ckpt", ".pkl", ".bin")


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
    raise ModelError(_what_it_is_instead(path))


def _what_it_is_instead(path: Path) -> str:
    if (path / CHECKPOINT_FILE).is_file():
        return f"{path} is a run that has not ended; finish it with `magnet train --resume`"
    if not path.is_file():
        return f"no model at {path}; expected {_EXPECTED}"
    if path.suffix.lower() in _PICKLE_SUFFIXES:
        return (
            f"{path} is a PyTorch pickle, which can run code, so magnet never opens one; ask for "
            f"the {WEIGHTS_FILE} that `magnet train` writes, or train on the same photographs"
        )
    if (path.parent / MANIFEST_FILE).is_file():
        return f"{path} is one file of a bundle; name its folder, {path.parent}"
    if path.suffix.lower() in (".onnx", ".engine"):
        return (
            f"{path} is a bare network, without the settings that make a mask; expected {_EXPECTED}"
        )
    return f"{path} is a file of another kind; expected {_EXPECTED}"
