"""A test double for the `tensorrt` module, which enforces the documented order of calls.

It has only the names that magnet uses, and test_tensorrt_names.py checks each of them, with its
parameters, against the real bindings. A plan holds the ONNX file, and `_state.compute` runs it.
"""

import enum
import json
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from types import SimpleNamespace
from typing import Any

__version__ = "10.3.0"


@dataclass
class _State:
    """What a test may set and see. An engine's kind is "fp16", "int8" or "frame"."""

    compute: Callable | None = None  # stands in for the kernels
    driver: Any = None  # CUDA, if that is a double too
    channels: int = 1
    cuda_starts: bool = True
    captures: bool = True
    rtx_can_capture: bool = True
    unbuildable: tuple[str, ...] = ()  # kinds
    # What one run of each kind adds to the clock. Nothing else takes any time.
    milliseconds: dict = field(default_factory=lambda: {"frame": 1, "fp16": 2, "int8": 3})
    clock: float = 0  # seconds
    loads: int = 0
    caches: list = field(default_factory=list)  # the timing caches that builds were given
    compiled: list = field(default_factory=list)  # the shapes that RTX compiled kernels for


_state = _State()


class NetworkDefinitionCreationFlag(enum.IntEnum):
    STRONGLY_TYPED = 5  # like no real release, so that a number written out fails


class ProfilingVerbosity(enum.Enum):
    DETAILED = 2


class LayerInformationFormat(enum.Enum):
    JSON = 1


class ExecutionContextAllocationStrategy(enum.Enum):
    USER_MANAGED = 2


class ILogger:
    class Severity(enum.IntEnum):
        ERROR = 1
        WARNING = 2

    def log(self, severity, msg):
        raise NotImplementedError


def _require_context():
    if _state.driver:
        _state.driver.require_context()


def _start_cuda(logger):
    if not _state.cuda_starts:
        logger.log(ILogger.Severity.WARNING, "CUDA initialization failure with error: 35")
        raise TypeError("pybind11::init(): factory function returned nullptr")


def _kind_of(graph, profiles):
    least_shape, _ = profiles[0]
    if len(least_shape) == 3:
        return "frame"
    return "int8" if b"QuantizeLinear" in graph else "fp16"


class IOptimizationProfile:
    def set_shape(self, input, min, opt, max):
        assert input in ("image", "frame")
        assert all(a <= b <= c for a, b, c in zip(min, opt, max, strict=True))
        self._range = [min, max]


class ITimingCache:
    def serialize(self):
        return b"timings"


class IBuilderConfig:
    profiling_verbosity = None

    def __init__(self):
        self._profiles = []
        self._flags = []

    def add_optimization_profile(self, profile):
        self._profiles.append(profile._range)
        return len(self._profiles) - 1

    def create_timing_cache(self, serialized_timing_cache):
        _state.caches.append(serialized_timing_cache)
        return ITimingCache()

    def set_timing_cache(self, cache, ignore_mismatch):
        return True


class OnnxParser:
    num_errors = 0

    def __init__(self, network, logger):
        self._network = network

    def parse(self, model):
        self._network.graph = model
        return True

    def get_error(self, index):
        raise IndexError(index)


class Builder:
    def __init__(self, logger):
        _require_context()
        _start_cuda(logger)
        self._logger = logger

    def create_network(self, flags):
        assert flags == 1 << NetworkDefinitionCreationFlag.STRONGLY_TYPED
        return SimpleNamespace()

    def create_builder_config(self):
        return IBuilderConfig()

    def create_optimization_profile(self):
        return IOptimizationProfile()

    def build_serialized_network(self, network, config):
        assert config.profiling_verbosity is ProfilingVerbosity.DETAILED
        kind = _kind_of(network.graph, config._profiles)
        self._logger.log(ILogger.Severity.WARNING, "a harmless remark")
        if kind in _state.unbuildable:
            self._logger.log(ILogger.Severity.ERROR, "Could not find any implementation for node")
            return None
        header = {"kind": kind, "profiles": config._profiles, "flags": config._flags}
        return json.dumps(header).encode() + b"\n" + network.graph


class Runtime:
    def __init__(self, logger):
        _start_cuda(logger)
        self._logger = logger

    def deserialize_cuda_engine(self, serialized_engine):
        _require_context()
        _state.loads += 1
        header, _, graph = serialized_engine.partition(b"\n")
        return self._make_engine(json.loads(header), _state.compute(graph))

    def _make_engine(self, header, run):
        return ICudaEngine(self, header, run)


class ICudaEngine:
    device_memory_size_v2 = 4096

    def __init__(self, runtime, header, run):
        self._runtime = weakref.ref(runtime)
        self._kind = header["kind"]
        self._profiles = header["profiles"]
        self._flags = header["flags"]
        self._run = run

    def create_execution_context(self, strategy):
        assert strategy is ExecutionContextAllocationStrategy.USER_MANAGED
        return IExecutionContext(self)

    def create_engine_inspector(self):
        return EngineInspector()


class EngineInspector:
    execution_context = None

    def get_engine_information(self, format):
        assert self.execution_context._shape, "types are hidden until the shapes are known"
        kinds = ("Row major linear FP32", "Half", "Thirty-two wide channel Int8 format", "Int8")
        return json.dumps({"Layers": [{"Inputs": [{"Format/Datatype": kind}]} for kind in kinds]})


class IExecutionContext:
    def __init__(self, engine):
        _require_context()
        self._engine = weakref.ref(engine)
        self._profile = 0
        self._shape = None
        self._workspace = None
        self._addresses = {}
        self._has_run = False

    def set_optimization_profile_async(self, profile_index, stream_handle):
        self._profile, self._shape, self._addresses = profile_index, None, {}
        return True

    def set_device_memory(self, memory, size):
        assert size >= self._engine().device_memory_size_v2
        self._workspace = memory

    def set_input_shape(self, name, shape):
        assert name in ("image", "frame") and not self._has_run, (
            "a graph may hold this context's state"
        )
        least, most = self._engine()._profiles[self._profile]
        if all(a <= b <= c for a, b, c in zip(least, shape, most, strict=True)):
            self._shape = shape
        else:
            self._engine()._runtime()._logger.log(ILogger.Severity.ERROR, "outside the profile")
        return self._shape is not None

    def get_tensor_shape(self, name):
        assert name == "logits" and self._shape
        return (self._shape[0], _state.channels, *self._shape[2:])

    def set_tensor_address(self, name, memory):
        self._addresses[name] = memory
        return name in ("image", "frame", "mask", "flags", "logits", "facts")

    def execute_async_v3(self, stream_handle):
        engine = self._engine()
        assert engine and engine._runtime(), "the engine and its runtime must outlive a context"
        assert stream_handle and self._shape and self._workspace
        if _state.driver and _state.driver.is_capturing(stream_handle):
            assert self._has_run, "the first run may not be captured"
            if not _state.captures:
                engine._runtime()._logger.log(ILogger.Severity.ERROR, "not permitted in a capture")
                return False
        self._has_run = True
        engine._run(self._addresses, self._shape, stream_handle)
        if _state.driver:
            _state.driver.enqueue(stream_handle, partial(_pass_time, engine._kind))
        return True


def _pass_time(kind):
    _state.clock += _state.milliseconds[kind] / 1000
