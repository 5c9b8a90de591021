import os
from pathlib import Path
from types import SimpleNamespace

import cv2
import doubles.tensorrt
import pytest
from doubles.kernels import through_onnxruntime

from magnet import SAMPLE, Segmenter
from magnet.io.images import read_image
from magnet.runtime.backends.tensorrt import api as tensorrt_api
from magnet.runtime.backends.tensorrt import cuda

# The workers take these files first, so that none is left alone with a long one at the end.
SLOWEST = ["test_export.py", "test_shipped_models.py", "test_training.py", "test_study.py"]


def pytest_configure():
    # The workers, which start after this, share the cores, so threads that wait must not spin.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.name not in SLOWEST)


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MAGNET_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("MAGNET_DATA"):
        pytest.skip("MAGNET_DATA does not point at the labelled photographs")
    return Path(os.environ["MAGNET_DATA"])


@pytest.fixture(scope="session")
def eye():
    """The sample at 706 px, read-only so that no test or product code can change it."""
    frame = cv2.resize(read_image(SAMPLE), (706, 706), interpolation=cv2.INTER_AREA)
    frame.flags.writeable = False
    return frame


@pytest.fixture(scope="module")
def photo(eye):
    """Wider than it is high, so that a turn shows."""
    return eye[60:-60:2, ::2].copy()


@pytest.fixture(scope="session")
def fast():
    with Segmenter("fast") as segmenter:
        yield segmenter


@pytest.fixture(scope="session")
def eye_mask(fast, eye):
    return fast.segment(eye).mask


@pytest.fixture
def tensorrt_double(monkeypatch):
    """Replaces TensorRT alone; set the returned state's `compute`."""
    monkeypatch.setattr(tensorrt_api, "load_module", lambda: doubles.tensorrt)
    state = SimpleNamespace(compute=None, driver=None, loads=0, caches=[], channels=1)
    monkeypatch.setattr(doubles.tensorrt, "_state", state)
    return state


@pytest.fixture
def gpu_double(tensorrt_double, monkeypatch):
    """Replaces TensorRT and the CUDA driver, and fails the test if anything is left allocated."""
    pytest.importorskip("cuda.bindings")
    pytest.importorskip("onnxruntime")
    from doubles.cuda_driver import DriverDouble

    driver = tensorrt_double.driver = DriverDouble()
    tensorrt_double.compute = through_onnxruntime(driver)
    monkeypatch.setattr(cuda, "load_driver", lambda: driver)
    # Each warm-up computes a whole engine batch, which at full size is slow on a CPU.
    for module in ("tensorrt.api", "tensorrt.engine"):
        monkeypatch.setattr(f"magnet.runtime.backends.{module}.ENGINE_BATCH", 8)
    yield tensorrt_double
    assert not driver.leaks()
