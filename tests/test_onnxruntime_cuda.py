"""What ONNX Runtime's CUDA backend says when something that it needs is missing."""

import pytest

from magnet import BackendError, Segmenter
from magnet.runtime.backends.survey import survey

pytest.importorskip("onnxruntime")
from doubles.cpu_for_cuda import fake_onnxruntime_cuda, fake_torch_cuda

ROW = "onnxruntime on cuda"


@pytest.fixture
def ort(monkeypatch):
    return fake_onnxruntime_cuda(monkeypatch)


def refusal(device="cuda"):
    with pytest.raises(BackendError) as refused:
        Segmenter("fast", backend="onnxruntime", device=device)
    assert "CPU EP" not in str(refused.value)
    return str(refused.value)


def test_the_libraries_that_pip_installs_are_found(ort):
    with Segmenter("fast", device="cuda") as segmenter:
        assert segmenter.backend == "onnxruntime"
    assert survey()[ROW] == "usable"


@pytest.mark.parametrize("library", ["cudart", "cublas", "cudnn"])
def test_a_missing_library_is_named_with_the_fix(ort, library, capsys):
    ort.absent = [library]
    for message in (refusal(), survey()[ROW]):
        assert library in message and 'pip install ".[onnxruntime-gpu]"' in message
    assert not capsys.readouterr().out


@pytest.mark.parametrize("library", ["cudnn", "cudnn_graph"])
def test_auto_passes_over_a_cudnn_that_is_not_all_there(ort, library, monkeypatch):
    fake_torch_cuda(monkeypatch)
    ort.absent = [library]
    assert library in refusal()
    with Segmenter("fast", device="cuda") as segmenter:
        assert segmenter.backend == "torch"


def test_a_cuda_12_driver_is_pointed_to_its_own_extra(ort):
    ort.driver.version = 12080
    for message in (refusal(), survey()[ROW]):
        assert "driver has CUDA 12" in message and '".[onnxruntime-gpu-cu12]"' in message
    ort.cuda_version = "12.8"
    assert survey()[ROW] == "usable"


def test_a_missing_gpu_or_driver_is_named(ort):
    assert "invalid device ordinal" in refusal("cuda:1")
    ort.driver.status = 100
    assert "CUDA_ERROR_NO_DEVICE" in survey()[ROW]
    ort.driver = None
    assert "no NVIDIA driver" in refusal()
