"""The doubles hold every TensorRT and CUDA name that magnet uses. Here they meet the real ones."""

import inspect
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from doubles import tensorrt as double
from doubles import tensorrt_rtx as rtx_double
from helpers import needs

DESCRIBE = """
import functools, importlib, json, sys
module = importlib.import_module(sys.argv[1])
print(json.dumps({name: str(functools.reduce(getattr, name.split("."), module).__doc__)
                  for name in sys.argv[2:]}))
"""
CONSTRUCTED = [f"{name}.__init__" for name in ("Builder", "OnnxParser", "Runtime")]
# All that the bindings want from NVIDIA's libraries in order to be imported.
SYMBOLS = [
    *(f"createInfer{kind}_INTERNAL" for kind in ("Builder", "Refitter", "Runtime")),
    *(f"createNvOnnx{kind}_INTERNAL" for kind in ("Parser", "ParserRefitter")),
    "getBuilderPluginRegistry",
    "getNvOnnxParserVersion",
    "getPluginRegistry",
    "initLibNvInferPlugins",
]


def used_names(module, owner=None, prefix=""):
    """Those that a double defines itself."""
    for name, member in vars(owner or module).items():
        if inspect.isclass(member) and member.__module__ == module.__name__ and name[0] != "_":
            yield from used_names(module, member, f"{prefix}{name}.")
            if hasattr(member, "__members__"):
                yield from ((f"{prefix}{name}.{key}", None) for key in member.__members__)
        elif (prefix and name[0] != "_") or prefix + name in CONSTRUCTED:
            yield prefix + name, member


def check(module, env, its_double=double, least=30):
    names = dict(used_names(its_double))
    assert len(names) > least
    command = [sys.executable, "-c", DESCRIBE, module, *names]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | env)
    assert done.returncode == 0, done.stderr
    for name, doc in json.loads(done.stdout).items():
        if inspect.isfunction(names[name]):
            ours = list(inspect.signature(names[name]).parameters)
            overloads = re.findall(r"\((self: .*?)\) ->", doc)
            assert any(fits(ours, overload) for overload in overloads), (name, ours, overloads)


def fits(ours, overload):
    theirs = [(part.split(":")[0], " = " in part) for part in re.split(r", (?=\w+: )", overload)]
    rest_is_optional = all(optional for _, optional in theirs[len(ours) :])
    return [name for name, _ in theirs[: len(ours)]] == ours and rest_is_optional


@pytest.mark.parametrize("version", ["10.3", "11"])
def test_standard_tensorrt(tmp_path, version):
    if not os.environ.get("MAGNET_TENSORRT_BINDINGS"):
        pytest.skip("MAGNET_TENSORRT_BINDINGS is unset; .ci/run shows how to fill that folder")
    (tmp_path / "empty.c").write_text("".join(f"void {name}(void) {{}}\n" for name in SYMBOLS))
    for library in ("nvinfer", "nvinfer_plugin", "nvonnxparser"):
        command = ["cc", "-shared", "-fPIC", "empty.c", "-o", f"lib{library}.so.{version[:2]}"]
        subprocess.run(command, cwd=tmp_path, check=True)
    bindings = Path(os.environ["MAGNET_TENSORRT_BINDINGS"], version)
    check("tensorrt_bindings", {"PYTHONPATH": str(bindings), "LD_LIBRARY_PATH": str(tmp_path)})


@needs("tensorrt_rtx")
def test_tensorrt_rtx():
    check("tensorrt_rtx", {})


@needs("tensorrt_rtx")
def test_what_only_tensorrt_rtx_has():
    check("tensorrt_rtx", {}, rtx_double, least=10)


def test_cuda_driver():
    real = pytest.importorskip("cuda.bindings.driver")
    from doubles.cuda_driver import DriverDouble

    calls = {name: call for name, call in vars(DriverDouble).items() if name.startswith("cu")}
    assert len(calls) > 20
    for name, call in calls.items():
        ours = list(inspect.signature(call).parameters)[1:]
        assert ours == list(inspect.signature(getattr(real, name)).parameters), name
