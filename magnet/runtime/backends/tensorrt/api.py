"""What building and running engines share: the module, its logger and the shape profiles."""

import importlib
from collections import deque
from functools import cache
from typing import Any, NamedTuple, TypeVar

from magnet.errors import BackendError, installed, require
from magnet.model.geometry import MAX_TILE, canvas_side, square_canvas
from magnet.model.spec import ModelSpec
from magnet.runtime.backends.shapes import Shape

Value = TypeVar("Value")

DENSE_PROFILE, PATCH_PROFILE = 0, 1
ENGINE_BATCH = 128  # patches
_OLDEST = (10, 3)


class Profile(NamedTuple):
    """The input shapes that an engine takes, and the one that it is tuned for."""

    least: Shape
    tuned: Shape
    most: Shape


def profiles(spec: ModelSpec) -> list[Profile]:
    """A network engine's: `DENSE_PROFILE`, then `PATCH_PROFILE`."""
    dense = Profile(
        least=_squares(1, canvas_side(1, spec.network)),
        tuned=_squares(1, min(square_canvas(spec), MAX_TILE)),
        most=_squares(1, MAX_TILE),
    )
    full_batch = _squares(ENGINE_BATCH, spec.network.patch)
    return [dense, Profile(_squares(1, spec.network.patch), full_batch, full_batch)]


def _squares(count: int, side: int) -> Shape:
    return count, 1, side, side


def load_module() -> Any:
    rtx_only = installed("tensorrt_rtx") and not installed("tensorrt")
    name = "tensorrt_rtx" if rtx_only else "tensorrt"
    require("tensorrt", name)
    try:
        return importlib.import_module(name)
    except (ImportError, OSError) as error:
        raise BackendError(f"{name} is installed but does not load: {error}") from error


class TensorRT:
    """TensorRT 10.3 or later, or else TensorRT-RTX."""

    def __init__(self) -> None:
        self.api = api = load_module()
        self.is_rtx = api.__name__ == "tensorrt_rtx"
        self.version = f"{api.__name__} {api.__version__}"
        if not self.is_rtx and tuple(map(int, api.__version__.split(".")[:2])) < _OLDEST:
            raise BackendError(f"{self.version} is too old; 10.3 or later is needed")
        self.logger = _logger(api)

    def check(self, result: Value, doing: str) -> Value:
        """TensorRT signals failure by None or False, and logs the cause."""
        if result is None or result is False:
            raise BackendError(f"TensorRT failed {doing}: {self.take_errors()}")
        return result

    def take_errors(self) -> str:
        errors = "; ".join(self.logger.errors.copy())
        self.logger.errors.clear()
        return errors or "it logged no cause"


@cache  # TensorRT keeps the first logger that it is given for the life of the process
def _logger(api: Any) -> Any:
    class Logger(api.ILogger):
        def __init__(self) -> None:
            api.ILogger.__init__(self)
            self.errors = deque[str](maxlen=4)

        def log(self, severity: Any, message: str) -> None:
            if int(severity) <= int(api.ILogger.Severity.ERROR):
                self.errors.append(message)

    return Logger()
