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
Size = tuple[int, int]  # of a frame: width and height

DENSE_PROFILE = 0
PATCH_PROFILE = 1
ENGINE_BATCH = 128  # patches
_OLDEST = (10, 3)
_OLDEST_RTX = (1, 2)  # the first whose engines can be built for capture
_KEPT_MESSAGES = 4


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


def frame_shape(size: Size) -> Shape:
    width, height = size
    return height, width, 3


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
        release = tuple(int(part) for part in api.__version__.split(".")[:2])
        oldest = _OLDEST_RTX if self.is_rtx else _OLDEST
        if release < oldest:
            major, minor = oldest
            raise BackendError(f"{self.version} is too old; {major}.{minor} or later is needed")
        self.logger = _logger(api)

    def create_builder(self) -> Any:
        return self._start(self.api.Builder)

    def create_runtime(self) -> Any:
        return self._start(self.api.Runtime)

    def check(self, result: Value, doing: str) -> Value:
        """TensorRT signals failure by None or False, and logs the cause."""
        if result is None or result is False:
            raise BackendError(f"TensorRT failed {doing}: {self._take_cause()}")
        return result

    def _start(self, constructor: Any) -> Any:
        self.logger.forget()
        try:
            return constructor(self.logger)
        except TypeError as error:  # how the bindings report a constructor that made nothing
            raise BackendError(
                f"{self.version} cannot start CUDA: {self._take_cause()}; if the driver is for "
                "CUDA 12, replace this TensorRT with its CUDA 12 build, as docs/gpu.md shows"
            ) from error

    def _take_cause(self) -> str:
        """Some causes are logged only as warnings, but so is much that does no harm."""
        messages = self.logger.errors.copy() or self.logger.warnings.copy()
        self.logger.forget()
        return "; ".join(messages) or "it logged no cause"


@cache  # TensorRT keeps the first logger that it is given for the life of the process
def _logger(api: Any) -> Any:
    class Logger(api.ILogger):
        def __init__(self) -> None:
            api.ILogger.__init__(self)
            self.errors = deque[str](maxlen=_KEPT_MESSAGES)
            self.warnings = deque[str](maxlen=_KEPT_MESSAGES)

        def log(self, severity: Any, message: str) -> None:
            if int(severity) <= int(api.ILogger.Severity.ERROR):
                self.errors.append(message)
            elif int(severity) == int(api.ILogger.Severity.WARNING):
                self.warnings.append(message)

        def forget(self) -> None:
            self.errors.clear()
            self.warnings.clear()

    return Logger()
