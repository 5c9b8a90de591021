"""A plan on the GPU, and the execution contexts that are made from it."""

from typing import Any

from magnet.runtime.backends.tensorrt.api import TensorRT


class LoadedPlan:
    """All calls need the GPU's context current. Its contexts must go before `close`."""

    def __init__(self, trt: TensorRT, runtime: Any, plan: bytes) -> None:
        self._trt = trt
        self._config: Any = None
        self._kernel_cache: Any = None
        self._engine = trt.check(runtime.deserialize_cuda_engine(plan), "loading the engine")
        self._allocation = trt.api.ExecutionContextAllocationStrategy.USER_MANAGED
        self.workspace_bytes: int = self._engine.device_memory_size_v2
        if trt.is_rtx:
            self._configure_compiler()

    def create_context(self) -> Any:
        """One that has no workspace yet. Since TensorRT 10, any number may share a profile."""
        settings = self._config if self._trt.is_rtx else self._allocation
        context = self._engine.create_execution_context(settings)
        return self._trt.check(context, "creating a context")

    def describe_layers(self, context: Any) -> str:
        """As JSON. Types show only for a context whose shape is known."""
        inspector = self._engine.create_engine_inspector()
        inspector.execution_context = context
        text = inspector.get_engine_information(self._trt.api.LayerInformationFormat.JSON)
        return self._trt.check(text, "describing the engine")

    def close(self) -> None:
        # Each must go before the one that it uses.
        self._config = None
        self._kernel_cache = None
        self._engine = None

    def _configure_compiler(self) -> None:
        """TensorRT-RTX compiles its kernels on the GPU that runs them."""
        check = self._trt.check
        config = check(self._engine.create_runtime_config(), "creating a runtime config")
        config.set_execution_context_allocation_strategy(self._allocation)
        # Otherwise slow kernels stand in while a shape compiles, and a CUDA graph would keep them.
        eager = self._trt.api.DynamicShapesKernelSpecializationStrategy.EAGER
        config.dynamic_shapes_kernel_specialization_strategy = eager
        self._kernel_cache = check(config.create_runtime_cache(), "creating a runtime cache")
        check(config.set_runtime_cache(self._kernel_cache), "attaching the runtime cache")
        self._config = config
