"""The PyTorch CUDA backend, on the CPU under the rules that a GPU would hold it to."""

import warnings

import numpy as np
import pytest
import torch
from helpers import magnet
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from magnet import BackendError, MagnetWarning, Segmenter
from magnet.model.finding import find_model
from magnet.network.frame.pipeline import FramePipeline
from magnet.network.weights import load_network

pytest.importorskip("onnxruntime")
from doubles.cpu_for_cuda import ReplayDouble, fake_torch_cuda

OPTIONS = {"backend": "torch", "device": "cuda", "diameter": 128}


@pytest.fixture
def compiler(monkeypatch):
    return fake_torch_cuda(monkeypatch)


@pytest.mark.parametrize(
    "offend",
    [
        lambda x: x.new_tensor([1.0]),
        lambda x: x[[0, 1]],
        lambda x: x.sum().item(),
        lambda x: x if x.sum() > 0 else -x,
        lambda x: x.nonzero(),
        lambda x: x[x > 0],
        lambda x: x.tolist(),
    ],
)
def test_the_double_rejects_what_a_capture_does(offend):
    replay = ReplayDouble(lambda x: [offend(x)], (2,), torch.float32, "cpu")
    with pytest.raises(AssertionError, match="in a capture"):
        replay(np.ones(2, np.float32))


def test_the_pipeline_leaves_no_tensor_on_the_host():
    """One made without a device goes unnoticed on a CPU, but shows on the meta device."""

    class OnlyOnTheDevice(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            tensors = filter(torch.is_tensor, tree_leaves((args, kwargs)))
            assert all(tensor.is_meta for tensor in tensors), func
            return func(*args, **(kwargs or {}))

    pipeline = FramePipeline(*load_network(find_model("fast").weights)).to("meta")
    frame = torch.zeros((480, 640, 3), dtype=torch.uint8, device="meta")
    with torch.no_grad(), OnlyOnTheDevice():
        pipeline(frame)


def test_without_a_c_compiler_it_runs_eagerly_and_says_so_once(compiler, photo):
    with warnings.catch_warnings(), Segmenter("fast", **OPTIONS) as segmenter:
        warnings.simplefilter("error", MagnetWarning)
        expected = segmenter.segment(photo).mask
    assert compiler.calls == 3

    compiler.has_c_compiler = False
    words = r"eagerly.*find C compiler\.$"
    with (
        Segmenter("fast", **OPTIONS) as segmenter,
        pytest.warns(MagnetWarning, match=words) as said,
    ):
        masks = [segmenter.segment(photo).mask for _ in range(2)]
    assert (len(said), compiler.calls) == (1, 4)
    np.testing.assert_array_equal(masks, [expected, expected])


def test_the_command_shows_a_warning_as_a_note(compiler, tmp_path):
    compiler.has_triton = False
    options = [f"--{name}={value}" for name, value in OPTIONS.items()]
    output = magnet("segment", "--sample", "-o", tmp_path, "--model", "fast", *options)
    (line,) = [line for line in output.splitlines() if "Triton" in line]
    assert line.startswith("note: PyTorch runs eagerly")


def test_a_gpu_that_is_counted_but_does_not_start_is_refused(monkeypatch):
    def init():
        raise RuntimeError("The NVIDIA driver on your system is too old")

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "init", init)
    with pytest.raises(BackendError, match="cannot start CUDA.*too old"):
        Segmenter("fast", **OPTIONS)
