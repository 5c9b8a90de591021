"""One suite for every backend. `pytest -m gpu` runs it on the real GPU backends at hand."""

import importlib.util
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import numpy as np
import pytest
import torch
from doubles.kernels import through_torch_on_the_gpu
from helpers import dice

from magnet import BackendError, Segmenter, UsageError
from magnet.export.exporter import export
from magnet.export.options import Options
from magnet.model.metrics import sigmoid
from magnet.model.parity import MIN_DICE
from magnet.runtime.backends.tensorrt import api as tensorrt_api
from magnet.runtime.cpu import cpu_flags
from magnet.runtime.preprocess import prepare

DIAMETER, PATCH = 384, 192
ON_CPU = [
    "openvino-fp32",
    "openvino-int8",
    "openvino-bf16",
    "onnxruntime-fp32",
    "onnxruntime-int8",
    "torch-fp32",
    "tensorrt-fp16-double",
    "tensorrt-int8-double",
    "onnxruntime-fp16-double",
    "torch-fp16-double",
]
ON_GPU = [
    "tensorrt-fp16-cuda",
    "tensorrt-int8-cuda",
    "tensorrt-fp16-cuda_with_torch_as_the_engine",
    "onnxruntime-fp16-cuda",
    "onnxruntime-fp32-cuda",
    "torch-fp16-cuda",
    "torch-fp32-cuda",
]
BUNDLES = {}


@pytest.fixture(params=ON_CPU + [pytest.param(name, marks=pytest.mark.gpu) for name in ON_GPU])
def open_backend(request, monkeypatch, tmp_path_factory):
    backend, precision, where = (*request.param.split("-"), "cpu")[:3]
    if backend in ("openvino", "onnxruntime"):
        pytest.importorskip(backend)
    if precision == "bf16" and not {"avx512_bf16", "amx_bf16"} & set(cpu_flags()):
        pytest.skip("this CPU has no bf16")
    if where == "double":
        prepare_double(backend, request, monkeypatch)
    elif where == "cuda_with_torch_as_the_engine":
        if not (torch.cuda.is_available() and importlib.util.find_spec("cuda")):
            pytest.skip("needs a GPU, PyTorch for CUDA and cuda-bindings")
        request.getfixturevalue("tensorrt_double").compute = through_torch_on_the_gpu("fast")
    elif where == "cuda":
        skip_unless_present(backend)
    model = "fast"
    if backend == "tensorrt":
        if where not in BUNDLES:
            folder = tmp_path_factory.mktemp("engines")
            export("fast", folder, Options(tensorrt=True))
            BUNDLES[where] = folder
        model = BUNDLES[where]
    options = {"backend": backend, "precision": precision, "diameter": DIAMETER}
    return partial(Segmenter, model, device="cpu" if where == "cpu" else "cuda", **options)


def prepare_double(backend, request, monkeypatch):
    pytest.importorskip("onnxruntime")
    from doubles import cpu_for_cuda

    if backend == "tensorrt":
        request.getfixturevalue("gpu_double")
    elif backend == "onnxruntime":
        cpu_for_cuda.fake_onnxruntime_cuda(monkeypatch)
    else:
        cpu_for_cuda.fake_torch_cuda(monkeypatch)


def skip_unless_present(backend):
    from magnet.runtime.backends.tensorrt.cuda import gpu_name

    if backend == "tensorrt":
        try:
            tensorrt_api.TensorRT()
            gpu_name(0)
        except BackendError as error:
            pytest.skip(str(error))
    elif backend == "torch" and not torch.cuda.is_available():
        pytest.skip("PyTorch sees no GPU")
    elif backend == "onnxruntime":
        from magnet.runtime.backends.onnxruntime.api import ort

        if "CUDAExecutionProvider" not in ort.get_available_providers():
            pytest.skip("onnxruntime-gpu is absent")


@cache
def pytorch(mode):
    return Segmenter(
        "fast", backend="torch", device="cpu", mode=mode, stride=PATCH, diameter=DIAMETER, batch=8
    )


def assert_matches(segmenter, image):
    found, expected = (sigmoid(item.logits(image)) for item in (segmenter, pytorch(segmenter.mode)))
    if segmenter.precision == "fp32":
        np.testing.assert_allclose(found, expected, atol=1e-4)
    threshold = segmenter.spec.threshold
    assert dice(found > threshold, expected > threshold) >= MIN_DICE[segmenter.precision]


@pytest.mark.parametrize("mode", ["dense", "patch"])
def test_matches_pytorch(open_backend, eye, mode):
    with open_backend(mode=mode, stride=PATCH, batch=8) as segmenter:
        assert_matches(segmenter, prepare(eye, segmenter.preprocessing).image)
        result = segmenter.segment(eye)
    assert dice(result.mask, pytorch(mode).segment(eye).mask) > 0.97
    assert np.sum(result.mask != (result.probability > segmenter.spec.threshold)) < 50
    asked = open_backend.keywords
    assert (result.backend, result.precision) == (asked["backend"], asked["precision"])


def test_every_patch_of_any_batch_is_right(open_backend, eye):
    """Batches of 1, B-1, B, B+1 and 2B+1, where B is an engine's batch."""
    with open_backend() as segmenter:
        image = prepare(eye, segmenter.preprocessing).image
    size = tensorrt_api.ENGINE_BATCH if segmenter.backend == "tensorrt" else 4
    corners = np.random.default_rng(0).integers(20, 170, (2 * size + 1, 2))
    strip = np.hstack([image[y : y + PATCH, x : x + PATCH] for y, x in corners])
    expected = sigmoid(pytorch("patch").logits(strip))
    for count in (1, size - 1, size, size + 1, 2 * size + 1):
        with open_backend(mode="patch", stride=PATCH, batch=count) as segmenter:
            error = np.abs(sigmoid(segmenter.logits(strip)) - expected)
        limit = {"fp32": 1e-5, "fp16": 1e-3, "bf16": 1e-2, "int8": 1e-2}[segmenter.precision]
        assert error.reshape(PATCH, -1, PATCH).mean((0, 2)).max() < limit


def test_eight_threads_get_the_serial_masks(open_backend, eye):
    frames = [np.rot90(eye[cut:], turns) for turns in range(4) for cut in (0, 150)]
    with open_backend(diameter=256) as segmenter, ThreadPoolExecutor(8) as pool:
        threaded = list(pool.map(segmenter.segment, frames))
        for frame, result in zip(frames, threaded, strict=True):
            np.testing.assert_array_equal(result.probability, segmenter.segment(frame).probability)


def test_closes_on_another_thread_and_reopens(open_backend, eye):
    first = open_backend(diameter=256)
    before = first.segment(eye)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(first.close).result()
    first.close()
    with pytest.raises(UsageError, match="closed"):
        first.segment(eye)
    with open_backend(diameter=256) as second:
        assert dice(second.segment(eye).mask, before.mask) > 0.998
