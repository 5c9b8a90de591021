from configparser import ConfigParser
from importlib.metadata import requires
from pathlib import Path

import pytest
from packaging.requirements import Requirement

PLATFORMS = [
    ("linux", "x86_64"),
    ("linux", "aarch64"),
    ("win32", "AMD64"),
    ("win32", "ARM64"),
    ("darwin", "x86_64"),
    ("darwin", "arm64"),
]
GPU_EXTRAS = ["tensorrt", "tensorrt-cu12", "onnxruntime-gpu", "onnxruntime-gpu-cu12"]


@pytest.mark.parametrize(("system", "machine"), PLATFORMS)
@pytest.mark.parametrize("extra", ["", "export", "onnxruntime", *GPU_EXTRAS])
def test_an_install_has_a_runtime_and_never_both_onnxruntimes(system, machine, extra):
    place = {"sys_platform": system, "platform_machine": machine, "extra": extra}
    wanted = map(Requirement, requires("magnet-retina"))
    names = {item.name for item in wanted if not item.marker or item.marker.evaluate(place)}
    assert names & {"openvino", "onnxruntime"}
    assert not names >= {"onnxruntime", "onnxruntime-gpu"}


def requirements_of(extra):
    setup = ConfigParser()
    setup.read(Path(__file__).parents[1] / "setup.cfg")
    lines = setup["options.extras_require"][extra].strip().splitlines()
    return {item.name: item for item in map(Requirement, lines)}


@pytest.mark.parametrize("extra", ["onnxruntime-gpu", "onnxruntime-gpu-cu12"])
def test_onnxruntime_for_a_gpu_brings_cuda_and_cudnn(extra):
    assert requirements_of(extra)["onnxruntime-gpu"].extras == {"cuda", "cudnn"}


def test_the_extras_for_cuda_12_admit_nothing_built_for_13():
    onnxruntime = requirements_of("onnxruntime-gpu-cu12")["onnxruntime-gpu"].specifier
    assert "1.26.0" in onnxruntime and "1.27.0" not in onnxruntime
    tensorrt = requirements_of("tensorrt-cu12")
    assert set(tensorrt) == {"cuda-bindings", "tensorrt-cu12"}
    assert "13.0.0" not in tensorrt["cuda-bindings"].specifier
