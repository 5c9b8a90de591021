"""A test double for `tensorrt_rtx`: the TensorRT double, and the rules that only RTX has.

It compiles kernels at run time. Unless told otherwise, each context does so afresh, and runs
fallback kernels meanwhile. test_tensorrt_names.py checks these names against the real module.
"""

import enum
import weakref

from doubles import tensorrt as standard

__version__ = "1.7.0"


def __getattr__(name):
    return getattr(standard, name)


class BuilderFlag(enum.Enum):
    REQUIRE_USER_ALLOCATION = enum.auto()


class DynamicShapesKernelSpecializationStrategy(enum.Enum):
    LAZY = enum.auto()
    EAGER = enum.auto()


class IBuilderConfig(standard.IBuilderConfig):
    def set_flag(self, flag):
        self._flags.append(flag.name)


class Builder(standard.Builder):
    def create_builder_config(self):
        return IBuilderConfig()


class Runtime(standard.Runtime):
    def _make_engine(self, header, run):
        return ICudaEngine(self, header, run)


class IRuntimeCache:
    def __init__(self):
        self._shapes = set()


class IRuntimeConfig:
    dynamic_shapes_kernel_specialization_strategy = DynamicShapesKernelSpecializationStrategy.LAZY

    def __init__(self):
        self._allocation = None
        self._cache = None

    def set_execution_context_allocation_strategy(self, strategy):
        self._allocation = strategy

    def create_runtime_cache(self):
        return IRuntimeCache()

    def set_runtime_cache(self, cache):
        self._cache = weakref.ref(cache)
        return True


class ICudaEngine(standard.ICudaEngine):
    def create_runtime_config(self):
        return IRuntimeConfig()

    def create_execution_context(self, runtime_config):
        assert (
            runtime_config._allocation is standard.ExecutionContextAllocationStrategy.USER_MANAGED
        )
        return IExecutionContext(self, runtime_config)


class IExecutionContext(standard.IExecutionContext):
    def __init__(self, engine, config):
        super().__init__(engine)
        self._config = weakref.ref(config)
        self._own_cache = IRuntimeCache()

    def is_stream_capturable(self, stream):
        return self._is_built_for_capture() and standard._state.rtx_can_capture

    def execute_async_v3(self, stream_handle):
        config = self._config()
        assert config, "a runtime config must outlive its contexts"
        cache = config._cache() if config._cache else self._own_cache
        assert cache, "a runtime cache must outlive its contexts"
        if self._shape not in cache._shapes:
            cache._shapes.add(self._shape)
            standard._state.compiled.append(self._shape)
        if standard._state.driver.is_capturing(stream_handle):
            assert self.is_stream_capturable(stream_handle), "this context cannot be captured"
            strategy = config.dynamic_shapes_kernel_specialization_strategy
            is_eager = strategy is DynamicShapesKernelSpecializationStrategy.EAGER
            assert is_eager, "the graph would keep the fallback kernels"
        return super().execute_async_v3(stream_handle)

    def _is_built_for_capture(self):
        return BuilderFlag.REQUIRE_USER_ALLOCATION.name in self._engine()._flags
