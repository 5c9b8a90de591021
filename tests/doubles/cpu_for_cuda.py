"""Test doubles that let the ONNX Runtime and PyTorch CUDA backends run their logic on the CPU."""

import tempfile
from pathlib import Path

import onnx
import torch

from magnet.runtime.backends.onnxruntime import cuda as onnxruntime_cuda
from magnet.runtime.backends.onnxruntime.api import ort
from magnet.runtime.backends.pytorch import cuda as pytorch_cuda


class OrtDouble:
    """The real CPU session and I/O binding, under the CUDA provider's name."""

    SessionOptions = ort.SessionOptions
    loads_cuda = True

    class OrtValue:
        @staticmethod
        def ortvalue_from_shape_and_type(shape, dtype, device, index):
            assert (device, index) == ("cuda", 0)
            return ort.OrtValue.ortvalue_from_shape_and_type(shape, dtype, "cpu", 0)

    def get_available_providers(self):
        return ["CUDAExecutionProvider", "CPUExecutionProvider"]

    def InferenceSession(self, graph, options, providers, enable_fallback):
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
        return session


class ReplayDouble:
    """Holds the function to its one shape, as a CUDA graph does, and calls it eagerly."""

    def __init__(self, function, shape, dtype, device):
        self._function, self._shape, self._dtype = function, shape, dtype

    @torch.no_grad()
    def __call__(self, array):
        tensor = torch.tensor(array)
        assert (tensor.shape, tensor.dtype) == (self._shape, self._dtype)
        return [output.numpy() for output in self._function(tensor)]


def fake_onnxruntime_cuda(monkeypatch):
    monkeypatch.setattr(onnxruntime_cuda, "ort", OrtDouble())


def fake_torch_cuda(monkeypatch):
    monkeypatch.setattr(pytorch_cuda, "Replay", ReplayDouble)
    monkeypatch.setattr("magnet.network.devices.torch_device", lambda name: torch.device("cpu"))
    monkeypatch.setattr(pytorch_cuda, "_compile", lambda *modules: None)
