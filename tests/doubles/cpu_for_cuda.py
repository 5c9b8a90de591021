"""Test doubles that let the ONNX Runtime and PyTorch CUDA backends run their logic on the CPU."""

import tempfile
from pathlib import Path

import onnx
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from magnet.runtime.backends.onnxruntime import cuda as onnxruntime_cuda
from magnet.runtime.backends.onnxruntime import libraries
from magnet.runtime.backends.onnxruntime.api import ort
from magnet.runtime.backends.pytorch import compiling
from magnet.runtime.backends.pytorch import cuda as pytorch_cuda

aten = torch.ops.aten


class DriverLibraryDouble:
    """The driver as `ctypes` sees it."""

    version = 13000
    status = 0

    def cuInit(self, flags):
        return self.status

    def cuGetErrorName(self, status, name):
        name.contents.value = b"CUDA_ERROR_NO_DEVICE"

    def cuDriverGetVersion(self, version):
        version.contents.value = self.version


class OrtDouble:
    """The real CPU session and I/O binding, under the CUDA provider's name.

    As in `onnxruntime-gpu`, pip's libraries are found only once preloaded, a session without its
    provider blames the placement of nodes, and cuDNN is first needed by an inference.
    """

    SessionOptions = ort.SessionOptions
    cuda_version = "13.0"
    loads_cuda = True

    def __init__(self):
        self.OrtValue = self
        self.driver = DriverLibraryDouble()
        self.absent = []  # parts of libraries' names
        self._is_preloaded = False

    def preload_dlls(self):
        self._is_preloaded = True
        for part in self.absent:
            print(f"Failed to load {part}")

    def load_library(self, name):
        is_driver = name in ("libcuda.so.1", "nvcuda.dll")
        is_in_reach = self.driver if is_driver else self._is_preloaded
        if not is_in_reach or any(part in name for part in self.absent):
            raise OSError("cannot open shared object file")
        return self.driver if is_driver else object()

    def _has_provider(self):
        return self.driver and self._is_preloaded and all("cudnn" in part for part in self.absent)

    def ortvalue_from_shape_and_type(self, shape, dtype, device, index):
        assert device == "cuda"
        if not self._has_provider():
            raise RuntimeError("CUDA Provider not available")
        if index != 0:
            raise RuntimeError("CUDA failure 101: invalid device ordinal")
        return ort.OrtValue.ortvalue_from_shape_and_type(shape, dtype, "cpu", 0)

    def get_available_providers(self):
        return ["CUDAExecutionProvider", "CPUExecutionProvider"]

    def InferenceSession(self, graph, options, providers, enable_fallback):
        if not self._has_provider():
            raise RuntimeError("graph nodes are assigned to the default CPU EP")
        key = "session.disable_cpu_ep_fallback"
        assert options.get_session_config_entry(key) == "1" and not enable_fallback
        options.add_session_config_entry(key, "0")
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.log_severity_level = 3
        with tempfile.TemporaryDirectory() as folder:
            options.optimized_model_filepath = str(Path(folder, "placed.onnx"))
            session = ort.InferenceSession(graph, options, ["CPUExecutionProvider"])
            placed = onnx.load(options.optimized_model_filepath).graph.node
        assert "Shape" not in {node.op_type for node in placed}, "this would need the CPU"
        if self.loads_cuda:
            session.get_providers = self.get_available_providers
        if self.absent:
            session.run_with_iobinding = self._run_without_cudnn
        return session

    def _run_without_cudnn(self, binding):
        raise RuntimeError(f"cannot load {self.absent[0]}")


class CaptureRules(TorchDispatchMode):
    """While a CUDA graph is recorded, no value may pass between the host and a tensor."""

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        assert func is not aten.lift_fresh.default, "a tensor made of host values in a capture"
        assert not _reads_values(func, args), f"{func} reads a tensor on the host in a capture"
        return func(*args, **(kwargs or {}))


class _NoCopiesToHost(TorchFunctionMode):
    """On a CPU these run no operator, so `CaptureRules` cannot see them."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        copies = (torch.Tensor.cpu, torch.Tensor.numpy, torch.Tensor.tolist)
        assert func not in copies, f"{func.__name__} reads a tensor on the host in a capture"
        return func(*args, **(kwargs or {}))


def _reads_values(func, args):
    if func.overloadpacket in (aten.index, aten.index_put, aten.index_put_):
        # Only indexing by a mask has to count.
        return any(index is not None and index.dtype == torch.bool for index in args[1])
    return bool({torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(func.tags))


class ReplayDouble:
    """Holds the function to its one shape and to a capture's rules, and calls it eagerly."""

    def __init__(self, function, shape, dtype, device):
        self._function = function
        self._shape = shape
        self._dtype = dtype

    @torch.no_grad()
    def __call__(self, array):
        tensor = torch.tensor(array)
        assert (tensor.shape, tensor.dtype) == (self._shape, self._dtype)
        with _NoCopiesToHost(), CaptureRules():
            outputs = self._function(tensor)
        return [output.numpy() for output in outputs]


class CompilerDouble:
    """`torch.compile`, which does its work, or fails, only when its result is called."""

    def __init__(self):
        self.has_triton = True
        self.has_c_compiler = True
        self.calls = 0

    def compile(self, function, dynamic):
        def compiled(*inputs):
            self.calls += 1
            if not self.has_c_compiler:
                raise RuntimeError("Failed to find C compiler.\n\nSet TORCHDYNAMO_VERBOSE=1")
            return function(*inputs)

        return compiled


def fake_onnxruntime_cuda(monkeypatch):
    double = OrtDouble()
    monkeypatch.setattr(onnxruntime_cuda, "ort", double)
    monkeypatch.setattr(libraries, "ort", double)
    monkeypatch.setattr(libraries, "load_library", double.load_library)
    return double


def fake_torch_cuda(monkeypatch):
    compiler = CompilerDouble()
    monkeypatch.setattr(pytorch_cuda, "Replay", ReplayDouble)
    monkeypatch.setattr("magnet.network.devices.torch_device", lambda name: torch.device("cpu"))
    monkeypatch.setattr(torch, "compile", compiler.compile)
    monkeypatch.setattr(compiling, "installed", lambda name: compiler.has_triton)
    return compiler
